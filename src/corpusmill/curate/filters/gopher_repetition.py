"""The repetition rules of Rae et al. (2021), "Scaling Language Models", table A1."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.core.arrays import Hashes, Indices, Mask
from corpusmill.core.kernel import kernel
from corpusmill.core.schema.text import lengths
from corpusmill.curate.filters.base import Filter, Limit, Verdict
from corpusmill.curate.filters.words import Words
from corpusmill.curate.text import Lines, ratio

_TOP = 4
_LONGEST = 10
"""Up to the first n, the commonest n-gram counts. From there to the second, all repeated ones."""
_BASE = np.uint64(0x9E3779B97F4A7C15)


class GopherRepetition(Filter):
    """Drop documents that repeat their own paragraphs, lines or n-grams too much."""

    rules: str
    max_repeated_paragraphs: Limit = 0.3
    max_repeated_paragraph_characters: Limit = 0.2
    max_repeated_lines: Limit = 0.3
    max_repeated_line_characters: Limit = 0.2
    max_top_2gram: Limit = 0.2
    max_top_3gram: Limit = 0.18
    max_top_4gram: Limit = 0.16
    max_repeated_5grams: Limit = 0.15
    max_repeated_6grams: Limit = 0.14
    max_repeated_7grams: Limit = 0.13
    max_repeated_8grams: Limit = 0.12
    max_repeated_9grams: Limit = 0.11
    max_repeated_10grams: Limit = 0.1

    def judge(self, rows: pa.Table) -> Verdict:
        """Which rows are empty, and which exceed each limit."""
        texts = self.texts(rows)
        sizes = lengths(texts)
        shares = {}
        plain = pc.replace_substring(texts, "\r\n", "\n")
        for unit, separator in (("paragraph", "\n\n"), ("line", "\n")):
            lines = Lines.of(plain, separator)
            lines = Lines(pc.ascii_trim(lines.values, "\n"), lines.rows, lines.texts)
            lines = lines.where(lengths(lines.values) > 0)
            repeated = lines.repeated()
            characters = lines.total(repeated * lengths(lines.values))
            shares[f"max_repeated_{unit}s"] = lines.share(repeated)
            shares[f"max_repeated_{unit}_characters"] = ratio(characters, sizes)
        words = Words.of(texts)
        most_words = np.diff(words.offsets).max(initial=0)
        covered = _coverage(words.hashes, words.sizes, words.offsets, words.unspaced(), most_words)
        for n in range(2, _LONGEST + 1):
            rule = f"max_top_{n}gram" if n <= _TOP else f"max_repeated_{n}grams"
            shares[rule] = ratio(covered[n], sizes)
        return Verdict({"empty": sizes == 0} | self.broken(shares), measures=self.measured(shares))


@kernel
def _coverage(
    hashes: Hashes, sizes: NDArray[np.int32], offsets: Indices, unspaced: Mask, most_words: int
) -> Indices:
    """For each n and text, the characters that its n-grams cover.

    An n-gram's hash is a difference of two prefix hashes, and is counted in an open hash table.
    """
    covered = np.zeros((_LONGEST + 1, len(unspaced)), np.int64)
    prefixes = np.zeros(most_words + 1, np.uint64)
    characters = np.zeros(most_words + 1, np.int64)
    grams = np.empty(4 * most_words + 8, np.uint64)
    counts = np.empty(len(grams), np.int32)
    for row, first in enumerate(offsets[:-1]):
        count = offsets[row + 1] - first
        slots = 4
        while slots < 2 * count:
            slots *= 2
        for i in range(count):
            prefixes[i + 1] = prefixes[i] * _BASE + hashes[first + i]
            characters[i + 1] = characters[i] + sizes[first + i]
        for n in range(2, _LONGEST + 1):
            # Two characters of an unspaced script make a word.
            span, spaces = (2 * n, 0) if unspaced[row] else (n, n - 1)
            shift = _BASE ** np.uint64(span)
            for slot in range(slots):
                counts[slot] = 0
            i = most = 0
            while i + span <= count:
                gram = prefixes[i + span] - prefixes[i] * shift
                size = characters[i + span] - characters[i]
                slot = np.int64(gram * _BASE >> np.uint64(33)) & (slots - 1)  # type: ignore[assignment]
                while counts[slot] and grams[slot] != gram:
                    slot = (slot + 1) & (slots - 1)
                grams[slot] = gram
                counts[slot] += 1
                if n <= _TOP and counts[slot] > most:
                    most = counts[slot]
                    covered[n, row] = most * (size + spaces)
                elif n > _TOP and counts[slot] > 1:
                    covered[n, row] += size
                    i += span - 1  # no character counts twice
                i += 1
    return covered
