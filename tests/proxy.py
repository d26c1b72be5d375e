"""A proxy in front of S3 that fails on request."""

import http.client
import socket
import struct
import threading
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ("500", "503", "reset", "lost reply", "cut body")


def s3_error(status: int, code: str) -> tuple[int, str]:
    """An answer for `Proxy.answer`."""
    return status, f"<Error><Code>{code}</Code><Message>Refused by the test</Message></Error>"


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, target: str):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.url = (
            target.removeprefix("http://"),
            f"http://127.0.0.1:{self.server_port}",
        )
        self.choose: Callable[[str, str], str | None] = lambda method, path: None
        """Gives one of FAULTS for a request, or None."""
        self.answer: Callable[[str, str], tuple[int, str] | None] = lambda method, path: None
        """Gives a status and an XML body with which to answer a request in S3's place, or None."""
        self.requests: list[tuple[str, str]] = []
        self.injected: Counter[str] = Counter()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        pass

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _forward(self):
        proxy, body = self.server, self.rfile.read(int(self.headers["Content-Length"] or 0))
        proxy.requests.append((self.command, self.path))
        if answer := proxy.answer(self.command, self.path):
            return self._answer(*answer)
        if fault := proxy.choose(self.command, self.path):
            proxy.injected[fault] += 1
        if fault in ("500", "503"):
            return self.send_error(int(fault))
        if fault != "reset":
            upstream = http.client.HTTPConnection(proxy.target)
            headers = {name: value for name, value in self.headers.items() if name != "Expect"}
            upstream.request(self.command, self.path, body, headers)
            reply = upstream.getresponse()
            data = reply.read()
            upstream.close()
        if fault not in ("reset", "lost reply"):
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            if reply.getheader("Content-Length") is None:
                self.send_header("Content-Length", len(data))
            self.end_headers()
            self.wfile.write(data[: len(data) // 2] if fault else data)
        if fault:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
        return None

    def _answer(self, status, body):
        self.send_response_only(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = _forward
