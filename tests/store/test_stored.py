"""What a release has stored has to open, whole, in every later one. Never rewrite these files."""

import json
from pathlib import Path

import corpusmill
from corpusmill.history.verify import faults

STORED = Path(__file__).parents[1] / "stored"


def test_a_corpus_a_tag_and_a_state_of_format_1_open():
    saved = json.loads((STORED / "format1.json").read_text())
    corpus = corpusmill.open(f"{STORED}/format1@first", state=saved["state"])
    assert not faults(corpus.store, corpus.manifest)
    assert corpusmill.open(f"{STORED}/format1@first").version == 1
    stream = corpus.stream(batch_size=8, seed=3)
    stream.load_state_dict(saved["state"])
    assert [batch["id"] for batch in stream] == saved["rest"]
    assert [len(table) for table in (*corpus.rejects(), *corpus.removed())] == [1, 4]
    blocks = corpus.stream(batch_size=999, seq_len=16)
    assert next(iter(blocks))["input_ids"][:, 0].tolist() == saved["blocks"]
