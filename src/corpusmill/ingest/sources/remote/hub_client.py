"""Call `huggingface_hub` with our time-outs, our retry policy and our error messages."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any

from huggingface_hub import errors, get_session

from corpusmill.errors import CorpusmillError, DataError, UnavailableError, UsageError
from corpusmill.ingest.sources.remote import web
from corpusmill.ingest.sources.remote.base import TransientError
from corpusmill.ingest.sources.urls import redacted

_IS_OUR_CALL = ContextVar("is_our_call", default=False)
"""The library has one HTTP client for the whole process, and the user's own calls stay as usual."""

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.EIO)
_OUT_OF_ALLOWANCE = "The account has used up its download allowance. Raise it, or name a `mirror`."
_ADVICE = "Check the name, the revision and the path. A private or gated one needs HF_TOKEN."


@contextmanager
def calling_hub(verb: str, url: str) -> Iterator[None]:
    """Run calls of the library as one attempt of `retrying`.

    By itself the library waits for ever for a listing, sleeps for as long as any server asks, and
    retries only some of its requests. Inside this block a transient fault raises TransientError.
    """
    hooks = getattr(get_session(), "event_hooks", None)  # releases before 1.0 have none
    if hooks and _set_timeout not in hooks["request"]:
        hooks["request"].append(_set_timeout)
        hooks["response"].append(_raise_if_transient)
    reset = _IS_OUR_CALL.set(True)
    try:
        yield
    except (CorpusmillError, TransientError):
        raise
    except Exception as error:  # each major release of the library has another HTTP client
        raise translated(error, verb, url) from None
    finally:
        _IS_OUR_CALL.reset(reset)


def translated(error: BaseException, verb: str, url: str) -> BaseException:
    """Our error for one of the library's. Its own messages may hold signed URLs."""
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__  # why it turned to its cache
    failed = f"Cannot {verb} {redacted(url)}"
    if isinstance(error, errors.HFValidationError):
        return UsageError(f"{failed}: {error}")
    if isinstance(error, errors.OfflineModeIsEnabled):
        return UnavailableError(f"{failed}: HF_HUB_OFFLINE is set. Unset it.")
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        transient = web.transient_fault(status, error.response.headers)
        advice = _OUT_OF_ALLOWANCE if status == HTTPStatus.PAYMENT_REQUIRED else _ADVICE
        return transient or DataError(f"{failed}: HTTP {status}. {advice}")
    if isinstance(error, errors.FileMetadataError):
        return DataError(f"{failed}: the server is no Hub. Check HF_ENDPOINT and the `mirror`.")
    if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
        return error
    if type(error) is OSError and error.errno is None:  # the library's check of the length
        return TransientError("the body does not have the size that is listed")
    return web.connection_fault(url, error, "SSL_CERT_FILE")


def _set_timeout(request: Any) -> None:
    if _IS_OUR_CALL.get():
        connect, silence = web.TIMEOUT
        waits = {"read": silence, "write": silence, "pool": silence}
        request.extensions["timeout"] = waits | {"connect": connect}


def _raise_if_transient(response: Any) -> None:
    fault = web.transient_fault(response.status_code, response.headers)
    if fault and _IS_OUR_CALL.get():
        raise fault
