"""The state of a stream: what it reads, and how far it has come."""

from collections.abc import Mapping
from typing import Any

from pydantic import NonNegativeInt, ValidationError

from corpusmill.errors import UsageError
from corpusmill.manifest import Entry
from corpusmill.reader.lanes import LANES
from corpusmill.reader.plan import Plan
from corpusmill.reader.progress import Bookmark
from corpusmill.reader.steps import Cursor

FORMAT_VERSION = 1


class _Source(Entry):
    corpus: str
    version: int
    split: str
    shards: str
    seed: int | None
    weight: float

    def __str__(self) -> str:
        return f"{self.corpus}@{self.version} {self.split}"


class _State(Entry):
    format_version: int
    lanes: int
    sources: list[_Source]
    epoch: NonNegativeInt
    position: NonNegativeInt
    loop_start: NonNegativeInt = 0
    loop_ended: bool = False


def save(plan: Plan, bookmark: Bookmark) -> dict[str, Any]:
    """The state of a stream with this plan, as JSON values."""
    sources = [source.describe() for source in plan.sources]
    return {
        "format_version": FORMAT_VERSION,
        "lanes": LANES,
        "sources": sources,
        **bookmark.cursor._asdict(),
        "loop_start": bookmark.loop_start,
        "loop_ended": bookmark.loop_ended,
    }


def _parse(state: Mapping[str, Any]) -> _State:
    try:
        parsed = _State.model_validate(state)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        raise UsageError(f"This is not a state from `state_dict()` ({cause}).") from None
    if (parsed.format_version, parsed.lanes) != (FORMAT_VERSION, LANES):
        raise UsageError("This state is from a newer corpusmill. Upgrade corpusmill.")
    return parsed


def plan_for(plan: Plan, state: Mapping[str, Any]) -> Plan:
    """The plan, in the earlier order of blocks if that is the one that a state counts in."""
    theirs = [source.shards for source in _parse(state).sources]
    earlier = [(source.earlier or source).describe()["shards"] for source in plan.sources]
    has_earlier = any(source.earlier for source in plan.sources)
    return plan.in_earlier_order() if has_earlier and theirs == earlier else plan


def restore(plan: Plan, state: Mapping[str, Any]) -> Bookmark:
    """The bookmark that a state records, once it is checked against the plan.

    Another version will do if the shards are the very same, since the order is then too.
    """
    parsed = _parse(state)
    theirs = parsed.sources
    ours = [_Source(**source.describe()) for source in plan.sources]
    if [source.shards for source in theirs] != [source.shards for source in ours]:
        raise UsageError(
            f"This state is from other data: {' + '.join(map(str, theirs))}, and this stream "
            f"reads {' + '.join(map(str, ours))}. corpusmill.open(…, state=state) opens the "
            "version that a state was saved from, unless that corpus was deleted and built anew."
        )
    for key in ("seed", "weight"):
        old = [getattr(source, key) for source in theirs]
        new = [getattr(source, key) for source in ours]
        if old != new:
            raise UsageError(
                f"This state is from a stream with {key} {_listed(old)}, "
                f"but this one has {_listed(new)}."
            )
    cursor = Cursor(parsed.epoch, min(parsed.position, plan.rows))
    return Bookmark(cursor, parsed.loop_start, parsed.loop_ended)


def _listed(values: list[object]) -> str:
    return ", ".join("none (shuffle=False)" if value is None else str(value) for value in values)


def version_in(state: Mapping[str, Any], corpus: str) -> int:
    """The version of a corpus that a state was saved from."""
    sources = _parse(state).sources
    versions = {source.version for source in sources if source.corpus == corpus}
    if len(versions) != 1:
        raise UsageError(
            f"This state is from {' + '.join(map(str, sources))}, so it names "
            f"{'several versions' if versions else 'other data, and no version'} of {corpus}."
        )
    return versions.pop()
