"""Resolve one schema for the whole corpus, and find the parts that assumed another."""

from collections import defaultdict
from dataclasses import dataclass

import pyarrow as pa

from corpusmill.core.row_ids import first_row_id
from corpusmill.core.schema.infer import Conflict, Schema, infer_schema, pads_to
from corpusmill.core.schema.stats import SchemaStats, path_name
from corpusmill.core.schema.types import JSON, STRING, describe_kind, family, type_name
from corpusmill.core.settings import toml_key, toml_string
from corpusmill.dedup.plan import DedupPlan, make_plan
from corpusmill.errors import DataError
from corpusmill.validate.locator import RowLocator
from corpusmill.validate.part import PartSummary
from corpusmill.validate.rows import ResolvedSchema, check_width, columns_in_use, own_columns
from corpusmill.validate.settings import ValidationRules


@dataclass(frozen=True)
class CorpusSchema:
    """The one schema of a corpus, and how each source's rows are compared."""

    schema: Schema
    plans: dict[str, DedupPlan]
    source_columns: dict[str, list[str]]
    """For each source, the columns that it has itself."""

    def for_sources(self) -> dict[str, ResolvedSchema]:
        """What the parts of each source have to go by."""
        return {source: ResolvedSchema(self.schema, plan) for source, plan in self.plans.items()}

    def comparisons(self) -> dict[DedupPlan, list[str]]:
        """The different ways in which rows are compared, each with its columns."""
        found: dict[DedupPlan, dict[str, None]] = defaultdict(dict)
        for source, plan in self.plans.items():
            compared = plan.on.among(self.source_columns[source])
            found[DedupPlan(plan.on, plan.near)] |= dict.fromkeys(compared)
        return {plan: list(names) for plan, names in found.items() if names}

    def is_stale(self, summary: PartSummary) -> bool:
        """Whether a part guessed wrong, so that its values would differ under this schema."""
        findings = summary.findings
        guess = findings.schema_used.schema
        if (
            findings.may_have_reformatted_numbers
            or findings.schema_used.plan != self.plans[summary.source]
        ):
            return True
        if guess == self.schema:
            return False
        for name in findings.stats.columns() & self.schema.columns.keys():
            # A column that lost all its rows to rejects is not in the guess: they may fit now.
            if name not in guess.columns or (name in guess.lenient) != (
                name in self.schema.lenient
            ):
                return True
            if not pads_to(guess.columns[name], self.schema.columns[name]):
                return True
        return False


def merge_schemas(parts: list[PartSummary], rules: ValidationRules) -> CorpusSchema:
    """Merge what the parts have found. Raises DataError if a column has two common types."""
    stats, filled = _merged(parts)
    schema, conflicts = infer_schema(stats, rules.declared)
    if conflicts:
        locator = RowLocator(parts)
        raise DataError("\n".join(_explain(each, stats, rules, locator) for each in conflicts))
    columns = columns_in_use(schema, stats, filled, rules)

    plans, source_columns = {}, {}
    for source in rules.sources:
        own_parts = [summary for summary in parts if summary.source == source]
        stats, filled = _merged(own_parts)
        own = own_columns(columns, stats, filled)
        rows = sum(int(summary.accepted.sum()) for summary in own_parts)
        incomplete = [name for name in own if stats.count((name,)) < rows]
        plans[source] = make_plan(
            rules.dedup, own, rules.constants, incomplete, rules.uncompared(source)
        )
        source_columns[source] = list(own)
    return CorpusSchema(Schema(columns, schema.lenient), plans, source_columns)


def _merged(parts: list[PartSummary]) -> tuple[SchemaStats, set[str]]:
    """The statistics of several parts, and the columns in which any has a value."""
    stats = SchemaStats()
    filled: set[str] = set()
    for summary in parts:
        stats.add_part(summary.findings.stats, first_row_id(summary.index))
        check_width(stats, summary.part.piece_infos[0].file)
        filled |= summary.findings.filled_columns
    return stats, filled


def _explain(
    conflict: Conflict, stats: SchemaStats, rules: ValidationRules, locator: RowLocator
) -> str:
    sides = ", but ".join(
        f"{describe_kind(kind)} at {locator.name(type_stats.first)} ({type_stats.count:,} in all)"
        for kind, type_stats in conflict.sides[:2]
    )
    trial = {**rules.declared, conflict.path: _common_type(conflict, stats)}
    column = str(conflict.path[0])
    kind = infer_schema(stats, trial)[0].columns[column]
    line = f"{toml_key(column)} = {toml_string(type_name(kind))}"
    return (
        f"`{path_name(conflict.path)}` is {sides}.\n"
        f"To keep both, put this line under [schema] in the recipe:\n    {line}"
    )


def _common_type(conflict: Conflict, stats: SchemaStats) -> pa.DataType:
    families = {family(kind) for kind, _ in conflict.sides}
    items = stats.get((*conflict.path, None))
    if families == {"list", "string"} and items and items.kinds.keys() == {"string"}:
        return pa.large_list(STRING)
    return JSON if families & {"struct", "list", "map"} else STRING
