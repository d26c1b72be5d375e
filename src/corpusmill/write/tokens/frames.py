"""The tokens that stand around the texts of a dialogue.

A template is rendered once for each sequence of roles, with a marker in the place of each text. The
texts are tokenized apart from it, so none can pass for markup, and the mask is exact.
"""

import re
from typing import NamedTuple

import numpy as np
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from corpusmill.core.chat import is_answer
from corpusmill.errors import UsageError
from corpusmill.write.tokens.tokenizer import Ids, Tokenizer

_MARKER = re.compile("\ue000(\\d+)\ue001")
_NOTHING = np.empty(0, np.int32)


class Frame(NamedTuple):
    """The tokens that a chat template puts around the texts of one dialogue."""

    opening: Ids
    closings: list[tuple[Ids, Ids]]
    """Behind each text: what ends an answer and is learnt with it, and the rest."""


def _refuse(message: str) -> None:
    raise ValueError(f"The chat template refuses it: {message}")


class Frames(dict[tuple[str, ...], Frame]):
    """Each sequence of roles' `Frame`, made on first use.

    A look-up raises ValueError for roles that the template does not take.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        try:
            source = re.sub(r"\{%-?\s*(end)?generation\s*-?%\}", "", tokenizer.template or "")
            self._template = jinja.from_string(source, {"raise_exception": _refuse})
        except TemplateError as error:
            raise UsageError(f"[tokenize] chat_template is not valid Jinja: {error}.") from error

    def __reduce__(self) -> tuple[type["Frames"], tuple[Tokenizer]]:
        return Frames, (self._tokenizer,)

    def __missing__(self, roles: tuple[str, ...]) -> Frame:
        plain = not self._tokenizer.template or roles == ("text",)
        return self.setdefault(roles, self._plain(roles) if plain else self._rendered(roles))

    def _plain(self, roles: tuple[str, ...]) -> Frame:
        end = np.array([self._tokenizer.eos], np.int32)
        gap = self._tokenizer.encode_markup("\n")
        closings = [(end, _NOTHING) if is_answer(role) else (_NOTHING, gap) for role in roles]
        return Frame(_NOTHING, closings)

    def _rendered(self, roles: tuple[str, ...]) -> Frame:
        messages = [{"role": role, "content": f"\ue000{n}\ue001"} for n, role in enumerate(roles)]
        try:
            text = self._template.render(
                messages=messages, add_generation_prompt=False, **self._tokenizer.names
            )
        except TemplateError as error:
            raise ValueError(f"The chat template fails: {error}.") from error
        pieces = _MARKER.split(text)
        if pieces[1::2] != [str(n) for n in range(len(roles))]:
            raise ValueError("The chat template does not show each turn once and in order.")
        opening, *gaps = map(self._tokenizer.encode_markup, pieces[::2])
        closings = []
        for role, gap in zip(roles, gaps, strict=True):
            ends = (n for n, token in enumerate(gap, 1) if token in self._tokenizer.special)
            cut = next(ends, 0) if is_answer(role) else 0
            closings.append((gap[:cut], gap[cut:]))
        return Frame(opening, closings)
