"""Find a model's files, on the disk or on the Hugging Face Hub."""

import hashlib
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from corpusmill.errors import UsageError

_ON_HUB = re.compile(r"(?:hf://)?([\w-][\w.-]*/[\w.-]+)(?:/(.+))?")
_MODEL_SUFFIXES = (".bin", ".ftz", ".onnx")


class ModelFiles:
    """A model that a recipe names: its file, its folder, or `OWNER/NAME[/FILE]` on the Hub."""

    def __init__(self, name: str, locate: Callable[[str], str], place: str) -> None:
        self._name = name
        self._place = place
        self._repo = None
        self._folder = path = Path(locate(name.removeprefix("hf://")))
        self.model_name = ""
        """The model's file, within its folder or repository."""
        on_hub = _ON_HUB.fullmatch(name)
        if path.is_file():
            self._folder = path.parent.parent if path.parent.name == "onnx" else path.parent
            self.model_name = str(path.relative_to(self._folder))
        elif path.is_dir():
            return
        elif on_hub and not on_hub[1].endswith(_MODEL_SUFFIXES) and not path.parent.is_dir():
            self._repo, self.model_name = on_hub[1], on_hub[2] or ""
        else:
            raise UsageError(f"{place}: there is no model at {path}.")

    def model(self, *usual: str) -> Path:
        """The file that the recipe names, or else the first of the usual ones."""
        names = [self.model_name] if self.model_name else usual
        for name in names:
            if path := self.beside(name):
                self.model_name = name
                return path
        where = "on the Hub" if self._repo else "there"
        raise UsageError(
            f"{self._place}: {self._name} has no {' or '.join(names)} {where}. Name its file, or "
            "check its name. A gated model needs HF_TOKEN."
        )

    def beside(self, name: str) -> Path | None:
        """Another of its files, or None if it has no such file."""
        if not self._repo:
            return self._folder / name if (self._folder / name).is_file() else None
        from corpusmill.ingest.sources.remote.hub_model import model_file  # slow to import

        return model_file(self._repo, name, self._place, required=False)


def checksum(paths: Sequence[Path]) -> str:
    """The SHA-256 of one file, or for several, that of their checksums in turn."""
    try:
        digests = [_sha256(p, p.stat().st_size, p.stat().st_ctime_ns) for p in paths]
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return digests[0] if len(paths) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


@cache
def _sha256(path: Path, *_: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
