"""A source's extractor: the built-in one, or the user's function in its place."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from corpusmill.core.processes import off_the_gil
from corpusmill.work.dependencies import Digests
from corpusmill.work.user_code import UserCode

T = TypeVar("T")

MOST_PAGE_BYTES = 32 << 20
TOO_LARGE = f"The page is larger than the limit of {MOST_PAGE_BYTES >> 20} MiB."
NO_MAIN_TEXT = "page: no main text"
LITTLE_BYTES = 2 << 20
"""So little is done before another process could start."""


@dataclass(frozen=True)
class Extractor:
    """Gives pages their title and their main text."""

    code: UserCode | None = None
    function: str = ""

    def extract(
        self, html: bytes | str, charset: str | None = None, url: str | None = None
    ) -> tuple[str | None, str]:
        """A page's title and its text, which may be empty. Raises ValueError, with a reason."""
        # Here, so that a build with no pages loads neither the parser nor the model.
        from corpusmill.ingest.html import dom
        from corpusmill.ingest.html.extract import extract

        if len(html) > MOST_PAGE_BYTES:
            raise ValueError(TOO_LARGE)
        if not self.code:
            title, text = extract(html, charset)
            return title or None, text
        title, source = dom.title_and_source(html, charset)
        function = self.code.function(self.function)
        arguments = {"url": url} if "url" in inspect.signature(function).parameters else {}
        try:
            answer = function(source, **arguments)
        except Exception as error:
            raise ValueError(f"The extractor failed: {self.code.describe(error)}.") from error
        if not isinstance(answer, str | None):
            raise ValueError(f"The extractor gave a {type(answer).__name__}, not a text or None.")
        return title or None, (answer or "").strip().encode(errors="replace").decode()

    def run(self, work: Callable[["Extractor"], T], size: int) -> T:
        """Do some work on `size` bytes of pages. Parsing holds the GIL, so it may go elsewhere."""
        if size < LITTLE_BYTES:
            return work(self)
        result, seen = off_the_gil(_with_dependencies, work, self)
        if self.code:
            self.code.dependencies.add(seen)
        return result

    def seen(self) -> list[Digests]:
        """What the user's code has read so far, if there is any."""
        return [self.code.dependencies.seen()] if self.code else []

    def is_current(self, recorded: list[Digests]) -> bool:
        """Whether what was `seen` in an earlier build is as it was then."""
        return not self.code or all(map(self.code.dependencies.are_current, recorded))


def _with_dependencies(work: Callable[[Extractor], T], extractor: Extractor) -> tuple[T, Digests]:
    result = work(extractor)
    return result, extractor.code.dependencies.seen() if extractor.code else {}
