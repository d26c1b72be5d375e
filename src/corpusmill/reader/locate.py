"""From the ways to name a corpus to its store and one version's manifest."""

import re
from collections.abc import Mapping
from typing import Any

from corpusmill.errors import NotFoundError, UsageError
from corpusmill.manifest import Manifest
from corpusmill.reader.agreement import version_for_job
from corpusmill.reader.state import version_in
from corpusmill.store import Store, open_store
from corpusmill.store.tags import read_tag, set_tag
from corpusmill.store.versions import manifest_key, newest_version, read_manifest

_FORMS = (
    "Name a corpus as STORE/NAME, STORE/NAME@3, STORE/NAME@TAG, or by a manifest's path or URL."
)
_MANIFEST = re.compile(r"(?P<root>.*/|)manifests/(?P<version>[0-9]+)\.json", re.DOTALL)
_VERSIONED = re.compile(r"(?P<root>.+)@(?P<version>[^/@]+)/*", re.DOTALL)


def locate(ref: str, state: Mapping[str, Any] | None, pin: str | None) -> tuple[Store, Manifest]:
    """The store rooted at `STORE/NAME`, and the version that is named, else the newest."""
    if not ref:
        raise UsageError(f"The name of the corpus is empty. {_FORMS}")
    match = _MANIFEST.fullmatch(ref) or _VERSIONED.fullmatch(ref)
    store = open_store((match["root"] or ".") if match else ref)
    label = match["version"] if match else ""
    version = int(label) if label.isdecimal() else None
    if state is not None:
        name = _read(store, _newest(store)).name
        saved = version_in(state, name)
        # A tag may have moved since the job began, so only a number can disagree.
        if version not in (None, saved):
            raise UsageError(f"This state is from {name}@{saved}, not from {ref}.")
        if store.size(manifest_key(saved)) is None:
            raise NotFoundError(
                f"This state is from {name}@{saved}, which {store.url()} no longer has. gc may "
                "expire a version while no job reads it, unless the version has a tag."
            )
        version = saved
    if version is not None:
        return store, _read(store, _pinned(store, pin, version, exact=True))
    current = read_tag(store, label) if label else _newest(store)
    agreed = version_for_job(store, label, current)
    return store, _read(store, _pinned(store, pin, agreed, exact=False))


def _pinned(store: Store, pin: str | None, version: int, exact: bool) -> int:
    """An existing pin outranks the newest version, so a job that restarts keeps its own."""
    if pin is None:
        return version
    try:
        pinned = read_tag(store, pin)
    except NotFoundError:
        pinned = set_tag(store, pin, version, move=False)
    if exact and pinned != version:
        raise UsageError(
            f"The tag {pin} pins version {pinned}, not {version}. Use another, or move it with "
            "`corpusmill tag`."
        )
    return pinned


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
