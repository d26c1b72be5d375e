"""Tell a template's special tokens from a user's text that spells one.

Such text is hidden from the template behind a placeholder, which no data can guess.
"""

import re
import uuid
from collections.abc import Iterable


class Markup:
    """A tokenizer's special tokens, as text."""

    def __init__(self, specials: Iterable[str], end: str) -> None:
        self.secret = f"q{uuid.uuid4().hex}"
        """Begins every placeholder."""
        specials = set(specials)
        self._end_text = end
        self.end = end if end in specials else f"<{self.secret}>"
        """The end token as markup, even if it is an ordinary token."""
        self._spellings = sorted({*specials, self.end}, key=len, reverse=True)
        self._numbers = {text: number for number, text in enumerate(self._spellings)}
        self.special = re.compile("|".join(map(re.escape, self._spellings)))
        """Finds a special token."""
        self._placeholder = re.compile(rf"{self.secret}h(\d+)q")

    def hide(self, text: str, but: tuple[str, ...] = ()) -> str:
        """A user's text, with a placeholder for each special token that it spells `but` these."""

        def placeholder(found: re.Match[str]) -> str:
            return found[0] if found[0] in but else f"{self.secret}h{self._numbers[found[0]]}q"

        return self.special.sub(placeholder, text)

    def reveal(self, text: str) -> str:
        """The inverse of `hide`."""
        text = self._placeholder.sub(lambda found: self._spellings[int(found[1])], text)
        return text.replace(self.end, self._end_text)

    def alias(self, special: str) -> str:
        """Another spelling of a special token, which is as secret as a placeholder."""
        return f"{self.secret}a{self._numbers[special]}q"
