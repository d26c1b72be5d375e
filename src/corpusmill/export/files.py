"""What every export shares: its files, and its rows in file order."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO

import pyarrow as pa

from corpusmill.reader import Corpus

ROWS_AT_ONCE = 512


class Files(ExitStack):
    """The files of one export, which are drafts until `finish`.

    Drafts have names of their own: PaddleNLP takes any name with `.idx` in it for a dataset.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._drafts: dict[Path, tuple[Path, IO[bytes]]] = {}

    def open(self, name: str) -> IO[bytes]:
        """Start the draft of a file."""
        draft = self.folder / f".{uuid.uuid4().hex}.tmp"
        self.callback(draft.unlink, missing_ok=True)
        file = self.enter_context(draft.open("wb"))
        self._drafts[self.folder / name] = draft, file
        return file

    def finish(self) -> list[Path]:
        """Give every draft its real name, and return the paths."""
        for _, file in self._drafts.values():
            file.close()
        return [draft.replace(path) for path, (draft, _) in self._drafts.items()]


def tables(corpus: Corpus, split: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """A split's rows in file order, a table at a time."""
    stream = partial(corpus.stream, shuffle=False, world_size=1, format="arrow")
    return iter(stream(split, batch_size=ROWS_AT_ONCE, columns=columns))
