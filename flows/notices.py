"""The artifacts that a run shows in Prefect."""

from collections.abc import Iterable

from prefect.artifacts import create_markdown_artifact

from corpusmill.history.card import code_block
from corpusmill.history.collection import Collection, describe_collection
from corpusmill.history.diff import describe_changes
from corpusmill.history.summary import accounts, first_rejects
from corpusmill.reader import Corpus
from corpusmill.store.versions import read_manifest

REJECTS_SHOWN = 20


def _show(key: str, title: str, lines: Iterable[str]) -> None:
    create_markdown_artifact(f"# {title}\n\n{code_block(lines)}", key=key, description=title)


def report_version(corpus: Corpus, before: int) -> None:
    """Show a version's rows, its first rejects, and what has changed since version `before`."""
    manifest = corpus.manifest
    _show("corpusmill-rows", "Rows", accounts(corpus))
    if manifest.counts.rejected:
        _show("corpusmill-rejects", "First rejects", first_rejects(corpus, REJECTS_SHOWN))
    old = read_manifest(corpus.store, before) if before else None
    changes = describe_changes(old, manifest) if old else ["This is the first version."]
    _show("corpusmill-changes", "Change since the last version", changes)


def report_failure(error: Exception) -> None:
    """Show why a build failed."""
    _show("corpusmill-failure", "Why the build failed", [str(error)])


def report_gc(collection: Collection) -> None:
    """Show what `gc` has deleted, or would."""
    _show("corpusmill-gc", "Garbage collection", describe_collection(collection))
