"""One self-contained page about a version."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import duckdb
import jinja2

from corpusmill.core.display import excerpt_of, printable
from corpusmill.history.diff import describe_changes, version_before
from corpusmill.history.summary import comparisons, total_of
from corpusmill.insight.differences import differences
from corpusmill.insight.distributions import distributions
from corpusmill.insight.lengths import lengths_of
from corpusmill.insight.lookup import Row, find_records, kept_rows
from corpusmill.insight.sql import database_of
from corpusmill.insight.why import DEDUPLICATED
from corpusmill.manifest import Counts, Manifest
from corpusmill.reader import Corpus
from corpusmill.reader.fetch import read_whole

GROUPS = 10
REASONS = 20
SAMPLES = 3
FILES_SAMPLED = 24

# Reasons that differ only in a number or a quoted value are one kind.
_REJECTS = rf"""
    SELECT count(*), min_by((file, line, reason, raw), (file, line), {SAMPLES}) FROM rejects
    GROUP BY regexp_replace(reason, ' is ["\[{{].*|\d+', '', 'g') ORDER BY 1 DESC, 2 LIMIT {REASONS}
"""
_GROUPS = f"""
    SELECT kept_file, kept_line, count(*), count(*) FILTER (similarity < 1 OR reason[1] = 'n'),
        min(similarity)
    FROM removed WHERE reason IN {DEDUPLICATED} GROUP BY ALL ORDER BY 3 DESC, 1, 2 LIMIT {GROUPS}
"""
_MEMBERS = f"""
    SELECT file, line, similarity FROM removed
    WHERE kept_file = ? AND kept_line = ? AND reason IN {DEDUPLICATED}
    ORDER BY similarity < 1 OR reason[1] = 'n' DESC, file, line LIMIT 3
"""


def report(corpus: Corpus) -> str:
    """Render the HTML report of a version."""
    manifest = corpus.manifest
    before = version_before(corpus)
    with database_of(corpus) as database:
        rejects = database.sql(_REJECTS).fetchall()
        groups = list(_groups(corpus, database))
        numeric = list(distributions(corpus, database))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: _readable(value) if type(value) is str else value,
    )
    templates.filters |= {"n": "{:,}".format, "excerpt": excerpt_of}
    return templates.get_template("report.html").render(
        manifest=manifest,
        fates=list(Counts.model_fields)[1:],
        funnel=list(_funnel(manifest)),
        comparison=" ".join(comparisons(manifest)),
        lengths={split: lengths_of(corpus, split) for split in manifest.splits},
        distributions=numeric,
        rejects=rejects,
        groups=groups,
        filtered=total_of(manifest, "filtered").most_common(),
        samples=_samples(corpus),
        edits=total_of(manifest, "edits").most_common(),
        changes=list(describe_changes(before.manifest, manifest)) if before else None,
    )


def _readable(text: str) -> str:
    return re.sub(r"[^\n\t]+", lambda found: printable(found[0]), text)


def _funnel(manifest: Manifest) -> Iterator[tuple[str, str, Counts]]:
    for source in manifest.sources:
        for split, counts in (source.splits or {"all": source.counts}).items():
            yield source.name, split, counts


def _groups(corpus: Corpus, database: duckdb.DuckDBPyConnection) -> Iterator[dict[str, Any]]:
    largest = database.sql(_GROUPS).fetchall()
    kept = kept_rows(corpus, [(file, line) for file, line, *_ in largest])
    members = [database.execute(_MEMBERS, group[:2]).fetchall() for group in largest]
    locations = (member[:2] for some in members for member in some)
    excerpts = find_records(corpus, corpus.manifest.excerpts, locations)
    texts = {location: row for location, row in excerpts.items() if row["text"] is not None}
    for (file, line, rows, near, least), some in zip(largest, members, strict=True):
        text = kept.get((file, line), {}).get("text")
        known = [(texts[member[:2]], member) for member in some if member[:2] in texts]
        other, member = max(known, key=lambda pair: len(pair[0]["text"]), default=(None, some[0]))
        marked = None
        if other and text is not None:
            marked = differences(text, other["text"], other["whole"])
        yield {
            "kept": f"{file}:{line}",
            "rows": rows,
            "near": near,
            "least": least,
            "member": f"{member[0]}:{member[1]}",
            "text": text,
            "marked": marked,
        }


def _samples(corpus: Corpus) -> dict[str, list[Row]]:
    """For each reason, a few filtered rows, from parts all over the corpus."""
    manifest = corpus.manifest
    wanted = total_of(manifest, "filtered")
    samples: dict[str, list[Row]] = defaultdict(list)
    step = len(manifest.removed) // FILES_SAMPLED + 1
    excerpts = {file.covers: file for file in manifest.excerpts}
    spread = (file for start in range(step) for file in manifest.removed[start::step])
    for count, file in enumerate(spread if wanted else ()):
        missing = any(not reason.startswith("takedown") for reason in wanted.keys() - samples)
        if count >= FILES_SAMPLED * (4 if missing else 1):
            break
        if file.covers in excerpts:
            texts = read_whole(corpus.store, excerpts[file.covers]).drop_columns("names")
            texts = texts.drop_null()
            rows = read_whole(corpus.store, file).join(texts, ["file", "line"], join_type="inner")
            for row in rows.sort_by([("file", "ascending"), ("line", "ascending")]).to_pylist():
                samples[row["reason"]].append(row)
    return {why: rows[:: max(1, len(rows) // SAMPLES)][:SAMPLES] for why, rows in samples.items()}
