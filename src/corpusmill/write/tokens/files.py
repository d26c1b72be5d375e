"""Read a tokenizer's files, and combine them as transformers does."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from corpusmill.errors import UsageError
from corpusmill.write.tokens.settings import Tokenize

Json = dict[str, Any]

_NAMED_TOKENS = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
NO_FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)


class TokenizerFiles(NamedTuple):
    """All that a model's files say about its tokens."""

    data: bytes
    """Its tokenizer.json, with what the other files add to that."""
    names: dict[str, str]
    """The special tokens that a template knows by name, such as `bos_token`."""
    templates: dict[str, str]
    """The chat template `default`, and `tool_use` if dialogues with tools have another."""
    adds_bos: bool
    """Whether its configuration asks for `bos_token` before each text."""
    eos: int | None = None


def read_files(settings: Tokenize) -> TokenizerFiles:
    """Read the tokenizer that a recipe names. Damaged files raise ValueError or LookupError."""
    if not (data := _read_file(settings.tokenizer, "tokenizer.json")):
        raise UsageError(f"[tokenize] tokenizer: {settings.tokenizer} has no tokenizer.json.")
    config = json.loads(_read_file(settings.tokenizer, "tokenizer_config.json") or "{}")
    if "added_tokens_decoder" not in config:  # it was saved by an older transformers
        config |= json.loads(_read_file(settings.tokenizer, "special_tokens_map.json") or "{}")
    named = {f"{name}_token": config.get(f"{name}_token") for name in _NAMED_TOKENS}
    names = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in named.items()
        if token
    }
    content = json.loads(data)
    changes = _added_tokens(content, config, names) | _llama_spaces(content, config)
    if changes:
        data = json.dumps(content | changes, ensure_ascii=False).encode()
    templates = _templates(settings, config)
    return TokenizerFiles(data, names, templates, bool(config.get("add_bos_token")))


def _read_file(tokenizer: str, name: str) -> bytes | None:
    """One of a tokenizer's files, from the disk or the Hub. None if it has no such file."""
    path = Path(tokenizer)
    if not path.is_absolute():
        from corpusmill.ingest.sources.remote.hub_model import model_file  # slow to import

        found = model_file(
            tokenizer, name, "[tokenize] tokenizer", required=name == "tokenizer.json"
        )
        return found.read_bytes() if found else None
    if path.is_dir():
        file = path / name
    else:
        file = path if name == "tokenizer.json" else path.parent / name
    return file.read_bytes() if file.is_file() else None


def _added_tokens(content: Json, config: Json, names: dict[str, str]) -> Json:
    """`added_tokens`, if the configuration has tokens or special ones that tokenizer.json lacks."""
    own = {token["content"]: token for token in content.get("added_tokens", [])}
    tokens = dict(own)
    for number, token in config.get("added_tokens_decoder", {}).items():
        tokens.setdefault(
            token["content"], NO_FLAGS | {"special": False, "id": int(number)} | token
        )
    vocab = content["model"]["vocab"]
    for text in names.values():
        if text in tokens:
            tokens[text] = tokens[text] | {"special": True}
        elif isinstance(vocab, dict) and text in vocab:
            tokens[text] = NO_FLAGS | {"special": True, "id": vocab[text], "content": text}
    return {} if tokens == own else {"added_tokens": sorted(tokens.values(), key=lambda t: t["id"])}


def _llama_spaces(content: Json, config: Json) -> Json:
    """Older Llama files put a space behind every special token, which transformers leaves out."""
    steps = (content.get("normalizer") or {}).get("normalizers", [])
    is_old = any(step["type"] == "Prepend" for step in steps)
    if not is_old or not str(config.get("tokenizer_class")).startswith("LlamaTokenizer"):
        return {}
    scheme = "always" if config.get("legacy") else "first"
    if config.get("add_prefix_space") is False:
        scheme = "never"
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False}
    return {"normalizer": None, "pre_tokenizer": spaces}


def _templates(settings: Tokenize, config: Json) -> dict[str, str]:
    given = settings.chat_template
    if given is False:
        return {}
    if isinstance(given, str):
        try:
            return {"default": given if "{" in given else Path(given).read_text("utf-8-sig")}
        except OSError as error:
            raise UsageError(
                f"[tokenize] chat_template: cannot read {given}: {error.strerror}."
            ) from error
    own = config.get("chat_template") or []
    if default := _read_file(settings.tokenizer, "chat_template.jinja"):
        for_tools = _read_file(settings.tokenizer, "additional_chat_templates/tool_use.jinja")
        found = {"default": default.decode(), "tool_use": (for_tools or b"").decode()}
    elif isinstance(own, str):
        found = {"default": own}
    else:
        found = {each["name"]: each["template"] for each in own}
    if found.get("default"):
        return {name: found[name] for name in ("default", "tool_use") if found.get(name)}
    if given:
        raise UsageError("[tokenize] chat_template is true, but the tokenizer has none.")
    return {}
