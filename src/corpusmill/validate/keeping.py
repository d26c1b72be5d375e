"""Validate a part only if no earlier build has, under the same rules."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from corpusmill.core.schema.census import Census, Slot, Tally
from corpusmill.core.schema.choose import Schema
from corpusmill.core.schema.sparse import MOST_CELLS, TooSparseError
from corpusmill.core.schema.types import parse_type
from corpusmill.core.splits import SPLITS
from corpusmill.curate.edits.boilerplate import enough_of, list_lines
from corpusmill.curate.part import common_lines, file_names, lines_key
from corpusmill.curate.sift import Sifted
from corpusmill.curate.takedown.matches import entries_of
from corpusmill.dedup.plan import DedupPlan
from corpusmill.errors import BadFileError, DataError
from corpusmill.ingest.parts import Division, Part, divided, plan_division
from corpusmill.validate.part import PartSummary, stamped, validate_part
from corpusmill.validate.rows import ResolvedSchema, good_rows
from corpusmill.validate.settings import ValidationRules
from corpusmill.work.cache import BuildCache, key_for, pack_table, unpack_table
from corpusmill.work.part_store import Work

_PRODUCTS = ("names", "contents", "listed", "prints", "rejects", "filtered")
"""Not its rows, which are as large as the input, nor its samples, which may yet be taken down."""

_PLAIN = ("provisional", "by_file", "edits", "listed", "withheld", "dependencies")
_ARRAYS = ("lines", "rejected", "filtered", "rows")

T = TypeVar("T")


@dataclass(frozen=True)
class Lines:
    """A part whose lines have been listed."""

    part: Part
    pairs: int


def validate_or_recall(
    part: Part,
    rules: ValidationRules,
    agreed: Mapping[str, ResolvedSchema],
    work: Work,
    kept: BuildCache,
) -> list[PartSummary] | BadFileError:
    """Validate a part, or its divisions. A bad file that may be skipped is returned."""
    given = agreed.get(part.source)
    return _undivided(
        lambda each: _validate(each, rules, given, work, kept), part, rules, work, kept
    )


def list_or_recall(
    part: Part, rules: ValidationRules, work: Work, kept: BuildCache
) -> list[Lines] | BadFileError:
    """List a part's lines, as edits leave them, if its source loses its boilerplate."""
    if not rules.curation.edit_for(part.source).boilerplate:
        return []
    return _undivided(lambda each: _list_lines(each, rules, work, kept), part, rules, work, kept)


def _undivided(
    call: Callable[[Part], T], part: Part, rules: ValidationRules, work: Work, kept: BuildCache
) -> list[T] | BadFileError:
    try:
        return list(_in_divisions(call, part, rules, work, kept))
    except BadFileError as error:
        if rules.skips_bad_files(part.source):
            return error
        raise


def _in_divisions(
    call: Callable[[Part], T], part: Part, rules: ValidationRules, work: Work, kept: BuildCache
) -> Iterator[T]:
    """The result for a part, or for each of its divisions if it is too sparse to hold."""
    key = key_for("divisions", part.digest, rules.bearing_on(part.source))
    if blobs := kept.get(key):
        division = msgspec.msgpack.decode(blobs[0], type=Division)
    else:
        try:
            yield call(part)
            return
        except TooSparseError as error:
            count = error.parts
        if len(division := plan_division(part, count, work)) == 1:
            raise DataError(
                f"{part.outlines[0].file}: a row lacks over {MOST_CELLS:,} of the fields that its "
                'lists have. Give their column the type "json" under [schema].'
            )
        kept.put(key, msgspec.msgpack.encode(division))
    for smaller in divided(part, division):
        yield from _in_divisions(call, smaller, rules, work, kept)


def _validate(
    part: Part, rules: ValidationRules, agreed: ResolvedSchema | None, work: Work, kept: BuildCache
) -> PartSummary:
    common = xxh3_128_hexdigest(common_lines(part, rules.curation, work).tobytes())
    bearing = rules.bearing_on(part.source), rules.curation.bearing_on(part.source), common
    key = key_for("parts", part.digest, bearing, agreed and _spelt(agreed))
    if recalled := _recall(part, rules, agreed, work, key, kept.get(key)):
        checked, products = recalled
    else:
        checked, products = validate_part(part, rules, work, agreed, key)
        tables = (pack_table(products[name]) for name in _PRODUCTS)
        kept.put(key, json.dumps(_encode(checked)).encode(), *tables)
    if part.stamp not in ("", checked.part.stamp):
        work.discard(part.key("rows"))
    for name in _PRODUCTS[1:]:
        if products[name].num_columns:
            work.put(checked.part.key(name), products[name])
    return checked


def _list_lines(part: Part, rules: ValidationRules, work: Work, kept: BuildCache) -> Lines:
    edit = rules.curation.edit_for(part.source)
    edits = edit.normalize, edit.mask, edit.column
    key = key_for("lines", part.digest, rules.bearing_on(part.source), edits)
    if blobs := kept.get(key):
        lines = unpack_table(blobs[0])
    else:
        good = good_rows(part, rules, work, None)
        edit.apply(sifted := Sifted(good.table, np.zeros(len(good.at), np.bool_)), good.used.schema)
        lines = list_lines(sifted.table, edit.column_in(good.used.plan), file_names(good, part))
        kept.put(key, pack_table(lines))
    work.put_sorted(lines_key(part), lines := enough_of(lines, edit.boilerplate or 1))
    return Lines(part, len(lines))


def _recall(
    part: Part,
    rules: ValidationRules,
    agreed: ResolvedSchema | None,
    work: Work,
    key: str,
    blobs: list[bytes] | None,
) -> tuple[PartSummary, dict[str, pa.Table]] | None:
    """A change to the takedowns redoes only the parts that have those names."""
    if not blobs:
        return None
    products = dict(zip(_PRODUCTS, map(unpack_table, blobs[1:]), strict=True))
    checked = _decode(json.loads(blobs[0]), part, key, agreed)
    if rules.curation.listed:
        names = products["names"][0].to_numpy()
        if entries_of(rules.curation, work).relevant_to(names) != checked.listed:
            return None
    pairs = zip(rules.curation.dependencies(part.source), checked.dependencies, strict=True)
    return (checked, products) if all(now.are_current(then) for now, then in pairs) else None


def _spelt(agreed: ResolvedSchema) -> list[Any]:
    types = agreed.schema.type_names()
    return [types, sorted(agreed.schema.lenient), msgspec.to_builtins(agreed.plan)]


def _encode(checked: PartSummary) -> dict[str, Any]:
    return {
        "census": [
            (path, slot.position, {kind: astuple(tally) for kind, tally in slot.kinds.items()})
            for path, slot in checked.census.items()
        ],
        "used": _spelt(checked.used),
        "sets": [sorted(checked.filled), sorted(checked.seen)],
        "arrays": [getattr(checked, name).ravel().tolist() for name in _ARRAYS],
        "plain": {name: getattr(checked, name) for name in _PLAIN},
    }


def _decode(
    saved: dict[str, Any], part: Part, key: str, agreed: ResolvedSchema | None
) -> PartSummary:
    types, lenient, plan = saved["used"]
    schema = Schema({name: parse_type(kind) for name, kind in types.items()}, frozenset(lenient))
    filled, seen = map(frozenset, saved["sets"])
    lines, rejected, filtered, rows = (np.array(each, np.int64) for each in saved["arrays"])
    return PartSummary(
        part=stamped(part, key, saved["plain"]["listed"], saved["plain"]["dependencies"]),
        key=key,
        given=agreed,
        census=Census(
            (tuple(path), Slot(position, {kind: Tally(*tally) for kind, tally in kinds.items()}))
            for path, position, kinds in saved["census"]
        ),
        used=agreed or ResolvedSchema(schema, msgspec.convert(plan, DedupPlan)),
        filled=filled,
        seen=seen,
        lines=lines,
        rejected=rejected,
        filtered=filtered,
        rows=rows.reshape(-1, len(SPLITS)),
        **saved["plain"],
    )
