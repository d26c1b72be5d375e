"""What differs between two versions."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from corpusmill.manifest import Manifest
from corpusmill.reader import Corpus
from corpusmill.reader.fetch import read_whole
from corpusmill.store.versions import all_versions, read_manifest

FILES_SHOWN = 20

Changes = dict[str, dict[str, tuple[Any, Any]]]
"""For each aspect, the old and the new value of whatever differs. None is for what is absent."""


def _flat(value: object, path: str = "") -> dict[str, object]:
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        value = dict(enumerate(value, 1))
    if not isinstance(value, dict):
        return {path[1:]: value}
    return {
        key: leaf
        for name, each in value.items()
        for key, leaf in _flat(each, f"{path}.{name}").items()
    }


def _aspects(manifest: Manifest) -> dict[str, Mapping[str, object]]:
    return {
        "counts": dict(manifest.counts),
        "splits": {name: split.rows for name, split in manifest.splits.items()},
        "sources": {source.name: source.counts.published for source in manifest.sources},
        "files": {each.file: each.sha256 for source in manifest.sources for each in source.inputs},
        "schema": manifest.columns,
        "recipe": _flat(manifest.recipe),
    }


def version_before(corpus: Corpus) -> Corpus | None:
    earlier = [version for version in all_versions(corpus.store) if version < corpus.version]
    return Corpus(corpus.store, read_manifest(corpus.store, earlier[-1])) if earlier else None


def changes(old: Manifest, new: Manifest) -> Changes:
    """From the manifests alone."""
    before, after = _aspects(old), _aspects(new)
    return {
        aspect: {key: (a.get(key), b.get(key)) for key in {**a, **b} if a.get(key) != b.get(key)}
        for (aspect, a), b in zip(before.items(), after.values(), strict=True)
    }


def describe_changes(old: Manifest, new: Manifest) -> Iterator[str]:
    found = changes(old, new)
    yield f"{old.name}@{old.version} → {new.name}@{new.version}" + ": no change" * (
        not any(found.values())
    )
    for aspect, differences in found.items():
        lines = [_line(aspect, key, *pair) for key, pair in differences.items()]
        if aspect == "files" and (more := len(lines) - FILES_SHOWN) > 0:
            lines[FILES_SHOWN:] = [f"and {more:,} more"]
        yield from [f"{aspect}:"] * bool(lines) + [f"  {line}" for line in lines]


def _line(aspect: str, key: str, old: Any, new: Any) -> str:
    if aspect == "files":
        return f"{key}: {'added' if old is None else 'removed' if new is None else 'changed'}"
    if aspect in ("counts", "splits", "sources"):
        return f"{key}: {old or 0:,} → {new or 0:,} ({(new or 0) - (old or 0):+,})"
    return f"{key}: {'none' if old is None else old} → {'none' if new is None else new}"


def row_changes(old: Corpus, new: Corpus) -> dict[str, dict[str, int]]:
    """The rows that each split gained and lost, by their values. Shared shards are not read."""
    from corpusmill.core.arrays import as_array
    from corpusmill.dedup.hashing import hash_columns

    def hashes(corpus: Corpus, other: Corpus, split: str) -> np.typing.NDArray[np.uint64]:
        mine, theirs = (
            e.shards if (e := c.manifest.splits.get(split)) else [] for c in (corpus, other)
        )
        shared, found = {shard.sha256 for shard in theirs}, [np.empty(0, np.uint64)]
        for shard in mine:
            if shard.sha256 not in shared:
                table = read_whole(corpus.store, shard)
                columns = ((name, as_array(table[name])) for name in corpus.manifest.columns)
                found.append(hash_columns(columns, shard.rows)[:, 0].copy())
        return np.concatenate(found)

    result = {}
    for split in old.splits | new.splits:
        sides = hashes(old, new, split), hashes(new, old, split)
        (a, a_counts), (b, b_counts) = (np.unique(side, return_counts=True) for side in sides)
        _, in_a, in_b = np.intersect1d(a, b, assume_unique=True, return_indices=True)
        same = int(np.minimum(a_counts[in_a], b_counts[in_b]).sum())
        result[split] = {"added": len(sides[1]) - same, "removed": len(sides[0]) - same}
    return result
