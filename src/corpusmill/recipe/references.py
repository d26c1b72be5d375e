"""What a recipe compares its rows with: other corpora, and benchmark files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from corpusmill import reader
from corpusmill.curate.decontaminate import Decontaminate
from corpusmill.dedup.against import Foreign, comparable
from corpusmill.dedup.plan import DedupPlan
from corpusmill.errors import UsageError
from corpusmill.ingest.parts import Part
from corpusmill.ingest.sources.find import find_files
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import PROVENANCE, Shard
from corpusmill.reader import Corpus
from corpusmill.reader.fetch import read_whole
from corpusmill.store import Store, open_store
from corpusmill.work.cache import digest
from corpusmill.work.part_store import Work


@dataclass(frozen=True)
class References:
    """Fixed for one build. Corpora go by the prefix that `kept_file` has for their rows."""

    against: dict[str, Corpus]
    corpora: dict[str, Corpus]
    benchmarks: list[Listing]

    @classmethod
    def find(
        cls, against: list[str], decontaminate: Decontaminate | None, own: str
    ) -> "References":
        settings = decontaminate or Decontaminate.model_construct()
        listings = find_files(settings.benchmarks, own)
        return cls(_opened(against, own), _opened(settings.corpora or [], own), listings)

    def contents(self) -> list[dict[str, list[str]]]:
        """What tells whether one of the corpora has changed."""
        return [
            {
                prefix: [shard.sha256 for shard in each.manifest.shards()]
                for prefix, each in corpora.items()
            }
            for corpora in (self.against, self.corpora)
        ]

    def foreign(
        self, first: int, plans: Mapping[DedupPlan, list[str]], work: Work
    ) -> list[Foreign]:
        """The shards to deduplicate against, once for each plan, as parts from that number on."""
        found: list[Foreign] = []
        for prefix, corpus in self.against.items():
            columns = list(corpus.manifest.columns)
            for plan, compared in comparable(prefix[:-1], columns, plans).items():
                for shard in corpus.manifest.shards():
                    content = digest(shard.sha256, plan, compared)
                    part = Part(first + len(found), prefix, [], [], 0, content)
                    read = partial(_read, corpus.store, shard, columns)
                    found.append(Foreign(part, shard.rows, read, work, plan, compared))
        return found

    def corpus_rows(self) -> Iterator[pa.Table]:
        """Those of the corpora to decontaminate against."""
        for prefix, corpus in self.corpora.items():
            for shard in corpus.manifest.shards():
                table = _read(corpus.store, shard, list(corpus.manifest.columns))
                files = pa.array(
                    [prefix + file for file in table["_file"].to_pylist()], table["_file"].type
                )
                yield table.drop_columns("_file").append_column("_file", files)


def _opened(names: list[str], own: str) -> dict[str, Corpus]:
    corpora: dict[str, Corpus] = {}
    for name in names:
        if "@" not in name.rpartition("/")[2] and open_store(name).url() == open_store(own).url():
            raise UsageError(f"{name} is the corpus being built. Name one of its versions, with @.")
        corpus = reader.open(name)
        prefix = f"{corpus.name}@{corpus.version}"
        corpora[f"{prefix}-{len(corpora) + 1}/" if f"{prefix}/" in corpora else f"{prefix}/"] = (
            corpus
        )
    return corpora


def _read(store: Store, shard: Shard, columns: list[str]) -> pa.Table:
    return read_whole(store, shard, [*columns, *PROVENANCE]).combine_chunks()
