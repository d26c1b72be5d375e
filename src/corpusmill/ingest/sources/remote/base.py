"""What every remote offers, and how transient faults are retried."""

import logging
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

from corpusmill.errors import UnavailableError
from corpusmill.ingest.sources.draft import Draft
from corpusmill.ingest.sources.listing import Found, Listing
from corpusmill.ingest.sources.settings import Source
from corpusmill.ingest.sources.urls import public

if TYPE_CHECKING:
    from tenacity import RetryCallState

log = logging.getLogger(__name__)

T = TypeVar("T")

ATTEMPTS = 6
FIRST_WAIT = 0.5
"""Seconds. Each further wait is twice as long."""
JITTER = 1.25
"""The largest factor by which a wait is stretched, so that many ranks do not retry in step."""
LONGEST_WAIT = 300
"""Seconds. A server that asks for more is down."""
CUT_OFF_CAUSE = "the body was cut off"


class TransientError(Exception):
    """A fault that another attempt may not meet. Its text holds no URL."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait
        """The seconds that the server asked us to wait."""


class Remote(Protocol):
    """The module that reads the URLs of one scheme."""

    def list_files(self, source: Source, url: str, corpus: str) -> Listing:
        """List the files that a URL names. `corpus` is where this build publishes."""

    def complete(self, found: Found, draft: Draft) -> None:
        """Make one attempt to download the rest of a file. May raise TransientError."""


def retrying(url: str, attempt: Callable[[], T], progress: Callable[[], int] = int) -> T:
    """Call `attempt` until it raises no TransientError, with exponential back-off.

    An attempt after which `progress` is higher than ever before starts the count again, so a large
    download may be cut off any number of times. Giving up raises UnavailableError.
    """
    import tenacity  # here, because a build of local files imports this module too

    policy = _RetryPolicy(url, progress)
    retry = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        after=policy.count_failure,
        wait=policy.seconds_to_wait,
        stop=policy.is_hopeless,
        before_sleep=policy.announce_wait,
        retry_error_callback=policy.give_up,
    )
    return retry(attempt)


class _RetryPolicy:
    """tenacity's callbacks for one URL. Its own count of attempts cannot start again."""

    def __init__(self, url: str, progress: Callable[[], int]) -> None:
        self._url = public(url)
        self._progress = progress
        self._furthest = progress()
        self._failures = 0

    def count_failure(self, state: "RetryCallState") -> None:
        reached = self._progress()
        self._failures = 1 if reached > self._furthest else self._failures + 1
        self._furthest = max(self._furthest, reached)

    def seconds_to_wait(self, state: "RetryCallState") -> float:
        back_off = FIRST_WAIT * 2.0 ** (self._failures - 1) * random.uniform(1, JITTER)
        return max(_fault(state).wait, back_off)

    def is_hopeless(self, state: "RetryCallState") -> bool:
        return self._failures == ATTEMPTS or _fault(state).wait > LONGEST_WAIT

    def announce_wait(self, state: "RetryCallState") -> None:
        seconds = state.upcoming_sleep
        log.warning("%s: %s. Trying again in %.1f s.", self._url, _fault(state), seconds)

    def give_up(self, state: "RetryCallState") -> None:
        fault = _fault(state)
        asked = f" It asks for a wait of {fault.wait:,.0f} s." if fault.wait > LONGEST_WAIT else ""
        raise UnavailableError(
            f"Cannot download {self._url}: {fault} (attempts: {self._failures}).{asked} "
            "Try again later, or name a `mirror`."
        ) from None


def _fault(state: "RetryCallState") -> TransientError:
    return cast(TransientError, state.outcome and state.outcome.exception())
