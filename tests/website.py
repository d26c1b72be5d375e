"""A web server that misbehaves on request."""

import hashlib
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Fault:
    """What happens to one GET."""

    status: int = 0
    headers: dict = field(default_factory=dict)
    cut: int | None = None
    """Send this many bytes of the body, wait for `until`, and hang up."""
    until: threading.Event | None = None
    then: bytes | None = None
    """What the file holds from the next request on."""


class Site(ThreadingHTTPServer):
    def __init__(self, tls: ssl.SSLContext | None = None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.tls = tls
        self.drops: list[bool] = []
        """For each of the next connections, whether to hang up during its TLS handshake."""
        self.files: dict[str, bytes] = {}
        self.headers: dict[str, str | None] = {}
        """Added to every reply. None removes one."""
        self.faults: list[Fault] = []
        self.allows_head = self.checks_if_range = True
        self.gets: list[tuple[str, dict]] = []
        self.sent = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address):
        if not self.tls:
            super().finish_request(request, client_address)
        elif self.drops and self.drops.pop(0):
            request.recv(65536)
        else:
            with suppress(OSError), self.tls.wrap_socket(request, server_side=True) as secured:
                super().finish_request(secured, client_address)

    def put(self, name: str, content: bytes | str) -> str:
        self.files[f"/{name}"] = content.encode() if isinstance(content, str) else content
        return f"{self.url}/{name}"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self._answer(Fault() if self.server.allows_head else Fault(403))

    def do_GET(self):
        site = self.server
        site.gets.append((self.path, dict(self.headers)))
        with suppress(ConnectionError):
            self._answer(site.faults.pop(0) if site.faults else Fault())

    def _answer(self, fault):
        site, path = self.server, unquote(self.path.partition("?")[0])
        body = site.files.get(path)
        status = fault.status or (404 if body is None else 200)
        body = body if status == 200 else b"no"
        headers = {"ETag": f'"{hashlib.md5(body).hexdigest()}"'} | site.headers
        same = self.headers["If-Range"] in (None, headers["ETag"], headers.get("Last-Modified"))
        if status == 200 and self.headers["Range"] and (same or not site.checks_if_range):
            start = int(self.headers["Range"][6:].partition("-")[0])
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            status, body = (206, body[start:]) if start < len(body) else (416, b"")
        if fault.then:
            site.files[path] = fault.then
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers | fault.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            site.sent += len(body[: fault.cut])
            self.wfile.write(body[: fault.cut])
            if fault.until:
                fault.until.wait(60)
