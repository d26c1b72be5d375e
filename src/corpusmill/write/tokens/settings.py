"""The `[tokenize]` table."""

import datetime

from corpusmill.core.settings import Settings


class Tokenize(Settings):
    """The `[tokenize]` table: which tokenizer to apply, and to what."""

    tokenizer: str
    """A name on the Hub, or a tokenizer.json or its folder."""
    eos: str | int | None = None
    chat_template: str | bool | None = None
    """Jinja text or a file of it. By default the tokenizer's own, if it has one."""
    date: datetime.date | None = None
    """The day that a template takes for today."""
    column: str | None = None
