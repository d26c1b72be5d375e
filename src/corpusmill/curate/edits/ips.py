"""Find IP addresses, and pass over the versions and section numbers that look like them.

A missed address is a leak. So four numbers are taken for one, unless they are small, as those
of few addresses are, and the text around them says that they are something else.
"""

import ipaddress
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import filterfalse

from corpusmill.curate.edits.context import Match, after, before, pattern
from corpusmill.curate.edits.fold import DOT, SPACE

_OCTET = r"(25[0-5]|2[0-4]\d|[01]?\d?\d)"
IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_IPV4 = pattern(rf"(?<![0-9A-Za-z])(?<!\d\.){DOT.join([_OCTET] * 4)}(?![0-9A-Za-z]|\.\d)")

_GROUP = r"[0-9A-Fa-f]{0,4}"
# The global, local and multicast ranges, and those that embed an IPv4 address.
_FIRST_GROUP = r"(?:[23][0-9a-f]{3}|f[c-f][0-9a-f]{2}|(?:00)?64(?=:ff9b)|(?=[0:]+:ffff:)0*)"
_IPV6 = pattern(
    rf"(?i)(?<![0-9a-z])(?:{_FIRST_GROUP}|[0-9a-f]{{4}}(?=(?::[0-9a-f]{{1,4}}){{7}}))"
    rf":(?:{_GROUP}:){{1,6}}(?:{IPV4}|{_GROUP})(?!\w)"
)
_NO_MACHINE = pattern(r"\d+::|(?i:::ffff:\w?)")
"""A bare prefix, or the year in `rust_2021::*`."""
_SLICE = pattern(r"\d+::\d+")
_SUBSCRIPT_BEFORE = pattern(r"[\w)\]]\[$")

_SMALL = 40
"""The numbers of versions and sections are seldom larger."""
_FEWEST_SMALL = 3
"""Of the four. After a label such as `version`, the first counts twice."""
_LARGEST_UNLABELLED = 99
_LARGEST_NEAR_WORD = 20
"""The largest first number, where the only evidence is a word such as `release` in the line."""
_LABEL_BYTES = 28
_PRIVATE_NETWORK = 10
_NEVER_NUMBERING = (b"192.168.", b"172.", b"127.", b"255.", b"0.0.0.0")
_PARENT_REACH = 4000
"""How many bytes away section 3.2.1 may be named, to show that 3.2.1.1 is a section too."""

_LABEL = pattern(
    r"(?:(?:version|(?<![a-z])(?:ver|rev|revision|firmware|(?:sub)?sections?|sect?|clause|chapter"
    r"|paragraph|appendix|annex|figure|oid|v(?= )|sección|seção|sezione|abschnitt|kapitel)"
    r"|object ?identifier)s?_*(?: number| is| to| of)?"
    r"|§|(?:版本|版本号|固件|章节|条款)(?:为|是)?|バージョン)(?:[-\s\xfb\"'`(\[:=>.*]){0,6}$"
)
_LABEL_AFTER = pattern(rf"{SPACE}?(?:版|节|節|小节|章节|条款)(?!点|點)")
_BROWSER = pattern(r"[A-Z][A-Za-z]+/$")

_NETWORK_WORDS = (
    r"(?:(?<![a-z])(?:ips?|ipv?4|addr\w*|inet|host\w*|localhost|servers?|nameserver|dns|gateway|gw"
    r"|router?|ping|ssh|scp|s?ftp|rsync|telnet|curl|proxy|subnet|netmask|client|peer|port|src|dst"
    r"|via|remote|login|connect\w*|listen\w*|bind|allow\w*|deny|block(?:ed|ing)|banned|attack\w*"
    r"|firewall|(?:root|admin|user|ubuntu|git)@)(?![a-z])"
    r"|地址|服务器|主机|网关|路由|访问|连接|登录|节点|攻击)"
)
_NETWORK_WORD = pattern(_NETWORK_WORDS)
_ENDPOINT_BEFORE = pattern(rf"(?:://|{_NETWORK_WORDS}(?: is| at| to|为|是)?[ :=\"'(\[]{{0,4}})$")
_ENDPOINT_AFTER = pattern(r"[:/]\d| - \S+ \[")
"""A port, the length of a prefix, or the next fields of a web server's log."""
_NUMBERING_WORD = pattern(
    r"(?<![a-z])(?:versions?|releases?|released|bump\w*|up(?:grad|dat)\w+|changes|since|as of"
    r"|upstream|standards?|sections?|chapters?|tables?|rfc|ieee|iso|ecma|posix|c\+\+|spec|manual"
    r"|specification|see|cf|oids?|linux|kernel|build|fixed|requires?|install\w*)(?![a-z])"
    r"|版|升级|更新|发布|参见|详见|第|節|节"
)
_PACKAGE_BEFORE = pattern(r"(?:[=<>~!]= ?|\^|[A-Za-z]\d*[-_@/])$")
_PACKAGE_AFTER = pattern(r"[-+~_](?![\d.]{7})\w|\.(?:tar|tgz|zip|jar|whl|exe|dll|dist|post|dev|rc)")
_HEADING_BEFORE = pattern(r"[\s#*/=\[\xfb]*(?:[A-Z]\.)?")
"""With the letter of an appendix."""
_TITLE = pattern(rf"\]?{SPACE}+[A-Z\xc3-\xef]|[\xe4-\xe9]")
"""A capital, or a letter outside ASCII. Chinese needs no space before it."""
_STANDS_ALONE = pattern(r"(?<![\d.])\d+\.\d+\.\d++(?!\.[\w*<{$%\[]|/\d|\.?[\"'])")
_DOT_AND_TITLE = pattern(rf"\.{SPACE}+\S")


def find_ipv4(text: memoryview, start: int, stop: int) -> Iterator[Match]:
    """The IPv4 addresses in a stretch of a text."""
    return filterfalse(_is_numbering, _IPV4.finditer(text, start, stop))


def find_ipv6(text: memoryview, start: int, stop: int) -> Iterator[Match]:
    """The IPv6 addresses in a stretch of a text. `::1` and `::` name no machine, and stay."""
    return filter(_is_ipv6, _IPV6.finditer(text, start, stop))


def _is_ipv6(match: Match) -> bool:
    address = re.sub(rb"\b:$", b"", match[0])
    try:
        ipaddress.IPv6Address(address.decode())
    except ValueError:
        return False
    if _NO_MACHINE.fullmatch(address):
        return False
    return not (_SLICE.fullmatch(address) and _SUBSCRIPT_BEFORE.search(before(match)))


def _is_numbering(match: Match) -> bool:
    """Whether four numbers are a version, a section number or an object identifier."""
    if match[0].startswith(_NEVER_NUMBERING):
        return False
    numbers = list(map(int, match.groups()))
    small = bisect_right(sorted(numbers), _SMALL)
    starts_small = numbers[0] <= _SMALL
    if small + starts_small < _FEWEST_SMALL:
        return False
    left = before(match)
    right = after(match)
    if _LABEL.search(left[-_LABEL_BYTES:].lower()) or _LABEL_AFTER.match(right):
        return True
    if numbers[1:] == [0, 0, 0] and _BROWSER.search(left):
        return True
    if small < _FEWEST_SMALL or max(numbers) > _LARGEST_UNLABELLED:
        return False
    if numbers[0] == _PRIVATE_NETWORK and not all(numbers):
        return False
    if _ENDPOINT_AFTER.match(right) or _ENDPOINT_BEFORE.search(left[-_LABEL_BYTES:].lower()):
        return False
    return _looks_numbered(match, left, right)


def _looks_numbered(match: Match, left: bytes, right: bytes) -> bool:
    """Whether small numbers that have no label are set as a heading's or a package's are."""
    starts_line = bool(_HEADING_BEFORE.fullmatch(left))
    if (starts_line and _DOT_AND_TITLE.match(right)) or _has_parent(match):
        return True
    line = (left + b" " + right).lower()
    first = int(match[1])
    if first == _PRIVATE_NETWORK or first > _SMALL or _NETWORK_WORD.search(line):
        return False
    return bool(
        (starts_line and (_TITLE.match(right) or b"//" in left))
        or _PACKAGE_BEFORE.search(left)
        or _PACKAGE_AFTER.match(right)
        or (first <= _LARGEST_NEAR_WORD and _NUMBERING_WORD.search(line))
    )


def _has_parent(match: Match) -> bool:
    """Whether the first three numbers stand alone nearby, as a section's or a version's do."""
    text = match.string
    parent = bytes(text[match.start() : match.end(3)])
    nearby = bytes(text[max(0, match.start() - _PARENT_REACH) : match.end() + _PARENT_REACH])
    position = nearby.find(parent)
    while position >= 0:
        if _STANDS_ALONE.match(nearby, position):
            return True
        position = nearby.find(parent, position + 1)
    return False
