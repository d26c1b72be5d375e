"""The recipe that `init` prints."""

from corpusmill.core.display import printable
from corpusmill.core.settings import toml_key, toml_string
from corpusmill.flows.check import Survey
from corpusmill.ingest.sources.urls import redacted


def recipe_text(path: str, found: Survey) -> str:
    """A commented recipe for a path, with what a survey of it has found."""
    plan = next(iter(found.curated.valid.schema.plans.values()))
    format = found.recipe.sources[0].format
    rate = found.recipe.limits.max_reject_rate
    splits = ", ".join(f"{count:,} {name}" for name, count in found.splits.items())
    compared = ", ".join(map(toml_string, plan.on.among(found.schema)))
    lines = [
        f"# Found: {splits or 'no'} rows, and {found.rejected:,} to reject.",
        f"name = {toml_string(found.recipe.name)}",
        '# store = "s3://corpora"        # default: ./corpora',
        "",
        "[[source]]",
        f"path = {toml_string(redacted(path))}",
        *([f"format = {toml_string(format)}"] if format else []),
        '# split = "train"               # default: from the names of files and folders',
        '# encoding = "gb18030"          # default: UTF-8',
        '# rename = { content = "text" }',
        '# columns = ["text"]            # default: all',
        '# set = { lang = "en" }',
        "",
        "# Found from all the rows. A row that cannot be converted to these types is a reject.",
        "[schema]",
        *(f"{toml_key(name)} = {toml_string(kind)}" for name, kind in found.schema.items()),
        "",
        "[validate]",
        f"max_reject_rate = {rate}          # for each source; above it, nothing is published",
        "",
        "# [split]",
        "# dev = 0.01                    # carve a dev set out of train, by a stable hash",
        "",
        "[dedup]",
        f"# on = [{compared}]",
        *(
            [f"# near = {plan.near}                    # the Jaccard threshold, or false"]
            if plan.near
            else []
        ),
        *([f"# {printable(plan.note)}"] if plan.note else []),
    ]
    return "\n".join(lines) + "\n"
