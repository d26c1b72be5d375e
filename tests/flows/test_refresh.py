import gzip
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import corpusmill
from mill import LENIENT, Mill, jsonl, prose, quick, tarred


def pages(*seeds, start=0):
    return [{"text": " ".join(prose(seed, 200)[start : start + 150])} for seed in seeds]


def four_files(mill):
    for number, name in enumerate("abcd"):
        mill.write(f"{name}.jsonl", pages(*range(3 * number, 3 * number + 3)))


def test_nothing_is_parsed_or_published_if_nothing_changed_even_in_another_place(
    mill, small_parts, parsed
):
    four_files(mill)
    mill.build()
    parsed.clear()
    assert mill.build().manifest.version == 1
    elsewhere = shutil.copytree(
        mill.folder, mill.folder / "copy", ignore=shutil.ignore_patterns("store")
    )
    assert corpusmill.build(elsewhere / "corpus.toml", store=mill.store).version == 1
    assert not parsed


def test_old_files_are_parsed_only_to_compare_a_row_or_change_its_fate(mill, small_parts, parsed):
    four_files(mill)
    mill.build()
    for rows, files, duplicates in (
        (pages(50), "c", 0),
        (pages(0), "c", 1),
        (pages(3, start=2), "bc", 1),
        (pages(9), "cd", 1),
    ):
        parsed.clear()
        mill.write("c.jsonl", pages(6, 7) + rows)
        assert mill.build().counts.duplicates == duplicates
        assert sorted(parsed) == [f"{name}.jsonl" for name in files]


def test_a_duplicate_comes_back_when_the_file_with_its_kept_copy_goes(mill, small_parts):
    four_files(mill)
    mill.write("e.jsonl", pages(0) + pages(1, start=2) + pages(99))
    assert mill.build().counts.duplicates == 2
    (mill.data / "a.jsonl").unlink()
    refreshed = mill.build()
    assert refreshed.counts.duplicates == 0
    assert refreshed.checksums == mill.build(name="scratch").checksums


def test_a_fresh_container_downloads_and_uploads_only_what_changed(
    mill, site, proxy, small_parts, monkeypatch
):
    store, proxy = proxy
    urls = [
        site.put(f"{n}.jsonl.gz", gzip.compress(jsonl(pages(n, n + 10)).encode())) for n in range(4)
    ]
    recipe = "".join(f'[[source]]\npath = "{url}"\n' for url in urls)
    mill.build(recipe, store=store)
    for container, version, downloads in (("second", 1, []), ("third", 2, ["/2.jsonl.gz"])):
        monkeypatch.setenv("XDG_CACHE_HOME", str(mill.folder / container))
        site.gets.clear()
        proxy.requests.clear()
        assert mill.build(recipe, store=store).manifest.version == version
        assert [path for path, _ in site.gets] == downloads
        assert sum(method == "PUT" and "/data/" in path for method, path in proxy.requests) == len(
            downloads
        )
        site.put("2.jsonl.gz", gzip.compress(jsonl(pages(77, 78)).encode()))


def test_an_interrupted_build_resumes_from_its_finished_parts(
    mill, small_parts, parsed, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    four_files(mill)
    with monkeypatch.context() as patch:
        patch.setattr("corpusmill.tasks.publish.commit", interrupt)
        mill.refusal(error=KeyboardInterrupt)
    parsed.clear()
    assert mill.build().counts.published == 12
    assert not parsed


def test_lost_shards_and_damaged_work_are_made_again(mill, small_parts):
    four_files(mill)
    first = mill.build()
    Path(first.corpus.files()[1]).unlink()
    for entry in list(mill.store.glob("corpus/work/kept/*/*"))[::2]:
        entry.write_bytes(entry.read_bytes()[:-3] + b"???")
    again = mill.build()
    assert (again.manifest.version, again.rows()) == (1, pages(*range(12)))


def test_work_can_be_kept_elsewhere(mill, parsed):
    mill.write("a.jsonl", pages(0))
    recipe = 'work = "elsewhere"\n[[source]]\npath = "data"\n'
    assert [mill.build(recipe).manifest.version for _ in range(2)] == [1, 1]
    assert parsed == ["a.jsonl"]
    assert not (mill.store / "corpus/work/kept").exists()


def test_a_recipe_may_be_a_url_whose_paths_start_there(mill, site):
    site.put("data/a.txt", "one\n")
    url = site.put("recipes/web.toml", '[[source]]\npath = "../data/a.txt"')
    manifest = corpusmill.build(f"{url}?token=hush", store=mill.store)
    assert (manifest.name, manifest.counts.published) == ("web", 1)


rows = st.one_of(
    st.builds(
        lambda seed, start: pages(seed, start=start)[0], st.integers(0, 4), st.integers(0, 30)
    ),
    st.sampled_from(
        [
            {"text": "short"},
            {"text": 1.5},
            {"Text": "cased"},
            {"text": "x", "label": 1},
            {"text": "y", "id": 2},
            {},
        ]
    ),
)
edits = st.tuples(
    st.sampled_from(["a.jsonl", "b.jsonl", "c.tar", "dev.jsonl"]), st.lists(rows, max_size=8)
)


@quick
@given(st.lists(edits, min_size=2, max_size=5))
def test_a_refresh_equals_a_build_from_scratch(small_parts, edits):
    recipe = f"{LENIENT}[dedup]\nmax_leak_rate = 1"
    with tempfile.TemporaryDirectory() as folder:
        mill = Mill(Path(folder))
        mill.write("base.jsonl", pages(90, 91))
        for number, (name, content) in enumerate(edits):
            mill.write(name, tarred({"m.jsonl": jsonl(content)}) if name == "c.tar" else content)
            refreshed, fresh = (
                mill.build(recipe, name=n, accept_changes=True) for n in ("kept", f"new{number}")
            )
            assert (refreshed.checksums, refreshed.schema) == (fresh.checksums, fresh.schema)
            assert refreshed.manifest.sources == fresh.manifest.sources


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"id": 1, "text": "a"}], "train shrinks from 6 rows to 1 (read 6 → 1)"),
        ([{"id": f"n{n}", "text": str(n)} for n in range(6)], "`id` changes from int64 to string"),
        ([{"text": str(n)} for n in range(6)], "the column `id` is gone"),
        (
            [{"id": n, "text": str(n), "x": 1} for n in range(6)],
            "documents turn into records. `text` got no near-deduplication: `x`",
        ),
    ],
)
def test_a_surprise_under_an_unchanged_recipe_needs_accepting(mill, rows, cause):
    mill.write("a.jsonl", [{"id": n, "text": str(n)} for n in range(6)])
    mill.build()
    mill.write("a.jsonl", rows)
    assert cause in mill.refusal()
    assert "--accept-changes" in mill.refusal()
    assert mill.build(accept_changes=True).manifest.version == 2


def test_a_changed_recipe_or_a_grown_schema_is_no_surprise(mill):
    mill.write("a.jsonl", [{"text": str(n), "meta": {"a": []}} for n in range(6)])
    mill.build()
    mill.write("b.jsonl", [{"text": "new", "url": "u", "meta": {"a": [1], "b": 2}}])
    assert mill.build().manifest.version == 2
    assert mill.build('exclude = "a.jsonl"').counts.published == 1


def test_a_run_may_go_on_past_broken_files_and_records_them(mill):
    mill.write("good.txt", "one\ntwo\n")
    mill.write("cut.txt.gz", gzip.compress(b"lost\n" * 99)[:-9])
    mill.write("junk.jsonl", 'broken\nbroken\n{"text": "lost"}\n')
    mill.write("some.tar", tarred({"a.txt": "three", "b.parquet": "junk"}))
    assert "Cannot unpack" in mill.refusal()
    for _ in range(2):
        built = mill.build('[validate]\non_bad_file = "skip"')
        assert built.column("text") == ["one", "two", "three"]
        skipped = built.manifest.sources[0].skipped
        assert sorted(skipped) == ["cut.txt.gz", "junk.jsonl", "some.tar/b.parquet"]
        assert skipped["junk.jsonl"] == "broken: 2 of its 3 rows are rejects"
        (mill.data / "good.txt").touch()
    assert "nowhere" in mill.refusal('[[source]]\npath = "nowhere"\non_bad_file = "skip"')
