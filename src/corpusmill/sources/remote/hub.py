"""hf://datasets/OWNER/NAME[@REVISION][/PATH]: the files of one commit on the Hugging Face Hub."""

import re
from urllib.parse import unquote

from huggingface_hub import HfApi, constants, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from corpusmill.errors import DataError, UsageError
from corpusmill.sources.listing import Found, Listing
from corpusmill.sources.names import split_glob
from corpusmill.sources.remote import web
from corpusmill.sources.remote.base import TransientError, retrying
from corpusmill.sources.settings import Source

_URL = re.compile(r"hf://datasets/([^/@]+/[^/@]+)(?:@(refs/\w+/\w+|[^/]+))?/?(.*)")

get = web.get


def credentials(url: str) -> dict[str, str]:
    """The user's token goes to the user's own hub, and never to a recipe's mirror."""
    return build_hf_headers(token=None if url.startswith(f"{constants.ENDPOINT}/") else False)


def list_files(source: Source, url: str, corpus: str) -> Listing:
    if not (match := _URL.fullmatch(url)):
        raise UsageError(f"{url} should be like hf://datasets/OWNER/NAME@REVISION/PATH.")
    repo, revision, path = match[1], unquote(match[2] or "main"), match[3]
    endpoint = (source.mirror or constants.ENDPOINT).rstrip("/")
    api = HfApi(endpoint, token=None if endpoint == constants.ENDPOINT else False)
    root, pattern = split_glob(path)
    # A plain path may be a file, and only folders can be listed.
    parent = root.rstrip("/") if pattern or root.endswith("/") else root.rpartition("/")[0]

    def listed() -> dict[str, Found]:
        try:
            commit = api.dataset_info(repo, revision=revision, timeout=web.TIMEOUT[1]).sha
            entries = api.list_repo_tree(
                repo, parent or None, recursive=True, revision=commit, repo_type="dataset"
            )
            return {
                entry.path: Found(
                    hf_hub_url(
                        repo, entry.path, repo_type="dataset", revision=commit, endpoint=endpoint
                    ),
                    entry.size,
                    entry.blob_id,
                    (("sha256", entry.lfs.sha256),) if entry.lfs else (),
                    hub_path=f"{repo}/{entry.path}",
                )
                for entry in entries
                if isinstance(entry, RepoFile)
            }
        except HFValidationError as error:
            raise UsageError(f"{url}: {error}") from None
        except HfHubHTTPError as error:
            web.check_transient(status := error.response.status_code, error.response.headers)
            raise DataError(
                f"Cannot list {url}: HTTP {status}. Check the name, the revision and the path. "
                "A private or gated dataset needs HF_TOKEN."
            ) from None
        except Exception as error:  # each major release of the library has another HTTP client
            raise TransientError(web.root_cause(error)) from None

    files = retrying(url, listed)
    if path in files:
        listing = Listing(source, url, lone=True)
        listing.add(path.rpartition("/")[2], files[path])
        return listing
    folder = f"{root.rstrip('/')}/".lstrip("/")
    listing = Listing(source, f"hf://datasets/{repo}/{folder}")
    inside = {name[len(folder) :]: each for name, each in files.items() if name.startswith(folder)}
    listing.add_matching(inside, pattern)
    return listing
