"""Decompress a file and open its archives, down to the plain files inside."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from corpusmill.errors import DataError
from corpusmill.ingest.formats.spans import Span, Spool
from corpusmill.ingest.layouts import FORMATS, format_of
from corpusmill.ingest.sources.archives import ARCHIVES, BROKEN, Member, archive_kind
from corpusmill.ingest.sources.compression import CODECS, DAMAGE, strip_codec
from corpusmill.ingest.sources.corpora import SKIP_REASON, corpora_among, refuse_stray_file
from corpusmill.ingest.sources.listing import in_folder_order, is_hidden, reason_to_skip
from corpusmill.ingest.sources.names import matches_anywhere, printable
from corpusmill.ingest.sources.settings import Source

MAX_ARCHIVE_DEPTH = 3
MAX_EXPANSION = 250
FREE_BYTES = 1 << 30
"""Any file may unpack to this much. Text shrinks some 3 to 30 times."""


class Unpacker:
    """Decompresses one file and opens the archives in it, within a limit on the unpacked size.

    Names start at that file, as in `dump.zip/en/a.tsv`.
    """

    def __init__(
        self, file: str, size: int, source: Source, members: list[str] | None, spool: Spool
    ) -> None:
        self.skipped: dict[str, str] = {}
        self._file = file
        self._source = source
        self._members = members
        self._spool = spool
        self._limit = self._bytes_left = max(FREE_BYTES, MAX_EXPANSION * size)

    def extract(self, name: str, span: Span, depth: int = 0) -> Iterator[tuple[str, Span]]:
        """Yield the name and the bytes of each plain file inside. Others are noted in `skipped`."""
        plain, codec = strip_codec(name)
        try:
            if codec and not self._is_read_compressed(name, span):
                if not span.size:
                    raise EOFError("it is empty, which no compressed file is")
                with span.open() as raw:
                    span = self._spool_within_limit(CODECS[codec](raw))
            if kind := archive_kind(plain):
                with ExitStack() as stack:
                    yield from self._members_of(name, ARCHIVES[kind](span, stack), depth + 1)
            else:
                refuse_stray_file(plain, span)
                yield name, span
        except (*DAMAGE, *BROKEN) as error:
            raise DataError(
                f"Cannot unpack {name}: {str(error).rstrip('.')}. It is cut off, damaged, or not "
                "what its suffix says."
            ) from error

    def _is_read_compressed(self, name: str, span: Span) -> bool:
        plain, _ = strip_codec(name)
        kind = FORMATS.get(self._source.format or format_of(plain) or "")
        check = kind and not archive_kind(plain) and kind.reads_compressed
        return bool(check and name.lower().endswith((".gz", ".zst")) and check(span, name))

    def _members_of(
        self, archive: str, members: Iterable[Member], depth: int
    ) -> Iterator[tuple[str, Span]]:
        if depth > MAX_ARCHIVE_DEPTH:
            raise DataError(
                f"{archive}: archives nest deeper than the limit of {MAX_ARCHIVE_DEPTH}."
            )
        contents = {}
        for name, content in members:
            name = f"{archive}/{printable(name).removeprefix('./').lstrip('/')}"
            if name in contents:
                self.skipped[name] = "an earlier member of this name, which the last one replaces"
            contents[name] = content
        corpora = corpora_among(contents)
        self.skipped |= {corpus.rstrip("/"): SKIP_REASON for corpus in corpora}
        others = (name for name in contents if not name.startswith(corpora))
        for name in sorted(filter(self._is_wanted, others), key=in_folder_order):
            content = contents[name]
            path = name[len(archive) + 1 :]
            asked_for = bool(self._members) and not is_hidden(path)
            if content is None:
                self.skipped[name] = "a link or a device"
            elif reason := reason_to_skip(path, self._source, asked_for):
                self.skipped[name] = reason
            else:
                span = content if isinstance(content, Span) else self._spool_within_limit(content())
                yield from self.extract(name, span, depth)

    def _is_wanted(self, name: str) -> bool:
        path = name[len(self._file) + 1 :]
        if self._source.excludes(path):
            return False
        if not self._members or matches_anywhere(path, self._members):
            return True
        return bool(archive_kind(strip_codec(path)[0]))

    def _spool_within_limit(self, data: Iterable[bytes]) -> Span:
        def counted() -> Iterator[bytes]:
            for chunk in data:
                self._bytes_left -= len(chunk)
                if self._bytes_left < 0:
                    raise DataError(
                        f"{self._file} unpacks to over {self._limit / 2**30:,.1f} GiB. The limit "
                        f"is {MAX_EXPANSION} times a file's size, or {FREE_BYTES >> 30} GiB. If it "
                        "is sound, unpack it yourself and build from the result."
                    )
                yield chunk

        return self._spool.add(counted())
