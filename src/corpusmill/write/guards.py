"""What has to hold before a draft is published, when nobody may be watching."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from corpusmill.core.schema.infer import pads_to
from corpusmill.core.schema.types import parse_type
from corpusmill.errors import DataError
from corpusmill.ingest.sources.names import matches_anywhere
from corpusmill.manifest import Counts, Manifest, SourceEntry

Table = dict[str, Any]

_SELECTING = (
    "dataset",
    "corpus",
    "members",
    "split",
    "format",
    "unit",
    "languages",
    "aligned",
    "first",
    "sample",
)
"""With other values for these keys, a source is another one."""
_PARSING = ("encoding", "delimiter", "quoting", "header", "html", "extractor")
_SHAPING = ("rename", "convert", "columns", "set", *_PARSING)
"""The keys of a source that say which columns it has."""


def check_rows(manifest: Manifest) -> None:
    """Refuse a version with no rows."""
    if not manifest.splits:
        causes = Counter(dict(manifest.counts)) - Counter(
            read=manifest.counts.read, filtered=manifest.counts.filtered
        )
        for source in manifest.sources:
            causes.update(source.filtered)
        listed = "".join(f"\n  {count:,} {cause}" for cause, count in causes.most_common(10))
        raise DataError(
            f"No row is left of {manifest.counts.read:,}, so nothing was published:{listed}"
        )


def check_leaks(manifest: Manifest, limit: float) -> None:
    """Refuse a version in which more than this share of train has leaked."""
    counts = manifest.counts
    train = _rows(manifest, "train") + counts.duplicates + counts.leaked
    if counts.leaked > limit * train:
        raise DataError(
            f"{counts.leaked:,} of {train:,} train rows match dev or test on "
            f"{', '.join(manifest.dedup.leak_on)}. Nothing was published. If the splits are right "
            "and those rows should go, put max_leak_rate = 1 under [dedup] in a recipe."
        )


def check_changes(old: Manifest, new: Manifest) -> None:
    """Refuse a surprise: a loss of rows or columns that no change to the recipe explains."""
    change = _Change(old, new)
    if surprises := [*change.shrunk_splits(), *change.lost_columns(), *change.lost_documents()]:
        raise DataError(
            f"No change to the recipe since version {old.version} explains that:\n"
            + "".join(f"  {surprise}\n" for surprise in surprises)
            + "Nothing was published. If this is right, build with --accept-changes."
        )


def _rows(manifest: Manifest, split: str) -> int:
    return manifest.splits[split].rows if split in manifest.splits else 0


def _differ(old: Table, new: Table, *keys: str) -> bool:
    return any(old.get(key) != new.get(key) for key in keys)


def _label(settings: Table) -> str:
    if "block_list" in settings:
        return str(settings.get("name", "block_list"))
    """How the reasons of a filter's rows begin."""
    keys = ("name", "where", "python", "rules")
    return next((str(settings[key]) for key in keys if key in settings), "language")


class _Pair:
    """A source in two versions, with its `[[source]]` table in each."""

    def __init__(self, old: tuple[SourceEntry, Table], new: tuple[SourceEntry, Table]) -> None:
        self.old, self.old_settings = old
        self.new, self.new_settings = new

    def changed(self, *keys: str) -> bool:
        return _differ(self.old_settings, self.new_settings, *keys)

    def is_one_source(self) -> bool:
        """Whether both are the same source, be it under another path."""
        shared_files = {e.file for e in self.old.inputs} & {e.file for e in self.new.inputs}
        return not self.changed(*_SELECTING) and (bool(shared_files) or not self.changed("path"))

    def unchanged_share(self) -> float:
        """The share of its bytes that lie in files which the old version had too."""
        before = {each.sha256 for each in self.old.inputs}
        unchanged = sum(each.bytes for each in self.new.inputs if each.sha256 in before)
        return unchanged / max(sum(each.bytes for each in self.new.inputs), 1)

    def excluded_share(self, split: str | None = None) -> float:
        """The share of its former bytes, or of a split's, that `exclude` or `path` leaves out."""
        if not self.changed("exclude", "path"):
            return 0
        patterns = self.new_settings.get("exclude", [])
        kept_files = {each.file for each in self.new.inputs}
        excluded = total = 0
        for each in self.old.inputs:
            if split and split not in each.splits:
                continue
            names = each.file, each.file.removeprefix(f"{self.old.name}/")
            is_gone = each.file not in kept_files
            is_archive = any(suffix in each.file.lower() for suffix in (".zip", ".tar", ".tgz"))
            is_excluded = any(matches_anywhere(name, patterns) for name in names)
            if is_gone:
                excluded += each.bytes * (is_excluded or self.changed("path"))
            else:
                excluded += each.bytes * (is_archive and self.changed("exclude"))
            total += each.bytes
        return excluded / max(total, 1)


class _Change:
    """Two versions, and how far the change to their recipe accounts for the difference."""

    def __init__(self, old: Manifest, new: Manifest) -> None:
        self._old, self._new = old, new
        unpaired = list(zip(new.sources, new.recipe["source"], strict=True))
        self._pairs: list[_Pair] = []
        self._removed: list[SourceEntry] = []
        for source, settings in zip(old.sources, old.recipe["source"], strict=True):
            same = [each for each in unpaired if _Pair((source, settings), each).is_one_source()]
            if same:
                unpaired.remove(same[0])
                self._pairs.append(_Pair((source, settings), same[0]))
            else:
                self._removed.append(source)
        self._has_new_sources = bool(unpaired)

    def shrunk_splits(self) -> Iterator[str]:
        for split in self._old.splits:
            before, now = _rows(self._old, split), _rows(self._new, split)
            if 2 * (now + self._explained_loss(split)) < before:
                yield f"{split} shrinks from {before:,} rows to {now:,} ({self._causes()})"

    def lost_columns(self) -> Iterator[str]:
        is_reshaped = self._changed("convert", "column") or any(
            p.changed(*_SHAPING) for p in self._pairs
        )
        may_go = (
            is_reshaped or self._removed or any(p.changed("exclude", "path") for p in self._pairs)
        )
        declared = self._old.recipe.get("schema", {}), self._new.recipe.get("schema", {})
        # The type of a column that the recipe adds may depend on which rows pass the filters.
        added = {each["name"] for each in self._new.recipe.get("column", ())}
        for name, kind in self._old.columns.items():
            if may_go or name in added or _differ(*declared, name):
                continue
            if name not in self._new.columns:
                yield f"the column `{name}` is gone"
            elif not pads_to(parse_type(kind), parse_type(self._new.columns[name])):
                yield f"`{name}` changes from {kind} to {self._new.columns[name]}"

    def lost_documents(self) -> Iterator[str]:
        settings = self._old.recipe.get("dedup", {}), self._new.recipe.get("dedup", {})
        for pair in () if _differ(*settings, "on") or self._changed("convert") else self._pairs:
            old, new = self._old.dedup_of(pair.old.name), self._new.dedup_of(pair.new.name)
            if old.documents and not new.documents and not pair.changed(*_SHAPING):
                yield f"in {pair.new.name}, documents turn into records. {new.note or ''}".strip()

    def _changed(self, *tables: str) -> bool:
        return _differ(self._old.recipe, self._new.recipe, *tables)

    def _explained_loss(self, split: str) -> float:
        """How many rows the split may have lost to changes in the recipe."""
        removed = sum(
            each.splits.get(split, each.counts).published
            for each in self._removed
            if split in each.splits or not each.splits
        )
        return removed + sum(self._explained_in(pair, split) for pair in self._pairs)

    def _explained_in(self, pair: _Pair, split: str) -> float:
        old, new = (each.splits.get(split, Counts()) for each in (pair.old, pair.new))
        if not old.read:
            return 0
        is_reshaped = pair.changed(*_SHAPING) or self._changed("convert", "column")
        expected_read = old.read * (1 - pair.excluded_share(split))
        if pair.changed(*_PARSING):
            expected_read = new.read
        elif self._changed("split") or (is_reshaped and self._new.recipe.get("split")):
            # Rows move between the splits, but the source should have as many as before.
            kept_share = pair.new.counts.read / pair.old.counts.read + pair.excluded_share()
            expected_read = (
                new.read / kept_share * (1 - pair.excluded_share()) if kept_share else old.read
            )
        explained = max(old.read - max(expected_read, new.read), 0) * old.published / old.read
        if is_reshaped or self._changed("schema"):
            explained += max(new.rejected - old.rejected, 0)
        more_duplicates = max(new.duplicates + new.leaked - old.duplicates - old.leaked, 0)
        # Of files that have changed too, nothing tells what the old settings would have removed.
        if is_reshaped or self._has_new_sources:
            explained += more_duplicates
        elif self._changed("dedup", "edit", "split"):
            explained += more_duplicates * pair.unchanged_share()
        by_reason = Counter(pair.new.filtered) - Counter(pair.old.filtered)
        asked_for = sum(
            count * (1 if is_reshaped else self._share_asked_for(reason, pair))
            for reason, count in by_reason.items()
        )
        return explained + min(asked_for, max(new.filtered - old.filtered, 0))

    def _share_asked_for(self, reason: str, pair: _Pair) -> float:
        """How far a new or changed step accounts for the rows that are dropped for this reason."""
        tables = {"takedown": "takedown", "contaminated": "decontaminate", "boilerplate": "edit"}
        if reason == "select":
            return self._changed("select")
        if table := tables.get(reason.partition(":")[0]):
            return self._changed(table)
        old, new = (each.recipe.get("filter", []) for each in (self._old, self._new))
        labels = (_label(settings) for settings in new if settings not in old)
        if not any(f"{reason}:".startswith(f"{label}:") for label in labels):
            return 0
        replaces_a_filter = any(settings not in new for settings in old)
        return pair.unchanged_share() if replaces_a_filter else 1

    def _causes(self) -> str:
        pairs = zip(self._old.counts, self._new.counts, strict=True)
        counts = [
            f"{name} {a:,} → {b:,}" for (name, a), (_, b) in pairs if a != b and name != "published"
        ]
        return ", ".join(counts) or "they moved"
