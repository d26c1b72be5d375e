"""Take a page out of a WARC record, with its HTTP body decoded as a browser would."""

import io
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from fastwarc.stream_io import BrotliReader, ZstdReader
from fastwarc.warc import WarcRecord

from corpusmill.ingest.formats.warc.frames import MOST_HEADER_BYTES, Frame
from corpusmill.ingest.html.extractor import MOST_PAGE_BYTES, TOO_LARGE, Extractor
from corpusmill.ingest.html.pages import Pages

_ABOUT_THE_CRAWL = ("warcinfo", "request", "metadata")
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_LIKE_HTML = re.compile(
    rb"(\xef\xbb\xbf)?\s*<(!doctype html|!--|html|head|body|\w+[ >])", re.IGNORECASE
)
_EMPTY_BYTES = 20
"""No coding makes more of an empty body."""
_CHUNK_SIZE = re.compile(rb"\r?\n?([0-9a-fA-F]{1,8})[ \t]*(;[^\n]*)?\r?\n")
_INTERIM = re.compile(rb"\A(HTTP/1\.1 1\d\d[^\n]*\n([^\r\n][^\n]*\n)*\r?\n)+")
"""Replies such as `100 Continue`, which come before the real one."""
_READ_BYTES = 4096


def add_record(frame: Frame, offset: int, pages: Pages, extractor: Extractor) -> None:
    """Add a record's page, or the reason why it has none. Records about the crawl are no rows."""
    try:
        if frame.damage:
            raise ValueError(frame.damage)
        record = _parsed(frame)
        kind = record.headers.get("WARC-Type")
        if kind == "conversion":
            raise ValueError('The record is a `conversion`: this is WET. Set format = "wet".')
        if kind in _ABOUT_THE_CRAWL:
            return
        if reason := _reason_to_skip(record):
            pages.filtered[offset] = f"page: {reason}"
            return
        if not frame.is_whole:
            raise ValueError(TOO_LARGE)
        body = _body(record)
    except (OSError, ValueError) as error:
        reason = (
            f"The record cannot be read: {error}." if isinstance(error, OSError) else str(error)
        )
        pages.reject(offset, reason, frame.header)
        return
    content_type = _header(record, "Content-Type")
    if not content_type and not _LIKE_HTML.match(body):
        pages.filtered[offset] = "page: not HTML"
        return
    charset = _CHARSET.search(content_type)
    field = record.headers.get
    url = (field("WARC-Target-URI") or "").strip("<>") or None  # wget writes the brackets
    columns = {"url": url, "date": field("WARC-Date"), "id": field("WARC-Record-ID")}
    pages.add(offset, extractor, body, charset and charset[1], **columns)
    if offset in pages.rejects:
        pages.raws[offset] = frame.header


def _parsed(frame: Frame) -> WarcRecord:
    record = WarcRecord()
    record.headers.parse(io.BytesIO(frame.header))
    record.set_bytes_payload(
        _INTERIM.sub(b"", frame.block) if frame.block[9:10] == b"1" else frame.block
    )
    if record.headers.get("WARC-Type") == "response" and frame.block.startswith(b"HTTP/"):
        record.is_http = True
        record.parse_http(auto_decode="none", max_header_len=MOST_HEADER_BYTES, quirks_mode=True)
    return record


def _header(record: WarcRecord, name: str) -> str:
    return ((record.http_headers and record.http_headers.get(name)) or "").strip().lower()


def _reason_to_skip(record: WarcRecord) -> str | None:
    if record.http_headers is None:
        return "not an HTTP response"
    if record.http_headers.status_code != 200:
        return "status other than 200"
    stated = re.split("[;,]", _header(record, "Content-Type"))[0].strip()
    identified = record.headers.get("WARC-Identified-Payload-Type") or "text/"
    is_binary = not identified.startswith("text/") and "xml" not in identified
    return "not HTML" if is_binary or stated not in ("", *_HTML_TYPES) else None


def _body(record: WarcRecord) -> bytes:
    """Undo the codings, last first. Some crawlers store a decoded body under the old header."""
    body = record.reader.read()
    codings = f"{_header(record, 'Content-Encoding')},{_header(record, 'Transfer-Encoding')}"
    for coding in reversed(re.findall(r"[\w-]+", codings)[:8]):
        if coding not in _DECODERS or not body:
            continue
        decoded = next(filter(None, (decode(body) for decode in _DECODERS[coding])), None)
        if decoded is None and len(body) <= _EMPTY_BYTES and not _LIKE_HTML.match(body):
            return b""
        if decoded is None and coding != "chunked" and not _LIKE_HTML.match(body):
            raise ValueError(f"The response's {coding} body is damaged.")
        body = decoded or body
    if len(body) > MOST_PAGE_BYTES:
        raise ValueError(TOO_LARGE)
    return body


def _read_through(reader: Callable[[io.BytesIO], Any], data: bytes) -> bytes:
    """All that comes before any damage, as a browser shows a page that was cut off."""
    decoded = bytearray()
    with suppress(OSError):
        stream = reader(io.BytesIO(data))
        while len(decoded) <= MOST_PAGE_BYTES and (more := stream.read(_READ_BYTES)):
            decoded += more
    return bytes(decoded)


def _join_chunks(data: bytes) -> bytes:
    """FastWARC's reader would give nothing of a chunk that is cut off."""
    chunks = []
    position = 0
    while (found := _CHUNK_SIZE.match(data, position)) and (size := int(found[1], 16)):
        position = found.end() + size
        chunks.append(data[found.end() : position])
    return b"".join(chunks)


def _inflate(window_bits: int, data: bytes) -> bytes:
    with suppress(zlib.error):
        return zlib.decompressobj(window_bits).decompress(data, MOST_PAGE_BYTES + 1)
    return b""


_WITH_ANY_HEADER = partial(_inflate, 32 + zlib.MAX_WBITS)
_DECODERS: dict[str, list[Callable[[bytes], bytes]]] = {
    "chunked": [_join_chunks],
    "gzip": [_WITH_ANY_HEADER],
    "x-gzip": [_WITH_ANY_HEADER],
    "deflate": [_WITH_ANY_HEADER, partial(_inflate, -zlib.MAX_WBITS)],
    "br": [partial(_read_through, BrotliReader)],
    "zstd": [partial(_read_through, ZstdReader)],
}
