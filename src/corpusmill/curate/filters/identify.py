"""Identify languages with CLD2, the model by which Common Crawl labels its pages."""

from functools import cache
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import AfterValidator

from corpusmill.core.arrays import Mask
from corpusmill.core.settings import Names

UNKNOWN = "und"
CHARACTERS_READ = 20_000

_CODES = {"un": UNKNOWN, "iw": "he", "jw": "jv", "zh-Hant": "zh", "nb": "no"}
_NONCHARACTERS = "".join(rf"\x{{{plane:X}FFFE}}\x{{{plane:X}FFFF}}" for plane in range(17))
_REFUSED = rf"[\x00-\x08\x0b\x0e-\x1f\x7f-\x{{9F}}\x{{FDD0}}-\x{{FDEF}}{_NONCHARACTERS}]"
"""CLD2 takes a text with any of these for broken."""


@cache
def _spellings() -> dict[str, str]:
    import pycld2

    known = {name: _CODES.get(code, code) for name, code in pycld2.LANGUAGES}
    names = {name.lower(): known[name] for name in pycld2.DETECTED_LANGUAGES}
    return names | {code: code for code in (*names.values(), UNKNOWN)} | _CODES


def _codes(names: list[str]) -> list[str]:
    """From `en`, `EN`, `en-US` or `English`."""
    known = _spellings()
    codes = []
    for name in names:
        primary_tag = name.lower().replace("_", "-").split("-")[0]
        if not (code := known.get(name.lower()) or known.get(primary_tag)):
            raise ValueError(
                f"{name!r} is not a language that the model knows. Use ISO 639-1 codes, such as "
                '"en" and "zh"'
            )
        codes.append(code)
    return codes


Languages = Annotated[Names, AfterValidator(_codes)]


def identify(texts: pa.Array, *, guess: bool) -> tuple[NDArray[np.str_], NDArray[np.float64]]:
    """Each text's three main languages, and the share of the text that is in each.

    Without `guess`, a text that leaves doubt is UNKNOWN.
    """
    import pycld2

    heads = pc.utf8_slice_codeunits(texts, 0, CHARACTERS_READ)
    codes = []
    shares = []
    for text in pc.replace_substring_regex(heads, _REFUSED, " ").to_pylist():
        sure, _, found = pycld2.detect(text, isPlainText=True, bestEffort=guess)
        codes += [_CODES.get(code, code) if sure or guess else UNKNOWN for _, code, _, _ in found]
        shares += [percent / 100 for _, _, percent, _ in found]
    return np.array(codes, np.str_).reshape(-1, 3), np.array(shares).reshape(-1, 3)


def are_in(texts: pa.Array, languages: list[str], *, guess: bool) -> Mask:
    """Which texts have one of these languages as their main one."""
    return np.isin(identify(texts, guess=guess)[0][:, 0], languages)


def unless_in_other_language(texts: pa.Array, failing: Mask) -> Mask:
    """Narrow the texts that fail a rule for English to those not clearly in another language."""
    failing = failing.copy()
    failing[failing] = are_in(texts.filter(failing), ["en", UNKNOWN], guess=False)
    return failing
