"""A tokenizer whose output a test can read."""

import json

END, TURN = 128, 129
TOKENIZE = '[tokenize]\ntokenizer = "tokenizer.json"\n'


def spelt(ids, mask=None):
    """With $ for an end, and ^ for a turn. What the mask leaves out becomes _."""
    letters = [{END: "$", 255: "$", TURN: "^"}.get(n) or chr(n) for n in map(int, ids)]
    return "".join(
        letters if mask is None else (c if m else "_" for c, m in zip(letters, mask, strict=True))
    )


def with_tokenizer(mill, bos=False, **changes):
    """A token for each ASCII character, with its code as its id. It would pad and truncate."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {
        "special": True
    }
    special = {"<|endoftext|>": END, "<|turn|>": TURN}
    content = dict.fromkeys(("normalizer", "pre_tokenizer", "post_processor", "decoder")) | {
        "version": "1.0",
        "truncation": {
            "direction": "Right",
            "max_length": 3,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": {
            "strategy": {"Fixed": 9},
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "\0",
        },
        "added_tokens": [{"id": n, "content": text} | flags for text, n in special.items()],
        "model": {"type": "BPE", "vocab": {chr(n): n for n in range(128)} | special, "merges": []},
    }
    (mill.folder / "tokenizer.json").write_text(json.dumps(content | changes))
    if bos:
        config = {"add_bos_token": True, "bos_token": "<|turn|>"}
        (mill.folder / "tokenizer_config.json").write_text(json.dumps(config))
    return mill
