"""A stand-in for the Hugging Face Hub, which gives the replies that its API documents."""

import hashlib
import json
import re
import struct
from contextlib import suppress
from urllib.parse import parse_qs, quote, unquote, urlsplit

from website import Fault, Handler, Site

PAGE_ENTRIES = 3
XET_CHUNK_BYTES = 8192

_API = re.compile(r"/api/datasets/org/set/(?P<call>[\w-]+)/(?P<revision>\w+)/?(?P<path>.*)")
_RESOLVE = re.compile(r"(/datasets)?/org/set/resolve/(?P<revision>\w+)/(?P<path>.+)")


class Hub(Site):
    """Serves `org/set`, as a dataset and as a model. Files with `train` in their names are LFS.

    Those are redirected to `cdn`. `faults` applies to the GETs of other files.
    """

    def __init__(self, cdn: Site):
        super().__init__()
        self.RequestHandlerClass = _HubHandler
        self.cdn = cdn
        self.commits: dict[str, dict[str, bytes]] = {}
        self.requests: list[tuple[str, str | None]] = []
        """The path and the Authorization header of every request."""
        self.listed: list[str] = []
        """The paths that listings have named."""
        self.refusals: dict[str, list[Fault]] = {}
        """What happens to the next requests whose method and path hold the key."""
        self.xet_hashes: dict[str, str] = {}
        """For the files that Xet serves, by their paths."""

    def commit(self, files: dict[str, bytes]) -> None:
        """Make these files the content of `main`."""
        self.commits[f"{len(self.commits) + 1:040x}"] = files

    def at(self, revision: str) -> tuple[str, dict[str, bytes]]:
        sha = max(self.commits) if revision == "main" else revision
        return sha, self.commits[sha]


def _file_entry(path: str, body: bytes) -> dict:
    entry = {"type": "file", "path": path, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
    lfs = {"oid": hashlib.sha256(body).hexdigest(), "size": len(body), "pointerSize": 1}
    return entry | ({"lfs": lfs} if "train" in path else {})


def _entries(files: dict[str, bytes]) -> dict[str, dict]:
    folders = {path[: slash.start()] for path in files for slash in re.finditer("/", path)}
    entries = {path: {"type": "directory", "path": path, "oid": "0"} for path in sorted(folders)}
    return entries | {path: _file_entry(path, body) for path, body in files.items()}


class _HubHandler(Handler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append((path, self.headers["Authorization"]))
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode())
        faults = [f for key, f in hub.refusals.items() if f and key in f"{self.command} {path}"]
        with suppress(ConnectionError):
            if faults:
                self._refuse(faults[0].pop(0))
            elif match := _API.fullmatch(path):
                self._api(match["call"], match["revision"], match["path"], form)
            elif match := _RESOLVE.fullmatch(path):
                self._resolve(path, match["revision"], match["path"])
            elif "/reconstructions/" in path:
                self._reconstruction(path.rpartition("/")[2])
            else:
                self._send(404, {}, {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_POST = do_GET

    def _refuse(self, fault):
        if fault.until:
            fault.until.wait(60)
        self._send(fault.status, {}, fault.headers)

    def _send(self, status, content, headers=None):
        body = json.dumps(content).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _api(self, call, revision, folder, form):
        sha, files = self.server.at(revision)
        entries = _entries(files)
        if call == "revision":
            names = [] if "expand" in self.path else list(files)
            self.server.listed += names
            siblings = [{"rfilename": name} for name in names]
            self._send(200, {"id": "org/set", "sha": sha, "siblings": siblings})
        elif call == "paths-info":
            self._send(200, [entries[path] for path in form["paths"] if path in entries])
        elif call == "xet-read-token":
            grant = {"casUrl": self.server.url, "accessToken": "xet", "exp": 2**33}
            names = ("X-Xet-Cas-Url", "X-Xet-Access-Token", "X-Xet-Token-Expiration")
            self._send(200, grant, dict(zip(names, grant.values(), strict=True)))
        elif folder and (folder in files or folder not in entries):
            self._send(404, {}, {"X-Error-Code": "EntryNotFound"})
        else:
            self._tree(entries, f"{folder}/".lstrip("/"))

    def _tree(self, entries, prefix):
        address = urlsplit(self.path)
        query = parse_qs(address.query)
        recursive = query["recursive"][0].lower() == "true"
        paths = [path for path in entries if path.startswith(prefix)]
        paths = [path for path in paths if recursive or "/" not in path[len(prefix) :]]
        start = int(query.get("cursor", [0])[0])
        stop = start + PAGE_ENTRIES
        following = f"{self.server.url}{address.path}?recursive={recursive}&cursor={stop}"
        link = {"Link": f'<{following}>; rel="next"'} if stop < len(paths) else {}
        self.server.listed += paths[start:stop]
        self._send(200, [entries[path] for path in paths[start:stop]], link)

    def _resolve(self, request_path, revision, path):
        hub = self.server
        sha, files = hub.at(revision)
        headers = {"X-Repo-Commit": sha}
        if path not in files:
            self._send(404, {}, headers | {"X-Error-Code": "EntryNotFound"})
        elif "train" in path:
            digest = hashlib.sha256(files[path]).hexdigest()
            headers |= {"X-Linked-Etag": f'"{digest}"', "X-Linked-Size": len(files[path])}
            if path in hub.xet_hashes:
                route = f"{hub.url}/api/datasets/org/set/xet-read-token/{sha}"
                headers |= {"X-Xet-Hash": hub.xet_hashes[path], "X-Xet-Refresh-Route": route}
            self._send(302, {}, headers | {"Location": hub.cdn.put(quote(digest), files[path])})
        else:
            hub.files[request_path] = files[path]
            is_faulty = self.command == "GET" and hub.faults
            self._answer(hub.faults.pop(0) if is_faulty else Fault(headers=headers))

    def _reconstruction(self, xet_hash):
        """Xet's plan for a file: one xorb, of chunks that are not compressed."""
        hub = self.server
        (path,) = (path for path, each in hub.xet_hashes.items() if each == xet_hash)
        body = hub.at("main")[1][path]
        if "/v1/" not in self.path:
            return self._send(404, {})
        if int((self.headers["Range"] or "bytes=0-")[6:].partition("-")[0]) >= len(body):
            return self._send(416, {})
        chunks = [body[at : at + XET_CHUNK_BYTES] for at in range(0, len(body), XET_CHUNK_BYTES)]
        xorb = b"".join(struct.pack("<II", len(c) << 8, len(c) << 8) + c for c in chunks)
        span = {"start": 0, "end": len(chunks)}
        fetch = {
            "range": span,
            "url": hub.cdn.put("xorb", xorb),
            "url_range": {"start": 0, "end": len(xorb) - 1},
        }
        plan = {
            "offset_into_first_range": 0,
            "terms": [{"hash": xet_hash, "unpacked_length": len(body), "range": span}],
            "fetch_info": {xet_hash: [fetch]},
        }
        return self._send(200, plan)
