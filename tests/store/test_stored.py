"""What a release has stored has to open, whole, in every later one. Never rewrite these files."""

import json
import zlib
from pathlib import Path

import pytest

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
    blocks = corpus.stream(batch_size=999, seq_len=16, as_bytes=True)
    assert len(next(iter(blocks))["input_ids"]) == len(saved["blocks"])


@pytest.mark.filterwarnings("ignore:Rows longer")
@pytest.mark.parametrize("name", ["format1-blocks", "format1-index"])
def test_states_of_blocks_resume_in_their_own_order(name):
    """The first has shards with no index, and states that count blocks by row group."""
    for saved in json.loads((STORED / name / "states.json").read_text()):
        corpus = corpusmill.open(STORED / name / saved["corpus"], state=saved["state"])
        assert not faults(corpus.store, corpus.manifest)
        stream = corpus.stream(batch_size=4, seq_len=32, seed=3, epochs=2, **saved["options"])
        stream.load_state_dict(saved["state"])
        assert stream.state_dict()["sources"] == saved["state"]["sources"]
        batches = (b"".join(array.tobytes() for array in batch.values()) for batch in stream)
        assert list(map(zlib.crc32, batches)) == saved["rest"]
