"""Make web pages and WARC files."""

import gzip

PARAGRAPHS = [
    "The tide at the harbour mouth turns some forty minutes after it does on the open coast, "
    "because the water has to come through a narrow sound first.",
    "Boats that draw more than two metres should therefore wait at the outer buoy, and enter only "
    "when the flood has been running for an hour or more.",
]
MENU = '<nav><a href="/">Home</a> <a href="/about">About us</a> <a href="/in">Log in</a></nav>'
FOOTER = "<footer><p>&copy; 2020 Harbour Trust. All rights reserved.</p></footer>"


def page(*lines, head="<title>Tides</title>", inner=""):
    """A page whose main text is these lines, and then `inner`."""
    paragraphs = "".join(f"<p>{line}</p>" for line in lines)
    return f"<!DOCTYPE html>{head}<body>{MENU}<article>{paragraphs}{inner}</article>{FOOTER}"


def record(block: bytes, kind="response", url="http://a.example/") -> bytes:
    header = (
        f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\n"
        f"WARC-Date: 2026-01-02T03:04:05Z\r\nWARC-Record-ID: <urn:{url}>\r\n"
        f"Content-Length: {len(block)}\r\n\r\n"
    )
    return header.encode() + block + b"\r\n\r\n"


def response(body, url="http://a.example/", status=200, kind="text/html", headers="") -> bytes:
    body = body.encode() if isinstance(body, str) else body
    head = f"HTTP/1.1 {status} X\r\nContent-Type: {kind}\r\n{headers}\r\n"
    return record(head.encode() + body, url=url)


def numbered(count, start=0) -> list[bytes]:
    """Responses whose texts begin with their numbers, and have little else in common."""
    texts = {
        n: f"{n} " + " ".join(f"the w{n}x{k}" for k in range(30))
        for n in range(start, start + count)
    }
    return [response(page(text + "."), f"http://a.example/{n}") for n, text in texts.items()]


def gzipped(records) -> bytes:
    return b"".join(gzip.compress(each, 1, mtime=0) for each in records)
