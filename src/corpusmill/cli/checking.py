"""Commands that look at raw data, and publish nothing."""

from itertools import islice
from json import dumps, loads
from typing import Annotated

from cyclopts import Parameter, validators

from corpusmill.cli.looking import Count
from corpusmill.errors import DataError, UsageError


def check(
    recipe_or_path: str,
    /,
    *,
    format: str | None = None,
    rows: Count = 100,
    workers: int | None = None,
    scratch: str | None = None,
    json: bool = False,
) -> None:
    """Validate every row, and publish nothing. Exits 1 on any reject.

    Args:
        recipe_or_path: A TOML recipe, or a data file, folder or glob.
        format: For a path: its files' format, such as knover. Default: from their suffixes.
        rows: How many rejects to print.
        workers: As for build.
        scratch: As for build.
        json: Print one object, with the counts, the schema and the rejects.
    """
    from corpusmill.cli.rows import json_lines
    from corpusmill.core.display import describe_rejects, printable
    from corpusmill.flows.check import survey
    from corpusmill.flows.executors import Options

    with survey(recipe_or_path, format, Options(workers, scratch=scratch)) as found:
        describe = json_lines if json else describe_rejects
        rejects = list(
            islice((line for table in found.rejects() for line in describe(table)), rows)
        )
    good = sum(found.splits.values())
    if json:
        counts = {
            "good": good,
            "rejected": found.rejected,
            "filtered": found.filtered,
            "splits": found.splits,
        }
        print(
            dumps(
                counts | {"schema": found.schema, "rejects": list(map(loads, rejects))},
                ensure_ascii=False,
            )
        )
    else:
        splits = ", ".join(f"{name} {count:,}" for name, count in found.splits.items())
        columns = ", ".join(f"{name} ({kind})" for name, kind in found.schema.items())
        filtered = f" Filtered: {found.filtered:,}." * bool(found.filtered)
        print(
            *rejects,
            f"Good rows: {splits or 'none'}.{filtered}",
            printable(f"Columns: {columns}"),
            sep="\n",
        )
    if found.rejected:
        more = f" Print them all with -n {found.rejected}." * (found.rejected > rows)
        read = found.rejected + found.filtered + good
        raise DataError(f"{found.rejected:,} of {read:,} rows are rejects.{more}")
    if not good + found.filtered:
        raise DataError("The sources hold no rows.")


def preview(
    recipe: str,
    /,
    *,
    rows: Annotated[int, Parameter(alias="-n", validator=validators.Number(gte=1))] = 10_000,
    workers: int | None = None,
    scratch: str | None = None,
    json: bool = False,
) -> None:
    """Run a recipe's steps on a sample, and publish nothing.

    Args:
        recipe: A TOML recipe.
        rows: About how many to sample, from all sources.
        workers: As for build.
        scratch: As for build.
        json: Print one object, with the counts and the quantiles.
    """
    from corpusmill.cli.previewing import as_json, preview_lines
    from corpusmill.core.display import printable
    from corpusmill.flows import preview as flow
    from corpusmill.flows.executors import Options

    found = flow.preview(recipe, rows, Options(workers, scratch=scratch))
    lines = (line for text in preview_lines(found) for line in text.split("\n"))
    print(dumps(as_json(found)) if json else "\n".join(map(printable, lines)))


def init(
    path: str,
    /,
    *,
    format: str | None = None,
    workers: int | None = None,
    scratch: str | None = None,
) -> None:
    """Print a commented recipe for a data file or folder, with the schema of all its rows.

    Args:
        path: A data file, folder, glob or URL. Save the recipe in the working directory.
        format: As for check.
        workers: As for build.
        scratch: As for build.
    """
    from corpusmill.cli.template import recipe_text
    from corpusmill.core.settings import toml_string
    from corpusmill.flows.check import survey
    from corpusmill.flows.executors import Options
    from corpusmill.recipe.parents import names_corpus

    if path.lower().endswith(".toml"):
        raise UsageError(f"{path} is a recipe already. Name a data file or a folder.")
    if not format and names_corpus(path):
        print(f"[[source]]\ncorpus = {toml_string(path)}")
        return
    with survey(path, format, Options(workers, scratch=scratch)) as found:
        print(recipe_text(path, found), end="")
