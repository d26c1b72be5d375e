"""Tags: names for versions. No retention expires a version that has one."""

import json
import re

from corpusmill.errors import NotFoundError, StoreError, UsageError
from corpusmill.store import Store
from corpusmill.store.leases import Lease
from corpusmill.store.versions import read_manifest


def tag_key(name: str) -> str:
    """The key of a tag in its corpus's store. A name that cannot be a tag is a `UsageError`."""
    if not re.fullmatch(r"\w[\w.-]{0,99}", name) or name.isdecimal():
        raise UsageError(
            f"{name!r} cannot be a tag. Use letters, digits, - . and _, and not only digits."
        )
    return f"tags/{name}.json"


def read_tag(store: Store, name: str) -> int:
    """The version that a tag names."""
    key = tag_key(name)
    try:
        return int(json.loads(store.get(key))["version"])
    except NotFoundError:
        raise NotFoundError(f"{store.url()} has no tag {name!r}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(f"{store.url(key)} is damaged. Set the tag again.") from error


def all_tags(store: Store) -> dict[str, int]:
    """Every tag of a corpus with its version, in order of name."""
    names = sorted(name.removesuffix(".json") for name in store.names("tags"))
    return {name: read_tag(store, name) for name in names}


def set_tag(store: Store, name: str, version: int, *, move: bool) -> int:
    """Tag a version. Returns the tag's version: its old one, if it had one and may not `move`."""
    key = tag_key(name)
    data = json.dumps({"version": version}).encode()
    with Lease(store, "use"):
        read_manifest(store, version)  # gc may have expired it since it was chosen
        if move:
            store.put(key, data)
        return version if move or store.create(key, data) else read_tag(store, name)


def delete_tag(store: Store, name: str) -> int:
    """Remove a tag, and return the version that it named."""
    version = read_tag(store, name)
    store.delete(tag_key(name))
    return version
