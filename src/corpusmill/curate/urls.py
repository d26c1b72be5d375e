"""Spell URLs in one way, to compare them. Takedowns store hashes of these spellings."""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices, Mask
from corpusmill.core.schema.types import STRING
from corpusmill.curate.text import matching

_URL = r"(?is)^\s*(?:https?://)?(?:www\.)?(?P<host>[^/?#\s]*)(?P<rest>[^#]*?)/*\s*(?:#.*)?$"
_DEFAULT_PORT = r"^(\s*(?:\w+://)?[^/?#]*):(?:80|443)([/?#]|$)"
_HOST = r"^\s*(?:(?:\w+:)?//)?(?:[^/?#\s]*@)?(?P<host>[^/?#\s:]*?)\.?(?:[/?#\s:]|$)"


def joined(*texts: pa.Array | str) -> pa.Array:
    """Join texts and arrays of texts, row by row."""
    scalars = (pa.scalar(each, STRING) if isinstance(each, str) else each for each in (*texts, ""))
    return pc.binary_join_element_wise(*scalars)


def canonical(urls: pa.Array) -> pa.Array:
    """Without the scheme, www., a last slash or a fragment, and with the host in lower case."""
    host, rest = pc.extract_regex(urls, _URL).flatten()
    return joined(pc.utf8_lower(host), rest).fill_null("")


def may_be_encoded(urls: pa.Array) -> Mask:
    """Which URLs `decoded` might change."""
    return matching(urls, f"%|{_DEFAULT_PORT}")


def decoded(urls: pa.Array) -> pa.Array:
    """The URLs without percent-encoding or a default port."""
    is_encoded = may_be_encoded(urls)
    bare = pc.replace_substring_regex(urls.filter(is_encoded), _DEFAULT_PORT, r"\1\2")
    return pc.replace_with_mask(urls, is_encoded, pa.array(map(unquote, bare.to_pylist()), STRING))


def hosts(urls: pa.Array) -> pa.Array:
    """In lower case, without www., a user or a port."""
    (found,) = pc.extract_regex(pc.utf8_lower(urls), _HOST).flatten()
    return pc.replace_substring_regex(found.fill_null(""), r"^www\.", "")


def domains_of(rows: Indices, urls: pa.Array) -> Iterator[tuple[Indices, pa.Array]]:
    """Each URL's host with www. before it, then every domain that this lies in."""
    domains = joined("www.", hosts(urls))
    while len(rows):
        yield rows, domains
        has_parent = pc.match_substring(domains, ".").to_numpy(zero_copy_only=False)
        rows = rows[has_parent]
        domains = pc.replace_substring_regex(domains.filter(has_parent), r"^[^.]*\.(.*)", r"\1")


def other_spelling(domain: str) -> str:
    """A domain in Unicode if it is in Punycode, and the reverse."""
    with suppress(UnicodeError):
        return (
            domain.encode().decode("idna") if domain.isascii() else domain.encode("idna").decode()
        )
    return domain
