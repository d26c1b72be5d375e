"""The command line. Commands import what they need when they run, so `--help` is quick."""

import atexit
import gc
import io
import logging
import os
import sys

from cyclopts import App, CycloptsError, Parameter

from corpusmill.cli import building, checking, history, insight, looking, using
from corpusmill.errors import CorpusmillError, UsageError

app = App(
    name="corpusmill",
    help="Raw text in, a validated, deduplicated, versioned corpus out.",
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    result_action="return_value",
)
for command in (
    building.build,
    checking.check,
    checking.preview,
    checking.init,
    building.serve,
    looking.show,
    looking.head,
    looking.rejects,
    insight.why,
    insight.sql,
    insight.report,
    history.versions,
    history.diff,
    history.tag,
    history.verify,
    history.gc,
    using.train,
    using.export,
):
    app.command(command)


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a progress bar replaces sys.stderr to keep lines above itself.
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    """Run the command line. An expected failure prints one message and sets the exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # The libraries make many objects as they load, which the collector would walk again and
    # again, and once more at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    logger = logging.getLogger("corpusmill")
    logger.setLevel(logging.INFO)
    logger.handlers = [_ToStderr()]
    logger.propagate = False
    try:
        app(exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        sys.exit(UsageError.exit_code)
    except CorpusmillError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # `| head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
