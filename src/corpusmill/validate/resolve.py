"""Settle one schema for the whole corpus, and find the parts that assumed another."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from corpusmill.core.schema.census import Census, path_name
from corpusmill.core.schema.choose import Conflict, Schema, choose, pads_to
from corpusmill.core.schema.types import JSON, STRING, described, family, type_name
from corpusmill.core.settings import toml_key, toml_string
from corpusmill.dedup.plan import DedupPlan, make_plan
from corpusmill.errors import DataError
from corpusmill.ingest.parts import Part, RowLocator
from corpusmill.validate.part import PartSummary
from corpusmill.validate.rows import ResolvedSchema, check_width, columns_in_use, own_columns
from corpusmill.validate.settings import ValidationRules


@dataclass(frozen=True)
class CorpusSchema:
    schema: Schema
    plans: dict[str, DedupPlan]
    """For each source."""
    columns: dict[str, list[str]]
    """For each source, those that it has itself."""
    places: RowLocator
    stale: list[Part]
    """Parts whose values or fingerprints would change. They have to be validated again."""

    def agreements(self) -> dict[str, ResolvedSchema]:
        """What each source's parts go by."""
        return {source: ResolvedSchema(self.schema, plan) for source, plan in self.plans.items()}

    def compared(self) -> dict[DedupPlan, list[str]]:
        """The different ways in which rows are compared, each with its columns."""
        found: dict[DedupPlan, dict[str, None]] = defaultdict(dict)
        for source, plan in self.plans.items():
            found[DedupPlan(plan.on, plan.near)] |= dict.fromkeys(
                plan.on.among(self.columns[source])
            )
        return {plan: list(names) for plan, names in found.items() if names}


def settle(parts: list[PartSummary], rules: ValidationRules) -> CorpusSchema:
    places = RowLocator([each.part for each in parts], [each.lines for each in parts])
    census = Census()
    for each in parts:
        census.add_part(each.census, each.part.base)
        check_width(census, each.part.outlines[0].file)
    schema, conflicts = choose(census, rules.declared)
    if conflicts:
        raise DataError("\n".join(_explain(each, census, rules, places) for each in conflicts))
    columns = columns_in_use(schema, census, set().union(*(each.filled for each in parts)), rules)
    schema, plans, own = Schema(columns, schema.lenient), {}, {}
    for source in rules.sources:
        mine = [each for each in parts if each.part.source == source]
        own[source], plans[source] = _plan_source(mine, columns, rules)
    stale = [
        each.part
        for each in parts
        if _is_stale(each, ResolvedSchema(schema, plans[each.part.source]))
    ]
    return CorpusSchema(schema, plans, own, places, stale)


def _plan_source(
    parts: list[PartSummary], columns: Mapping[str, pa.DataType], rules: ValidationRules
) -> tuple[list[str], DedupPlan]:
    """A source is documents or records by its own columns."""
    census = Census()
    for each in parts:
        census.add_part(each.census, each.part.base)
    own = own_columns(columns, census, set().union(*(each.filled for each in parts)))
    rows = sum(int(each.rows.sum() + each.filtered.sum()) for each in parts)
    incomplete = [name for name in own if census.count((name,)) < rows]
    return list(own), make_plan(rules.dedup, own, rules.constants, incomplete)


def _is_stale(checked: PartSummary, agreed: ResolvedSchema) -> bool:
    used, schema = checked.used, agreed.schema
    if used == agreed and not checked.provisional:
        return False
    if checked.provisional or used.plan != agreed.plan:
        return True
    for name in checked.census.columns() & schema.columns.keys():
        # A column that lost all its rows to rejects is not in `used`: they may fit now.
        mine = used.schema.columns.get(name)
        differently = (name in used.schema.lenient) != (name in schema.lenient)
        if mine is None or differently or not pads_to(mine, schema.columns[name]):
            return True
    return False


def _explain(conflict: Conflict, census: Census, rules: ValidationRules, places: RowLocator) -> str:
    sides = ", but ".join(
        f"{described(kind)} at {places.name(tally.first)} ({tally.count:,} in all)"
        for kind, tally in conflict.sides[:2]
    )
    trial = {**rules.declared, conflict.path: _common_type(conflict, census)}
    column = str(conflict.path[0])
    kind = choose(census, trial)[0].columns[column]
    line = f"{toml_key(column)} = {toml_string(type_name(kind))}"
    return (
        f"`{path_name(conflict.path)}` is {sides}.\n"
        f"To keep both, put this line under [schema] in the recipe:\n    {line}"
    )


def _common_type(conflict: Conflict, census: Census) -> pa.DataType:
    families = {family(kind) for kind, _ in conflict.sides}
    items = census.get((*conflict.path, None))
    if families == {"list", "string"} and items and items.kinds.keys() == {"string"}:
        return pa.large_list(STRING)
    return JSON if families & {"struct", "list", "map"} else STRING
