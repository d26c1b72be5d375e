"""The flows, and the Python entry to them."""

import os
from os import PathLike

from corpusmill.manifest import Manifest

StrPath = str | PathLike[str]


def build(
    recipe: StrPath,
    *,
    store: StrPath | None = None,
    name: str | None = None,
    workers: int | None = None,
    memory: str | None = None,
    scratch: StrPath | None = None,
) -> Manifest:
    """Build a corpus from a recipe, or from a data file or folder, and publish it.

    With PREFECT_API_URL set, this is a recorded flow run. Without it, no server is started, and
    the shards are the same. Raises a CorpusmillError, and publishes nothing, if it cannot.
    """
    if os.environ.get("PREFECT_API_URL"):
        from corpusmill.flows.deployment import run_recorded as run
    else:
        from corpusmill.flows.corpus import build_corpus as run  # type: ignore[assignment]

    def text(path: StrPath | None) -> str | None:
        return None if path is None else os.fspath(path)

    return run(os.fspath(recipe), text(store), name, workers, memory, text(scratch))
