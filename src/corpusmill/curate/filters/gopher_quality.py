"""The quality rules of Rae et al. (2021), "Scaling Language Models", appendix A.1.1."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices, Mask
from corpusmill.core.schema.types import STRING
from corpusmill.core.settings import Names
from corpusmill.curate.filters.base import Filter, Limit, Verdict
from corpusmill.curate.filters.identify import unless_in_other_language
from corpusmill.curate.filters.words import LETTER, WORDY, Words
from corpusmill.curate.text import Lines, matching, ratio

_OTHER_UNSPACED = r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


class GopherQuality(Filter):
    """Drop documents that are too short, too long or unlike prose, by Gopher's thresholds."""

    libraries = ("pycld2",)

    rules: str
    min_words: Limit = 50
    max_words: Limit = 100_000
    min_word_length: Limit = 3
    max_word_length: Limit = 10
    max_hashes_per_word: Limit = 0.1
    max_ellipses_per_word: Limit = 0.1
    max_bullet_lines: Limit = 0.9
    max_ellipsis_lines: Limit = 0.3
    min_letter_words: Limit = 0.8
    min_letter_characters: Limit = 0.6
    """In its place, for unspaced scripts: their punctuation is a larger share of the tokens."""
    min_stop_words: Limit = 2
    stop_words: Names = ["the", "be", "to", "of", "and", "that", "have", "with"]  # noqa: RUF012
    chinese_stop_words: Names = list("的了是在和有不这這为為也就之而")  # noqa: RUF012

    def judge(self, rows: pa.Table) -> Verdict:
        """Which rows break each rule. The rules for English spare texts in other languages."""
        texts = self.texts(rows)
        words = Words.of(texts)
        lines = Lines.of(pc.utf8_rtrim(texts, "\n")).trimmed()
        wordy = words.having(WORDY)
        spaced = ~words.unspaced()
        tokens = words.count()
        count = words.count(wordy)
        length = ratio(words.total(words.sizes * wordy), words.total(wordy))
        letters = ratio(words.total(words.having(LETTER)), np.diff(words.offsets))

        def per_word(*marks: str) -> Indices:
            # As patterns: RE2 skips to a first byte, where Arrow's plain search looks at each.
            found = sum(pc.count_substring_regex(texts, re.escape(m)).to_numpy() for m in marks)
            return ratio(np.asarray(found), tokens)

        stop_words = _distinct(words, self.stop_words)
        chinese_stop_words = _distinct(words, self.chinese_stop_words)
        values = {
            "min_words": count,
            "max_words": count,
            "max_hashes_per_word": per_word("#"),
            "max_ellipses_per_word": per_word("...", "…"),
            "max_bullet_lines": lines.share(_is_bullet(lines)),
            "max_ellipsis_lines": lines.share(_trails_off(lines)),
            "min_letter_words": np.where(spaced, letters, np.nan),
            "min_letter_characters": np.where(spaced, np.nan, letters),
        }
        dropped = self.broken(values)
        values |= {"min_word_length": length, "max_word_length": length}
        values["min_stop_words"] = np.where(spaced, stop_words, chinese_stop_words)
        english = self.broken({rule: each for rule, each in values.items() if rule not in dropped})
        undecided = spaced & ~np.any(list(dropped.values()), axis=0)
        fails_english = undecided & np.any(list(english.values()), axis=0)
        is_english = unless_in_other_language(texts, fails_english)
        dropped |= {rule: failing & is_english for rule, failing in english.items()}
        no_stop_words = ~spaced & (chinese_stop_words < self.min_stop_words)
        no_stop_words[no_stop_words] = ~matching(texts.filter(no_stop_words), _OTHER_UNSPACED)
        dropped["min_stop_words"] |= no_stop_words
        return Verdict(dropped, measures=self.measured(values))


def _is_bullet(lines: Lines) -> Mask:
    return matching(lines.values, "^[-•‣◦●]")


def _trails_off(lines: Lines) -> Mask:
    ends = pc.or_(pc.ends_with(lines.values, "..."), pc.ends_with(lines.values, "…"))
    return np.asarray(ends.to_numpy(False))


def _distinct(words: Words, wanted: list[str]) -> Indices:
    return words.distinct(Words.of(pa.array(wanted, STRING)))
