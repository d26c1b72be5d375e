"""Mark where two texts differ."""

from difflib import SequenceMatcher
from typing import Literal, NamedTuple

import regex

CONTEXT = 60
"""Characters on either side of a difference."""
MOST_CHARACTERS = 20_000
MOST_SHOWN = 1500

_TOKEN = regex.compile(r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+\s*|\S\s*|\s+", regex.V1)


class Stretch(NamedTuple):
    side: Literal["both", "kept", "removed"]
    text: str


def differences(kept: str, removed: str, whole: bool) -> list[Stretch]:
    """Word by word, with long equal stretches cut short. `removed` may be only its start."""
    a, b = (_TOKEN.findall(text[:MOST_CHARACTERS]) for text in (kept, removed))
    if not whole:
        a = a[: 2 * len(b)]
    blocks = SequenceMatcher(None, list(map(str.rstrip, a)), list(map(str.rstrip, b))).get_opcodes()
    if (not whole or len(kept) > MOST_CHARACTERS) and len(blocks) > 1 and blocks[-1][0] != "equal":
        del blocks[-1]  # there, one of them was merely cut off
    stretches: list[Stretch] = []
    for kind, i, j, k, m in blocks:
        ours, theirs = "".join(a[i:j]), "".join(b[k:m])
        if sum(len(each.text) for each in stretches) > MOST_SHOWN:
            return [*stretches, Stretch("both", " …")]
        if kind == "equal":
            stretches.append(Stretch("both", _shortened(ours, CONTEXT)))
        else:
            pair = (
                Stretch("kept", _shortened(ours, 150)),
                Stretch("removed", _shortened(theirs, 150)),
            )
            stretches += [each for each in pair if each.text]
    return stretches + [Stretch("both", " …")] * (not whole)


def _shortened(text: str, ends: int) -> str:
    return text if len(text) < 3 * ends else f"{text[:ends]} … {text[-ends:]}"
