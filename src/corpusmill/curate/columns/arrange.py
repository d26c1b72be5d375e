"""Put each `[[column]]` as late as it can go, so that its model sees as few rows as it can."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from corpusmill.core.schema.text import column_named
from corpusmill.curate.columns.base import AddColumn
from corpusmill.curate.step import Step
from corpusmill.errors import UsageError


class Arranged(NamedTuple):
    """A recipe's steps in the order in which they run."""

    steps: list[Step]
    late: list[AddColumn]
    """The columns that no step reads. They are computed after curation, for the rows left."""


def arrange(steps: Sequence[Step], existing: Collection[str]) -> Arranged:
    """Columns that replace `existing` ones are edits, and stay where they are among the steps."""
    columns = [step for step in steps if isinstance(step, AddColumn)]
    for column in columns:
        if (other := column_named(column.name, existing)) not in (None, column.name):
            raise UsageError(f"[[column]] {column.name}: to replace `{other}`, spell its name so.")
    ordered: list[Step] = []
    waiting: list[AddColumn] = []
    for step in steps:
        if isinstance(step, AddColumn) and step.name not in existing:
            waiting.append(step)
            continue
        needed = needed_for(step.reads, waiting)
        if isinstance(step, AddColumn):  # those before it must see the column as it was
            readers = {each.name for each in waiting if each.reads(step.name)}
            needed = needed_for(lambda name: name in readers or step.reads(name), waiting)  # noqa: B023
        ordered += [*needed, step]
        waiting = [each for each in waiting if not any(each is done for done in needed)]
    return Arranged(ordered, waiting)


def needed_for(reads: Callable[[str], bool], columns: Sequence[AddColumn]) -> list[AddColumn]:
    """The columns that a reader names, and those that they need in turn, in their order."""
    needed: list[AddColumn] = []
    for column in reversed(columns):
        if reads(column.name) or any(later.reads(column.name) for later in needed):
            needed.insert(0, column)
    return needed
