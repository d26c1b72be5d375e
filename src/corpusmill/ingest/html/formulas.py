"""Put TeX in the place of a page's formulas, and mark its exponents."""

import re

from turbohtml import Document, Element, Text

_FORMULAS = """
    math, script[type^="math/tex"], img[class*="tex"], img[class*="math"], img[src*="latex"]
"""
_FORMULA_CLASS = re.compile(r"(^| )(tex|latex|math|mwe-math-fallback-image-\w+)( |$)")
_FORMULA_SERVER = re.compile(r"codecogs\.com/|/latex\.php|\.latex\?")
_WRAPPERS = ".katex, .mwe-math-element, mjx-container"
"""Each of these holds a formula twice: as MathML, and as it is drawn."""
_LAYOUTS = {
    "mfrac": r"\frac{{{}}}{{{}}}",
    "mroot": r"\sqrt[{1}]{{{0}}}",
    "msup": "{}^{{{}}}",
    "msub": "{}_{{{}}}",
    "mover": "{}^{{{}}}",
    "munder": "{}_{{{}}}",
    "msubsup": "{}_{{{}}}^{{{}}}",
    "munderover": "{}_{{{}}}^{{{}}}",
}
_ROWS = {
    "msqrt": (r"\sqrt{", "", "}"),
    "mtable": (r"\begin{matrix}", r" \\ ", r"\end{matrix}"),
    "mtr": ("", " & ", ""),
    "mfenced": ("(", ",", ")"),
    "mtext": (r"\text{", "", "}"),
}
"""What goes before an element's children, between them and after them."""
_MOST_DEPTH = 64
_EXPONENT = re.compile(r"(?!st$|nd$|rd$|th$|TM$|e?r$|e$)[-−+]?[0-9a-zA-Z][-−+0-9a-z]{0,3}")
_BASES = {"sup": re.compile(r"(?<![$€£\d])\d+$|[a-zA-Z)]$"), "sub": re.compile(r"(\d|\b[a-z])$")}


def write_formulas(page: Document) -> None:
    """Replace MathML, KaTeX, MathJax and formula images by TeX between `$` or `$$`."""
    for formula in page.select(_FORMULAS):
        if formula.closest("html") and (tex := _tex_of(formula).strip().strip("$")):
            is_display = formula.attr("display") == "block" or "display" in (
                formula.attr("type") or ""
            )
            mark = "$$" if is_display else "$"
            (formula.closest(_WRAPPERS) or formula).replace_with(Text(f"{mark}{tex}{mark}"))
    # Without its caret, 10^6 would read as 106.
    for index in page.select("sup, sub"):
        base = index.previous_sibling
        is_plain = len(index.children) == 1 and isinstance(index.children[0], Text)
        if (
            base
            and is_plain
            and _EXPONENT.fullmatch(index.text)
            and _BASES[index.tag].search(base.text[-12:])
        ):
            index.insert_before(Text("^" if index.tag == "sup" else "_"))


def _tex_of(formula: Element) -> str:
    if formula.tag == "script":
        return formula.text
    if formula.tag == "img":
        is_named = _FORMULA_CLASS.search(formula.attr("class") or "")
        is_formula = is_named or _FORMULA_SERVER.search(formula.attr("src") or "")
        return (formula.attr("alt") or "") if is_formula else ""
    source = formula.select_one('annotation[encoding*="tex" i]')
    return source.text if source else formula.attr("alttext") or _from_mathml(formula, 0)


def _from_mathml(element: Element, depth: int) -> str:
    """Presentation MathML as TeX. Symbols stay as they are, in Unicode."""
    inner = [each for each in element.children if isinstance(each, Element)]
    if inner and depth < _MOST_DEPTH:
        parts = [_from_mathml(each, depth + 1) for each in inner if "annotation" not in each.tag]
    else:
        parts = [" ".join(element.text.split())]
    if layout := _LAYOUTS.get(element.tag):
        return layout.format(*parts, "", "", "")
    before, between, after = _ROWS.get(element.tag, ("", "", ""))
    return before + between.join(parts) + after
