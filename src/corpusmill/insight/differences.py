"""Mark where two texts differ."""

from difflib import SequenceMatcher
from typing import Literal, NamedTuple

import regex

CONTEXT = 60
"""Characters on either side of a difference."""
CHANGE_ENDS = 150
"""Characters at either end of a long difference."""
MOST_CHARACTERS = 20_000
MOST_SHOWN = 1500

_TOKEN = regex.compile(r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+\s*|\S\s*|\s+", regex.V1)


class Stretch(NamedTuple):
    """A piece of text that is in both rows, or in only one of them."""

    side: Literal["both", "kept", "removed"]
    text: str


def differences(kept: str, removed: str, whole: bool) -> list[Stretch]:
    """Compare two texts word by word, and cut long stretches short.

    Unless it is `whole`, `removed` is only the start of its text.
    """
    kept_words = _TOKEN.findall(kept[:MOST_CHARACTERS])
    removed_words = _TOKEN.findall(removed[:MOST_CHARACTERS])
    if not whole:
        kept_words = kept_words[: 2 * len(removed_words)]
    left, right = (list(map(str.rstrip, words)) for words in (kept_words, removed_words))
    blocks = SequenceMatcher(None, left, right).get_opcodes()
    if (not whole or len(kept) > MOST_CHARACTERS) and len(blocks) > 1 and blocks[-1][0] != "equal":
        del blocks[-1]  # there, one of them was merely cut off
    stretches: list[Stretch] = []
    for kind, kept_start, kept_stop, removed_start, removed_stop in blocks:
        if sum(len(each.text) for each in stretches) > MOST_SHOWN:
            return [*stretches, Stretch("both", " …")]
        kept_text = "".join(kept_words[kept_start:kept_stop])
        if kind == "equal":
            stretches.append(Stretch("both", _shortened(kept_text, CONTEXT)))
            continue
        if kept_text:
            stretches.append(Stretch("kept", _shortened(kept_text, CHANGE_ENDS)))
        if removed_text := "".join(removed_words[removed_start:removed_stop]):
            stretches.append(Stretch("removed", _shortened(removed_text, CHANGE_ENDS)))
    return stretches if whole else [*stretches, Stretch("both", " …")]


def _shortened(text: str, ends: int) -> str:
    return text if len(text) < 3 * ends else f"{text[:ends]} … {text[-ends:]}"
