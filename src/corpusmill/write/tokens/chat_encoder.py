"""Turn dialogues into token ids and loss masks."""

import json
from threading import Condition

import numpy as np
from cachetools import LRUCache, cached

from corpusmill.core.arrays import Mask
from corpusmill.core.chat import is_learnt
from corpusmill.core.schema.values import Row
from corpusmill.work.keys import digest
from corpusmill.write.tokens.align import TokenBytes, mask_by_prefixes
from corpusmill.write.tokens.encoder import Encoded
from corpusmill.write.tokens.markup import Markup
from corpusmill.write.tokens.messages import Dialogue, for_template
from corpusmill.write.tokens.template import ChatTemplate, pieces_of
from corpusmill.write.tokens.tokenizer import Tokenizer

Pieces = list[str]
"""A text, cut so that every second piece is learnt. The first and the last are not."""


class ChatEncoder:
    """A tokenizer and its chat templates, ready for use on any thread."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._markup = Markup(tokenizer)
        self._bos = "".join(tokenizer.bos)
        self._token_bytes = TokenBytes(json.loads(tokenizer.data), tokenizer.vocab_size)
        self._templates = {
            name: ChatTemplate(source, tokenizer.names, tokenizer.date, self._markup)
            for name, source in tokenizer.templates.items()
        }

    def render(self, messages: list[Row], tools: object) -> Pieces:
        """A dialogue as the model sees it. Raises ValueError, with a reason."""
        dialogue = for_template(messages, tools, self._markup)
        template = self._templates.get("tool_use") if dialogue.tools else None
        if template := template or self._templates.get("default"):
            return pieces_of(template.render(dialogue))
        return self._without_template(dialogue)

    def continuation(self, prompt: str, answer: str) -> Pieces:
        """A plain text of which the end is learnt. A document has no `prompt`."""
        hide = self._markup.hide
        return [self._bos + hide(prompt), hide(answer) + self._markup.end, ""]

    def encode(self, texts: list[Pieces]) -> tuple[Encoded, Mask]:
        """Tokenize each text whole. Returns the ids, and the loss mask for all of them."""
        markup = self._markup
        joined = ["".join(pieces) for pieces in texts]
        encoded = Encoded.of(markup.encode(joined))
        revealed = [
            list(map(markup.reveal, pieces)) if markup.hides_any(text) else pieces
            for pieces, text in zip(texts, joined, strict=True)
        ]
        mask, unaligned = self._token_bytes.mask(revealed, encoded)
        for row in unaligned.tolist():
            span = np.s_[encoded.offsets[row] : encoded.offsets[row + 1]]
            mask[span] = mask_by_prefixes(texts[row], encoded.ids[span], markup.encode)
        return encoded, mask

    def _without_template(self, dialogue: Dialogue) -> Pieces:
        """A line break follows each prompt, and the end token each answer."""
        pieces = [self._bos]
        if dialogue.tools:
            pieces[0] += json.dumps(dialogue.tools, ensure_ascii=False) + "\n"
        for message in dialogue.messages:
            text = message.get("content", "")
            if calls := message.get("tool_calls"):
                text += json.dumps(calls, ensure_ascii=False)
            text += self._markup.end if message["role"] == "assistant" else "\n"
            if is_learnt(message):
                pieces += text, ""
            else:
                pieces[-1] += text
        return pieces


@cached(LRUCache(1), key=lambda tokenizer: digest(tokenizer.identity()), condition=Condition())
def chat_encoder(tokenizer: Tokenizer) -> ChatEncoder:
    """The encoder for a tokenizer. A process makes it once, since that takes up to a second."""
    return ChatEncoder(tokenizer)
