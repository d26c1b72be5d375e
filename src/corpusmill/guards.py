"""What has to hold before a draft is published, when nobody may be watching."""

from collections import Counter
from collections.abc import Iterator

from corpusmill.errors import DataError
from corpusmill.manifest import Manifest
from corpusmill.schema.choose import pads_to
from corpusmill.schema.types import parse_type


def check_rows(manifest: Manifest) -> None:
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
    counts = manifest.counts
    train = _rows(manifest, "train") + counts.duplicates + counts.leaked
    if counts.leaked > limit * train:
        raise DataError(
            f"{counts.leaked:,} of {train:,} train rows match dev or test on "
            f"{', '.join(manifest.dedup.leak_on)}. Nothing was published. If the splits are right "
            "and those rows should go, put max_leak_rate = 1 under [dedup] in a recipe."
        )


def check_changes(old: Manifest, new: Manifest) -> None:
    """Whoever changes a recipe expects another result. Under the same one, the data is to blame."""
    if old.recipe == new.recipe and (surprises := list(_surprises(old, new))):
        raise DataError(
            f"The recipe is as it was for version {old.version}, but:\n"
            + "".join(f"  {surprise}\n" for surprise in surprises)
            + "Nothing was published. If this is right, build with --accept-changes."
        )


def _rows(manifest: Manifest, split: str) -> int:
    return manifest.splits[split].rows if split in manifest.splits else 0


def _surprises(old: Manifest, new: Manifest) -> Iterator[str]:
    for split in old.splits:
        if 2 * (now := _rows(new, split)) < (before := _rows(old, split)):
            pairs = zip(old.counts, new.counts, strict=True)
            counts = [
                f"{name} {a:,} → {b:,}"
                for (name, a), (_, b) in pairs
                if a != b and name != "published"
            ]
            cause = ", ".join(counts) or "they moved"
            yield f"{split} shrinks from {before:,} rows to {now:,} ({cause})"
    for name, kind in old.columns.items():
        if name not in new.columns:
            yield f"the column `{name}` is gone"
        elif not pads_to(parse_type(kind), parse_type(new.columns[name])):
            yield f"`{name}` changes from {kind} to {new.columns[name]}"
    if old.dedup.documents and not new.dedup.documents:
        yield f"documents turn into records. {new.dedup.note or ''}".strip()
