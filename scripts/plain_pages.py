"""Made-up pages with little markup, and with code, tables and formulas, for training the extractor.

Labelled pages are mostly large and commercial, and their labels often lack code and tables.
"""

import random
from html import escape

MENU = "Home|About us|Blog|Products|Contact|Docs|Pricing|Log in|News|Archive|首页|关于我们|联系"
NOTICES = [
    "We use cookies to improve your experience. By continuing to browse, you agree to our policy.",
    "This website stores cookies on your device. Accept all cookies, or manage your consent.",
    "本网站使用 Cookie 以改善您的浏览体验，继续浏览即表示您同意。",
]
FOOTERS = [
    "© 2021 Example Ltd. All rights reserved.",
    "Copyright 2019 The Example Project. Privacy policy. Terms of use.",
    "Powered by a static site generator",
    "版权所有 © 2020 示例公司",
]
CODE = [
    "def mean(values):\n    total = sum(values)\n    return total / len(values)",
    "$ make install",
    "for (int i = 0; i < n; i++) {\n\tif (a[i] > top) {\n\t\ttop = a[i];\n\t}\n}",
    "[server]\nport = 8080\nworkers = 4",
    "SELECT name, count(*)\nFROM visits\nGROUP BY name;",
]
FORMULAS = [r"$$\sum_{i=1}^n x_i^2 \le 1$$", r"$$a^2 + b^2 = c^2$$", r"$$\int_0^1 f(t)\,dt$$"]


class _Maker:
    def __init__(self, prose, draw):
        self.prose = prose
        self.draw = draw
        self.truth = []
        self.first = draw.randrange(len(prose))

    def sentence(self):
        """Neighbouring lines are from one page, and so in one language."""
        self.first += 1
        return self.prose[self.first % len(self.prose)]

    def phrase(self, most=6):
        text, count = self.sentence(), self.draw.randint(1, most)
        words = text.split()
        return " ".join(words[:count]).capitalize() if len(words) > 8 else text[: 2 * count]

    def main(self, text):
        self.truth.append(text)
        return escape(text)

    def wrap(self, inner, *choices):
        opening = self.draw.choice(choices)
        return f"<{opening}>{inner}</{opening.split()[0]}>" if opening else inner

    def links(self, names):
        item = self.draw.choice(["<li>{}</li>", "{} ", "{} | "])
        items = "".join(item.format(f'<a href="/x">{escape(name)}</a>') for name in names)
        return f"<ul>{items}</ul>" if "li" in item else items

    def menu(self):
        return self.links(self.draw.sample(MENU.split("|"), self.draw.randint(2, 9)))

    def paragraph(self):
        text = self.sentence()
        if self.draw.random() < 0.3:
            text = self.phrase(12) + self.draw.choice(".:")
        elif self.draw.random() < 0.1:
            self.first -= 1  # a page may say a thing twice
        return f"<p>{self.main(text)}</p>"

    def table(self):
        columns = self.draw.randint(2, 4)

        def cell():
            return self.draw.choice([self.phrase(2), str(self.draw.randrange(999))])

        rows = (
            "".join(f"<td>{self.main(cell())}</td>" for _ in range(columns))
            for _ in range(self.draw.randint(2, 6))
        )
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"

    def part(self):
        (kind,) = self.draw.choices("phlctfq", [10, 2, 2, 2, 2, 1, 1])
        if kind == "h":
            return f"<h2>{self.main(self.phrase())}</h2>{self.paragraph()}"
        if kind == "l":
            items = (self.main(self.phrase(8)) for _ in range(self.draw.randint(2, 6)))
            return self.wrap("".join(f"<li>{item}</li>" for item in items), "ul", "ol")
        if kind == "c":
            code = self.wrap(self.main(self.draw.choice(CODE)), "", "code")
            return self.wrap(f"<pre>{code}</pre>", "", 'div class="highlight"')
        if kind == "f":
            return self.wrap(self.main(self.draw.choice(FORMULAS)), "p", "div", "")
        if kind == "q":
            return f"<blockquote>{self.main(self.sentence())}</blockquote>"
        return self.table() if kind == "t" else self.paragraph()

    def posts(self):
        post = self.draw.choice(
            ['div class="post"', 'article class="message"', 'div class="reply"']
        )
        return "".join(
            self.wrap(
                f'<div class="author"><a href="/u">user{number}</a></div>'
                + self.wrap(self.paragraph() + self.part() * (number == 1), 'div class="content"'),
                post,
            )
            for number in range(self.draw.randint(2, 6))
        )

    def maybe(self, chance, html):
        return html if self.draw.random() < chance else ""

    def page(self):
        draw = self.draw
        title = self.phrase()
        content = ""
        if draw.random() < 0.93:  # or else it has no main text
            content = f"<h1>{self.main(title)}</h1>" if draw.random() < 0.7 else ""
            parts = draw.choice([0, 1, 2, 4, 8, 12])
            is_forum = draw.random() < 0.12
            content += (
                self.posts()
                if is_forum
                else self.paragraph() + "".join(self.part() for _ in range(parts))
            )
            content = self.wrap(content, "", "div", "article", 'div class="content"', "section")
        related = "<h3>Related</h3>" + self.links(
            [self.phrase(9) for _ in range(draw.randint(2, 5))]
        )
        notice = self.wrap(draw.choice(NOTICES), "", "p") + self.maybe(
            0.6, "<button>Accept</button>"
        )
        notice = self.wrap(
            notice, 'div class="cookie-banner"', 'div id="consent"', 'div class="bar"'
        )
        footer = self.wrap(draw.choice(FOOTERS), "", "p") + self.maybe(0.5, self.menu())
        chance = draw.choice([0, 0.5, 0.9]) if content else 1
        body = [
            self.maybe(chance / 4, notice),
            self.maybe(chance, self.wrap(self.menu(), "nav", "header", 'div class="menu"', "div")),
            self.wrap(content, "", "", "main", 'div id="main"'),
            self.maybe(chance / 2, self.wrap(related, "aside", 'div class="sidebar"', "div")),
            self.maybe(chance, self.wrap(footer, "footer", 'div class="footer"', "div")),
            self.maybe(chance / 4, notice),
        ]
        return self.maybe(0.8, f"<title>{escape(title)}</title>") + "<body>" + "".join(body)


def plain_pages(prose, count, seed=0):
    """Rows with `url`, `html` and `truth`, whose sentences are from these lines of prose."""
    draw = random.Random(seed)
    for number in range(count):
        maker = _Maker(prose, draw)
        html = maker.page()
        yield {"url": f"http://{number}.example", "html": html, "truth": "\n".join(maker.truth)}
