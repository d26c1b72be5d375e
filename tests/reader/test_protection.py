"""A stream keeps gc from its version while its job may read on, and no longer."""

import pickle

import pytest

import corpusmill
from corpusmill import NotFoundError, StoreError
from corpusmill.history.gc import collect
from corpusmill.store.folder import FolderStore
from published import lay_out


def outdated(root, first=0):
    """Version 1 of a corpus that has a second."""
    old = lay_out(root, [[10]] * 4, first=first)
    lay_out(root, [[3]], first=first + 100)
    return old


def expired(corpus, apply=True):
    return collect(corpus.store, keep=1, keep_days=None, apply=apply).expired


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_gc_spares_a_version_in_a_loop_and_between_loops(tmp_path, request, kind):
    corpus = outdated(f"{request.getfixturevalue('s3')}/rows" if kind == "s3" else tmp_path)
    stream = corpus.stream(batch_size=20)
    for _ in range(2):
        assert [expired(corpus) for _ in stream] == [[], []]
        assert expired(corpus) == []
    del stream
    assert expired(corpus) == [1]


def test_a_stream_lets_go_when_it_is_closed_or_has_had_its_epochs(tmp_path):
    corpus = outdated(tmp_path)
    counted = corpus.stream(batch_size=40, epochs=2)
    assert [expired(corpus) for _ in counted] == [[], []]
    with corpus.stream(batch_size=40, epochs=None) as endless:
        next(iter(endless))
        assert expired(corpus) == []
    assert expired(corpus, apply=False) == [1]
    for stream in (endless, pickle.loads(pickle.dumps(counted))):
        next(iter(stream))
        assert expired(corpus) == [], "another loop protects it again"
        stream.close()
    assert expired(corpus) == [1]


def test_a_mix_protects_each_of_its_corpora(tmp_path):
    corpora = [outdated(tmp_path / name, first) for name, first in (("a", 0), ("b", 1000))]
    stream = corpusmill.mix({corpus.stream(batch_size=8): 1 for corpus in corpora})
    next(iter(stream))
    assert [expired(corpus) for corpus in corpora] == [[], []]
    stream.close()
    assert [expired(corpus) for corpus in corpora] == [[1], [1]]


def test_a_version_that_gc_took_first_is_named_as_the_cause(tmp_path):
    corpus = outdated(tmp_path)
    state = corpus.stream(batch_size=8).state_dict()
    assert expired(corpus) == [1]
    with pytest.raises(NotFoundError, match="no longer has version 1: gc has expired it"):
        list(corpus.stream(batch_size=8))
    with pytest.raises(NotFoundError, match=r"state is from .*@1, which .* no longer has\. gc"):
        corpusmill.open(tmp_path, state=state)


def test_a_store_that_cannot_be_written_still_streams(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise StoreError("read-only")

    corpus = outdated(tmp_path)
    monkeypatch.setattr(FolderStore, "put", refuse)
    assert sum(len(batch["id"]) for batch in corpus.stream(batch_size=8)) == 40
