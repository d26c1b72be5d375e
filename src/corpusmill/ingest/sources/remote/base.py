"""What every remote offers, and how transient faults are retried."""

import logging
import random
from collections.abc import Callable
from typing import Protocol, TypeVar, cast

from corpusmill.errors import DataError, UnavailableError
from corpusmill.ingest.sources.listing import FileInfo, Listing
from corpusmill.ingest.sources.partial_file import PartialFile
from corpusmill.ingest.sources.settings import Source
from corpusmill.ingest.sources.urls import COMMON_CRAWL, redacted

log = logging.getLogger(__name__)

T = TypeVar("T")

ATTEMPTS = 6
FIRST_WAIT = 0.5
"""Seconds. Each further wait is twice as long."""
JITTER = 1.25
"""The largest factor by which a wait is stretched, so that many ranks do not retry in step."""
LONGEST_WAIT = 300
"""Seconds. A server that asks for more is down."""

# Common Crawl asks for up to 1,000 tries, at most one a second: https://status.commoncrawl.org
CRAWL_BUSY_STATUSES = (403, 429, 503)
CRAWL_ATTEMPTS = 1000
CRAWL_FIRST_WAIT = 1
CRAWL_GROWTH = 1.05
CRAWL_LONGEST_WAIT = 30

CUT_OFF_CAUSE = "the body was cut off"


class TransientError(Exception):
    """A fault that another attempt may not meet. Its text holds no URL."""

    def __init__(self, cause: str, wait: float = 0, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status
        self.wait = wait
        """The seconds that the server asked us to wait."""


class ForbiddenError(DataError):
    """HTTP 403. That is final, but from Common Crawl it means too many requests."""


class Remote(Protocol):
    """The module that reads the URLs of one scheme."""

    def list_files(self, source: Source, url: str, corpus: str) -> Listing:
        """List the files that a URL names. `corpus` is where this build publishes."""

    def complete(self, info: FileInfo, partial_file: PartialFile) -> None:
        """Make one attempt to download the rest of a file. May raise TransientError."""


def retrying(
    url: str, attempt: Callable[[], T], progress: Callable[[], int] = int, *, is_crawl: bool = False
) -> T:
    """Call `attempt` until it raises no TransientError, with exponential back-off.

    An attempt after which `progress` is higher than ever before starts the count again, so a large
    download may be cut off any number of times. Giving up raises UnavailableError.
    """
    import tenacity  # here, because a build of local files imports this module too

    furthest = progress()
    is_crawl = is_crawl or url.startswith(COMMON_CRAWL)

    def back_off(state: tenacity.RetryCallState) -> float:
        """The seconds to wait after a failed attempt. Raises if it is time to give up."""
        nonlocal furthest
        if (reached := progress()) > furthest:
            furthest = reached
            state.attempt_number = 1
        fault = cast(TransientError, state.outcome and state.outcome.exception())
        is_patient = is_crawl and fault.status in CRAWL_BUSY_STATUSES
        asked = f" It asks for a wait of {fault.wait:,.0f} s." if fault.wait > LONGEST_WAIT else ""
        if asked or state.attempt_number >= (CRAWL_ATTEMPTS if is_patient else ATTEMPTS):
            raise UnavailableError(
                f"Cannot download {redacted(url)}: {fault} (attempts: {state.attempt_number})."
                f"{asked} Try again later, or name a `mirror`."
            ) from None
        usual = tenacity.wait_exponential(FIRST_WAIT)
        if is_patient:
            usual = tenacity.wait_exponential(CRAWL_FIRST_WAIT, CRAWL_LONGEST_WAIT, CRAWL_GROWTH)
        seconds = max(fault.wait, usual(state) * random.uniform(1, JITTER))
        log.warning("%s: %s. Trying again in %.1f s.", redacted(url), fault, seconds)
        return seconds

    def checked_attempt() -> T:
        try:
            return attempt()
        except ForbiddenError as error:
            if not is_crawl:
                raise
            raise TransientError("HTTP 403", status=403) from error

    is_transient = tenacity.retry_if_exception_type(TransientError)
    return tenacity.Retrying(retry=is_transient, wait=back_off)(checked_attempt)
