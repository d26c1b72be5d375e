"""Tell which tokens lie in the learnt part of a text. A token that overlaps it is learnt.

`tokenizers` 1.x gives no offsets, so the tokens' own bytes are laid along the text.
"""

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Indices, Mask, bytes_and_offsets
from corpusmill.core.encoder import Encoded, Ids
from corpusmill.core.kernel import kernel, read_only

SPACE = 0x20
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


class TokenBytes:
    """The bytes that each token of a vocabulary stands for."""

    def __init__(self, content: dict[str, Any], vocab_size: int) -> None:
        vocab = content["model"]["vocab"]
        if isinstance(vocab, list):  # a Unigram model's
            vocab = {token: number for number, (token, _) in enumerate(vocab)}
        is_byte_level = "ByteLevel" in json.dumps(content.get("pre_tokenizer"))
        spell = _byte_level_speller() if is_byte_level else _spell_sentencepiece
        spelt = [b""] * vocab_size
        for token, number in vocab.items():
            spelt[number] = spell(token)
        for token in content.get("added_tokens", []):
            spelt[token["id"]] = token["content"].encode()
        self._spelt = pa.array(spelt, pa.large_binary())

    def spell(self, ids: list[int]) -> bytes:
        """The bytes of these tokens, end to end."""
        return b"".join(self._spelt.take(ids).to_pylist())

    def mask(self, texts: pa.LargeListArray, encoded: Encoded) -> tuple[Mask, Indices]:
        """The loss mask for texts in which every second piece is learnt.

        Also returns the texts whose tokens do not spell them, since a normalizer has changed them.
        """
        data, edges = bytes_and_offsets(texts.values)
        firsts = texts.offsets.to_numpy()
        is_odd = (np.arange(firsts[-1]) - np.repeat(firsts[:-1], np.diff(firsts))) % 2 == 1
        is_learnt = np.repeat(is_odd, np.diff(edges))
        spelt = bytes_and_offsets(self._spelt)
        arrays: list[Any] = [data, is_learnt, edges[firsts], *encoded, *spelt]
        mask, is_aligned = _align(*map(read_only, arrays))
        return mask, np.flatnonzero(~is_aligned)


def mask_by_prefixes(
    pieces: list[str], ids: Ids, encode: Callable[[list[str]], list[NDArray[Any]]]
) -> Mask:
    """The slow way to one text's mask: tokenize it up to the end of each piece."""
    prefixes = encode(["".join(pieces[:count]) for count in range(1, len(pieces))])
    mask = np.zeros(len(ids), np.bool_)
    for before, through in zip(prefixes[::2], prefixes[1::2], strict=True):
        size = min(len(before), len(ids))
        start = np.append(before[:size] != ids[:size], True).argmax()
        mask[start : len(through)] = True
    return mask


def _byte_level_speller() -> Callable[[str], bytes]:
    """GPT-2's alphabet: a printable byte stands for itself, and the others follow U+0100."""
    others = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
    table = {0x100 + number: byte for number, byte in enumerate(others)}
    return lambda token: token.translate(table).encode("latin-1", errors="replace")


def _spell_sentencepiece(token: str) -> bytes:
    if byte := _BYTE_TOKEN.fullmatch(token):
        return bytes.fromhex(byte[1])
    return token.replace("▁", " ").encode()


@kernel
def _align(
    text: Bytes,
    is_learnt: Mask,
    text_offsets: Indices,
    ids: Ids,
    id_offsets: Indices,
    spelt: Bytes,
    spelt_offsets: Indices,
) -> tuple[Mask, Mask]:
    mask = np.zeros(len(ids), np.bool_)
    is_aligned = np.ones(len(text_offsets) - 1, np.bool_)
    for row in range(len(is_aligned)):
        position = text_offsets[row]
        end = text_offsets[row + 1]
        for index in range(id_offsets[row], id_offsets[row + 1]):
            first = spelt_offsets[ids[index]]
            last = spelt_offsets[ids[index] + 1]
            position, size = _locate(text, position, end, spelt, first, last)
            if size < 0:
                is_aligned[row] = False
                break
            # A space that the tokenizer has added goes with the character behind it.
            for byte in range(position, min(position + max(size, 1), end)):
                mask[index] |= is_learnt[byte]
            position += size
    return mask, is_aligned


@kernel
def _locate(
    text: Bytes, position: int, end: int, spelt: Bytes, first: int, last: int
) -> tuple[int, int]:
    """Where a token lies in the text, and its size there. That is -1 if it does not come next."""
    while True:
        if _comes_at(text, position, end, spelt, first, last):
            return position, last - first
        # SentencePiece puts a space before a text, and often behind a special token.
        if spelt[first] == SPACE and _comes_at(text, position, end, spelt, first + 1, last):
            return position, last - first - 1
        # A special token may swallow the white space beside it.
        if position == end or text[position] > SPACE:
            return position, -1
        position += 1


@kernel
def _comes_at(text: Bytes, position: int, end: int, spelt: Bytes, first: int, last: int) -> bool:
    if position + last - first > end:
        return False
    for byte in range(last - first):  # noqa: SIM110 (Numba has no `all` of a generator)
        if text[position + byte] != spelt[first + byte]:
            return False
    return True
