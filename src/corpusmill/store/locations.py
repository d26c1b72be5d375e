"""Give each corpus a folder of its own in a location that several stores share."""

import hashlib
import re
from pathlib import Path

_DIGITS = 16
OWN_FOLDER_NAME = re.compile(rf"for-[0-9a-f]{{{_DIGITS}}}")
"""The last name of what `own_location` returns."""


def canonical(location: str) -> str:
    """The one spelling of a location: no links, no `..` and no spare slashes."""
    if location.startswith("s3://"):
        names = location.removeprefix("s3://").split("/")
        return "s3://" + "/".join(filter(None, names))
    return str(Path(location).expanduser().resolve())


def own_location(shared: str, corpus: str) -> str:
    """The folder in `shared` that belongs to the corpus at `corpus`."""
    owner = hashlib.sha256(canonical(corpus).encode(errors="surrogateescape")).hexdigest()
    return f"{shared}/for-{owner[:_DIGITS]}"


def shared_location(location: str) -> str:
    """The location that holds an `own_location`. Any other comes back as it is."""
    parent, _, name = location.rpartition("/")
    return parent if OWN_FOLDER_NAME.fullmatch(name) else location
