"""Settle one schema for the whole corpus, and find the parts that assumed another."""

from dataclasses import dataclass

import pyarrow as pa

from corpusmill.dedup.plan import make_plan
from corpusmill.errors import DataError
from corpusmill.parts import Part, Places
from corpusmill.schema.census import Census, path_name
from corpusmill.schema.choose import Conflict, Schema, choose, pads_to
from corpusmill.schema.types import JSON, STRING, described, family, type_name
from corpusmill.settings import toml_key, toml_string
from corpusmill.validate.good import Agreement, check_width, columns_in_use
from corpusmill.validate.part import Checked
from corpusmill.validate.settings import Rules


@dataclass(frozen=True)
class Settled:
    agreed: Agreement
    places: Places
    stale: list[Part]
    """Parts whose values or fingerprints would change. They have to be validated again."""


def settle(parts: list[Checked], rules: Rules) -> Settled:
    places = Places([each.part for each in parts], [each.lines for each in parts])
    census = Census()
    for each in parts:
        census.add_part(each.census, each.part.base)
        check_width(census, each.part.outlines[0].file)
    schema, conflicts = choose(census, rules.declared)
    if conflicts:
        raise DataError("\n".join(_explain(each, census, rules, places) for each in conflicts))
    columns = columns_in_use(schema, census, set().union(*(each.filled for each in parts)), rules)
    agreed = Agreement(
        Schema(columns, schema.lenient), make_plan(rules.dedup, columns, rules.constants)
    )
    return Settled(agreed, places, [each.part for each in parts if _is_stale(each, agreed)])


def _is_stale(checked: Checked, agreed: Agreement) -> bool:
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


def _explain(conflict: Conflict, census: Census, rules: Rules, places: Places) -> str:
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
