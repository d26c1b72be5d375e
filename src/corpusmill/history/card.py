"""A version's dataset card: a page of Markdown, made from its manifest alone."""

import json
from collections.abc import Iterable

from corpusmill.core.display import printable
from corpusmill.history.summary import summary_lines
from corpusmill.manifest import Manifest
from corpusmill.store import Store
from corpusmill.store.versions import card_key


def code_block(lines: Iterable[str]) -> str:
    """Indent lines as a Markdown code block. Nothing in it can end it, so text stays text."""
    return "".join(f"    {printable(each)}\n" for line in lines for each in line.split("\n"))


def card(manifest: Manifest) -> str:
    """The dataset card of a version."""
    counts = manifest.counts
    split = next(iter(manifest.splits), "train")
    inputs = [each for source in manifest.sources for each in source.inputs]
    recipe = (
        f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in manifest.recipe.items()
    )
    ref = json.dumps(f"STORE/{manifest.name}@{manifest.version}", ensure_ascii=False)
    use = [
        f"corpus = corpusmill.open({ref})",
        f'batches = corpus.stream("{split}", batch_size=256)',
    ]
    return (
        f"# `{manifest.name}`, version {manifest.version}\n\n"
        f"Published {manifest.created:%Y-%m-%d}: {counts.published:,} rows, "
        f"of {counts.read:,} read from {len(inputs):,} {'file' if len(inputs) == 1 else 'files'} "
        f"({sum(each.bytes for each in inputs) / 1e6:,.1f} MB). The sources' licences apply.\n\n"
        f"## Contents\n\n{code_block(summary_lines(manifest))}\n"
        f"## Use\n\n{code_block(use)}\n"
        f"## Recipe\n\n{code_block(recipe)}"
    )


def put_card(store: Store, manifest: Manifest) -> None:
    """Store a version's card, unless it has one."""
    if store.size(key := card_key(manifest.version)) is None:
        store.put(key, card(manifest).encode())
