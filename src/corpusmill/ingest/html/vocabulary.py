"""The tags and the words that extraction knows. After a change, train the model again."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from corpusmill.core.kernel import kernel

Table = NDArray[np.int64]
"""A hash table with linear probing: each row has a word's hash and its value."""

_SLOTS = 4096


class Kind(IntEnum):
    """What a tag does to the text. Those from DIVISION on begin a new block."""

    INLINE = 0
    LINK = 1
    BOLD = 2
    IMAGE = 4
    INPUT = 5
    VOID = 6
    CODE = 7
    DIVISION = 8
    CONTROL = 9
    PARAGRAPH = 10
    TOP_HEADING = 11
    HEADING = 12
    LIST = 13
    NUMBERED_LIST = 14
    ITEM = 15
    TABLE = 16
    ROW = 17
    CELL = 18
    PREFORMATTED = 19
    RAW = 20
    BREAK = 21
    TITLE = 22


_TAGS = {
    Kind.LINK: "a",
    Kind.BOLD: "b strong",
    Kind.IMAGE: "img",
    Kind.INPUT: "input",
    Kind.VOID: "area base basefont bgsound col embed frame keygen param track wbr",
    Kind.CODE: "code kbd samp tt",
    Kind.DIVISION: """
        address article aside blockquote body caption center details dialog div dl dd dt fieldset
        figcaption figure footer form head header hgroup html legend main nav noscript search
        section summary tbody tfoot thead
    """,
    Kind.CONTROL: "button select textarea",
    Kind.PARAGRAPH: "p",
    Kind.TOP_HEADING: "h1",
    Kind.HEADING: "h2 h3 h4 h5 h6",
    Kind.LIST: "ul menu dir",
    Kind.NUMBERED_LIST: "ol",
    Kind.ITEM: "li",
    Kind.TABLE: "table",
    Kind.ROW: "tr",
    Kind.CELL: "td th",
    Kind.PREFORMATTED: "pre listing",
    Kind.RAW: "xmp plaintext",
    Kind.BREAK: "br hr",
    Kind.TITLE: "title",
}

HINTS = {
    "cookie": "cookie cookies consent gdpr ccpa onetrust cookiebot cmplz cky cookiebar",
    "navigation": "nav navigation navbar navs topnav subnav sitenav mainnav megamenu",
    "menu": "menu menus submenu dropdown menubar menuitem drawer offcanvas toolbar topbar",
    "trail": "breadcrumb breadcrumbs crumb crumbs pagination pager prev next previous toc skip",
    "footer": "footer foot contentinfo copyright colophon bottom legal disclaimer",
    "header": "header masthead head top logo",
    "aside": "aside sidebar complementary side rail secondary",
    "widget": "widget widgets module",
    "main": "main primary maincontent",
    "article": "article story articlebody",
    "entry": "entry post posts blog news detail details",
    "content": "content contents con cont",
    "body": "body text txt prose richtext rte wysiwyg markdown rich paragraph editor",
    "description": "description desc summary excerpt intro overview abstract lead subtitle",
    "comment": "comment comments disqus respond commentlist",
    "forum": "message messages thread topic forum reply replies answer question postbody bb cooked",
    "review": "review reviews rating testimonial testimonials stars",
    "related": "related recommended recommend recommendations popular trending more latest recent "
    "similar hot upsell outbrain taboola also",
    "share": "share sharing social follow like vote actions action tools print",
    "promotion": "ad ads advert advertisement adv sponsor sponsored promo banner cta newsletter "
    "subscribe subscription signup",
    "overlay": "modal popup dialog overlay tooltip popover alert toast lightbox notice",
    "form": "form search login signin register filter filters facet sort label legend fieldset",
    "button": "button btn select textarea",
    "byline": "author byline meta date time timestamp published bio info source",
    "user": "user username profile avatar signature sig member stats",
    "tags": "tag tags category categories keywords badge",
    "caption": "figure figcaption caption credit gallery photo image media video",
    "product": "product products price sku cart spec specs specification feature features",
    "card": "card cards tile teaser item items grid list",
    "carousel": "carousel slider slide swiper slick",
    "panel": "faq faqs accordion tab tabs tabpanel panel collapse",
    "title": "title headline heading hero",
    "quote": "blockquote quote",
    "docs": "doc docs documentation document section highlight code note admonition",
    "hidden": "hidden hide invisible none mobile noscript",
}
"""Words in an element's tag, `class`, `id`, `role` or `itemprop`, by what they suggest."""
COOKIE = list(HINTS).index("cookie")

UNSEEN_CLASSES = """
    sr-only visually-hidden visuallyhidden screen-reader-text screen-reader-only u-hidden-visually
    headerlink hash-link mw-editsection linenos lineno line-numbers-rows
    MathJax MathJax_Preview MathJax_Display MathJax_SVG MathJax_CHTML
"""
"""Text for screen readers, marks beside headings and code, and the drawn copies of formulas."""
HIDING_CLASSES = "hidden hide d-none is-hidden"
"""These hide an element, unless another class shows it on a wide screen."""

CUES = {
    "common": "the of and to in is that it for was with as are be this have not but they which "
    "der die und das ist nicht le la les et est que el los en una para",
    "personal": "i my me im ive thanks anyone",
    "appeal": "you your our we us",
    "legal": "copyright rights reserved privacy terms policy trademark trademarks affiliate "
    "commission disclaimer",
    "cookie": "cookie cookies consent javascript browser",
    "call": "subscribe newsletter sign login log register click share follow email contact "
    "download read more view learn cart advertisement related",
    "social": "facebook twitter linkedin instagram pinterest whatsapp youtube",
    "stamp": "posted updated published ago reply replies comments joined posts views am pm edited "
    "min photo getty",
}
"""Words in a block's text, by what they suggest."""


@kernel
def add_to_hash(state: int, byte: int) -> int:
    """One step of FNV-1a, in which letter case does not count."""
    return ((state ^ (byte | 0x20)) * 0x01000193) & 0xFFFFFFFF


@kernel
def look_up(table: Table, word: int) -> int:
    """The value for a word's hash, or 0."""
    slot = word % _SLOTS
    while table[slot, 0] not in (0, word):
        slot = (slot + 1) % _SLOTS
    return int(table[slot, 1])


def _table(words_by_value: Mapping[int, str]) -> Table:
    table = np.zeros((_SLOTS, 2), np.int64)
    for value, words in words_by_value.items():
        for word in words.split():
            state = 0
            for byte in word.encode():
                state = add_to_hash.py_func(state, byte)  # type: ignore[attr-defined]
            slot = state % _SLOTS
            while table[slot, 0] not in (0, state):
                slot = (slot + 1) % _SLOTS
            table[slot] = state, table[slot, 1] | value
    return table


UNSEEN = 1
HIDING = 2
TABLES = np.stack(
    [
        _table({int(kind): tags for kind, tags in _TAGS.items()}),
        _table({1 << bit: words for bit, words in enumerate(HINTS.values())}),
        _table({UNSEEN: UNSEEN_CLASSES, HIDING: HIDING_CLASSES}),
        _table({1 << bit: words for bit, words in enumerate(CUES.values())}),
    ]
)
"""An argument of the kernels, since Numba's cache would not notice a changed constant."""
TAG_TABLE, HINT_TABLE, CLASS_TABLE, CUE_TABLE = range(4)
