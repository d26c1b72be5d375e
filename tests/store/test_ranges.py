"""Ranged reads from S3 stay on the fast path wherever boto3 works."""

import multiprocessing
import secrets
import shutil
import socket
from pathlib import Path

import boto3
import pytest

from corpusmill import NotFoundError, StoreError
from corpusmill.store import open_store
from proxy import Proxy, s3_error
from servers import minio_with_tls

DATA = bytes(range(256))
KEY = "data/a b+语"
REGION = "eu-west-2"


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory):
    if not shutil.which("minio"):
        pytest.skip("needs MinIO")
    with minio_with_tls(tmp_path_factory.mktemp("tls"), REGION) as settings:
        yield settings


@pytest.fixture
def tls(tls_server, monkeypatch):
    """The URL of a bucket that holds DATA, on a server with a private CA outside us-east-1."""
    for name, value in tls_server.items():
        monkeypatch.setenv(name, value)
    bucket = f"test-{secrets.token_hex(6)}"
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket=bucket, CreateBucketConfiguration={"LocationConstraint": REGION})
    client.put_object(Bucket=bucket, Key=KEY, Body=DATA)
    return f"s3://{bucket}"


def reads_by_boto3(store, count=20):
    """Read that many ranges, and return how many of them boto3 made."""
    calls = []
    store.client.meta.events.register("before-call.s3.GetObject", lambda **_: calls.append(1))
    for start in range(count):
        assert store.get(KEY, (start, start + 9)) == DATA[start : start + 9]
    return len(calls)


@pytest.mark.parametrize("setting", ["AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "config file"])
def test_a_private_ca_is_trusted_however_boto3_is_told_of_it(tls, tls_server, monkeypatch, setting):
    bundle = tls_server["AWS_CA_BUNDLE"]
    monkeypatch.delenv("AWS_CA_BUNDLE")
    if setting == "config file":
        config = Path(bundle).with_name("config")
        config.write_text(f"[default]\nca_bundle = {bundle}\n")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    else:
        monkeypatch.setenv(setting, bundle)
    assert reads_by_boto3(open_store(tls)) == 1


def test_an_unknown_ca_is_refused_with_the_way_out(tls, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    monkeypatch.delenv("AWS_CA_BUNDLE")
    monkeypatch.setenv("AWS_SDK_UA_APP_ID", "a client of its own")
    with pytest.raises(StoreError, match="set AWS_CA_BUNDLE"):
        open_store(tls).get(KEY, (0, 9))


@pytest.mark.parametrize("configured", ["us-east-1", "ap-south-1"])
def test_a_bucket_may_be_in_another_region_than_the_configured(tls, monkeypatch, configured):
    monkeypatch.setenv("AWS_DEFAULT_REGION", configured)
    assert reads_by_boto3(open_store(tls)) == 1


def test_a_corpus_is_built_and_streamed_over_tls_in_another_region(tls, mill, monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "ca-central-1")
    mill.write("a.txt", "one\ntwo\n")
    (batch,) = mill.build(store=tls).corpus.stream(batch_size=9, shuffle=False)
    assert batch["text"] == ["one", "two"]


def test_a_forked_worker_reads_after_its_parent_has(tls):
    def worker():
        assert reads_by_boto3(store) == 1

    store = open_store(tls)
    reads_by_boto3(store)
    child = multiprocessing.get_context("fork").Process(target=worker)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert reads_by_boto3(store) == 0


def test_a_signature_is_renewed_before_it_expires(tls, monkeypatch):
    monkeypatch.setattr("corpusmill.store.ranges.SIGNED_SECONDS", 0)
    assert reads_by_boto3(open_store(tls), count=3) == 3


def test_an_object_that_is_deleted_between_reads_is_named(tls):
    store = open_store(tls)
    reads_by_boto3(store)
    store.delete(KEY)
    with pytest.raises(NotFoundError, match="does not exist"):
        store.get(KEY, (0, 9))


def test_a_connection_that_was_closed_while_idle_is_replaced(s3):
    store = open_store(s3)
    store.put(KEY, DATA)
    reads_by_boto3(store)
    for connections in store._connected().ranges._idle.values():
        for connection in connections:
            connection.sock.shutdown(socket.SHUT_RDWR)
    assert reads_by_boto3(store) == 0


def test_direct_reads_that_keep_failing_are_reported_once_and_given_up(proxy, monkeypatch, caplog):
    url, proxy = proxy
    monkeypatch.setattr("corpusmill.store.ranges.MOST_FAILURES", 3)
    store = open_store(url)
    store.put(KEY, DATA)
    sent_by_boto3 = []
    store.client.meta.events.register("before-send", lambda **_: sent_by_boto3.append(1))
    proxy.answer = lambda *_: None if sent_by_boto3 and sent_by_boto3.pop() else s3_error(403, "No")
    proxy.requests.clear()
    assert reads_by_boto3(store) == 20
    assert len(proxy.requests) == 20 + 3
    assert caplog.text.count("keep failing (HTTP 403") == 1


def test_no_read_goes_round_an_http_proxy(s3, s3_server, monkeypatch, caplog):
    caplog.set_level("INFO", "corpusmill")
    open_store(s3).put(KEY, DATA)
    with Proxy(s3_server["AWS_ENDPOINT_URL"]) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "nothing.invalid")
        monkeypatch.setenv("AWS_SDK_UA_APP_ID", "proxied")
        reads_by_boto3(open_store(s3))
        assert len(proxy.requests) == 20
    assert caplog.text.count("behind an HTTP proxy") == 1


def test_a_conflicting_conditional_write_is_tried_again(proxy):
    url, proxy = proxy
    answers = [s3_error(409, "ConditionalRequestConflict")] * 2
    proxy.answer = lambda *_: answers.pop() if answers else None
    assert open_store(url).create(KEY, DATA)
    assert len(proxy.requests) == 3
