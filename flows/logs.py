"""Our log lines on a flow run's page, and fewer of Prefect's on the terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.logging.handlers import APILogHandler, PrefectConsoleHandler

from corpusmill.errors import CorpusmillError

_RUN_LOGGERS = ("prefect.flow_runs", "prefect.task_runs")


def _without_expected_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], CorpusmillError):
        record.exc_info = None
    return True


for _name in _RUN_LOGGERS:
    logging.getLogger(_name).addFilter(_without_expected_traceback)


@contextmanager
def logs_recorded() -> Iterator[None]:
    """Send our log lines to the flow run's page."""
    logger, handler = logging.getLogger("corpusmill"), APILogHandler()
    level = logger.level
    logger.setLevel(level or logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def console_quiet() -> Iterator[None]:
    """Prefect's line for each task goes to the run's page only: the caller has our progress."""

    def ours(record: logging.LogRecord) -> bool:
        is_run = record.name in _RUN_LOGGERS
        return not is_run or record.getMessage().startswith(("Beginning", "View at"))

    loggers = map(logging.getLogger, ("", *_RUN_LOGGERS))
    consoles = {
        h for each in loggers for h in each.handlers if isinstance(h, PrefectConsoleHandler)
    }
    for handler in consoles:
        handler.addFilter(ours)
    try:
        yield
    finally:
        for handler in consoles:
            handler.removeFilter(ours)
