"""Send Prefect one event for each published version, whatever happens to a run or the server.

A ledger in the corpus's store says how far announcing has come, and every flow run catches up from
there. An event's id follows from its version, so a run can ask the server whether it has arrived.
"""

import uuid
from datetime import UTC, datetime, timedelta

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.events import Event, RelatedResource, Resource
from prefect.events.filters import EventFilter
from prefect.events.related import related_resources_from_run_context
from prefect.utilities.asyncutils import run_coro_as_sync
from pydantic import BaseModel, ValidationError

from corpusmill.errors import NotFoundError, StoreError
from corpusmill.manifest import Manifest
from corpusmill.store import Store
from corpusmill.store.versions import all_versions, read_manifest

PUBLISHED = "corpusmill.version.published"
LEDGER = "announced"
"""Its key. It is not in `work/`, which users may delete."""

_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
_SHORTEST_RETENTION = timedelta(hours=1)
"""No server is expected to delete events sooner. Prefect's default is a week."""


class _Ledger(BaseModel):
    settled: int
    """No version up to this one needs another look."""
    sent: int
    """The server accepted the later ones up to this, but a crash may have lost them unwritten."""
    sent_at: datetime


def announce_new_versions(store: Store) -> None:
    """Announce each version that has not been, oldest first. Call it with the corpus's turn.

    The first call only starts the ledger: the versions that exist by then are no news.
    """
    versions = all_versions(store)
    newest = max(versions, default=0)
    now = datetime.now(UTC)
    ledger = _read_ledger(store)
    # A ledger that is ahead of the corpus is of an earlier corpus in the same place.
    if not ledger or ledger.sent > newest:
        _write_ledger(store, _Ledger(settled=newest, sent=newest, sent_at=now))
        return
    if ledger.settled == newest:
        return

    sent = []
    with get_client(sync_client=True) as client:
        for version in versions:
            if version > ledger.settled and _send_if_missing(client, store, version, ledger):
                sent.append(version)
    settled = sent[0] - 1 if sent else newest
    _write_ledger(store, _Ledger(settled=settled, sent=newest, sent_at=now))


def _send_if_missing(
    client: SyncPrefectClient, store: Store, version: int, ledger: _Ledger
) -> bool:
    """Send a version's event unless the server has had it. Returns whether it was sent."""
    try:
        event = _event_for(store, read_manifest(store, version))
    except NotFoundError:
        return False  # gc has just expired it.
    if _has_event(client, event_id=event.id):
        return False
    if version <= ledger.sent and _has_forgotten(client, ledger.sent_at):
        return False
    event.related = run_coro_as_sync(_related_resources()) or []
    # Not `emit_event`, which only queues it, and tells nobody if it is never delivered.
    client.request("POST", "/events", json=[event.model_dump(mode="json")])
    return True


def _event_for(store: Store, manifest: Manifest) -> Event:
    url = store.url()
    corpus = f"{url}@{manifest.version}"
    return Event(
        id=uuid.uuid5(uuid.NAMESPACE_URL, f"{corpus} {manifest.created.isoformat()}"),
        event=PUBLISHED,
        resource=Resource(
            {
                "prefect.resource.id": f"corpusmill.corpus.{manifest.name}",
                "prefect.resource.name": url,
            }
        ),
        payload={
            "corpus": corpus,
            "version": manifest.version,
            "splits": {name: split.rows for name, split in manifest.splits.items()},
        },
    )


async def _related_resources() -> list[RelatedResource]:
    """The flow run, its deployment and its tags, which automations can match on."""
    async with get_client() as client:
        return await related_resources_from_run_context(client)


def _has_forgotten(client: SyncPrefectClient, moment: datetime) -> bool:
    """Whether the server has deleted the events of that time, so that an absence proves nothing."""
    is_old = datetime.now(UTC) - moment > _SHORTEST_RETENTION
    return is_old and not _has_event(client, until=moment)


def _has_event(
    client: SyncPrefectClient, *, event_id: uuid.UUID | None = None, until: datetime | None = None
) -> bool:
    """Whether the server holds the event with this id, or any event up to this time."""
    wanted = {
        "id": {"id": [event_id]} if event_id else {},
        "occurred": {"since": _LONG_AGO, "until": until or datetime.now(UTC)},
    }
    return bool(client.read_events(EventFilter.model_validate(wanted), limit=1).events)


def _read_ledger(store: Store) -> _Ledger | None:
    try:
        return _Ledger.model_validate_json(store.get(LEDGER))
    except NotFoundError:
        return None
    except ValidationError as error:
        raise StoreError(
            f"{store.url(LEDGER)} is damaged. Delete it, and only later versions are announced."
        ) from error


def _write_ledger(store: Store, ledger: _Ledger) -> None:
    store.put(LEDGER, ledger.model_dump_json().encode())
