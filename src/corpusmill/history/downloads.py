"""Purge the download caches of the source files that may hold taken-down text."""

from contextlib import suppress
from pathlib import Path

from corpusmill.history.collection import Collection
from corpusmill.ingest.sources.cache_notes import CacheNote, Files, all_notes
from corpusmill.ingest.sources.purge import delete_downloads
from corpusmill.manifest import InputEntry
from corpusmill.store import Store
from corpusmill.store.base import StoreFullError
from corpusmill.store.versions import all_versions, read_manifest
from corpusmill.work.scratch import DOWNLOADS, clear_abandoned, scratch_folder


def purge_downloads(corpus: Store, found: Collection) -> None:
    """Delete every cached source of the corpus, but for those that the newest version found clean.

    Call it before any manifest is deleted. What stays is added to `found.undeleted`.
    """
    published: Files = {}
    clean: set[str] = set()
    for version in all_versions(corpus):
        inputs = _inputs_of(corpus, version)
        published |= {each.sha256: each.bytes for each in inputs}
        clean = {each.sha256 for each in inputs if each.takedown is False}

    notes = all_notes(corpus)
    # Notes may have been deleted with `work/`, so the usual folder is always searched.
    usual_folder = scratch_folder(None) / DOWNLOADS
    if not any(note.is_here and Path(note.folder) == usual_folder for note in notes):
        _forget(usual_folder, _without(published, clean), found)
    for note in notes:
        if note.is_here:
            suspects = _without(published | note.files, clean)
            is_done = _forget(Path(note.folder), suspects, found)
            if is_done and found.applied:
                note.files = _without(note.files, set(suspects))
                with suppress(StoreFullError):
                    note.save(corpus)
        elif _without(note.files, clean):
            found.undeleted[f"{note.host}:{note.folder}"] = _elsewhere(note, corpus)


def _inputs_of(corpus: Store, version: int) -> list[InputEntry]:
    return [each for source in read_manifest(corpus, version).sources for each in source.inputs]


def _without(files: Files, digests: set[str]) -> Files:
    return {sha256: size for sha256, size in files.items() if sha256 not in digests}


def _forget(cache: Path, files: Files, found: Collection) -> bool:
    """Returns whether none of the files remains."""
    if found.applied:
        clear_abandoned(cache.parent)  # A killed build's scratch holds its rows.
    outcome = delete_downloads(cache, files, apply=found.applied)
    found.downloads |= {str(path): size for path, size in outcome.deleted.items()}
    found.undeleted |= {str(path): reason for path, reason in outcome.remaining.items()}
    return not outcome.remaining


def _elsewhere(note: CacheNote, corpus: Store) -> str:
    return (
        "it is the download cache of another machine. Run the purge there too. If that machine "
        f"is gone, delete {corpus.url(note.key)}"
    )
