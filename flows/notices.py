"""What a run shows in Prefect: artifacts for people, and an event for automations."""

from collections.abc import Iterable

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from corpusmill.history.diff import describe_changes
from corpusmill.history.gc import Collection, describe_collection
from corpusmill.history.summary import accounts, first_rejects
from corpusmill.manifest import read_manifest
from corpusmill.reader import Corpus
from corpusmill.rejects import visible

PUBLISHED = "corpusmill.version.published"
REJECTS_SHOWN = 20


def _show(key: str, title: str, lines: Iterable[str]) -> None:
    # An indented code block: nothing in it can end it, so users' text stays text.
    block = "".join(f"    {visible(each)}\n" for line in lines for each in line.split("\n"))
    create_markdown_artifact(f"# {title}\n\n{block}", key=key, description=title)


def report_version(corpus: Corpus, before: int) -> None:
    manifest = corpus.manifest
    _show("corpusmill-rows", "Rows", accounts(corpus))
    if manifest.counts.rejected:
        _show("corpusmill-rejects", "First rejects", first_rejects(corpus, REJECTS_SHOWN))
    old = read_manifest(corpus.store, before) if before else None
    changes = describe_changes(old, manifest) if old else ["This is the first version."]
    _show("corpusmill-changes", "Change since the last version", changes)


def report_failure(error: Exception) -> None:
    _show("corpusmill-failure", "Why the build failed", [str(error)])


def report_gc(collection: Collection) -> None:
    _show("corpusmill-gc", "Garbage collection", describe_collection(collection))


def announce(corpus: Corpus) -> None:
    url = corpus.store.url()
    emit_event(
        PUBLISHED,
        {"prefect.resource.id": f"corpusmill.corpus.{corpus.name}", "prefect.resource.name": url},
        payload={
            "corpus": f"{url}@{corpus.version}",
            "version": corpus.version,
            "splits": corpus.splits,
        },
    )
