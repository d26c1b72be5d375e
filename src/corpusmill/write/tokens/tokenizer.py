"""Load a Hugging Face tokenizer. Releases 0.2x and 1.x differ, and PaddleFormers needs 0.22."""

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from corpusmill.errors import UsageError
from corpusmill.write.tokens.settings import Tokenize

Ids = NDArray[np.int32]

_USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[SEP]")


def _read_file(tokenizer: str, name: str) -> bytes | None:
    """One of a tokenizer's files, from the disk or the Hub. None if it has no such file."""
    path = Path(tokenizer)
    if not path.is_absolute():
        from corpusmill.ingest.sources.remote.hub_model import read_model_file  # slow to import

        return read_model_file(tokenizer, name, required=name == "tokenizer.json")
    if path.is_dir():
        file = path / name
    else:
        file = path if name == "tokenizer.json" else path.with_name(name)
    return file.read_bytes() if file.is_file() else None


class Tokenizer:
    """A Hugging Face tokenizer that never pads, truncates or adds tokens of its own."""

    def __init__(self, settings: Tokenize) -> None:
        self.column = settings.column
        path = Path(settings.tokenizer)
        read = partial(_read_file, settings.tokenizer)
        if not (data := read("tokenizer.json")):
            raise UsageError(f"[tokenize] tokenizer: {path} has no tokenizer.json.")
        self.data = data
        self.sha256 = hashlib.sha256(data).hexdigest()
        config_text = read("tokenizer_config.json") or "{}"
        try:
            content = json.loads(data)
            config = json.loads(config_text)
            self._load()
        except Exception as error:  # tokenizers raises no narrower class
            raise UsageError(f"[tokenize] tokenizer: {path} cannot be loaded: {error}") from error
        self.special = {each["id"] for each in content.get("added_tokens", []) if each["special"]}
        self.vocab_size: int = max(self._for_text.get_vocab().values()) + 1
        self.names = {key: _content(config.get(key)) for key in ("bos_token", "eos_token")}
        self.eos = self._end(settings.eos)
        own = config.get("chat_template") or (read("chat_template.jinja") or b"").decode()
        if isinstance(own, list):
            own = next((each["template"] for each in own if each["name"] == "default"), "")
        self.template = _template(settings.chat_template, own)

    def _load(self) -> None:
        import tokenizers

        plain = json.dumps(json.loads(self.data) | {"padding": None, "truncation": None})
        load: Any = tokenizers.Tokenizer.from_str
        self._compiled = hasattr(tokenizers.Tokenizer, "compile")
        self._for_text = self._for_markup = load(plain).compile() if self._compiled else load(plain)
        if not self._compiled:
            self._for_text = load(plain)
            self._for_text.encode_special_tokens = True

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._load()

    def _end(self, given: str | int | None) -> int:
        if isinstance(given, int) and 0 <= given < self.vocab_size:
            return given
        for name in [self.names["eos_token"], *_USUAL_ENDS] if given is None else [str(given)]:
            if name and (found := self._for_text.token_to_id(name)) is not None:
                self.names["eos_token"] = self.names["eos_token"] or name
                return int(found)
        problem = "names no end token" if given is None else f"has no token {given!r}"
        raise UsageError(f"[tokenize] the tokenizer {problem}. Set `eos` to one of its tokens.")

    def identity(self) -> tuple[object, ...]:
        """All that its output depends on."""
        import tokenizers

        return self.sha256, self.eos, self.template, self.names, self.column, tokenizers.__version__

    def encode(self, texts: list[str]) -> list[Ids]:
        """Tokenize users' texts. Text that spells a special token stays text."""
        if self._compiled:
            done = self._for_text.encode_batch(
                texts, add_special_tokens=False, encode_special_tokens=True
            )
            return [cast(Ids, np.from_dlpack(each.ids_dlpack)) for each in done]
        done = self._for_text.encode_batch_fast(texts, add_special_tokens=False)
        return [np.array(each.ids, np.int32) for each in done]

    def encode_markup(self, text: str) -> Ids:
        """Tokenize a chat template's own text, in which special tokens count as such."""
        return np.array(self._for_markup.encode(text, add_special_tokens=False).ids, np.int32)


def _content(token: str | dict[str, str] | None) -> str:
    return token["content"] if isinstance(token, dict) else token or ""


def _template(given: str | bool | None, own: str) -> str | None:
    if given is True and not own:
        raise UsageError("[tokenize] chat_template is true, but the tokenizer has none.")
    if not isinstance(given, str):
        return None if given is False else own or None
    try:
        return given if "{" in given else Path(given).read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(
            f"[tokenize] chat_template: cannot read {given}: {error.strerror}."
        ) from error
