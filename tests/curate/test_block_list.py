import gzip

import pytest

from corpusmill import UsageError
from mill import KEEP_ALL

LIST = """\ufeff# sites
Bad.example
0.0.0.0 hosts.example  # from a hosts file
[Adblock Plus 2.0]
255.255.255.255 broadcasthost
||ads.example^$third-party
*.wild.example
https://www.whole.example/
bücher.example

shop.example/cart/\r
http://news.example/2020/0
"""
BLOCKED = {
    "https://bad.example": "domain",
    "http://user@WWW.deep.Bad.example:8080/x": "domain",
    "http://hosts.example/": "domain",
    "http://ads.example./": "domain",
    "http://a.wild.example/": "domain",
    "http://whole.example/x": "domain",
    "http://xn--bcher-kva.example/": "domain",
    "https://www.shop.example/cart": "prefix",
    "http://shop.example:80/c%61rt/1": "prefix",
    "https://news.example/2020/05/x": "prefix",
}
ALLOWED = [
    "http://notbad.example/",
    "http://bad.example.org/",
    "http://ok.example/bad.example",
    "http://shop.example/carts",
    "http://news.example/2020/11",
    "http://blog.whole.example/",
    None,
]
FILTER = '[[filter]]\nblock_list = ["list.txt", "more.gz"]\n' + KEEP_ALL


def test_listed_domains_and_prefixes_are_dropped_until_the_list_changes(mill):
    mill.write("a.jsonl", [{"text": "bad.example", "url": url} for url in [*BLOCKED, *ALLOWED]])
    (mill.folder / "list.txt").write_text(LIST)
    (mill.folder / "more.gz").write_bytes(gzip.compress(b""))
    built = mill.build(FILTER)
    assert built.column("url") == ALLOWED
    assert [row["reason"] for row in built.removed] == [
        f"block_list: {why}" for why in BLOCKED.values()
    ]
    (mill.folder / "more.gz").write_bytes(gzip.compress(b"ok.example\nnotbad.example\norg"))
    assert mill.build(FILTER).column("url") == ALLOWED[3:]


@pytest.mark.parametrize(
    ("content", "row", "message"),
    [
        (b"a.example\nb.example, c.example", {"url": "u"}, "list.txt:2 should be one domain"),
        ("a.example".encode("utf-16"), {"url": "u"}, "as lines of UTF-8"),
        (b"a.example", {"link": "u"}, "it reads `url`, which is no string column"),
        (None, {"url": "u"}, "Cannot read"),
    ],
)
def test_a_list_that_cannot_work_is_explained(mill, content, row, message):
    mill.write("a.jsonl", [{"text": "t"} | row])
    if content:
        (mill.folder / "list.txt").write_bytes(content)
    assert message in mill.refusal('[[filter]]\nblock_list = "list.txt"', UsageError)
