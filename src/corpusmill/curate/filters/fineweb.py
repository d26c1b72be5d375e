"""The rules that Penedo et al. (2024), "The FineWeb Datasets", section 3.6, add to the others."""

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.schema.text import lengths
from corpusmill.curate.filters.base import Filter, Limit, Verdict
from corpusmill.curate.filters.sentences import STOPS, ends_with
from corpusmill.curate.filters.words import Words, spaced_words
from corpusmill.curate.text import Lines, ratio


class FineWeb(Filter):
    """A `[[filter]]` with `rules = "fineweb"`."""

    rules: str
    min_punctuated_lines: Limit = 0.12
    max_short_lines: Limit = 0.67
    short_line_length: Limit = 30
    max_repeated_line_characters: Limit = 0.01
    max_lines_per_word: Limit = 0.3

    def judge(self, rows: pa.Table) -> Verdict:
        """Judge the texts by their lines."""
        texts = self.texts(rows)
        every = Lines.of(texts)
        breaks = every.total() - 1
        filled = lengths(every.trimmed().values) > 0
        lines = Lines(pc.ascii_rtrim(every.values, "\r"), every.rows, every.texts).where(filled)
        sizes = lengths(lines.values)
        # A character of an unspaced script says about as much as three letters.
        short = sizes + 2 * spaced_words(lines.values)[2] <= self.short_line_length
        repeated = ratio(lines.total(lines.repeated() * sizes), lengths(texts) - breaks)
        punctuated = lines.share(ends_with(lines, f".?!{STOPS}"))
        listed = ratio(breaks, Words.of(texts).count())
        values = {
            "min_punctuated_lines": punctuated,
            "max_short_lines": lines.share(short),
            "max_repeated_line_characters": repeated,
            "max_lines_per_word": listed,
        }
        dropped = {"empty": lines.total() == 0} | self.broken(values)
        return Verdict(dropped, measures=self.measured(values))
