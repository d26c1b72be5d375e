"""The flows, and the Python entry to them."""

import os
from os import PathLike

from corpusmill.flows.build_corpus import build_corpus
from corpusmill.flows.executors import Options
from corpusmill.manifest import Manifest
from corpusmill.recipe.load import load_recipe

StrPath = str | PathLike[str]


def build(
    recipe: StrPath,
    *,
    store: StrPath | None = None,
    name: str | None = None,
    workers: int | None = None,
    memory: str | None = None,
    scratch: StrPath | None = None,
    accept_changes: bool = False,
    ray: str | None = None,
) -> Manifest:
    """Build a corpus from a recipe, or from a data file or folder, and publish it.

    With PREFECT_API_URL set, this is a recorded flow run. Without it, no server is started, and
    the shards are the same. Raises a CorpusmillError, and publishes nothing, if it cannot.
    """
    target = os.fspath(recipe)
    location = None if store is None else os.fspath(store)
    scratch = None if scratch is None else os.fspath(scratch)
    options = Options(workers, memory, scratch, accept_changes, ray)
    if os.environ.get("PREFECT_API_URL"):
        from corpusmill.flows.deployment import run_recorded

        return run_recorded(target, location, name, options)
    return build_corpus(load_recipe(target, store=location, name=name), options)
