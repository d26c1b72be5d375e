"""Make a draft the next version, whatever else is publishing and whatever the network does."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from corpusmill.errors import NotFoundError, StoreError, UnavailableError
from corpusmill.manifest import Manifest
from corpusmill.store import Store
from corpusmill.store.versions import manifest_key, newest_version, read_manifest

READ_BACK_ATTEMPTS = 5
"""How often to look for a manifest whose write gave no answer."""


def commit(store: Store, draft: Manifest, approve: Callable[[Manifest | None], None]) -> Manifest:
    """Publish the next version, or return the newest if it is the same.

    Of any number of racing writers, one gets each number. Right before each attempt, `approve` is
    given the version that the draft would follow, and may raise.
    """
    version = newest_version(store)
    while True:
        newest = read_manifest(store, version) if version else None
        # This also covers a retried PUT that collided with its own first attempt.
        if newest and content(newest) == content(draft):
            return newest
        version += 1
        if store.size(manifest_key(version)) is None:
            approve(newest)
            created = datetime.now(UTC).replace(microsecond=0)
            manifest = draft.model_copy(update={"version": version, "created": created})
            if _create(store, manifest):
                return manifest


def _create(store: Store, manifest: Manifest) -> bool:
    """A write that fails may have happened all the same, so look before saying that it has not."""
    key = manifest_key(manifest.version)
    data = manifest.model_dump_json().encode()
    try:
        return store.create(key, data)
    except StoreError as error:
        import tenacity  # A local build does not load it otherwise.

        is_uncertain = isinstance(error, UnavailableError)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((NotFoundError, UnavailableError)),
            stop=tenacity.stop_after_attempt(READ_BACK_ATTEMPTS if is_uncertain else 1),
            wait=tenacity.wait_exponential(multiplier=0.1),
        )
        with suppress(tenacity.RetryError):
            return retrying(store.get, key) == data
        if not is_uncertain:
            raise
        # Its files stay: the write may yet land, and gc clears them if it does not.
        raise UnavailableError(
            f"{error} It is not known whether version {manifest.version} was published. If so, it "
            "is whole. Building again is safe either way."
        ) from error


def content(manifest: Manifest) -> str:
    """A manifest as JSON, without the fields in which two equal versions may differ."""
    ignored = {"version": True, "created": True, "work": True, "sources": {"__all__": {"skipped"}}}
    return manifest.model_dump_json(exclude=ignored)  # type: ignore[arg-type]
