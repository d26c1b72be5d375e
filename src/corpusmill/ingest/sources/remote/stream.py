"""Complete a draft from a server that sends a file as one stream of bytes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from corpusmill.ingest.sources.draft import Draft
from corpusmill.ingest.sources.listing import Found
from corpusmill.ingest.sources.remote.base import CUT_OFF_CAUSE, TransientError


class Reply(NamedTuple):
    """A server's answer to a request for a file."""

    start: int
    """Where in the object the chunks begin: the offset asked for, or 0."""
    size: int | None
    """Of the whole object."""
    validator: str
    """What a later request can resume on. Empty if there is no safe way."""
    chunks: Iterator[bytes]
    framed: bool = True
    """Whether a cut in the body can be told from its end."""


Get = Callable[[Found, int, str], AbstractContextManager[Reply]]
"""Requests a file from an offset on if it still has the validator, and else from its start."""


def complete_from(get: Get, found: Found, draft: Draft) -> None:
    """Make one attempt to complete the draft. Raises TransientError if the body is cut off."""
    end_is_certain = _receive(get, found, draft)
    if end_is_certain or found.checksums or draft.size() == found.size:
        return
    if found.size is not None:
        if draft.size() > found.size:  # the file has changed since it was listed
            draft.discard()
        raise TransientError(CUT_OFF_CAUSE)
    # The body ended with its connection, as a cut one would. Only a second copy can tell.
    first_copy = draft.sha256()
    draft.discard()
    if not _receive(get, found, draft) and draft.sha256() != first_copy:
        raise TransientError(CUT_OFF_CAUSE)


def _receive(get: Get, found: Found, draft: Draft) -> bool:
    """Write one reply to the draft, and return whether the end of its body was certain."""
    with get(found, draft.size(), draft.validator()) as reply:
        head = next(reply.chunks, b"")
        if not reply.start:
            draft.restart(reply.validator, head)
        with draft.appending(reply.size) as file:
            file.write(head)
            for chunk in reply.chunks:
                file.write(chunk)
    if reply.size not in (None, draft.size()):
        raise TransientError(CUT_OFF_CAUSE)
    return reply.framed
