"""What every remote offers, and how passing faults are retried."""

import logging
import random
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypeVar

from corpusmill.errors import UnavailableError
from corpusmill.sources.listing import Found, Listing
from corpusmill.sources.settings import Source
from corpusmill.sources.urls import public

log = logging.getLogger(__name__)

T = TypeVar("T")

ATTEMPTS = 6
FIRST_WAIT = 0.5
LONGEST_WAIT = 300
"""Seconds. A server that asks for more is down."""


class PassingError(Exception):
    """A fault that another attempt may not meet. Its text holds no URL."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class Reply(NamedTuple):
    start: int
    """Where in the object the chunks begin: the offset asked for, or 0."""
    size: int | None
    """Of the whole object."""
    validator: str
    """What a later request can resume on. Empty if there is no safe way."""
    chunks: Iterator[bytes]
    framed: bool = True
    """Whether a cut in the body can be told from its end."""


class Remote(Protocol):
    def list_files(self, source: Source, url: str, corpus: str) -> Listing: ...

    def get(self, found: Found, offset: int, validator: str) -> AbstractContextManager[Reply]:
        """From `offset` on if the object still has this validator, else from its start."""


def retrying(url: str, attempt: Callable[[], T], progress: Callable[[], int] = int) -> T:
    """With back-off. An attempt that makes `progress` starts the count again."""
    failures, furthest = 0, progress()
    while True:
        try:
            return attempt()
        except PassingError as fault:
            failures = 1 if progress() > furthest else failures + 1
            furthest = max(furthest, progress())
            if failures == ATTEMPTS or fault.wait > LONGEST_WAIT:
                asked = f" It asks for a wait of {fault.wait:,.0f} s." * (fault.wait > LONGEST_WAIT)
                raise UnavailableError(
                    f"Cannot download {public(url)}: {fault} (attempts: {failures}).{asked} "
                    "Try again later, or name a `mirror`."
                ) from None
            wait = max(fault.wait, FIRST_WAIT * 2 ** (failures - 1) * random.uniform(1, 1.25))
            log.warning("%s: %s. Trying again in %.1f s.", public(url), fault, wait)
        time.sleep(wait)
