"""Complete a partial file from a server that sends a file as one stream of bytes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from corpusmill.ingest.sources.listing import FileInfo
from corpusmill.ingest.sources.partial_file import PartialFile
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


Get = Callable[[FileInfo, int, str], AbstractContextManager[Reply]]
"""Requests a file from an offset on if it still has the validator, and else from its start."""


def complete_from(get: Get, info: FileInfo, partial_file: PartialFile) -> None:
    """Make one attempt to complete the download. Raises TransientError if the body is cut off."""
    end_is_certain = _receive(get, info, partial_file)
    if end_is_certain or info.checksums or partial_file.size() == info.size:
        return
    if info.size is not None:
        if partial_file.size() > info.size:  # the file has changed since it was listed
            partial_file.discard()
        raise TransientError(CUT_OFF_CAUSE)
    # The body ended with its connection, as a cut one would. Only a second copy can tell.
    first_copy = partial_file.sha256()
    partial_file.discard()
    if not _receive(get, info, partial_file) and partial_file.sha256() != first_copy:
        raise TransientError(CUT_OFF_CAUSE)


def _receive(get: Get, info: FileInfo, partial_file: PartialFile) -> bool:
    """Write one reply to the partial file, and return whether the end of its body was certain."""
    with get(info, partial_file.size(), partial_file.validator()) as reply:
        head = next(reply.chunks, b"")
        if not reply.start:
            partial_file.restart(reply.validator, head)
        with partial_file.appending(reply.size) as file:
            file.write(head)
            for chunk in reply.chunks:
                file.write(chunk)
    if reply.size not in (None, partial_file.size()):
        raise TransientError(CUT_OFF_CAUSE)
    return reply.framed
