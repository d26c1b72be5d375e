import gzip
import hashlib
import logging
import os
import signal
import ssl
import subprocess
import sys
import threading
import time

import boto3
import pytest
import trustme

import corpusmill
from corpusmill import UnavailableError, UsageError
from mill import jsonl, prose
from servers import free_ports
from website import Fault, Site

ROWS = [{"id": n, "text": " ".join(prose(n, 20))} for n in range(300)]
BODY = jsonl(ROWS).encode()
OTHER = BODY.replace(b"w", b"v")
LINE_END = BODY.index(b"\n", 9000) + 1


def source(url, more=""):
    return f'[[source]]\npath = "{url}"\n{more}'


def test_a_file_is_downloaded_once_until_it_changes(mill, site):
    recipe = source(site.put("train set.jsonl", BODY).replace(" ", "%20"))
    assert mill.build(recipe).column("_file")[0] == "train set.jsonl"
    assert mill.build(recipe).rows() == ROWS
    assert len(site.gets) == 1
    site.put("train set.jsonl", OTHER)
    assert mill.build(recipe).column("text")[0].startswith("v")


@pytest.mark.parametrize("trait", ["no validator", "no HEAD", "changed within the second"])
def test_a_change_is_noticed_however_little_the_server_says(mill, site, trait):
    site.allows_head = trait != "no HEAD"
    if trait != "no HEAD":
        site.headers = {"ETag": None}
    if trait == "changed within the second":
        site.headers["Last-Modified"] = "Fri, 01 Jan 2100 00:00:00 GMT"
    recipe = source(site.put("a.jsonl", BODY))
    assert mill.build(recipe).rows() == ROWS
    site.put("a.jsonl", OTHER)
    assert mill.build(recipe).column("text")[0].startswith("v")


def test_transient_faults_are_retried_when_the_server_says(mill, site, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    site.faults = [Fault(500), Fault(429, {"Retry-After": "7"}), Fault(503)]
    assert mill.build(source(site.put("a.jsonl", BODY))).rows() == ROWS
    assert waits[0] < waits[2] < waits[1] == 7


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [
        ('"api";r=0;t=55', 55, 56),
        ('"day";r=9;t=999, "api";r=0;t=5', 5, 6),
        ('"api";r=3;t=55', 0, 1),
    ],
)
def test_a_spent_rate_limit_is_waited_out(mill, site, monkeypatch, header, least, most):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    site.faults = [Fault(429, {"RateLimit": header})]
    assert mill.build(source(site.put("a.jsonl", BODY))).rows() == ROWS
    assert least <= waits[0] <= most


def test_a_server_that_asks_for_hours_is_not_waited_for(mill, site):
    site.faults = [Fault(503, {"Retry-After": "7200"})]
    message = mill.refusal(source(site.put("a.jsonl", BODY)), UnavailableError)
    assert "(attempts: 1). It asks for a wait of 7,200 s." in message


@pytest.fixture
def tls_site(site, tmp_path, monkeypatch):
    """A server with a certificate from a private authority, which the build trusts."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Site(context) as secured:
        yield secured


def test_a_dropped_tls_handshake_is_retried_and_the_download_goes_on(mill, tls_site):
    tls_site.faults = [Fault(cut=LINE_END)]
    tls_site.drops = [True, False, False, True]  # before the HEAD, and before the second GET
    assert mill.build(source(tls_site.put("a.jsonl", BODY))).rows() == ROWS
    assert (tls_site.drops, tls_site.sent) == ([], len(BODY))


def test_a_certificate_that_does_not_verify_is_final(mill, tls_site):
    trustme.CA().cert_pem.write_to_path(mill.folder / "ca.pem")
    tls_site.drops = [False, False]
    message = mill.refusal(source(tls_site.put("a.jsonl", BODY)))
    assert "certificate does not verify" in message and "REQUESTS_CA_BUNDLE" in message
    assert tls_site.drops == [False], "one attempt"


@pytest.mark.parametrize("fault", ["expired signature", "outage", "login page"])
def test_a_partial_download_outlives_a_failed_build(mill, site, fault):
    page = b"<!DOCTYPE html><p>Sign in to this network"
    site.faults = {
        "expired signature": [Fault(cut=LINE_END), Fault(403), Fault(403)],
        "outage": [Fault(cut=LINE_END)] + [Fault(503)] * 5,
        "login page": [Fault(cut=LINE_END, then=page)],
    }[fault]
    recipe = source(site.put("a.jsonl", BODY))
    mill.refusal(recipe, corpusmill.CorpusmillError)
    site.put("a.jsonl", BODY)
    site.sent = 0
    assert mill.build(recipe).rows() == ROWS
    assert site.sent == len(BODY) - LINE_END


def test_a_urls_own_password_outranks_netrc_and_stays_on_its_host(mill, site, monkeypatch):
    (mill.folder / "netrc").write_text("default login other password other")
    monkeypatch.setenv("NETRC", str(mill.folder / "netrc"))
    url = site.put("a.jsonl", BODY).replace("//", "//me:pw@")
    with Site() as elsewhere:
        site.faults = [
            Fault(302, {"Location": "/moved.jsonl"}),
            Fault(302, {"Location": elsewhere.put("a.jsonl", BODY)}),
        ]
        assert mill.build(source(url)).rows() == ROWS
    own = "Basic bWU6cHc="
    assert [headers["Authorization"] for _, headers in site.gets] == [own, own]
    assert own not in str(elsewhere.gets)


def test_a_server_that_stays_down_is_named(mill, site):
    site.faults = [Fault(503)] * 9
    assert "a.jsonl: HTTP 503 (attempts: 6)" in mill.refusal(
        source(site.put("a.jsonl", BODY)), UnavailableError
    )
    closed = f"http://127.0.0.1:{free_ports(1)[0]}/a.jsonl"
    assert "Connection refused" in mill.refusal(source(closed), UnavailableError)


def test_a_missing_file_is_not_retried(mill, site):
    assert "HTTP 404" in mill.refusal(source(f"{site.url}/a.jsonl"))
    assert len(site.gets) == 1


@pytest.mark.parametrize(
    "headers", [{}, {"ETag": None, "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}]
)
def test_a_cut_body_is_resumed_for_as_long_as_it_gains(mill, site, headers):
    site.headers, site.faults = headers, [Fault(cut=1000)] * 20
    assert mill.build(source(site.put("a.jsonl", BODY))).rows() == ROWS
    assert site.sent == len(BODY)


@pytest.mark.parametrize("checks_if_range", [True, False])
def test_a_file_that_changes_during_a_download_is_not_spliced(mill, site, checks_if_range):
    site.checks_if_range, site.faults = checks_if_range, [Fault(cut=LINE_END, then=OTHER)]
    assert {text[0] for text in mill.build(source(site.put("a.jsonl", BODY))).column("text")} == {
        "v"
    }


def test_without_a_strong_validator_nothing_is_resumed(mill, site):
    site.headers, site.faults = {"ETag": 'W/"1"'}, [Fault(cut=LINE_END)]
    assert mill.build(source(site.put("a.jsonl", BODY))).rows() == ROWS
    assert not any("Range" in headers for _, headers in site.gets)


def test_a_body_of_no_stated_length_is_not_taken_on_trust(mill, site):
    site.headers, site.faults = {"Content-Length": None}, [Fault(cut=LINE_END)]
    assert mill.build(source(site.put("a.jsonl", BODY))).rows() == ROWS


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_gzip_encoded_reply_is_unpacked_once(mill, site, name):
    site.headers = {"Content-Encoding": "gzip"}
    assert mill.build(source(site.put(name, gzip.compress(BODY)))).rows() == ROWS


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.tar.gz"])
@pytest.mark.parametrize(
    "page", ["\n<!DOCTYPE html>\n<p>Sign in", '<?xml version="1.0"?>\n<Error><Code>Denied']
)
def test_an_error_page_is_not_data(mill, site, name, page):
    assert "gave a web page" in mill.refusal(source(site.put(name, page)))


@pytest.mark.parametrize("algorithm", ["sha256", "md5"])
def test_a_checksum_is_checked_and_spares_every_later_request(mill, site, algorithm):
    digest = hashlib.new(algorithm, BODY).hexdigest()
    recipe = source(site.put("a.jsonl", OTHER), f'{algorithm} = "{digest.upper()}"')
    assert f"but should have {digest}" in mill.refusal(recipe)
    site.put("a.jsonl", BODY)
    assert mill.build(recipe).rows() == ROWS
    site.files.clear()
    assert mill.build(recipe).rows() == ROWS


def test_each_source_has_its_checksum_checked_though_they_share_a_url(mill, site):
    url = site.put("a.jsonl", BODY)
    assert "but should have" in mill.refusal(source(url, f'md5 = "{"0" * 32}"\n') + source(url))


def test_a_cached_file_that_has_rotted_is_downloaded_again(mill, site):
    recipe = source(site.put("a.jsonl", BODY), f'md5 = "{hashlib.md5(BODY).hexdigest()}"')
    mill.build(recipe)
    (cached,) = mill.folder.glob("cache/**/*.whole")
    cached.write_bytes(OTHER)
    assert mill.build(recipe).rows() == ROWS


def test_local_files_take_checksums_too(mill):
    mill.write("a.jsonl", BODY)
    mill.write("b.jsonl", OTHER)
    digest = hashlib.md5(BODY).hexdigest()
    assert "but one `md5`" in mill.refusal(f'md5 = "{digest}"', UsageError)
    assert "b.jsonl has the md5" in mill.refusal(f'md5 = {{ "b.jsonl" = "{digest}" }}')
    assert mill.build(f'md5 = {{ "a.jsonl" = "{digest}" }}').counts.published == 600


def test_a_mirror_stands_in_for_a_url_or_a_folder(mill, site):
    site.put("copy/a.jsonl", BODY)
    for path in ("a.jsonl", "https://127.0.0.1:9/far/a.jsonl"):
        assert mill.build(source(path, f'mirror = "{site.url}/copy"')).rows() == ROWS


def test_credentials_reach_no_manifest_message_log_or_file(mill, site, caplog):
    caplog.set_level(logging.INFO)
    url = site.put("a.jsonl", BODY).replace("//", "//me:hush1@") + "?X-Amz-Signature=hush2"
    site.faults = [Fault(503), Fault(cut=10)]
    manifest = mill.build(source(url)).manifest
    assert manifest.recipe["source"][0]["path"] == f"{site.url}/a.jsonl"
    assert site.gets[-1][0].endswith("hush2")
    assert "Authorization" in site.gets[-1][1]
    seen = [manifest.model_dump_json(), mill.refusal(source(url.replace("a.jsonl", "b.jsonl")))]
    closed = url.replace(str(site.server_port), str(free_ports(1)[0]))
    seen += [mill.refusal(source(closed), UnavailableError), caplog.text]
    seen += [
        f"{path} {path.read_bytes()}" for path in mill.folder.glob("cache/**/*.*") if path.is_file()
    ]
    assert "hush" not in "".join(seen)


def start_build(mill, url):
    command = [sys.executable, "-m", "corpusmill", "build", url, "--store", mill.store]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def test_eight_ranks_on_a_cold_cache_download_once_and_publish_one_version(mill, site):
    site.faults = [Fault(cut=LINE_END, until=(all_wait := threading.Event()))]
    ranks = [start_build(mill, site.put("a.jsonl", BODY)) for _ in range(8)]
    assert all("Found" in rank.stderr.readline() for rank in ranks)
    all_wait.set()
    assert [(rank.communicate(timeout=120), rank.returncode)[1] for rank in ranks] == [0] * 8
    assert site.sent == len(BODY)
    corpus = corpusmill.open(mill.store / "a")
    assert (corpus.version, corpus.splits) == (1, {"train": 300})


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_another_build_takes_over_from_one_that_is_killed_or_frozen(mill, site, monkeypatch, fate):
    monkeypatch.setattr("corpusmill.ingest.sources.locking.PATIENCE", 0.5)
    site.faults = [Fault(cut=LINE_END, until=(over := threading.Event()))]
    first = start_build(mill, url := site.put("a.jsonl", BODY))
    try:
        while not any(path.stat().st_size for path in mill.folder.glob("cache/**/draft")):
            assert first.poll() is None
            time.sleep(0.02)
        os.kill(first.pid, fate)
        assert mill.build(source(url)).rows() == ROWS
        assert site.sent == len(BODY) + LINE_END * (fate == signal.SIGSTOP)
    finally:
        first.kill()
        first.communicate()
        over.set()


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("raw/a.jsonl", ["a.jsonl"]),
        ("raw", ["a.jsonl", "b c.jsonl.gz", "x/c.jsonl"]),
        ("raw/", ["a.jsonl", "b c.jsonl.gz", "x/c.jsonl"]),
        ("raw/*.jsonl", ["a.jsonl"]),
        ("**/c.jsonl", ["raw/x/c.jsonl"]),
    ],
)
def test_an_s3_source_is_a_key_a_prefix_or_a_glob(mill, site, s3, path, files):
    client = boto3.Session().client("s3")
    for key in (
        "raw/a.jsonl",
        "raw/b c.jsonl.gz",
        "raw/x/c.jsonl",
        "raw2/d.jsonl",
        "raw/a.jsonl.md",
    ):
        body = jsonl([{"text": key}]).encode()
        client.put_object(
            Bucket=s3[5:], Key=key, Body=gzip.compress(body) if ".gz" in key else body
        )
    assert mill.build(source(f"{s3}/{path}")).column("_file") == files


def test_a_bucket_can_be_source_and_store_and_its_changes_are_noticed(site, s3):
    client = boto3.Session().client("s3")
    versions = []
    for body in (BODY, BODY, OTHER):
        client.put_object(Bucket=s3[5:], Key="a.jsonl", Body=body)
        manifest = corpusmill.build(s3, store=s3, name="corpus")
        versions.append((manifest.version, manifest.counts.read))
    assert versions == [(1, 300), (1, 300), (2, 300)]
