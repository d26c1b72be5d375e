"""Commands that put a version to use."""

from importlib.util import find_spec
from json import dumps
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import corpusmill
from corpusmill.errors import UsageError
from corpusmill.training.settings import Training


def train(
    corpus: str, /, *, out: Path, options: Annotated[Training | None, Parameter(name="*")] = None
) -> None:
    """Train a Transformer with PaddlePaddle. It resumes from the checkpoint in --out.

    Args:
        corpus: STORE/NAME, STORE/NAME@VERSION or a manifest's path.
        out: A folder for the checkpoint and metrics.jsonl.
    """
    if not find_spec("paddle"):
        raise UsageError("Training needs Paddle. Install corpusmill[cpu] or corpusmill[gpu].")
    from corpusmill.training import loop

    job = loop.train(corpus, out, options or Training())
    print(dumps({key: job[key] for key in ("corpus", "step", "loss", "dev_loss") if key in job}))


def export(corpus: str, /, *, format: Literal["mmap", "jsonl", "knover"], out: Path) -> None:
    """Write each split for a trainer that reads another format.

    Args:
        corpus: STORE/NAME, STORE/NAME@VERSION or a manifest's path.
        format: mmap is the .bin and .idx of PaddleNLP and Megatron.
        out: A folder. Files of the same names are replaced.
    """
    from corpusmill import export as exporting
    from corpusmill.store.leases import ReadLease

    opened = corpusmill.open(corpus)
    # Each split's stream has a lease too, but gc could come between two of them.
    with ReadLease(opened.store, opened.version):
        print(*exporting.export(opened, format, out), sep="\n")
