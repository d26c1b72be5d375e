"""Fetch a file of a model on the Hugging Face Hub, such as its tokenizer."""

from http import HTTPStatus
from pathlib import Path

from huggingface_hub import constants, errors, hf_hub_download

from corpusmill.errors import TRANSIENT_STATUSES, UnavailableError, UsageError
from corpusmill.ingest.sources.remote.base import TransientError, retrying
from corpusmill.ingest.sources.remote.hub_client import translated


def model_file(repo: str, name: str, setting: str, *, required: bool) -> Path | None:
    """A local copy of the file, or None if the model has no such file. A `setting` names it.

    It goes through the library's own cache, which also serves it when the Hub is out of reach.
    A fault is never taken for a missing file: that would silently change the tokens.
    """
    url = f"hf://{repo}/{name}"

    def attempt() -> Path | None:
        try:
            return Path(hf_hub_download(repo, name))
        except Exception as error:  # each major release of the library has another HTTP client
            if _shows_absence(error, required):
                return None
            raise _fault(error, f"{setting}: {repo}", url) from None

    return retrying(url, attempt)


def _shows_absence(error: Exception, required: bool) -> bool:
    if not isinstance(error, errors.LocalEntryNotFoundError):
        return isinstance(error, errors.EntryNotFoundError)
    # Mirrors refuse a file that they lack, and an offline cache has only what was needed.
    return not required and (constants.HF_HUB_OFFLINE or _is_refusal(error.__cause__))


def _is_refusal(error: BaseException | None) -> bool:
    if not isinstance(error, errors.HfHubHTTPError):
        return False
    status = error.response.status_code
    return status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in TRANSIENT_STATUSES


def _fault(error: Exception, model: str, url: str) -> BaseException:
    is_refused = _is_refusal(error) or _is_refusal(error.__cause__)
    if is_refused or isinstance(error, errors.HFValidationError):
        return UsageError(
            f"{model} is no file here, and the Hub does not give it. A gated model needs HF_TOKEN."
        )
    fault = translated(error, "download", url)
    if isinstance(fault, TransientError) and isinstance(error, errors.LocalEntryNotFoundError):
        # The library has made its own retries by now.
        return UnavailableError(f"Cannot download {url}: {fault}. Try again later.")
    return fault
