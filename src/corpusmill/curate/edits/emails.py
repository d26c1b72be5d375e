"""Find e-mail addresses, and pass over the file names and the code that look like them.

A missed address is a leak. So whatever has the shape of one is taken for one, unless there is
evidence that it is something else.
"""

import re
from collections.abc import Iterator

from corpusmill.curate.edits.context import Match, after, before, pattern
from corpusmill.curate.edits.fold import DOT
from corpusmill.curate.edits.top_domains import TOP_DOMAINS

# Latin, Greek and Cyrillic letters. Chinese ones are the text around an address.
_LETTER = r"(?:[A-Za-z0-9]|[\xc3-\xd4][\x80-\xbf])"
_HYPHEN = r"(?:\\?-|\xf9)"
_LOCAL = rf"(?:{_LETTER}|_)(?:{_LETTER}|[._%+'\xf8]|{_HYPHEN}){{0,63}}"
_LABEL = rf"(?:{_LETTER}|{_HYPHEN}){{1,63}}+"
# The backslashes are the escapes of Perl and of manual pages.
_ADDRESS = pattern(
    rf"(?P<local>{_LOCAL})(?:\\?@|%40|&#64;)"
    rf"(?P<domain>(?:{_LABEL}(?:\\&)?{DOT}){{1,8}}(?!\d){_LETTER}{{2,24}})"
)

_PROVIDERS = r"(?:gmail|googlemail|hotmail|outlook|yahoo|protonmail|icloud|gmx|qq|163|126|foxmail)"
_SPELLED_DOT = r"(?: dot |-dot-|_dot_| ?[\[({<] ?dot ?[\])}>] ?)"
_SPELLED_ADDRESS = pattern(
    rf"(?i)(?<![\w.+-])(?:[\w+-]++{_SPELLED_DOT}){{0,3}}\w[\w.+-]{{0,63}}?"
    r"(?P<at> at | ?-at- ?| ?_at_ ?| ?[\[({<] ?at ?[\])}>] ?)"
    rf"(?P<domain>(?:[a-z0-9-]{{1,63}}?(?:\.|{_SPELLED_DOT})){{1,5}}(?P<top>[a-z]{{2,24}}))\b"
)

_UNMISTAKABLE_ENDINGS = (b".com", b".org", b".edu", b".gov")
_PRIVATE_DOMAINS = frozenset(
    b"corp example home internal intranet invalid lan local localdomain localhost test".split()
)
_MAIL_DOMAIN = pattern(rf"\.(?:com|org|edu|gov)|\.(?:net|de|cn|uk|fr|jp|ru)\.|^{_PROVIDERS}\.")
"""Also with a word or a suffix stuck to it, as in `example.orgPhone` and `example.de.json`."""
_MAIL_LABEL = pattern(r"(?i)(?:<|&lt;|mail\w*\W{0,4}|\b(?:from|to|cc):\W{0,3}|邮箱\W{0,4})$")

_FILE_SUFFIXES = frozenset(
    b"""
    avif bmp gif heic ico icns jpeg jpg pdf png psd svg tif tiff webp mp3 mp4 ogg wav webm ttf woff
    woff2 css scss htm html js jsx mjs ts tsx json xml yaml yml toml txt csv log conf patch diff
    header po pot rb bz2 jar tar tgz whl xz gz automount mount path scope service slice socket
    target timer
    """.split()
)
"""With systemd's kinds of unit. None is a top-level domain that gives people addresses."""
_SCALE = pattern(r"\d(?:\.\d+)?x(?:-[\w-]+)?\.\w+$")
_VERSION = pattern(r"v?\d+\.[\dx]")

_OBJECTS = frozenset(b"self this cls np numpy jnp torch tf paddle scipy".split())
_TENSOR_ATTRIBUTES = frozenset(
    b"""
    astype bias clone conj conjugate contiguous copy cpu cuda data detach dot double flatten float
    grad half imag inv inverse matrix mean mt numpy permute ravel real reshape softmax squeeze sum
    toarray transpose unsqueeze value values view weight weights
    """.split()
)
_OPERAND = pattern(r"[A-Za-z_][\w.+-]*")
_EXPRESSION_BEFORE = pattern(r"(?:= |\breturn |[\w)\]] [*+/@] |[\w(]\(|= \(|>>> )-?$")
_EXPRESSION_AFTER = pattern(r"[(\[_@]|\.T\b| [*+/@] ")


def find_emails(text: memoryview, start: int, stop: int) -> Iterator[Match]:
    """The addresses with an @, or an escape for one, in a stretch of a text."""
    return filter(_is_address, _ADDRESS.finditer(text, start, stop))


def find_spelled_emails(text: memoryview, start: int, stop: int) -> Iterator[Match]:
    """The addresses such as `ann [at] example.org` and `ann at example dot org`."""
    return filter(_is_spelled_address, _SPELLED_ADDRESS.finditer(text, start, stop))


def _is_address(match: Match) -> bool:
    local = match["local"]
    domain = match["domain"].lower()
    if local == b"git" and after(match).startswith((b":", b"/")):
        return False  # The URL of a repository.
    if domain.endswith(_UNMISTAKABLE_ENDINGS) or not domain.isascii():
        return True
    top = domain.rpartition(b".")[2]
    is_routable = top in TOP_DOMAINS or top in _PRIVATE_DOMAINS
    if domain.partition(b".")[0] in _OBJECTS:
        is_code = not is_routable or top in _TENSOR_ATTRIBUTES or _is_in_expression(match)
        return not is_code
    if top in _FILE_SUFFIXES:
        return bool(_MAIL_DOMAIN.search(domain))
    if is_routable and top not in _TENSOR_ATTRIBUTES:
        return not _is_method_call(match)
    if _MAIL_DOMAIN.search(domain) and not _is_method_call(match):
        return True
    if _SCALE.match(domain) or _VERSION.match(domain) or _is_decorator(match):
        return False
    if _MAIL_LABEL.search(before(match)):
        return True
    return not (top in _TENSOR_ATTRIBUTES or _is_in_expression(match))


def _is_decorator(match: Match) -> bool:
    r"""Whether it is the start of a string or of a line in one: `f'@app.route`, `\n@app.route`."""
    local = match["local"]
    return local.endswith(b"'") or (len(local) == 1 and before(match).endswith(b"\\"))


def _is_in_expression(match: Match) -> bool:
    if not _OPERAND.fullmatch(match["local"]):
        return False
    left = before(match)
    if len(match["local"]) == 1 and left.endswith((b"=", b"(", b"*", b", ")):
        return True
    return bool(_EXPRESSION_BEFORE.search(left) or _EXPRESSION_AFTER.match(after(match)))


def _is_method_call(match: Match) -> bool:
    """As in `y = x@w.to(device)`. A bracket alone is no proof: `ann@example.to(Ann)`."""
    end = match.end()
    return match.string[end : end + 1] == b"(" and bool(_EXPRESSION_BEFORE.search(before(match)))


def _is_spelled_address(match: Match) -> bool:
    """A plain `at` is more often a preposition, as in `published at example.org`."""
    domain = match["domain"].lower()
    top = match["top"].lower()
    if top not in TOP_DOMAINS or after(match).startswith((b"/", b"(")):
        return False
    if match["at"] in (b"-at-", b"_at_"):
        return b"dot" in domain or domain.endswith(_UNMISTAKABLE_ENDINGS)
    return bool(
        match["at"] != b" at "
        or re.search(rf"{_SPELLED_DOT}|^{_PROVIDERS}\.".encode(), domain)
        or _MAIL_LABEL.search(before(match))
        or after(match).startswith(b">")
    )
