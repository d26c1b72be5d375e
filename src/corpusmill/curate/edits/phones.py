"""Find phone numbers, and pass over the numbers in code and in tables that look like them."""

from corpusmill.curate.edits.context import Match, after, before, pattern
from corpusmill.curate.edits.fold import DASH, DOT, SPACE
from corpusmill.curate.edits.ips import IPV4

_GAP = f"(?:{SPACE}|{DASH})"
_MARK = f"(?:{DASH}|{DOT})"
_ANY_GAP = f"(?:{SPACE}|{DASH}|{DOT})"
_FORMS = (
    # A country code, but no signed fraction and no IP address.
    rf"(?:\((?=\+\d{{1,4}}\)))?\+(?!\d+\.\d{{1,8}}(?![.-]?\d)|{IPV4}(?!\.?\d))"
    rf"[1-9](?:(?:{_ANY_GAP}|[()]){{0,2}}\d){{7,14}}",
    # North America.
    rf"(?:1{_ANY_GAP}?)?\(\d{{3}}\){_GAP}?\d{{3}}{_ANY_GAP}?\d{{4}}",
    rf"(?:1{_MARK})?\d{{3}}{_MARK}\d{{3}}{_MARK}\d{{4}}",
    rf"(?<!\d )[2-9]\d\d{SPACE}\d{{3}}{_GAP}\d{{4}}(?! \d)",
    # Chinese mobiles.
    rf"(?:(?:00)?86{_GAP}?)?1[3-9]\d{_GAP}?\d{{4}}{_GAP}?\d{{4}}",
    # An area code after a 0, and then the pairs of France.
    rf"(?:\(0[1-9]\d{{0,3}}\){SPACE}?|0[1-9]\d{{0,3}}{DASH}|(?<!\d )0[1-9]\d{{0,3}}{SPACE})"
    rf"\d{{3,4}}{_GAP}?\d{{3,4}}",
    rf"(?<!\d[ :])0[1-9](?:(?:{SPACE}|{DOT})\d\d){{4}}(?! \d)",
)
_END = r"(?![0-9A-Za-wyz_]|[.-]\d|-[0-9a-fA-F]{4})"
_PHONE = pattern(rf"(?=[\d(+])(?:(?=[(+])|(?<!\w)(?<!\d[.-]))(?<!\d)(?:{'|'.join(_FORMS)}){_END}")
_ANY_NUMBER = pattern(
    rf"(?<![\d.-])(?!\d{{4}}-\d\d-\d\d|{IPV4}(?!\.?\d)|\d+\.\d+(?![.\d-]))"
    rf"\(?\d(?:(?:{_ANY_GAP}|[()]){{0,2}}\d){{7,14}}{_END}"
)

_PHONE_WORD = pattern(
    r"(?:phone|(?<![a-z])(?:tel|fax|mobile|cell|whatsapp|hotline|telefon|call))(?![a-z])"
    r"|电话|電話|手机|手機|热线|传真|座机|致电|联系|телефон"
)
_LABEL = pattern(
    r"(?:(?:phone|(?<![a-z])(?:tel|fax|mobile|whatsapp|hotline|telefon))(?:[ _]?(?:number|no))?"
    r"|(?:电话|電話|手机|手機|热线|传真|座机)(?:号码|号)?(?:是|为)?)(?:[\s\xfb\"':=.#)\]]|】){0,5}$"
)
_LABEL_BYTES = 24

_QUANTITY_BEFORE = pattern(
    r"(?:(?:size|bytes|length|offset|timestamp|runtime|[_ ][nu]sec|seed|hash|cycles|\btotal)"
    r"[\"']?[ :=(]{1,4}|(?<![a-z])(?:free|used|count|time|limit|max|min|mask)(?:_\w+)? ?= ?"
    r"|[\d)] [*%] |[\w)] (?:<<|>>|<=|>=) )$"
)
_QUANTITY_AFTER = pattern(
    r"(?i) ?\[?(?:bytes?|bits?|[kmg]?hz|[kmg]i?b|[nmu]s|cycles|字节)(?![a-z])"
    r"|(?:\*|<<|>>)[\w(]| (?:\*|<<|>>|%) [\d(]"
)
_NUMBER_BEFORE = pattern(r"(?:[0-9a-f]{4}:|\b\d\d:|(?:\b[0-9a-f]{1,3} ){3}|\b\d[a-f]>? )$")
_OPERAND_BEFORE = pattern(r"[\w)\]+~]$")
_DATE = pattern(r"\+\d{4}-\d\d-\d\d\b")
_DIGITS = pattern(r"\d+")
_LONGEST_COUNTRY_CODE = 3
_ROUND = b"000000"
_SHORTEST_BARE = 10
"""The fewest digits of a number with a country code and no separator."""
_USUAL_LENGTHS = range(11, 14)
"""Of a number with its country code."""


def find_phones(text: memoryview, start: int, stop: int) -> list[Match]:
    """The phone numbers in a stretch of a text, which starts where a run of digits does."""
    found = list(filter(_is_phone, _PHONE.finditer(text, start, stop)))
    if found or not _LABEL.search(bytes(text[max(0, start - _LABEL_BYTES) : start]).lower()):
        return found
    # After `Tel:`, a number of any form is one.
    labelled = _ANY_NUMBER.search(text, start, stop)
    return [labelled] if labelled and not labelled[0].endswith(_ROUND) else []


def _is_phone(match: Match) -> bool:
    if not _is_look_alike(match):
        return True
    return bool(_PHONE_WORD.search((before(match) + b" " + after(match)).lower()))


def _is_look_alike(match: Match) -> bool:
    number = match[0]
    unsigned = number.removeprefix(b"+")
    if unsigned.isdigit() and _is_quantity(unsigned, match):
        return True
    if unsigned != number:
        return _is_sum(match)
    # Numbers with spaces between them may be a row of a table, or a hex dump.
    digits = number.replace(b" ", b"")
    if digits == number or not digits.isdigit():
        return False
    return digits.endswith(_ROUND) or bool(_NUMBER_BEFORE.search(before(match, _LABEL_BYTES)))


def _is_quantity(digits: bytes, match: Match) -> bool:
    """Whether bare digits are a round number, a power of two or one less, or a measurement."""
    value = int(digits)
    if digits.endswith(_ROUND) or value.bit_count() == 1 or (value + 1).bit_count() == 1:
        return True
    left = before(match, _LABEL_BYTES).lower()
    return bool(_QUANTITY_BEFORE.search(left) or _QUANTITY_AFTER.match(match.string, match.end()))


def _is_sum(match: Match) -> bool:
    """Whether the plus is an operator, a sign, or part of a name such as `U+2282-2287`."""
    groups = _DIGITS.findall(match[0])
    length = len(b"".join(groups))
    left = before(match, 1)
    if _DATE.match(match[0]) or left == b"+" or length == len(groups):
        return True
    if _OPERAND_BEFORE.search(left):
        return length not in _USUAL_LENGTHS and len(groups) <= 2
    return length < _SHORTEST_BARE and len(groups[0]) > _LONGEST_COUNTRY_CODE
