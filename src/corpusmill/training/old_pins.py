"""Remove the tags with which corpusmill 0.1.0 kept a training job's version from `gc`."""

import hashlib
from contextlib import suppress
from pathlib import Path

from corpusmill.errors import StoreError
from corpusmill.reader import Corpus
from corpusmill.store.tags import delete_tag


def remove_old_pin(corpus: Corpus, out: Path) -> None:
    """Delete the tag of the job in `out`, if it has one and the store can be written."""
    job = hashlib.sha256(bytes(out.absolute())).hexdigest()[:8]
    with suppress(StoreError):
        delete_tag(corpus.store, f"train-{job}-{corpus.version}")
