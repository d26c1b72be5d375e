"""What a recipe compares its rows with: other corpora, and benchmark files."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from corpusmill import reader
from corpusmill.curate.decontaminate import Decontaminate
from corpusmill.dedup.reference import prefixed
from corpusmill.errors import UsageError
from corpusmill.ingest.sources.find import find_files
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import PROVENANCE
from corpusmill.reader import Corpus
from corpusmill.reader.fetch import read_whole
from corpusmill.store import open_store


@dataclass(frozen=True)
class References:
    """The corpora and benchmarks of one build. A corpus goes by its rows' prefix in `kept_file`."""

    against: dict[str, Corpus]
    """Those of `[dedup] against`."""
    corpora: dict[str, Corpus]
    """Those of `[decontaminate]`."""
    benchmarks: list[Listing]

    @classmethod
    def find(
        cls, against: list[str], decontaminate: Decontaminate | None, own: str
    ) -> "References":
        """Open the corpora and list the benchmarks. `own` is the corpus that is being built."""
        settings = decontaminate or Decontaminate.model_construct()
        listings = find_files(settings.benchmarks, own)
        return cls(_opened(against, own), _opened(settings.corpora or [], own), listings)

    def contents(self) -> list[tuple[str, str]]:
        """What tells whether one of the corpora has changed."""
        return [
            (prefix, shard.sha256)
            for prefix, corpus in (*self.against.items(), *self.corpora.items())
            for shard in corpus.manifest.shards()
        ]

    def corpus_rows(self) -> Iterator[pa.Table]:
        """The rows of the corpora to decontaminate against, with `_file` and `_line`."""
        for prefix, corpus in self.corpora.items():
            columns = [*corpus.manifest.columns, *PROVENANCE]
            for shard in corpus.manifest.shards():
                rows = read_whole(corpus.store, shard, columns).combine_chunks()
                files = prefixed(prefix, rows["_file"])
                yield rows.drop_columns("_file").append_column("_file", files)


def _opened(names: list[str], own: str) -> dict[str, Corpus]:
    corpora: dict[str, Corpus] = {}
    for name in names:
        if "@" not in name.rpartition("/")[2] and open_store(name).url() == open_store(own).url():
            raise UsageError(f"{name} is the corpus being built. Name one of its versions, with @.")
        corpus = reader.open(name)
        label = f"{corpus.name}@{corpus.version}"
        if f"{label}/" in corpora:
            label += f"-{len(corpora) + 1}"
        corpora[f"{label}/"] = corpus
    return corpora
