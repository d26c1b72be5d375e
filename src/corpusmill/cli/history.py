"""Commands for a corpus's versions, and for the upkeep of its store."""

from dataclasses import asdict
from json import dumps

import corpusmill
from corpusmill.errors import StoreError


def versions(corpus: str, /, *, json: bool = False) -> None:
    """List a corpus's versions, with their rows and tags.

    Args:
        corpus: STORE/NAME.
        json: Print a list of objects.
    """
    from corpusmill.history.summary import ENDS_LEFT, table
    from corpusmill.store.tags import all_tags
    from corpusmill.store.versions import all_versions, read_manifest

    store = corpusmill.open(corpus).store
    tags = all_tags(store)
    entries = []
    rows = []
    for version in all_versions(store):
        manifest = read_manifest(store, version)
        names = [name for name, tagged in tags.items() if tagged == version]
        entry = manifest.model_dump(mode="json", include={"version", "created", "counts"})
        entries.append(entry | {"tags": names})
        counts = f"{manifest.counts.published:,}", f"{manifest.counts.rejected:,}"
        rows.append([str(version), f"{manifest.created:%Y-%m-%d %H:%M}", *counts, ", ".join(names)])
    heads = ["version", "published (UTC)", "rows", "rejects", "tags"]
    print(dumps(entries) if json else "\n".join(table(heads, rows, left=ENDS_LEFT)))


def diff(corpus: str, other: str | None = None, /, *, json: bool = False) -> None:
    """Show how two versions differ: rows, sources, schema and recipe.

    Args:
        corpus: The older version; or, alone, the one to compare with the version before it.
        other: The newer version.
        json: Print one object.
    """
    from corpusmill.core.display import printable
    from corpusmill.history.diff import changes, describe_changes, row_changes, version_before

    old = new = corpusmill.open(corpus)
    if other:
        new = corpusmill.open(other)
    elif earlier := version_before(new):
        old = earlier
    else:
        raise StoreError(f"{new.store.url()} has no version before {new.version} to compare with.")
    rows = row_changes(old, new)
    if json:
        print(dumps({"rows": rows} | changes(old.manifest, new.manifest), ensure_ascii=False))
        return
    print(*map(printable, describe_changes(old.manifest, new.manifest)), "rows:", sep="\n")
    for split, counts in rows.items():
        print(f"  {split}: {counts['added']:,} added, {counts['removed']:,} removed")


def tag(corpus: str, name: str, /, *, delete: bool = False) -> None:
    """Name a version, or move a name to it. A tagged version is never expired.

    Args:
        corpus: STORE/NAME for the newest version, or STORE/NAME@VERSION.
        name: The tag, which STORE/NAME@TAG then opens.
        delete: Remove the tag instead.
    """
    from corpusmill.store.tags import delete_tag, set_tag

    opened = corpusmill.open(corpus)
    if delete:
        print(f"Removed the tag {name} from version {delete_tag(opened.store, name)}.")
    else:
        set_tag(opened.store, name, opened.version, move=True)
        print(f"{opened.store.url()}@{name} is version {opened.version}.")


def verify(corpus: str, /, *, json: bool = False) -> None:
    """Check every checksum and count of a version. Exits 1 on any fault.

    Args:
        corpus: STORE/NAME, STORE/NAME@VERSION or a manifest's path.
        json: Print one object.
    """
    from corpusmill.history.verify import faults

    opened = corpusmill.open(corpus)
    found = faults(opened.store, opened.manifest)
    ref = f"{opened.store.url()}@{opened.version}"
    files = len(opened.manifest.files())
    if json:
        print(dumps({"corpus": ref, "files": files, "faults": found}))
    else:
        rows = opened.manifest.counts.published
        print("\n".join(found) or f"{ref} is whole: {files:,} files, {rows:,} rows.")
    if found:
        raise StoreError(f"{ref} is damaged. Restore the files, or delete them and build again.")


def gc(
    corpus: str,
    /,
    *,
    keep: int | None = None,
    keep_days: float | None = None,
    purge: bool = False,
    apply: bool = False,
    json: bool = False,
) -> None:
    """Clear orphans and stale work, and expire old versions. A dry run without --apply.

    Exits 1 if an object cannot be deleted, or if a purge may have left taken-down text.

    Args:
        corpus: STORE/NAME.
        keep: Expire all but this many versions. Tagged ones and those being read stay too.
        keep_days: Expire versions older than this. With --keep too, either one keeps a version.
        purge: Also expire the versions that hold rows which the newest has taken down.
        apply: Delete.
        json: Print one object.
    """
    from corpusmill.history.collection import describe_collection, raise_if_incomplete
    from corpusmill.history.gc import collect, open_corpus_store

    found = collect(open_corpus_store(corpus), keep, keep_days, apply, purge)
    print(dumps(asdict(found)) if json else "\n".join(describe_collection(found)))
    raise_if_incomplete(found)
