"""The rules of Raffel et al. (2020), "Exploring the Limits of Transfer Learning", section 2.2.

They cut lines out of the texts that they keep.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Mask
from corpusmill.curate.filters.base import Filter, Limit, Verdict, above
from corpusmill.curate.filters.sentences import CLOSERS, STOPS, ends_with
from corpusmill.curate.filters.words import spaced_words
from corpusmill.curate.text import Lines, matching

_CITATION = r"\[(\d*|edit|citation needed|编辑|來源請求|来源请求)\]"
_NEXT_SENTENCE = (
    r"""[^.\s]{2}[.!?]["')\]]*\s+\S|[a-z]\.[A-Z]|"""
    rf"[{STOPS}][^{STOPS}{CLOSERS}]|[\p{{Thai}}\p{{Lao}}] [\p{{Thai}}\p{{Lao}}]"
)


class C4(Filter):
    """A `[[filter]]` with `rules = "c4"`."""

    rules: str
    min_sentences: Limit = 5
    min_words_per_line: Limit = 3
    max_word_length: Limit = 1000
    terminal_punctuation: bool = True
    remove_citations: bool = True
    drop_lines_with: list[str] = [  # noqa: RUF012
        "javascript",
        *("terms of use", "privacy policy", "cookie policy"),
        *("uses cookies", "use of cookies", "use cookies"),
        *("使用条款", "使用條款", "隐私政策", "隱私政策"),
    ]
    drop_pages_with: list[str] = ["lorem ipsum", "{"]  # noqa: RUF012

    def judge(self, rows: pa.Table) -> Verdict:
        """Cut the lines that break a rule, and judge what is left."""
        lines = Lines.of(self.texts(rows)).trimmed()
        count, longest, _ = spaced_words(lines.values)
        lines = lines.where(
            (count >= self.min_words_per_line) & ~above(longest, self.max_word_length)
        )
        if self.remove_citations:
            bare = pc.replace_substring_regex(lines.values, _CITATION, "")
            lines = Lines(bare, lines.rows, lines.texts)
        if self.terminal_punctuation:
            trailing = pc.ends_with(lines.values, "...").to_numpy(False)
            lines = lines.where(ends_with(lines, f""".?!"'{STOPS}”」』""") & ~trailing)
        banned = lines.total(_holding(lines, self.drop_pages_with)) > 0
        lines = lines.where(~_holding(lines, self.drop_lines_with))
        sentences = lines.total(
            pc.count_substring_regex(lines.values, _NEXT_SENTENCE).to_numpy() + 1
        )
        dropped = {"drop_pages_with": banned, "min_sentences": sentences < self.min_sentences}
        measures = self.measured({"min_sentences": sentences})
        return Verdict(dropped, pc.utf8_trim_whitespace(lines.joined()), measures)


def _holding(lines: Lines, phrases: list[str]) -> Mask:
    if not phrases:
        return np.zeros(len(lines.rows), np.bool_)
    return matching(lines.values, f"(?i){'|'.join(map(re.escape, phrases))}")
