import gzip
import pkgutil
import shutil
import tempfile
from pathlib import Path

import grimp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusmill
from corpusmill.history.gc import collect
from corpusmill.store import commit
from corpusmill.work import keys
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


@settings(quick, max_examples=15)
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


def curated_page(number, seed, start):
    text = " ".join(prose(seed, 120)[start:]) + f"\nＭail ann{seed}@example.org\nShare this"
    return {"id": number, "url": f"https://site{number % 3}.example/{number}", "text": text}


curated_files = st.tuples(
    st.sampled_from(["a.jsonl", "b.jsonl", "dev.jsonl"]),
    st.lists(
        st.tuples(st.integers(0, 9), st.integers(0, 3), st.sampled_from([0, 2, 90])), max_size=6
    ),
)
curations = st.lists(
    st.sampled_from(
        [
            '[[filter]]\nwhere = "id % 4 != 1"',
            '[[filter]]\nrules = "gopher_quality"\nmin_stop_words = false',
            '[[filter]]\nrules = "c4"\nterminal_punctuation = false\nmin_sentences = 1',
            "[[edit]]\nmask = true",
            '[[edit]]\nnormalize = "NFKC"',
            "[[edit]]\nboilerplate = 3",
            "[split]\ndev = 0.3",
        ]
    ),
    unique=True,
    max_size=4,
)


@settings(quick, max_examples=12)
@given(
    st.lists(
        st.tuples(curated_files, curations, st.sets(st.integers(0, 9), max_size=2)),
        min_size=2,
        max_size=4,
    )
)
def test_a_refresh_equals_a_build_from_scratch_as_the_curation_changes(small_parts, days):
    """From scratch means with no cached work. Takedowns rightly go by the earlier versions too."""
    with tempfile.TemporaryDirectory() as folder:
        mill = Mill(Path(folder))
        mill.write("base.jsonl", [curated_page(100 + 4 * n, 50 + n, 0) for n in range(4)])
        for day, ((name, pages_of_file), tables, listed) in enumerate(days):
            mill.write(name, [curated_page(*page) for page in pages_of_file])
            takedown = [f"[takedown]\nids = {sorted(listed)}"] if listed else []
            recipe = "\n".join(["[dedup]\nmax_leak_rate = 1", *tables, *takedown])
            elsewhere = mill.folder / f"store{day}"
            if day:
                shutil.copytree(mill.store, elsewhere, ignore=shutil.ignore_patterns("work"))
            fresh = mill.build(recipe, store=elsewhere, accept_changes=True)
            refreshed = mill.build(recipe, accept_changes=True)
            assert commit.content(refreshed.manifest) == commit.content(fresh.manifest)
            collect(refreshed.corpus.store, None, None, apply=True)


CURATED = (
    '[edit]\nboilerplate = 2\n[takedown]\nids = 0\n[[filter]]\nwhere = "id != 5"\n'
    'sources = "a.jsonl"\n[[filter]]\nkeep_languages = "und"\nsources = "b.jsonl"\n[dedup]\n'
)


@pytest.fixture
def two_sources(mill):
    mill.write("a.jsonl", [curated_page(n, n // 2, n % 2) for n in range(6)])
    mill.write("b.jsonl", [curated_page(9, 9, 0) | {"id": 9.5}])
    return '[[source]]\npath = "data/a.jsonl"\n[[source]]\npath = "data/b.jsonl"\n' + CURATED


@pytest.mark.parametrize(
    ("changed", "redone"),
    [
        ("cli", ""),
        ("reader", ""),
        ("insight", ""),
        ("flows", ""),
        ("duckdb", "a"),
        ("pycld2", "b"),
        ("curate", "ab"),
        ("pyarrow", "ab"),
    ],
)
def test_a_change_to_code_redoes_only_the_work_that_runs_it(
    mill, two_sources, parsed, monkeypatch, changed, redone
):
    built = mill.build(two_sources)
    parsed.clear()
    for place in (
        "work.keys.package_digest",
        "work.keys.library_version",
        "curate.step.library_version",
    ):
        real = pkgutil.resolve_name(f"corpusmill.{place}")
        monkeypatch.setattr(
            f"corpusmill.{place}", lambda name, real=real: real(name) + "+" * (name == changed)
        )
    assert mill.build(two_sources).manifest == built.manifest
    assert {file[0] for file in parsed} == set(redone)


@pytest.mark.parametrize("is_large", [False, True])
def test_gc_keeps_all_the_work_that_the_next_refresh_needs(
    mill, two_sources, parsed, monkeypatch, is_large
):
    monkeypatch.setattr("corpusmill.ingest.sample.is_large", lambda _: is_large)
    store = mill.build(two_sources).corpus.store
    assert not collect(store, None, None, apply=True).work
    parsed.clear()
    assert mill.build(two_sources + "max_leak_rate = 0.9").manifest.version == 2
    assert not parsed


def test_a_stages_key_covers_the_packages_that_its_code_imports():
    graph = grimp.build_graph("corpusmill", cache_dir=None)
    entry_points = {
        "inputs": "ingest.sources.unpack",
        "validate": "validate.part",
        "dedup": "dedup.verify",
    }
    neutral = {"errors", "manifest", "store", *keys.SHARED.packages}
    for kind, module in entry_points.items():
        imported = {
            name.split(".")[1] for name in graph.find_upstream_modules(f"corpusmill.{module}")
        }
        assert imported - neutral <= set(keys.STAGES[kind].packages)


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
