"""What a run of `gc` has found and done, and how that is told."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from corpusmill.errors import StoreError

MEGABYTE = 1e6


@dataclass
class Collection:
    """The outcome of `gc`. In a dry run, it is what `--apply` would do."""

    corpus: str
    applied: bool
    purge: bool = False
    expired: list[int] = field(default_factory=list)
    spared: dict[int, list[str]] = field(default_factory=dict)
    """Versions past the retention that tags keep, with those tags."""
    reading: dict[int, int] = field(default_factory=dict)
    """Versions that stay because they are being read, with the number of processes that do."""
    purged: list[int] = field(default_factory=list)
    """The expired versions that held rows which are taken down."""
    holding: dict[int, list[str]] = field(default_factory=dict)
    """Versions that hold such rows but stay, with the tags that keep them, if any."""
    files: dict[str, int] = field(default_factory=dict)
    """The bytes freed of files that no version needs, by URL. Old object versions count."""
    work: dict[str, int] = field(default_factory=dict)
    """The same for stale work."""
    downloads: dict[str, int] = field(default_factory=dict)
    """The same for the cached downloads that a purge deletes, by path."""
    undeleted: dict[str, str] = field(default_factory=dict)
    """Why an object or a folder that should have gone can still be read, by URL."""
    retained: dict[str, str] = field(default_factory=dict)
    """Why the store still has the bytes of something that the corpus no longer uses, by URL."""


def describe_collection(found: Collection) -> Iterator[str]:
    """The lines of a report for people."""
    expire = "Expired" if found.applied else "Would expire"
    delete = "Deleted" if found.applied else "Would delete"
    yield f"{expire} versions: {_listed(found.expired) or 'none'}."
    if found.purged:
        yield f"Of those, these hold rows that are taken down: {_listed(found.purged)}."
    for version, tags in found.spared.items():
        yield f"Version {version} stays, as it is tagged {', '.join(tags)}."
    for version, processes in found.reading.items():
        yield f"Version {version} stays, as it is being read (processes: {processes:,})."
    yield from _describe_holding(found)
    deleted = {"files that no version needs": found.files, "stale work": found.work}
    if found.purge:
        deleted["cached downloads"] = found.downloads
    for what, sizes in deleted.items():
        yield f"{delete} {what}: {len(sizes):,}, {sum(sizes.values()) / MEGABYTE:,.1f} MB."
    yield from _describe_remains("Not deleted", found.undeleted)
    yield from _describe_remains("Not freed", found.retained)
    if not found.applied:
        yield "This was a dry run. Add --apply to delete."


def raise_if_incomplete(found: Collection) -> None:
    """Fail a run that could not delete an object, or a purge that may have left taken-down text.

    Call it after the collection is reported. A dry run never fails.

    Raises:
        StoreError: It says what remains, and why.
    """
    if not found.applied:
        return
    causes = list(_describe_remains("Not deleted", found.undeleted))
    if found.purge:
        causes += _describe_remains("Not freed", found.retained)
        causes += _describe_holding(found)
    if not causes:
        return
    if found.purge:
        outcome = f"The purge of {found.corpus} is incomplete: taken-down text may remain."
    else:
        outcome = f"gc could not delete all that {found.corpus} no longer needs."
    if found.undeleted or found.retained:
        causes.append("Remove the cause, such as a missing permission or a lock, and run it again.")
    raise StoreError("\n".join([outcome, *causes]))


def _describe_holding(found: Collection) -> Iterator[str]:
    for version, tags in found.holding.items():
        if tags:
            cause = f"it is tagged {', '.join(tags)}. Move or delete the tag"
        elif version in found.reading:
            cause = "a running job reads it. Stop the job or let it finish"
        else:
            cause = "it could not be deleted. Allow that"
        fact = f"Version {version} still holds rows that are taken down"
        yield f"{fact}, as {cause}, and purge again."


def _describe_remains(label: str, reasons: dict[str, str]) -> Iterator[str]:
    """One line for each reason, however many objects it applies to."""
    urls_by_reason = defaultdict(list)
    for url, reason in reasons.items():
        urls_by_reason[reason].append(url)
    for reason, (first, *others) in urls_by_reason.items():
        more = f" and {len(others):,} more" if others else ""
        yield f"{label}: {first}{more}: {reason.rstrip('.')}."


def _listed(versions: list[int]) -> str:
    return ", ".join(map(str, versions))
