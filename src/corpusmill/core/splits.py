"""The four splits, and the names that people give them."""

from typing import Literal, get_args

Split = Literal["train", "dev", "test", "quant"]

SPLITS: tuple[Split, ...] = get_args(Split)
"""A row carries its split as an index into this."""

_ALIASES: dict[str, Split] = {split: split for split in SPLITS} | {
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
}


def split_named(name: str) -> Split | None:
    """The split that a word stands for, in any letter case."""
    return _ALIASES.get(name.lower())
