"""Match rows with the takedown record, to find the copies of what is listed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.core.arrays import Hashes, Indices, as_array, isin_sorted
from corpusmill.curate.takedown.content import BINS, fingerprint_texts, signatures_of, similarities
from corpusmill.curate.takedown.names import RowHashes
from corpusmill.curate.takedown.record import UNKNOWN_ENTRY, Kind, of_kind
from corpusmill.dedup.fingerprint import Sketches, sketches_of
from corpusmill.dedup.minhash import NUM_PERM
from corpusmill.dedup.near import BUCKET_HEAD, bands_of, min_agreement

MARGIN = 0.025
"""A signature only estimates, so a row goes from this far below the threshold on."""
FRAGMENT_SIMILARITY = 0.25
"""A reject or an excerpt may be cut off, so this much of a listed text is enough."""


class Candidates(NamedTuple):
    """Pairs of a row and a listed text that their sketches do not rule out."""

    rows: Indices
    listed: Indices
    """Indices into `TakedownIndex.texts`."""
    agreement: Indices
    """The slots in which the two sketches agree."""


@dataclass(frozen=True)
class TakedownIndex:
    """A record, sorted for look-ups."""

    hashes: pa.Table
    """`hash` and `entry`, in order. Of equal hashes, one of a known entry comes first."""
    texts: pa.Table
    """The record's rows that have a sketch."""
    bands: pa.Table
    """`band` in order, and the index into `texts` of the `text` that has it."""

    @classmethod
    def of_rows(cls, record: pa.Table, threshold: float) -> "TakedownIndex":
        """To find whole copies, at this similarity or more."""
        return cls._of(of_kind(record, Kind.LISTED, Kind.COPY), threshold)

    @classmethod
    def of_fragments(cls, record: pa.Table) -> "TakedownIndex":
        """For `holds_text`."""
        return cls._of(of_kind(record, Kind.LISTED, Kind.COPY, Kind.VALUE), FRAGMENT_SIMILARITY)

    @classmethod
    def _of(cls, rows: pa.Table, threshold: float) -> "TakedownIndex":
        order = [("hash", "ascending"), ("entry", "descending")]
        rows = rows.filter(rows["hash"].to_numpy() != 0).sort_by(order)
        texts = rows.filter(pc.greater(pc.binary_length(rows["sketch"]), 0)).combine_chunks()
        bands = bands_of(sketches_of(texts)[1], threshold)
        owners = np.repeat(np.arange(len(texts), dtype=np.int32), bands.shape[1])
        return cls(
            rows.select(["hash", "entry"]).combine_chunks(),
            texts,
            pa.table({"band": bands.ravel(), "text": owners}).sort_by("band"),
        )

    def exact(self, hashes: Hashes) -> RowHashes:
        """The rows whose hashes the record has, each with its entry."""
        known = self.hashes["hash"].to_numpy()
        rows = np.flatnonzero(isin_sorted(hashes, known))
        return RowHashes(
            rows, self.hashes["entry"].to_numpy()[np.searchsorted(known, hashes[rows])]
        )

    def candidates(self, fingerprints: pa.Table, threshold: float) -> Candidates:
        """The pairs that may be this similar. `threshold` is the one that it was made for."""
        rows, sketches = sketches_of(fingerprints)
        mine, listed = self._sharing_a_band(sketches, threshold)
        agreement = np.count_nonzero(sketches[mine] == sketches_of(self.texts)[1][listed], axis=1)
        likely = agreement >= min_agreement(threshold)
        return Candidates(rows[mine[likely]], listed[likely], agreement[likely])

    def confirm(
        self, pairs: Candidates, texts: Callable[[], pa.ChunkedArray], threshold: float
    ) -> RowHashes:
        """The rows of the pairs that are near, each with its entry. `texts` gives all rows'."""
        listed = self.texts.select(["entry", "signature"]).take(pairs.listed)
        is_signed = pc.is_valid(listed["signature"]).to_numpy()
        is_near = pairs.agreement >= threshold * NUM_PERM
        if is_signed.any():
            stored = b"".join(as_array(listed["signature"]).drop_null().to_pylist())
            theirs = np.frombuffer(stored, np.uint8).reshape(-1, BINS)
            rows, repeats = np.unique(pairs.rows[is_signed], return_inverse=True)
            mine = signatures_of(texts().take(rows))[repeats]
            is_near[is_signed] = similarities(mine, theirs) >= threshold - MARGIN
        return RowHashes(pairs.rows[is_near], listed["entry"].to_numpy()[is_near])

    def holds_text(self, texts: pa.Array) -> NDArray[np.bool_]:
        """Which of these texts are a listed one, or a good part of one."""
        fingerprints = fingerprint_texts(texts)
        holds = isin_sorted(fingerprints["stable_hash"].to_numpy(), self.hashes["hash"].to_numpy())
        pairs = self.candidates(fingerprints, FRAGMENT_SIMILARITY)
        holds[pairs.rows[pairs.agreement >= FRAGMENT_SIMILARITY * NUM_PERM]] = True
        return holds

    def _sharing_a_band(self, sketches: Sketches, threshold: float) -> tuple[Indices, Indices]:
        """Each sketch meets the first few texts of each of its bands."""
        known, owners = (column.to_numpy() for column in self.bands.columns)
        bands = bands_of(sketches, threshold)
        rows, columns = np.nonzero(isin_sorted(bands, known))
        wanted = bands[rows, columns, None]
        nearby = np.minimum(np.searchsorted(known, wanted) + np.arange(BUCKET_HEAD), len(known) - 1)
        pairs = np.unique((rows[:, None] << 32 | owners[nearby])[known[nearby] == wanted])
        return pairs >> 32, pairs & 0xFFFFFFFF


def best_matches(matches: list[RowHashes]) -> RowHashes:
    """One entry for each row, in row order: that of the first match whose entry is known."""
    rows, entries = RowHashes.concat(matches)
    order = np.lexsort((entries == UNKNOWN_ENTRY, rows))
    _, firsts = np.unique(rows[order], return_index=True)
    return RowHashes(rows[order[firsts]], entries[order[firsts]])
