"""From the ways to name a corpus to its store and one version's manifest."""

import re

from corpusmill.errors import NotFoundError, UsageError
from corpusmill.manifest import Manifest, newest_version, read_manifest
from corpusmill.store import Store, open_store

_FORMS = "Name a corpus as STORE/NAME, as STORE/NAME@3, or by the path or URL of a manifest."
_MANIFEST = re.compile(r"(?P<root>.*/|)manifests/(?P<version>[0-9]+)\.json", re.DOTALL)
_NUMBERED = re.compile(r"(?P<root>.+)@(?P<version>[0-9]+)/*", re.DOTALL)


def locate(ref: str) -> tuple[Store, Manifest]:
    """The store rooted at `STORE/NAME`, and the version that `ref` names or else the newest."""
    if not ref:
        raise UsageError(f"The name of the corpus is empty. {_FORMS}")
    match = _MANIFEST.fullmatch(ref) or _NUMBERED.fullmatch(ref)
    store = open_store((match["root"] or ".") if match else ref)
    if match is None:
        return store, read_manifest(store, _newest(store))
    version = int(match["version"])
    try:
        return store, read_manifest(store, version)
    except NotFoundError:
        newest = _newest(store)
    raise NotFoundError(f"{store.url()} has no version {version}. Its newest is {newest}.")


def _newest(store: Store) -> int:
    if version := newest_version(store):
        return version
    raise NotFoundError(f"There is no corpus at {store.url()}. {_FORMS}")
