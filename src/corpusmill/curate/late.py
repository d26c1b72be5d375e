"""Compute values for the rows that are left after curation: late columns, and sort keys."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Mask, filtered_by
from corpusmill.core.schema.infer import Schema
from corpusmill.core.splits import SPLITS
from corpusmill.curate.apply import apply_steps
from corpusmill.curate.columns.arrange import needed_for
from corpusmill.curate.curation import Curation
from corpusmill.curate.part import CuratedPart, LateColumns, load_rows
from corpusmill.curate.sql import evaluate, mentions
from corpusmill.curate.step import Batch, Step, StepError
from corpusmill.errors import UsageError
from corpusmill.work import products
from corpusmill.work.dependencies import Digests
from corpusmill.work.keys import cache_key, library_version
from corpusmill.work.part_store import PartStore
from corpusmill.work.removals import RemovedBy, get_removals

CountTokens = Callable[[CuratedPart, pa.Table, Mask, PartStore], pa.Array]


class Request(NamedTuple):
    """What to evaluate for each row."""

    name: str
    """The setting, for messages."""
    expressions: Sequence[str]
    count_tokens: CountTokens | None = None
    tokenizer: object = None
    """All that the counts depend on."""


class Evaluated(NamedTuple):
    """A part's values. They lie in the part store, as the product VALUES."""

    key: str
    cache_key: str
    schema: pa.Schema
    rows: int
    dependencies: Digests


def remaining(part: CuratedPart, stages: Sequence[RemovedBy], store: PartStore) -> Mask:
    """Which of a part's curated rows none of these stages has removed."""
    offsets = store.get(products.FINGERPRINTS, part.key)["offset"].to_numpy()
    return ~np.isin(offsets, get_removals(store, part.key, stages)["offset"].to_numpy())


def evaluate_part(
    part: CuratedPart,
    request: Request,
    stages: Sequence[RemovedBy],
    only_train: bool,
    curation: Curation,
    store: PartStore,
) -> Evaluated:
    """Evaluate a request for the remaining rows, with just the late columns that it needs.

    The table has `offset`, `hash`, then `value0` and so on, and `tokens` if those are asked for.
    """
    fingerprints = store.get(products.FINGERPRINTS, part.key)
    wanted = remaining(part, stages, store)
    if only_train:
        wanted &= fingerprints["split"].to_numpy() == SPLITS.index("train")
    code = "\n".join(request.expressions)
    steps = needed_for(lambda name: mentions(code, name), curation.late)

    def compute() -> pa.Table:
        columns = {"offset": fingerprints["offset"], "hash": fingerprints["hash_high"]}
        table = pa.table(columns).filter(wanted)
        if not len(table) or not (request.expressions or request.count_tokens):
            return table
        batch = with_late_columns(part, steps, wanted, curation, store)
        rows = batch.padded(batch.schema.columns)
        try:
            values = evaluate(rows, request.expressions) if request.expressions else []
        except StepError as error:
            raise UsageError(f"{request.name} failed: {error}.") from error
        for number, column in enumerate(values):
            table = table.append_column(f"value{number}", column)
        if request.count_tokens:
            table = table.append_column("tokens", request.count_tokens(part, rows, wanted, store))
        return table

    asked = request.expressions, request.tokenizer, library_version("duckdb")
    key, table, seen = _cached(part, steps, wanted, asked, compute, curation)
    name = key.rpartition("/")[2]
    store.put(products.VALUES, name, table)
    return Evaluated(name, key, table.schema, len(table), seen)


def add_late_columns(
    part: CuratedPart, stages: Sequence[RemovedBy], curation: Curation, store: PartStore
) -> CuratedPart:
    """Compute the late columns for the rows that are published, to learn their types."""
    wanted = remaining(part, stages, store)
    made = []

    def compute() -> pa.Table:
        made.append(_late_values(part, wanted, curation, store))
        return made[0].schema.empty_table()

    key, empty, seen = _cached(part, curation.late, wanted, "types", compute, curation)
    if made:
        store.put(products.LATE_COLUMNS, part.key, made[0])
    return replace(part, late=LateColumns(key, empty.schema, seen))


def load_late_columns(
    part: CuratedPart, wanted: Mask, curation: Curation, store: PartStore
) -> pa.Table:
    """The late columns of the rows that are published. Kept results make that cheap."""
    if not store.has(products.LATE_COLUMNS, part.key):
        return _late_values(part, wanted, curation, store)
    table = store.get(products.LATE_COLUMNS, part.key)
    store.discard(products.LATE_COLUMNS, part.key)
    return table


def with_late_columns(
    part: CuratedPart, steps: Sequence[Step], wanted: Mask, curation: Curation, store: PartStore
) -> Batch:
    """Some of a part's curated rows, with these of the late columns."""
    summary = part.summary
    rows = filtered_by(load_rows(part, curation, store), wanted)
    splits = store.get(products.FINGERPRINTS, part.key)["split"].to_numpy()[wanted]
    batch = curation.batch_of(summary, rows, splits, store)
    # The rows have been through the other steps, which have given their columns types.
    columns = {**batch.schema.columns, **curation.types}
    batch = replace(batch, schema=Schema(columns, batch.schema.lenient))
    try:
        applied = apply_steps([step for step in steps if step.applies_to(summary.source)], batch)
    except StepError as error:
        raise UsageError(f"{summary.part.piece_infos[0].file}: {error}") from error
    return replace(batch, rows=applied.rows, schema=applied.schema)


def _late_values(part: CuratedPart, wanted: Mask, curation: Curation, store: PartStore) -> pa.Table:
    if not wanted.any():
        return pa.table({})
    rows = with_late_columns(part, curation.late, wanted, curation, store).rows
    names = {step.name for step in curation.late}
    return rows.select([name for name in rows.column_names if name in names])


def _cached(
    part: CuratedPart,
    steps: Sequence[Step],
    wanted: Mask,
    asked: object,
    compute: Callable[[], pa.Table],
    curation: Curation,
) -> tuple[str, pa.Table, Digests]:
    """A table about some rows, with its cache key and all that users' code has read for it."""
    watched = [step.dependencies for step in steps if step.dependencies]
    rows = hashlib.sha256(wanted.data).hexdigest()
    types = {name: str(kind) for name, kind in curation.types.items()}
    key = cache_key("curate", part.key, rows, [step.cache_key() for step in steps], types, asked)
    if tables := curation.cache.get_tables(key):
        seen = json.loads(tables["seen"]["json"][0].as_py())
        if all(each.are_current(seen) for each in watched[:1]):
            return key, tables["table"], seen
    table = compute()
    seen = {name: digest for each in watched for name, digest in each.seen().items()}
    curation.cache.put_tables(key, {"table": table, "seen": pa.table({"json": [json.dumps(seen)]})})
    return key, table, seen
