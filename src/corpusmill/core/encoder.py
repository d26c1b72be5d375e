"""Call the `tokenizers` library. Releases 0.2x and 1.x differ, and PaddleFormers needs 0.22."""

import json
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusmill.core.arrays import Indices

Ids = NDArray[np.int32]


class Encoded(NamedTuple):
    """The token ids of some texts, end to end."""

    ids: Ids
    offsets: Indices
    """Where each text's ids start, and where the last one's end."""

    @classmethod
    def of(cls, texts: list[NDArray[Any]]) -> "Encoded":
        """Join the ids of each text."""
        ids = np.concatenate([np.empty(0, np.int32), *texts], dtype=np.int32, casting="unsafe")
        return cls(ids, np.cumsum([0, *map(len, texts)]))


class Encoder:
    """A loaded tokenizer.json that never pads, truncates or adds tokens of its own."""

    def __init__(self, content: dict[str, Any], *, specials_are_text: bool) -> None:
        import tokenizers

        self._specials_are_text = specials_are_text
        self._is_compiled = hasattr(tokenizers.Tokenizer, "compile")
        plain = json.dumps(content | {"padding": None, "truncation": None})
        loaded: Any = tokenizers.Tokenizer.from_str(plain)
        if not self._is_compiled:
            loaded.encode_special_tokens = specials_are_text
        self.library: Any = loaded.compile() if self._is_compiled else loaded

    def special_ends(self) -> tuple[list[int], list[int]]:
        """The tokens that it would put before a text and after it, such as [CLS] and [SEP]."""
        bare, whole = (
            list(self.library.encode("a", add_special_tokens=on).ids) for on in (False, True)
        )
        start = next((n for n in range(len(whole)) if whole[n : n + len(bare)] == bare), 0)
        return (whole[:start], whole[start + len(bare) :]) if bare else ([], [])

    def encode(self, texts: list[str]) -> list[NDArray[Any]]:
        """The ids of each text."""
        if not self._is_compiled:
            done = self.library.encode_batch_fast(texts, add_special_tokens=False)
            return [np.array(each.ids, np.int32) for each in done]
        done = self.library.encode_batch(
            texts, add_special_tokens=False, encode_special_tokens=self._specials_are_text
        )
        return [np.from_dlpack(each.ids_dlpack) for each in done]
