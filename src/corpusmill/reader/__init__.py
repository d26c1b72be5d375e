"""Read a published version. docs/reader.md is the guide.

locate finds a version, order plans an epoch, fetch reads row groups, prefetch runs it ahead on
threads, interleave lays the rows out in order, and stream cuts them into batches.
"""

from corpusmill.reader.corpus import Corpus, open
from corpusmill.reader.stream import Stream

__all__ = ["Corpus", "Stream", "open"]
