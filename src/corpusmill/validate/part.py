"""Validate one part, unless an earlier build has done so under the same rules."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import FieldPath, Indices
from corpusmill.core.schema.infer import Schema
from corpusmill.core.schema.sparse import MOST_CELLS, TooSparseError
from corpusmill.core.schema.stats import FieldStats, SchemaStats
from corpusmill.core.schema.types import parse_type
from corpusmill.core.splits import SPLITS
from corpusmill.dedup.plan import DedupPlan
from corpusmill.errors import BadFileError, DataError
from corpusmill.ingest.parts import Cut, Part, plan_division
from corpusmill.ingest.sources.inputs import PieceInfo
from corpusmill.validate.rows import Findings, ResolvedSchema, ValidRows, parse_part, piece_indices
from corpusmill.validate.settings import ValidationRules
from corpusmill.work import products
from corpusmill.work.cache import BuildCache
from corpusmill.work.dependencies import Digests
from corpusmill.work.keys import cache_key, digest
from corpusmill.work.part_store import PartStore

_PRODUCTS = (
    products.VALID_POSITIONS,
    products.RAW_REJECTS,
    products.FORMAT_REMOVALS,
    products.VALID_ROWS,
)
"""The fields of ValidRows, in order. The last one is written last, so it vouches for all."""


@dataclass(frozen=True)
class PartSummary:
    """What a part turned out to hold. Its rows are in the part store, or can be parsed again."""

    part: Part
    cache_key: str
    required_schema: ResolvedSchema | None
    """The schema that it was told to use, if any."""
    findings: Findings
    counts: Indices
    """For each piece: its lines, its rejects, and its other rows."""
    node: str
    """On a cluster, the node that has its rows."""
    dependencies: list[Digests]
    """What its source's `extractor` has read, if it has one."""
    index: int = 0
    """Its position in the corpus, once that is known."""

    @property
    def key(self) -> str:
        """Identifies its rows, in the part store and in later stages' cache keys."""
        return digest(self.cache_key, self.part.digest, self.dependencies)

    @property
    def source(self) -> str:
        """The name of its source."""
        return self.part.source

    @property
    def wave(self) -> int:
        """The wave in which its inputs are unpacked."""
        return self.part.wave

    @property
    def lines(self) -> Indices:
        """The lines in each piece."""
        return self.counts[:, 0]

    @property
    def rejected(self) -> Indices:
        """The rejects in each piece."""
        return self.counts[:, 1]

    @property
    def accepted(self) -> Indices:
        """The rows in each piece that are not rejects."""
        return self.counts[:, 2]


class _Saved(NamedTuple):
    """A PartSummary in the build cache."""

    division: tuple[list[PieceInfo], list[Cut]] | None
    digest: str
    stats: list[tuple[FieldPath, FieldStats]]
    types: dict[str, str]
    lenient: list[str]
    plan: DedupPlan
    other_findings: tuple[bool, bool, frozenset[str], frozenset[str]]
    counts: list[list[int]]
    dependencies: list[Digests]


def validate_part(
    part: Part,
    rules: ValidationRules,
    schemas: Mapping[str, ResolvedSchema],
    store: PartStore,
    cache: BuildCache,
) -> list[PartSummary] | BadFileError:
    """Parse a part, and set its bad rows aside.

    It goes by its source's entry in `schemas`, or else by what its own rows suggest. There is more
    than one summary if the part had to be divided. A bad file that may be skipped is returned.
    """
    required_schema = schemas.get(part.source)
    key = cache_key(
        "validate",
        part.digest,
        rules.cache_key(part.source),
        required_schema and required_schema.key(),
    )
    if cached := cache.get(key):
        saved = msgspec.json.decode(cached[0], type=list[_Saved])
        extractor = rules.sources[part.source].page_extractor
        if all(extractor.is_current(each.dependencies) for each in saved):
            return [_restore(each, part, key, required_schema) for each in saved]
    try:
        summaries = list(_validate(part, key, required_schema, rules, store))
    except BadFileError as error:
        if rules.skips_bad_files(part.source):
            return error
        raise
    cache.put(key, msgspec.json.encode(list(map(_save, summaries))))
    return summaries


def load_valid_rows(summary: PartSummary, rules: ValidationRules, store: PartStore) -> ValidRows:
    """A part's rows. If this machine lacks them, as in a refresh, the part is parsed again."""

    def parse_again() -> None:
        valid, _, _ = parse_part(summary.part, rules, summary.required_schema, store.scratch)
        _put(valid, summary, store)

    store.ensure(products.VALID_ROWS, summary.key, parse_again)
    return ValidRows(*(store.get(product, summary.key) for product in _PRODUCTS))


def _validate(
    part: Part,
    key: str,
    required_schema: ResolvedSchema | None,
    rules: ValidationRules,
    store: PartStore,
) -> Iterator[PartSummary]:
    """The summary of a part, or of each of its divisions if it is too sparse to hold."""
    try:
        valid, findings, lines = parse_part(part, rules, required_schema, store.scratch)
    except TooSparseError as error:
        division = plan_division(part, error.parts, store.scratch)
    else:
        rejected = count_by_piece(valid.rejects, lines).sum(axis=1)
        accepted = count_by_piece(valid.positions, lines) + count_by_piece(valid.removals, lines)
        counts = np.stack([lines, rejected, accepted.sum(axis=1)], axis=1)
        seen = rules.sources[part.source].page_extractor.seen()
        summary = PartSummary(
            part, key, required_schema, findings, counts, store.scratch.node, seen
        )
        _put(valid, summary, store)
        yield summary
        return
    if len(division) == 1:
        raise DataError(
            f"{part.piece_infos[0].file}: a row lacks over {MOST_CELLS:,} of the fields that its "
            'lists have. Give their column the type "json" under [schema].'
        )
    for piece_infos, cuts in division:
        yield from _validate(part.division(piece_infos, cuts), key, required_schema, rules, store)


def count_by_piece(rows: pa.Table, lines: Indices) -> Indices:
    """How many of these rows, each with its `offset` and `split`, lie in each piece and split."""
    cells = piece_indices(rows["offset"].to_numpy(), lines) * len(SPLITS) + rows["split"].to_numpy()
    return np.bincount(cells, minlength=len(lines) * len(SPLITS)).reshape(-1, len(SPLITS))


def _put(valid: ValidRows, summary: PartSummary, store: PartStore) -> None:
    for product, table in zip(_PRODUCTS, valid, strict=True):
        # Near-deduplication picks single texts out of the rows, so it needs them mapped.
        compress = product is products.VALID_ROWS and not summary.findings.schema_used.plan.near
        store.put(product, summary.key, table, compress=compress)


def _save(summary: PartSummary) -> _Saved:
    part, findings = summary.part, summary.findings
    return _Saved(
        division=(part.piece_infos, list(part.cuts)) if part.cuts else None,
        digest=part.digest,
        stats=list(findings.stats.items()),
        types=findings.schema_used.schema.type_names(),
        lenient=sorted(findings.schema_used.schema.lenient),
        plan=findings.schema_used.plan,
        other_findings=findings[2:],
        counts=summary.counts.tolist(),
        dependencies=summary.dependencies,
    )


def _restore(
    saved: _Saved, part: Part, key: str, required_schema: ResolvedSchema | None
) -> PartSummary:
    if saved.division:
        piece_infos, cuts = saved.division
        part = replace(part, piece_infos=piece_infos, cuts=tuple(cuts), digest=saved.digest)
    columns = {name: parse_type(kind) for name, kind in saved.types.items()}
    used = required_schema or ResolvedSchema(Schema(columns, frozenset(saved.lenient)), saved.plan)
    findings = Findings(SchemaStats(saved.stats), used, *saved.other_findings)
    counts = np.array(saved.counts, np.int64)
    return PartSummary(part, key, required_schema, findings, counts, part.node, saved.dependencies)
