"""URLs, which may hold credentials."""

import re
from urllib.parse import unquote

WEB = ("http://", "https://")
COMMON_CRAWL = "https://data.commoncrawl.org/"


def is_url(path: str) -> bool:
    """Whether a location is a URL of any scheme, and no local path."""
    return "://" in path


def is_web(path: str) -> bool:
    """Whether a location is an HTTP or HTTPS URL."""
    return path.lower().startswith(WEB)


def is_crawl_list(location: str) -> bool:
    """Whether a file is named as Common Crawl's lists of files are, such as `warc.paths.gz`."""
    return last_name(location).lower().endswith((".paths", ".paths.gz"))


def without_user(location: str) -> str:
    """A URL without its user and password."""
    return re.sub("(?<=://)[^/?]*@", "", location, count=1)


def redacted(location: str) -> str:
    """A location as logs, messages and manifests may show it: with no user, password or query."""
    if is_web(location):
        return re.split("[?#]", without_user(location))[0]
    return re.sub("(?<=://)[^/]*@", "", location, count=1)


def last_name(location: str) -> str:
    """The file name at the end of a path or a URL."""
    name = redacted(location).rstrip("/").rpartition("/")[2]
    return unquote(name) if is_web(location) else name


def join_url(folder: str, name: str) -> str:
    """The location of a file in a folder. A query that signs the folder goes with it."""
    path, mark, query = folder.partition("?") if is_web(folder) else (folder, "", "")
    return f"{path.rstrip('/')}/{name}{mark}{query}"
