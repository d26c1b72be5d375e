"""Tokenize rendered dialogues, in which only the template's special tokens count as such.

Where a user's text spells a special token, it is hidden from the template behind a placeholder.
That dialogue then goes to a twin of the tokenizer, which reads the usual spellings as text and
knows the template's special tokens by secret aliases.
"""

import json
import re
import uuid
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusmill.write.tokens.encoder import Encoder, Ids
from corpusmill.write.tokens.tokenizer import Tokenizer


class Markup:
    """A tokenizer's special tokens, and the tokenizing of text that has them."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._content = json.loads(tokenizer.data)
        self._vocab_size = tokenizer.vocab_size
        added = self._content.get("added_tokens", [])
        self._tokens = {token["content"]: token for token in added if token["special"]}
        # The library would also find a `normalized` token in another letter case or width.
        self._always_twin = bool(self._content.get("normalizer")) and any(
            token["normalized"] for token in self._tokens.values()
        )
        self._secret = f"q{uuid.uuid4().hex}"
        self._end_text = tokenizer.eos_text
        self.end = tokenizer.eos_text
        """The end token as markup, even if it is an ordinary token."""
        if self.end not in self._tokens:
            self.end = f"<{self._secret}>"
            flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
            self._tokens[self.end] = flags | {"id": tokenizer.eos}
        self._spellings = sorted(self._tokens, key=len, reverse=True)
        self._numbers = {text: number for number, text in enumerate(self._spellings)}
        self.special = re.compile("|".join(map(re.escape, self._spellings)))
        """Finds a special token."""
        self._placeholder = re.compile(rf"{self._secret}h(\d+)q")

    def hide(self, text: str, but: tuple[str, ...] = ()) -> str:
        """A user's text, with a placeholder for each special token that it spells `but` these."""

        def placeholder(found: re.Match[str]) -> str:
            return found[0] if found[0] in but else f"{self._secret}h{self._numbers[found[0]]}q"

        return self.special.sub(placeholder, text)

    def reveal(self, text: str) -> str:
        """The inverse of `hide`."""
        text = self._placeholder.sub(lambda found: self._spellings[int(found[1])], text)
        return text.replace(self.end, self._end_text)

    def hides_any(self, text: str) -> bool:
        """Whether `reveal` would change a text."""
        return self._secret in text

    def encode(self, texts: list[str]) -> list[NDArray[Any]]:
        """The ids of each rendered text, whose placeholders become ordinary text again."""
        for_twin = [n for n, text in enumerate(texts) if self._always_twin or self.hides_any(text)]
        if not for_twin:
            return self._encoder.encode(texts)
        encoded = self._encoder.encode(texts)
        twin, real_ids = self._twin
        aliased = [self.reveal(self.special.sub(self._alias_of, texts[n])) for n in for_twin]
        for index, ids in zip(for_twin, twin.encode(aliased), strict=True):
            encoded[index] = real_ids[ids]
        return encoded

    def _alias(self, text: str) -> str:
        return f"{self._secret}a{self._numbers[text]}q"

    def _alias_of(self, found: re.Match[str]) -> str:
        return self._alias(found[0])

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._content, specials_are_text=False)

    @cached_property
    def _twin(self) -> tuple[Encoder, Ids]:
        """The twin, and for each of its ids the real one."""
        aliases = [
            token | {"id": self._vocab_size + n, "content": self._alias(text), "special": False}
            for n, (text, token) in enumerate(self._tokens.items())
        ]
        added = [*self._content.get("added_tokens", []), *aliases]
        twin = Encoder(self._content | {"added_tokens": added}, specials_are_text=True)
        real_ids = np.arange(self._vocab_size + len(aliases), dtype=np.int32)
        for text, token in self._tokens.items():
            real_ids[twin.library.token_to_id(self._alias(text))] = token["id"]
        return twin, real_ids
