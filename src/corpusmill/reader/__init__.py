"""Read a published version. docs/reader.md is the guide.

locate finds a version. plan, lanes and order give each row its position. fetch reads row groups,
prefetch runs it ahead on threads, and interleave lays the rows out by position; feed joins those
three. steps and stream cut the rows into batches, and progress counts them.
"""

from corpusmill.reader.corpus import Corpus, open
from corpusmill.reader.stream import Stream, mix

__all__ = ["Corpus", "Stream", "mix", "open"]
