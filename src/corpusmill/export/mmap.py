"""The `.bin` and `.idx` that PaddleNLP and Megatron read."""

import re
import struct
from typing import IO

import numpy as np
from numpy.typing import NDArray

from corpusmill.core.arrays import Indices, list_offsets
from corpusmill.errors import DataError, UsageError
from corpusmill.export.files import Files, tables
from corpusmill.reader import Corpus

_DTYPE_CODES = {"<u2": 8, "<i4": 4}
_NARROW_BELOW = 65_500
"""Megatron's limit for uint16, which is a little lower than PaddleNLP's."""


def _dtype(corpus: Corpus) -> str:
    """The data's own `input_ids` keep a declared type, and are otherwise int32."""
    if tokens := corpus.manifest.tokens:
        if tokens.pairs:
            raise UsageError(f"{corpus.name} holds preference pairs, which mmap cannot. Use jsonl.")
        return "<u2" if tokens.vocab_size < _NARROW_BELOW else "<i4"
    kind = corpus.manifest.columns.get("input_ids", "")
    if not re.fullmatch(r"(list<){1,2}u?int\d+>+", kind):
        raise UsageError(f"{corpus.name} has no `input_ids`. Build it with [tokenize].")
    return "<u2" if "uint16" in kind else "<i4"


def write_mmap(corpus: Corpus, split: str, files: Files) -> None:
    """Write a split's token ids and their index, and for dialogues the loss mask as `.lsm`."""
    dtype = _dtype(corpus)
    tokens = corpus.manifest.tokens
    data = files.open(f"{split}.bin")
    lengths = []
    sequences = []
    masks = files.open(f"{split}.lsm") if tokens and tokens.masked else None
    for table in tables(corpus, split, corpus.manifest.token_columns or ["input_ids"]):
        lists = table["input_ids"].combine_chunks()
        counts = np.ones(len(table), np.int64)
        if lists.type.value_type.num_fields:  # a document of several sequences
            counts = np.diff(list_offsets(lists))
            lists = lists.flatten()
        sizes = np.diff(list_offsets(lists))
        ids = lists.flatten().to_numpy(zero_copy_only=False)
        if masks:
            masks.write(table["loss_mask"].combine_chunks().flatten().to_numpy(False).tobytes())
        elif tokens:
            ids = np.insert(ids, np.cumsum(sizes), tokens.eos)
            sizes += 1
        if ids.dtype.kind == "f" or ((narrow := ids.astype(dtype)) != ids).any():
            raise DataError(f"`input_ids` of {split} holds a null, or a number that is too large.")
        data.write(narrow.tobytes())
        lengths.append(sizes.astype("<i4"))
        sequences.append(counts)
    if not masks:  # PaddleNLP would apply the mask of an earlier export
        (files.folder / f"{split}.lsm").unlink(missing_ok=True)
    index = files.open(f"{split}.idx")
    _write_index(index, dtype, np.concatenate(lengths), np.concatenate(sequences))


def _write_index(file: IO[bytes], dtype: str, sizes: NDArray[np.int32], counts: Indices) -> None:
    """`sizes` are the tokens in each sequence, and `counts` the sequences in each document."""
    documents = np.append(0, np.cumsum(counts)).astype("<i8")
    offsets = (np.cumsum(sizes, dtype="<i8") - sizes) * np.dtype(dtype).itemsize
    header = struct.pack("<QBQQ", 1, _DTYPE_CODES[dtype], len(sizes), len(documents))
    file.writelines([b"MMIDIDX\0\0", header, sizes.data, offsets.data, documents.data])
