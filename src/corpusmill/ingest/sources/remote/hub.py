"""hf://datasets/OWNER/NAME[@REVISION][/PATH]: the files of one commit on the Hugging Face Hub."""

import base64
import re
import shutil
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO, TypeVar, cast
from urllib.parse import quote, unquote, urlsplit

from huggingface_hub import HfApi, RepoFile, RepoFolder, constants, errors
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    disable_progress_bars,
)

from corpusmill.errors import UsageError
from corpusmill.ingest.sources.cache import STAGING
from corpusmill.ingest.sources.corpora import CorpusFinder
from corpusmill.ingest.sources.listing import FileInfo, Listing
from corpusmill.ingest.sources.names import may_hold, split_glob
from corpusmill.ingest.sources.partial_file import PartialFile
from corpusmill.ingest.sources.remote import web
from corpusmill.ingest.sources.remote.base import retrying
from corpusmill.ingest.sources.remote.hub_client import calling_hub
from corpusmill.ingest.sources.remote.tree import as_folder, list_tree
from corpusmill.ingest.sources.settings import Source
from corpusmill.ingest.sources.urls import without_user

T = TypeVar("T")
_Entries = list[RepoFile | RepoFolder]

_URL = re.compile(r"hf://datasets/([^/@]+/[^/@]+)(?:@(refs/\w+/\w+|[^/]+))?/?(.*)")


def _client(endpoint: str) -> HfApi:
    """The user's token goes to the user's own hub, and never to a recipe's mirror."""
    address = urlsplit(endpoint)
    if address.username is None:
        return HfApi(endpoint, token=None if endpoint == constants.ENDPOINT else False)
    # The library logs its URLs, so a mirror's password goes in a header.
    login = unquote(f"{address.username}:{address.password or ''}")
    headers = {"authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
    return HfApi(without_user(endpoint), token=False, headers=headers)


def list_files(source: Source, url: str, corpus: str) -> Listing:
    """List a file, a folder or a glob of a dataset. The rest of the repository is not listed."""
    if not (match := _URL.fullmatch(url)):
        raise UsageError(f"{url} should be like hf://datasets/OWNER/NAME@REVISION/PATH.")
    repo, revision, path = match.groups()
    endpoint = (source.mirror or constants.ENDPOINT).rstrip("/")
    commit = _Commit(url, endpoint, repo, unquote(revision or "main"))
    root, pattern = split_glob(path)
    files = commit.files_below(as_folder(root), pattern)
    if not files and path and not path.endswith("/"):
        files = commit.file_at(path)  # only folders can be listed
    finder = CorpusFinder(commit.names_in, f"hf://datasets/{repo}/")
    return list_tree(source, url, path, files, finder, corpus)


class _Commit:
    """The files of a dataset at the commit that a revision names now."""

    def __init__(self, url: str, endpoint: str, repo: str, revision: str) -> None:
        self._url = url
        self._endpoint = endpoint
        self._repo = repo
        self._api = _client(endpoint)
        # Without `expand`, the answer would name every file of the repository.
        info = partial(self._api.dataset_info, repo, revision=revision, expand=["sha"])
        self._sha = self._ask(lambda: info(timeout=web.TIMEOUT[1])).sha

    def file_at(self, path: str) -> dict[str, FileInfo]:
        """The file at this path, or nothing."""
        look_up = partial(self._api.get_paths_info, repo_type="dataset", revision=self._sha)
        return self._files(self._ask(lambda: look_up(self._repo, path)))

    def files_below(self, folder: str, pattern: str | None) -> dict[str, FileInfo]:
        """The files below a folder by their paths, without subfolders that a glob rules out."""
        if pattern is None or pattern.startswith("**"):
            return self._files(self._tree(folder, recursive=True))
        entries = self._tree(folder, recursive=False)
        subfolders = [entry.path for entry in entries if isinstance(entry, RepoFolder)]
        wanted = [path for path in subfolders if may_hold(path[len(folder) :], pattern)]
        if wanted and wanted == subfolders:
            return self.files_below(folder, None)  # in fewer requests than one for each
        for path in wanted:
            entries += self._tree(path, recursive=True, missing_ok=False)
        return self._files(entries)

    def names_in(self, folder: str) -> list[str]:
        """The names of the files and folders in a folder."""
        entries = self._tree(folder, recursive=False)
        return [entry.path.removeprefix(folder) for entry in entries]

    def _tree(self, folder: str, *, recursive: bool, missing_ok: bool = True) -> _Entries:
        list_folder = partial(self._api.list_repo_tree, repo_type="dataset", revision=self._sha)

        def entries() -> _Entries:
            try:
                return list(
                    list_folder(self._repo, folder.rstrip("/") or None, recursive=recursive)
                )
            except errors.HfHubHTTPError as error:
                if missing_ok and error.response.status_code == HTTPStatus.NOT_FOUND:
                    return []
                raise

        return self._ask(entries)

    def _files(self, entries: _Entries) -> dict[str, FileInfo]:
        resolve = f"{self._endpoint}{_resolve_path(self._repo)}{self._sha}"
        return {
            entry.path: FileInfo(
                f"{resolve}/{quote(entry.path)}",
                entry.size,
                entry.blob_id,
                (("sha256", entry.lfs.sha256),) if entry.lfs else (),
                hub_path=f"{self._repo}/{entry.path}",
            )
            for entry in entries
            if isinstance(entry, RepoFile)
        }

    def _ask(self, call: Callable[[], T]) -> T:
        return retrying(self._url, calling_hub("list", self._url)(call))


def _resolve_path(repo: str) -> str:
    """What stands between the endpoint and the commit in the URL of a file."""
    return f"/datasets/{repo}/resolve/"


def complete(info: FileInfo, partial_file: PartialFile) -> None:
    """Make one attempt to download the rest of a file. The library's own cache gets no copy."""
    owner, name, path = (info.hub_path or "").split("/", 2)
    repo = f"{owner}/{name}"
    endpoint, _, commit_and_path = info.location.partition(_resolve_path(repo))
    api = _client(endpoint)
    size = info.size or 0
    blob_id = info.stamp or ""
    # Files without a checksum are small, and nothing would show that one was spliced wrongly.
    if partial_file.validator() != blob_id or partial_file.size() > size or not info.checksums:
        partial_file.restart(blob_id)
    # Only HTTP can resume a download that another process began, so Xet is for what HTTP refuses.
    if size <= constants.MAX_HTTP_DOWNLOAD_SIZE:
        _complete_by_http(api, info, partial_file)
    elif partial_file.size() < size:
        commit = commit_and_path.partition("/")[0]
        download = partial(api.hf_hub_download, repo, path, repo_type="dataset", revision=commit)
        _download_by_xet(download, info, partial_file)


def _complete_by_http(api: HfApi, info: FileInfo, partial_file: PartialFile) -> None:
    headers = build_hf_headers(token=api.token, headers=api.headers)
    disable_progress_bars("huggingface_hub.http_get")  # the partial file logs its own progress
    with partial_file.appending(info.size) as file, calling_hub("download", info.location):
        http_get(
            without_user(info.location),
            cast(BinaryIO, file),
            resume_size=partial_file.size(),
            headers=headers | {"Accept-Encoding": "identity"},
            expected_size=info.size,
        )


def _download_by_xet(
    download: Callable[..., str], info: FileInfo, partial_file: PartialFile
) -> None:
    staging = partial_file.path.with_suffix(STAGING)
    shutil.rmtree(staging, ignore_errors=True)  # what a killed build has left
    try:
        with calling_hub("download", info.location):
            downloaded = download(local_dir=staging)
        Path(downloaded).replace(partial_file.path)
        with partial_file.appending(info.size):
            pass  # which puts it on the disk
    finally:
        shutil.rmtree(staging, ignore_errors=True)
