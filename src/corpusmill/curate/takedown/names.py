"""Find the listed rows by their names: ids, URLs, domains and the values of other columns.

Names are matched by their hashes, so a version can store its list without spelling it out. Those
hashes are part of the stored format.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import FieldPath, Hashes, Indices, valid_mask, walk_fields
from corpusmill.core.schema.types import STRING
from corpusmill.curate.takedown.settings import Entry
from corpusmill.curate.text import hash_texts
from corpusmill.curate.urls import (
    canonical,
    decoded,
    domains_of,
    hosts,
    joined,
    may_be_encoded,
    other_spelling,
)


class RowHashes(NamedTuple):
    """Pairs of a row and a hash. A row may have several."""

    rows: Indices
    hashes: Hashes

    @classmethod
    def concat(cls, several: list["RowHashes"]) -> "RowHashes":
        """All the pairs of several."""
        rows = np.concatenate([np.empty(0, np.int64), *(each.rows for each in several)])
        hashes = np.concatenate([np.empty(0, np.uint64), *(each.hashes for each in several)])
        return cls(rows, hashes)

    @classmethod
    def of_lists(cls, lists: pa.ChunkedArray) -> "RowHashes":
        """From a list of hashes for each row."""
        return cls(pc.list_parent_indices(lists).to_numpy(), pc.list_flatten(lists).to_numpy())

    def as_lists(self, rows: int) -> pa.LargeListArray:
        """A list of hashes for each of this many rows."""
        offsets = np.concatenate([[0], np.cumsum(np.bincount(self.rows, minlength=rows))])
        by_row = self.hashes[np.argsort(self.rows, kind="stable")]
        return pa.LargeListArray.from_arrays(offsets, by_row)


def is_url_field(path: FieldPath, kind: pa.DataType) -> bool:
    """Whether this is a `url`, at the top or in a struct."""
    return None not in path and str(path[-1]).lower() == "url" and kind == STRING


def is_id_field(path: FieldPath, kind: pa.DataType) -> bool:
    """Whether this is the column `id`."""
    is_plain = kind == STRING or pa.types.is_integer(kind)
    return bool(is_plain and len(path) == 1 and str(path[0]).lower() == "id")


def value_column(path: FieldPath, kind: pa.DataType) -> str | None:
    """How an entry names this field, as in `meta.repo`. The items of a list go by its name."""
    if pa.types.is_nested(kind) or kind in (pa.null(), pa.large_binary()):
        return None
    return ".".join(filter(None, path)).lower()


def names_in(table: pa.Table, columns: frozenset[str] = frozenset()) -> RowHashes:
    """The hashes of each row's id, its URLs, their domains, and its values in these columns."""
    found = []
    for path, _, array, row_of in walk_fields(table):
        is_id, is_url = is_id_field(path, array.type), is_url_field(path, array.type)
        column = value_column(path, array.type)
        if not (is_id or is_url or column in columns):
            continue
        rows = row_of(np.flatnonzero(valid_mask(array)))
        texts = pc.utf8_trim_whitespace(array.drop_null().cast(STRING))
        if is_id:
            found.append(RowHashes(rows, hash_texts(texts)))
        if is_url:
            found.append(RowHashes(rows, hash_urls(texts)))
            found += (RowHashes(some, _tagged("domain", d)) for some, d in domains_of(rows, texts))
            if (is_encoded := may_be_encoded(texts)).any():
                found.append(
                    RowHashes(rows[is_encoded], hash_urls(decoded(texts.filter(is_encoded))))
                )
        if column in columns:
            found.append(RowHashes(rows, _tagged(f"value {column}", texts)))
    return RowHashes.concat(found)


def hash_urls(urls: pa.Array) -> Hashes:
    """The scheme, www., the host's letter case, a last slash and a fragment do not count."""
    return ~hash_texts(canonical(urls))


def _tagged(tag: str, texts: pa.Array) -> Hashes:
    """Hashes that differ from those of the same texts as another kind of name."""
    return hash_texts(joined(f"{tag}\0", texts))


@dataclass(frozen=True)
class Entries:
    """A hashed list, as a table with a row for each spelling of each entry.

    Columns: `entry` identifies it, and `name` is the hash that a row must have. A row cannot match
    unless `names_in` gives its `probe`. A value has a `column`, and a prefix a `length`.
    """

    table: pa.Table

    @classmethod
    def of(cls, entries: list[Entry]) -> "Entries":
        """Hash a list. The table's first rows are those of the entries, in their order."""
        texts = pa.array([entry.text for entry in entries], STRING)
        kinds = np.array([entry.kind for entry in entries], np.str_)
        columns = pa.array([entry.column for entry in entries], STRING)
        is_name, is_prefix = kinds == "name", kinds == "prefix"

        # Without a path, a prefix ends with its host.
        ends_folder = pc.match_substring_regex(texts, r"/$|^(\w+://)?[^/?]*$")
        prefixes = joined(canonical(decoded(texts)), pc.if_else(ends_folder, "/", "").cast(STRING))
        tags = pc.coalesce(joined("value ", columns), pa.array(kinds, STRING))
        names = hash_texts(joined(tags, "\0", pc.if_else(is_prefix, prefixes, texts)))
        as_id, as_url = hash_texts(texts), hash_urls(texts)
        like_url = pc.match_substring_regex(texts, "[./]").to_numpy(zero_copy_only=False)
        names = np.where(is_name, np.where(like_url, as_url, as_id), names)
        main = {
            "entry": names,
            "name": names,
            "probe": np.where(is_prefix, _tagged("domain", hosts(texts)), names),
            "column": columns,
            "length": np.where(is_prefix, pc.utf8_length(prefixes).to_numpy(), 0),
        }

        # An id may be listed as a URL or the reverse, and a domain in Unicode or in Punycode.
        is_domain = kinds == "domain"
        others = np.where(like_url, as_id, as_url)
        respelt = pa.array(map(other_spelling, texts.filter(is_domain).to_pylist()), STRING)
        others[is_domain] = _tagged("domain", respelt)
        second = pa.table(main | {"name": others, "probe": others}).filter(is_name | is_domain)
        plain = hash_urls(decoded(texts))
        third = pa.table(main | {"name": plain, "probe": plain})
        third = third.filter(is_name & (plain != as_url))
        return cls(pa.concat_tables([pa.table(main), second, third]).combine_chunks())

    @cached_property
    def columns(self) -> frozenset[str]:
        """The columns whose values are listed."""
        return frozenset(self.table["column"].drop_null().unique().to_pylist())

    def relevant_to(self, names: Hashes) -> list[int]:
        """The entries that could match rows with these names. No other bears on those rows."""
        may_match = np.isin(self.table["probe"].to_numpy(), names)
        return list(np.unique(self.table["name"].to_numpy()[may_match]).tolist())

    def match(self, table: pa.Table, names: RowHashes) -> RowHashes:
        """The listed rows of a table with these `names`, each with its entry."""
        return self.look_up(RowHashes.concat([names, *self._prefixes(table, names)]))

    def look_up(self, names: RowHashes) -> RowHashes:
        """The rows whose hashes are listed, each with its entry."""
        found = pc.index_in(names.hashes, self.table["name"])
        entries = self.table["entry"].take(found.drop_null()).to_numpy()
        return RowHashes(names.rows[valid_mask(found)], entries)

    def _prefixes(self, table: pa.Table, names: RowHashes) -> Iterator[RowHashes]:
        """Hashes of the URLs' starts, for the hosts and lengths of the listed prefixes."""
        listed = self.table.filter(self.table["length"].to_numpy() > 0)
        listed = listed.filter(np.isin(listed["probe"].to_numpy(), names.hashes))
        rows = np.unique(names.rows[np.isin(names.hashes, listed["probe"].to_numpy())])
        for path, _, array, _ in walk_fields(table) if len(rows) else ():
            if is_url_field(path, array.type):
                urls = joined(canonical(decoded(array.take(rows))), "/")
                for length in listed["length"].unique().to_pylist():
                    yield RowHashes(
                        rows, _tagged("prefix", pc.utf8_slice_codeunits(urls, 0, length))
                    )
