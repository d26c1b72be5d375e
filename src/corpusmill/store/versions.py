"""Find and read the manifests in a corpus's store."""

import json
import re

from pydantic import ValidationError

from corpusmill.errors import StoreError
from corpusmill.manifest import FORMAT_VERSION, Manifest
from corpusmill.store import Store


def manifest_key(version: int) -> str:
    """The key of a version's manifest."""
    return f"manifests/{version:06}.json"


def card_key(version: int) -> str:
    """The key of a version's dataset card."""
    return f"cards/{version:06}.md"


def all_versions(store: Store) -> list[int]:
    """The versions in a corpus's store, from the oldest."""
    found = (re.fullmatch(r"(\d+)\.json", name) for name in store.names("manifests"))
    return sorted(int(match[1]) for match in found if match)


def newest_version(store: Store) -> int:
    """The highest version in a corpus's store, or 0 if it has none."""
    return max(all_versions(store), default=0)


def read_manifest(store: Store, version: int) -> Manifest:
    """Read and validate a version's manifest. A missing one is a `NotFoundError`."""
    key = manifest_key(version)
    try:
        content = json.loads(store.get(key))
        if content["format_version"] > FORMAT_VERSION:
            raise StoreError(
                f"{store.url(key)} has format {content['format_version']}, and this corpusmill "
                f"reads up to {FORMAT_VERSION}. Upgrade corpusmill."
            )
        return Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise StoreError(f"{store.url(key)} is damaged: {cause}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(f"{store.url(key)} is not a manifest: {error}.") from error
