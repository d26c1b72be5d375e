"""Drop the rows whose URL is on a list of domains and URL prefixes."""

import hashlib
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PrivateAttr, computed_field

from corpusmill.core.arrays import Hashes, Indices, Mask, isin_sorted
from corpusmill.core.schema.types import STRING
from corpusmill.core.settings import Names
from corpusmill.curate.filters.base import Filter, Verdict
from corpusmill.curate.step import Batch, StepResult
from corpusmill.curate.text import hash_texts, matching
from corpusmill.curate.urls import canonical, decoded, domains_of, hosts, joined, other_spelling
from corpusmill.errors import UsageError
from corpusmill.validate.resolve import CorpusSchema

_NO_ENTRY = (
    r"[#!].*|\[Adblock.*|@@.*|\S*##.*|"
    r"\S+\s+(?:localhost|broadcasthost|local|ip6-\S+|0\.0\.0\.0)(?:\.localdomain)?\s*"
)
_ENTRY = (
    rf"(?s)^\x{{feff}}?\s*(?:{_NO_ENTRY}|(?:(?:0\.0\.0\.0|127\.0\.0\.1)\s+|\|\||\*?\.)?"
    r"(?P<entry>.*?)(?:\^(?:\$\S*)?)?(?:\s+#.*|\s*))$"
)
"""A line, without comments and what surrounds an entry in a hosts file or an ad blocker's list."""
_HAS_PATH = r"^(?:\w+://)?[^/?]+(?:/[^/]|\?)"
_LINES_AT_ONCE = 1 << 18


class _Index(NamedTuple):
    """Sorted hashes."""

    domains: Hashes
    prefixes: Hashes
    prefix_hosts: Hashes
    prefix_lengths: Indices


class BlockList(Filter):
    """A `[[filter]]` with `block_list = "FILE"`, or several."""

    key = "block_list"

    block_list: Names
    column: str = "url"
    _paths: list[Path] = PrivateAttr()
    _sha256: str = PrivateAttr()
    _index: _Index | None = PrivateAttr(None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sha256(self) -> str:
        """Of the lists, for the manifest."""
        return self._sha256

    @property
    def label(self) -> str:
        """How the reasons of its rows begin."""
        return self.name or self.key

    def load(self, paths: list[Path]) -> None:
        """Take the checksum of the lists, which lie at these paths."""
        checksum = hashlib.sha256()
        for path in paths:
            try:
                with path.open("rb") as file:
                    checksum.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
        self._paths = paths
        self._sha256 = checksum.hexdigest()

    def for_corpus(self, corpus: CorpusSchema) -> Self:
        """Index the lists, which a refresh with nothing to do never needs."""
        self._index = self._index or _index_of(self._paths)
        return self

    def apply(self, batch: Batch) -> StepResult:
        """As any filter does, but its `column` is never the text."""
        return Filter.apply(self.model_copy(update={"column": self.column}), batch)

    def judge(self, rows: pa.Table) -> Verdict:
        """Look up each URL's host, the domains above that, and its prefixes."""
        assert self._index
        urls = decoded(self.texts(rows))
        in_domain = np.zeros(len(rows), np.bool_)
        for some, domains in domains_of(np.arange(len(rows)), urls):
            in_domain[some] |= isin_sorted(hash_texts(domains), self._index.domains)
        return Verdict({"domain": in_domain, "prefix": _has_prefix(urls, self._index)})


def _has_prefix(urls: pa.Array, index: _Index) -> Mask:
    found = np.zeros(len(urls), np.bool_)
    rows = np.flatnonzero(isin_sorted(hash_texts(hosts(urls)), index.prefix_hosts))
    candidates = joined(canonical(urls.take(rows)), "/")
    longest = pc.max(pc.utf8_length(candidates)).as_py() or 0
    for length in index.prefix_lengths[index.prefix_lengths <= longest].tolist():
        starts = pc.utf8_slice_codeunits(candidates, 0, length)
        found[rows] |= isin_sorted(hash_texts(starts), index.prefixes)
    return found


def _index_of(paths: list[Path]) -> _Index:
    parts = []
    for path in paths:
        lines = _lines_of(path)
        for start in range(0, len(lines), _LINES_AT_ONCE):
            (entries,) = pc.extract_regex(lines[start : start + _LINES_AT_ONCE], _ENTRY).flatten()
            if (is_odd := matching(entries, r"\s|^[^/]*[,;*\"]")).any():
                raise UsageError(
                    f"{path}:{start + is_odd.argmax() + 1} should be one domain or one URL prefix."
                )
            parts.append(_hashed(entries.filter(pc.not_equal(entries, ""))))
    whole = _Index(*(np.sort(np.concatenate(arrays)) for arrays in zip(*parts, strict=True)))
    return whole._replace(prefix_lengths=np.unique(whole.prefix_lengths))


def _lines_of(path: Path) -> pa.Array:
    try:
        with pa.input_stream(path) as stream:
            text = pa.array([stream.read()], pa.large_binary()).cast(STRING)
    except (OSError, pa.ArrowException) as error:
        raise UsageError(f"Cannot read {path} as lines of UTF-8: {error}.") from error
    return pc.split_pattern(text, "\n").flatten()


def _hashed(entries: pa.Array) -> _Index:
    has_path = matching(entries, _HAS_PATH)
    bare = entries.filter(~has_path)
    # With its www., a host does not stand for the others of its domain.
    domains = joined(
        pc.if_else(matching(bare, r"(?i)^(\w+://)?www\."), "www.", "").cast(STRING), hosts(bare)
    )
    # A domain may be listed in Unicode and linked in Punycode, or the reverse.
    foreign = domains.filter(matching(domains, r"xn--|[^\x00-\x7f]")).to_pylist()
    domains = pa.concat_arrays([domains, pa.array(map(other_spelling, foreign), STRING)])
    urls = decoded(entries.filter(has_path))
    prefixes = joined(canonical(urls), pc.if_else(pc.ends_with(urls, "/"), "/", "").cast(STRING))
    lengths = pc.utf8_length(prefixes).unique().to_numpy()
    return _Index(hash_texts(domains), hash_texts(prefixes), hash_texts(hosts(urls)), lengths)
