"""Turn rendered dialogues into token ids and loss masks.

Only the template's special tokens count as such. A dialogue whose text spells one goes to a twin of
the tokenizer, which reads the usual spellings as text and knows the real ones by their aliases.
"""

import json
from functools import cached_property
from threading import Condition
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from corpusmill.core.arrays import Mask
from corpusmill.core.encoder import Encoded, Encoder, Ids
from corpusmill.core.schema.types import STRING
from corpusmill.work.keys import digest
from corpusmill.write.tokens.align import TokenBytes, mask_by_prefixes
from corpusmill.write.tokens.files import NO_FLAGS
from corpusmill.write.tokens.markup import Markup
from corpusmill.write.tokens.render import ChatFormat
from corpusmill.write.tokens.tokenizer import Tokenizer


class ChatEncoder:
    """A tokenizer for texts with markup, ready for use on any thread."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._content = json.loads(tokenizer.data)
        self._vocab_size = tokenizer.vocab_size
        added = self._content.get("added_tokens", [])
        self._specials = {token["content"]: token for token in added if token["special"]}
        # The library would also find a `normalized` token in another letter case or width.
        self._always_twin = bool(self._content.get("normalizer")) and any(
            token["normalized"] for token in self._specials.values()
        )
        markup = Markup(self._specials, tokenizer.eos_text)
        self._specials.setdefault(markup.end, NO_FLAGS | {"id": tokenizer.eos})
        self._encoder = Encoder(self._content, specials_are_text=False)
        self._token_bytes = TokenBytes(self._content, tokenizer.vocab_size)
        bos = "".join(tokenizer.bos)
        self.form = ChatFormat(markup, bos, tokenizer.templates, tokenizer.names, tokenizer.date)

    def encode(self, texts: pa.LargeListArray) -> tuple[Encoded, Mask]:
        """Tokenize each text whole. Returns the ids, and the loss mask for all of them."""
        markup = self.form.markup
        joined = pc.binary_join(texts, pa.scalar("", STRING)).to_pylist()
        encoded = Encoded.of(self._ids(joined))
        revealed = texts
        if any(markup.secret in text for text in joined):
            pieces = pa.array(map(markup.reveal, texts.values.to_pylist()), STRING)
            revealed = pa.LargeListArray.from_arrays(texts.offsets, pieces)
        mask, unaligned = self._token_bytes.mask(revealed, encoded)
        for row in unaligned.tolist():
            span = np.s_[encoded.offsets[row] : encoded.offsets[row + 1]]
            mask[span] = mask_by_prefixes(texts[row].as_py(), encoded.ids[span], self._ids)
        return encoded, mask

    def _ids(self, texts: list[str]) -> list[NDArray[Any]]:
        """The ids of each text, whose placeholders become ordinary text again."""
        markup = self.form.markup
        encoded = self._encoder.encode(texts)
        hiding = [n for n, text in enumerate(texts) if self._always_twin or markup.secret in text]
        if hiding:
            twin, real_ids = self._twin
            aliased = (markup.special.sub(lambda m: markup.alias(m[0]), texts[n]) for n in hiding)
            twin_ids = twin.encode(list(map(markup.reveal, aliased)))
            for index, ids in zip(hiding, twin_ids, strict=True):
                encoded[index] = real_ids[ids]
        return encoded

    @cached_property
    def _twin(self) -> tuple[Encoder, Ids]:
        """The twin, and for each of its ids the real one."""
        alias = self.form.markup.alias
        aliases = [
            token | {"id": self._vocab_size + n, "content": alias(text), "special": False}
            for n, (text, token) in enumerate(self._specials.items())
        ]
        added = [*self._content.get("added_tokens", []), *aliases]
        twin = Encoder(self._content | {"added_tokens": added}, specials_are_text=True)
        real_ids = np.arange(self._vocab_size + len(aliases), dtype=np.int32)
        for text, token in self._specials.items():
            real_ids[twin.library.token_to_id(alias(text))] = token["id"]
        return twin, real_ids


@cached(LRUCache(1), key=lambda tokenizer: digest(tokenizer.identity()), condition=Condition())
def chat_encoder(tokenizer: Tokenizer) -> ChatEncoder:
    """The encoder for a tokenizer. A process makes it once, since that takes up to a second."""
    return ChatEncoder(tokenizer)
