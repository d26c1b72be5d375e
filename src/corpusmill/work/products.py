"""The tables that stages hand to each other through the part store: their names and columns.

An `offset` is a row's line within its part, and a `split` is an index into SPLITS. A `priority`
is a row id with the row's role above it: see `dedup.parts`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from corpusmill.core.schema.types import STRING

INT = pa.int64()
HASH = pa.uint64()
BYTES = pa.large_binary()


class Product(NamedTuple):
    """One kind of table."""

    name: str
    columns: Mapping[str, pa.DataType] | None = None
    """None if they are the user's own."""
    optional: Mapping[str, pa.DataType] = {}
    is_local: bool = False
    """Whether it stays on its machine. Another one that needs it makes it again."""

    def check(self, table: pa.Table) -> None:
        """Raise TypeError unless the table has this product's columns."""
        actual = dict(zip(table.column_names, table.schema.types, strict=True))
        expected = {name: kind for name, kind in self.optional.items() if name in actual}
        if self.columns is not None and actual != {**self.columns, **expected}:
            raise TypeError(f"{self.name} should have the columns {self.columns}, not {actual}")


_ROW = {"offset": INT, "split": pa.uint8()}
_REJECT = _ROW | {"reason": STRING, "raw": BYTES}
_REMOVAL = _ROW | {
    "stage": pa.uint8(),
    "reason": STRING,
    "kept_row_id": INT,
    "kept_file": STRING,
    "kept_line": INT,
    "similarity": pa.float64(),
    "value": pa.float64(),
    "threshold": pa.float64(),
}

# From validation. Nothing is masked or taken down yet, so all of it is local.
VALID_ROWS = Product("valid-rows", is_local=True)
VALID_POSITIONS = Product("valid-positions", _ROW | {"carved": pa.bool_()}, is_local=True)
"""Where each valid row lies, and whether its split was carved out of train."""
RAW_REJECTS = Product("raw-rejects", _REJECT, is_local=True)
FORMAT_REMOVALS = Product("format-removals", _REMOVAL, is_local=True)
"""The valid rows that a format or a dataset leaves out by a rule of its own."""

# From curation.
ROWS = Product("rows", is_local=True)
"""The rows that every step has kept, as the steps left them."""
TOKENS = Product("tokens", is_local=True)
"""The token columns of ROWS, if those are dialogues."""
EXCERPTS = Product(
    "excerpts",
    {"offset": INT, "text": STRING, "whole": pa.bool_(), "names": pa.large_list(HASH)},
    is_local=True,
)
"""Samples of the rows that steps have dropped."""
REJECTS = Product("rejects", _REJECT)
FINGERPRINTS = Product(
    "fingerprints",
    _ROW | {"hash_high": HASH, "hash_low": HASH},
    optional={
        "sketch": BYTES,
        "leak_high": HASH,
        "leak_low": HASH,
        "carved": pa.bool_(),
        "stable_hash": HASH,
    },
)
"""One for each of ROWS. See `dedup.fingerprint`."""

REMOVALS = Product("removals", _REMOVAL)
"""The valid rows that are not published. Each stage that drops rows adds a table for each part."""

# From models, and for the steps that rank all rows.
ORPHANED_SCORES = Product("orphaned-scores", is_local=True)
LATE_COLUMNS = Product("late-columns", is_local=True)
VALUES = Product("values")
"""Sort keys. See `curate.late.evaluate_part`."""
RANKS = Product("ranks", {"offset": INT, "rank": INT})
"""Each row's place in the order of `prefer`."""

# From takedowns.
TAKEDOWN_ENTRIES = Product(
    "takedown-entries",
    {"entry": HASH, "name": HASH, "probe": HASH, "column": STRING, "length": INT},
)
CONTENTS = Product("contents", {"offset": INT, "stable_hash": HASH, "sketch": BYTES})
"""Fingerprints of each valid row's content, before the edits and after."""
TAKEDOWN_RECORD = Product(
    "takedown-record",
    {
        "kind": STRING,
        "entry": HASH,
        "hash": HASH,
        "sketch": BYTES,
        "signature": BYTES,
        "probe": HASH,
        "column": STRING,
        "length": INT,
    },
)
TAKEDOWN_HASHES = Product("takedown-hashes", {"hash": HASH, "entry": HASH})
TAKEDOWN_BANDS = Product("takedown-bands", {"band": HASH, "text": pa.int32()})
TAKEDOWN_COPIES = Product("takedown-copies", {"offset": INT})
"""Every row that holds taken-down text without being listed, be it rejected or dropped."""

# From deduplication, in order.
_PREFERRED = {"precedence": INT}
REFERENCE_LOCATIONS = Product("reference-locations", {"file": STRING, "line": INT})
HASH_KEYS = Product("hash-keys", {"high": HASH, "low": HASH, "priority": INT}, _PREFERRED)
EXACT_DUPLICATES = Product("exact-duplicates", {"priority": INT, "kept": INT})
BAND_KEYS = Product("band-keys", {"band": HASH, "priority": INT}, _PREFERRED)
CANDIDATES = Product("candidates", {"priority": INT, "kept": INT})
_PAIR = {"priority": INT, "kept": INT, "similarity": pa.float64()}
SCREENED = Product("screened", _PAIR | {"pair_hash": HASH})
TEXT_REQUESTS = Product("text-requests", {"row_id": INT})
EXPORTED_TEXTS = Product("exported-texts", {"offset": INT, "text": STRING})
MATCHES = Product("matches", _PAIR)
NEAR_DUPLICATES = Product("near-duplicates", _PAIR)
