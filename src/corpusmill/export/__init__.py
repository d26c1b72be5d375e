"""Write a version out for trainers that read other formats. See docs/export.md."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from corpusmill.errors import StoreError
from corpusmill.export.files import Files
from corpusmill.export.mmap import write_mmap
from corpusmill.export.text import write_jsonl, write_knover
from corpusmill.reader import Corpus

WRITERS = {"mmap": write_mmap, "jsonl": write_jsonl, "knover": write_knover}


def export(corpus: Corpus, format: Literal["mmap", "jsonl", "knover"], out: Path) -> Iterator[Path]:
    """Write each split to `out` and return the files. None takes its name before all are whole."""
    try:
        with Files(out) as files:
            for split in corpus.splits:
                WRITERS[format](corpus, split, files)
            return iter(files.finish())
    except OSError as error:
        raise StoreError(f"Cannot write to {out}: {error.strerror}.") from error
