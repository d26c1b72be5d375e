"""From the ways to name a corpus to its store and one version's manifest."""

import re
from collections.abc import Mapping
from typing import Any

from corpusmill.errors import NotFoundError, UsageError
from corpusmill.manifest import Manifest, newest_version, read_manifest
from corpusmill.reader.agreement import version_for_job
from corpusmill.reader.state import version_in
from corpusmill.store import Store, open_store

_FORMS = "Name a corpus as STORE/NAME, as STORE/NAME@3, or by the path or URL of a manifest."
_MANIFEST = re.compile(r"(?P<root>.*/|)manifests/(?P<version>[0-9]+)\.json", re.DOTALL)
_NUMBERED = re.compile(r"(?P<root>.+)@(?P<version>[0-9]+)/*", re.DOTALL)


def locate(ref: str, state: Mapping[str, Any] | None = None) -> tuple[Store, Manifest]:
    """The store rooted at `STORE/NAME`, and the version that `ref` names or else the newest."""
    if not ref:
        raise UsageError(f"The name of the corpus is empty. {_FORMS}")
    match = _MANIFEST.fullmatch(ref) or _NUMBERED.fullmatch(ref)
    store = open_store((match["root"] or ".") if match else ref)
    if state is None:
        return store, _read(store, int(match["version"]) if match else version_for_job(store))
    named = _read(store, int(match["version"]) if match else _newest(store))
    version = version_in(state, named.name)
    if match and version != named.version:
        raise UsageError(f"This state is from {named.name}@{version}, not from {ref}.")
    return store, named if version == named.version else _read(store, version)


def _read(store: Store, version: int) -> Manifest:
    try:
        return read_manifest(store, version)
    except NotFoundError:
        newest = _newest(store)
    raise NotFoundError(f"{store.url()} has no version {version}. Its newest is {newest}.")


def _newest(store: Store) -> int:
    if version := newest_version(store):
        return version
    raise NotFoundError(f"There is no corpus at {store.url()}. {_FORMS}")
