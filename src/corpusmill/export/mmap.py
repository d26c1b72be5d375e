"""The `.bin` and `.idx` that PaddleNLP and Megatron read."""

import re
import struct

import numpy as np
import pyarrow.compute as pc

from corpusmill.errors import DataError, UsageError
from corpusmill.export.files import Files, tables
from corpusmill.reader import Corpus

_CODES = {"<u2": 8, "<i4": 4}
_NARROW_BELOW = 65_500
"""Megatron's limit for uint16, which is a little lower than PaddleNLP's."""


def _dtype(corpus: Corpus) -> str:
    """The data's own `input_ids` keep a declared type, and are otherwise int32."""
    if tokens := corpus.manifest.tokens:
        return "<u2" if tokens.vocab_size < _NARROW_BELOW else "<i4"
    kind = corpus.manifest.columns.get("input_ids", "")
    if not re.fullmatch(r"(list<){1,2}u?int\d+>+", kind):
        raise UsageError(f"{corpus.name} has no `input_ids`. Build it with [tokenize].")
    return "<u2" if "uint16" in kind else "<i4"


def write_mmap(corpus: Corpus, split: str, files: Files) -> None:
    dtype, tokens = _dtype(corpus), corpus.manifest.tokens
    data, lengths, sequences = files.open(f"{split}.bin"), [], []
    masks = files.open(f"{split}.lsm") if tokens and tokens.masked else None
    for table in tables(corpus, split, corpus.manifest.token_columns or ["input_ids"]):
        lists, counts = table["input_ids"].combine_chunks(), np.ones(len(table), np.int64)
        if lists.type.value_type.num_fields:  # a document of several sequences
            lists, counts = lists.flatten(), pc.list_value_length(lists).fill_null(0).to_numpy()
        sizes, ids = (
            pc.list_value_length(lists).fill_null(0).to_numpy(),
            lists.flatten().to_numpy(False),
        )
        if masks:
            masks.write(table["loss_mask"].combine_chunks().flatten().to_numpy(False).tobytes())
        elif tokens:
            sizes, ids = sizes + 1, np.insert(ids, np.cumsum(sizes), tokens.eos)
        if ids.dtype.kind == "f" or ((narrow := ids.astype(dtype)) != ids).any():
            raise DataError(f"`input_ids` of {split} holds a null, or a number that is too large.")
        data.write(narrow.tobytes())
        lengths.append(sizes.astype("<i4"))
        sequences.append(counts)
    sizes, documents = np.concatenate(lengths), np.append(0, np.cumsum(np.concatenate(sequences)))
    offsets = (np.cumsum(sizes, dtype="<i8") - sizes) * np.dtype(dtype).itemsize
    if not masks:  # PaddleNLP would apply the mask of an earlier export
        (files.folder / f"{split}.lsm").unlink(missing_ok=True)
    index = files.open(f"{split}.idx")
    index.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, _CODES[dtype], len(sizes), len(documents)))
    for array in (sizes, offsets, documents.astype("<i8")):
        index.write(array.data)
