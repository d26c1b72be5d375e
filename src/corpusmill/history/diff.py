"""What differs between two versions."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from corpusmill.manifest import Manifest, Shard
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
    """The newest version that is older than this one, if the store has any."""
    earlier = [version for version in all_versions(corpus.store) if version < corpus.version]
    return Corpus(corpus.store, read_manifest(corpus.store, earlier[-1])) if earlier else None


def changes(old: Manifest, new: Manifest) -> Changes:
    """What differs between two versions, going by their manifests alone."""
    new_aspects = _aspects(new)
    found: Changes = {}
    for aspect, before in _aspects(old).items():
        after = new_aspects[aspect]
        pairs = {key: (before.get(key), after.get(key)) for key in {**before, **after}}
        found[aspect] = {key: (was, now) for key, (was, now) in pairs.items() if was != now}
    return found


def describe_changes(old: Manifest, new: Manifest) -> Iterator[str]:
    """The `changes` between two versions, as lines for a person."""
    found = {aspect: pairs for aspect, pairs in changes(old, new).items() if pairs}
    heading = f"{old.name}@{old.version} → {new.name}@{new.version}"
    yield heading if found else f"{heading}: no change"
    for aspect, differences in found.items():
        lines = [_line(aspect, key, *pair) for key, pair in differences.items()]
        if aspect == "files" and (more := len(lines) - FILES_SHOWN) > 0:
            lines[FILES_SHOWN:] = [f"and {more:,} more"]
        yield f"{aspect}:"
        yield from (f"  {line}" for line in lines)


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
        shared = {shard.sha256 for shard in _shards(other, split)}
        found = [np.empty(0, np.uint64)]
        for shard in _shards(corpus, split):
            if shard.sha256 not in shared:
                table = read_whole(corpus.store, shard)
                columns = ((name, as_array(table[name])) for name in corpus.manifest.columns)
                found.append(hash_columns(columns, shard.rows)[:, 0].copy())
        return np.concatenate(found)

    result = {}
    for split in old.splits | new.splits:
        before, before_counts = np.unique(hashes(old, new, split), return_counts=True)
        after, after_counts = np.unique(hashes(new, old, split), return_counts=True)
        _, in_before, in_after = np.intersect1d(before, after, True, return_indices=True)
        same = np.minimum(before_counts[in_before], after_counts[in_after]).sum()
        added = int(after_counts.sum() - same)
        result[split] = {"added": added, "removed": int(before_counts.sum() - same)}
    return result


def _shards(corpus: Corpus, split: str) -> list[Shard]:
    return corpus.manifest.splits[split].shards if split in corpus.splits else []
