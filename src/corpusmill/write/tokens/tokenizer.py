"""A recipe's tokenizer: its vocabulary, its special tokens and its chat templates."""

import hashlib
import json
from functools import cached_property
from typing import Any

import numpy as np

from corpusmill.core.encoder import Encoded, Encoder
from corpusmill.errors import CorpusmillError, UsageError
from corpusmill.work.keys import library_version
from corpusmill.write.tokens.files import TokenizerFiles, read_files
from corpusmill.write.tokens.jinja import compile_template
from corpusmill.write.tokens.settings import Tokenize

_USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[SEP]")


class Tokenizer:
    """A Hugging Face tokenizer, as transformers would load it."""

    def __init__(self, settings: Tokenize, stored: TokenizerFiles | None = None) -> None:
        """`stored` are the files of another corpus, in the place of those that it names."""
        self.column = settings.column
        self.date = settings.date
        try:
            self.data, self.names, self.templates, adds_bos, eos = stored or read_files(settings)
            vocab = self._encoder.library.get_vocab()
        except CorpusmillError:
            raise
        except Exception as error:  # tokenizers raises no narrower class
            raise UsageError(
                f"[tokenize] tokenizer: {settings.tokenizer} cannot be loaded: {error}"
            ) from error
        if isinstance(settings.chat_template, str) and not stored:
            compile_template(self.templates["default"], self.date)  # to fail before any work
        self.sha256 = hashlib.sha256(self.data).hexdigest()
        self.vocab_size: int = max(vocab.values()) + 1
        self.eos = self._end(settings.eos if eos is None else eos, vocab)
        self.eos_text: str = self._encoder.library.id_to_token(self.eos)
        self.names.setdefault("eos_token", self.eos_text)
        self.bos = self._beginning(adds_bos, vocab)
        """The tokens that begin every text: one, or none."""

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(json.loads(self.data), specials_are_text=True)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_encoder"}

    def _end(self, given: str | int | None, vocab: dict[str, int]) -> int:
        if isinstance(given, int) and given in vocab.values():
            return given
        for name in [self.names.get("eos_token"), *_USUAL_ENDS] if given is None else [str(given)]:
            if name in vocab:
                return vocab[name]
        problem = "names no end token" if given is None else f"has no token {given!r}"
        raise UsageError(f"[tokenize] the tokenizer {problem}. Set `eos` to one of its tokens.")

    def _beginning(self, adds_bos: bool, vocab: dict[str, int]) -> dict[str, int]:
        before, _ = self._encoder.special_ends()
        if before:
            return {self._encoder.library.id_to_token(before[0]): before[0]}
        name = self.names.get("bos_token", "")
        return {name: vocab[name]} if adds_bos and name in vocab else {}

    def identity(self) -> tuple[object, ...]:
        """All that its output depends on."""
        markup = self.eos, self.bos, self.names, self.templates, self.date
        return self.sha256, markup, self.column, library_version("tokenizers")

    def encode(self, texts: list[str]) -> Encoded:
        """Tokenize documents, each behind the BOS. Text that spells a special token stays text."""
        ids, offsets = Encoded.of(self._encoder.encode(texts))
        for bos in self.bos.values():
            ids = np.insert(ids, offsets[:-1], bos)
            offsets = offsets + np.arange(len(offsets))
        return Encoded(ids, offsets)
