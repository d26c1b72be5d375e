import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import hf_xet
import pytest
from huggingface_hub import constants

import corpusmill
from corpusmill import UnavailableError, UsageError
from corpusmill.write.tokens.settings import Tokenize
from corpusmill.write.tokens.tokenizer import Tokenizer
from hub import Hub
from mill import jsonl, prose
from website import Fault

ROWS = [{"id": n, "text": " ".join(prose(n, 20))} for n in range(300)]
BODY = jsonl(ROWS).encode()
TOKEN = "hf_hush"


@pytest.fixture
def hub(site, tmp_path, monkeypatch):
    """The user's own hub, with `site` as its CDN."""
    with Hub(site) as hub:
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        hub.commit({"train.jsonl": BODY})
        yield hub


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr("time.sleep", (seconds := []).append)
    return seconds


def source(path="", more=""):
    return f'[[source]]\npath = "hf://datasets/org/set{path}"\n{more}'


def one_row(text):
    return jsonl([{"text": text}]).encode()


def copies_of(content, folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.read_bytes() == content]


def test_a_dataset_is_read_at_one_commit_and_only_its_changes_come_again(mill, hub):
    files = {"README.md": b"#", "data/train 0.jsonl": BODY, "data/validation.jsonl": one_row("a")}
    hub.commit(files)
    assert mill.build(source()).corpus.splits == {"train": 300, "dev": 1}
    hub.commit(files | {"data/validation.jsonl": one_row("b")})
    assert mill.build(source("@main/data/*.jsonl")).column("text", "dev") == ["b"]
    assert mill.build(source("/data/train 0.jsonl")).rows() == ROWS
    assert sum("/resolve/" in path for path, _ in hub.requests) == 3
    assert len(copies_of(BODY, mill.folder)) == 1
    assert "needs HF_TOKEN" in mill.refusal(source("-other"))
    assert "has no file to read" in mill.refusal(source("/missing"))


@pytest.mark.parametrize(
    ("path", "read"),
    [
        ("/en", ["en/a", "en/x/b"]),
        ("/en/", ["en/a", "en/x/b"]),
        ("/e*/**/b.jsonl", ["en/x/b", "en.raw/b"]),
        ("/en/*/b.jsonl", ["en/x/b"]),
        ("/top.jsonl", ["top"]),
        ("/t*.jsonl", ["top"]),
    ],
)
def test_only_the_folders_that_a_path_can_match_are_listed(mill, hub, path, read):
    names = ["top", "en/a", "en/x/b", "en.raw/b", *(f"de/{n}" for n in range(9))]
    hub.commit({f"{name}.jsonl": one_row(name) for name in names})
    assert mill.build(source(path)).column("text") == read
    assert not [name for name in hub.listed if name.startswith("de/")]


@pytest.mark.parametrize("request_kind", ["/revision/", "/tree/", "/paths-info/", "/resolve/"])
def test_a_rate_limit_is_waited_out_for_every_kind_of_request(mill, hub, waits, request_kind):
    hub.refusals[request_kind] = [Fault(429, {"RateLimit": '"api";r=0;t=55'})]
    assert mill.build(source("/train.jsonl")).rows() == ROWS
    assert 55 <= waits[0] <= 56


@pytest.mark.parametrize("request_kind", ["/tree/", "/resolve/"])
def test_a_hub_that_asks_for_hours_is_not_waited_for(mill, hub, waits, request_kind):
    hub.refusals[request_kind] = [Fault(429, {"Retry-After": "7200"})]
    assert "It asks for a wait of 7,200 s" in mill.refusal(source(), UnavailableError)


def test_a_listing_that_never_comes_is_asked_for_again(mill, hub, monkeypatch):
    monkeypatch.setattr("corpusmill.ingest.sources.remote.web.TIMEOUT", (10, 0.3))
    hub.refusals["/tree/"] = [Fault(403, until=(over := threading.Event()))]
    assert mill.build(source()).rows() == ROWS
    over.set()


def test_the_token_outranks_netrc_and_goes_to_the_hub_alone(mill, hub, monkeypatch):
    (mill.folder / "netrc").write_text("default login me password other")
    monkeypatch.setenv("NETRC", str(mill.folder / "netrc"))
    renamed = {"Location": "/datasets/org/set/resolve/main/train.jsonl"}
    hub.refusals["/resolve/"] = [Fault(307, renamed)]
    assert mill.build(source()).rows() == ROWS
    assert {authorization for _, authorization in hub.requests} == {f"Bearer {TOKEN}"}
    assert hub.cdn.gets and TOKEN not in str(hub.cdn.gets)


@pytest.mark.parametrize(("login", "sent"), [("", None), ("me:hush@", "Basic bWU6aHVzaA==")])
def test_a_mirror_gets_its_own_password_and_never_the_token(mill, hub, waits, caplog, login, sent):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.INFO, "huggingface_hub")
    with Hub(hub.cdn) as mirror:
        mirror.commit({"train.jsonl": BODY, "dev.jsonl": one_row("a")})
        mirror.faults = [Fault(cut=3)]
        address = mirror.url.replace("//", f"//{login}")
        assert mill.build(source(more=f'mirror = "{address}"')).rows() == ROWS
    assert {authorization for _, authorization in mirror.requests} == {sent}
    assert not hub.requests
    assert "hush" not in caplog.text


def test_a_later_build_resumes_a_download(mill, hub, waits, monkeypatch):
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1000)
    hub.cdn.faults = [Fault(cut=9000), Fault(403)]
    assert "HTTP 403" in mill.refusal(source())
    hub.cdn.sent = 0
    assert mill.build(source()).rows() == ROWS
    assert hub.cdn.sent == len(BODY) - 9000


def test_racing_builds_download_once(mill, hub):
    hub.cdn.faults = [Fault(until=(both_listed := threading.Event()), cut=0)]
    with ThreadPoolExecutor(2) as pool:
        recipe = mill.recipe(source())
        builds = [pool.submit(corpusmill.build, recipe, store=mill.store, name=n) for n in "ab"]
        while sum("/tree/" in path for path, _ in hub.requests) < 2:
            both_listed.wait(0.01)
        both_listed.set()
    assert [build.result().counts.published for build in builds] == [300, 300]
    assert hub.cdn.sent == len(BODY)


def test_a_file_too_large_for_http_comes_by_xet(mill, hub, monkeypatch):
    monkeypatch.setattr(constants, "MAX_HTTP_DOWNLOAD_SIZE", len(BODY) - 1)
    original = mill.write("train.jsonl", BODY)
    hub.xet_hashes["train.jsonl"] = hf_xet.hash_files([str(original)])[0].hash
    original.unlink()
    assert mill.build(source()).rows() == ROWS
    assert [path for path, _ in hub.cdn.gets] == ["/xorb"]
    assert len(copies_of(BODY, mill.folder)) == 1


def test_a_recipe_on_the_hub_is_named_by_its_web_address(hub):
    with pytest.raises(UsageError, match="Use its https:// address"):
        corpusmill.build("hf://datasets/org/set/recipe.toml")


@pytest.fixture
def model(hub):
    """A tokenizer whose end token only its tokenizer_config.json names."""
    vocabulary = {"type": "WordLevel", "vocab": {"</s>": 0, "<end>": 1}, "unk_token": "</s>"}
    content = {"version": "1.0", "added_tokens": [], "model": vocabulary}
    config = {"eos_token": "<end>"}
    files = {"tokenizer.json": content, "tokenizer_config.json": config}
    hub.commit({name: json.dumps(each).encode() for name, each in files.items()})
    return Tokenize(tokenizer="org/set")


def test_a_tokenizer_survives_a_failed_download(hub, model, waits):
    hub.refusals["GET /org/set/resolve/main/tokenizer.json"] = [Fault(503)]
    assert Tokenizer(model).eos == 1


def test_a_rate_limit_is_not_taken_for_a_tokenizer_without_a_config(hub, model, waits):
    hub.refusals["tokenizer_config.json"] = [Fault(429)] * 99
    with pytest.raises(UnavailableError, match=r"tokenizer_config\.json: HTTP 429"):
        Tokenizer(model)
