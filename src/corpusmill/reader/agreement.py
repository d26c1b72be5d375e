"""Bring all ranks of a job to one version, even if a refresh lands while they start.

Ranks may not have a way to talk yet, so they meet in the store. The first to open a corpus writes
a numbered note of the newest version, with put-if-absent, and the others follow the latest note. A
launcher's settings are often the same from job to job. So a note counts only if it is younger than
this rank's launcher, and each rank follows it once: a second comer belongs to a new job.
"""

import hashlib
import json
import os
import socket
import time
from contextlib import suppress

from corpusmill.errors import StoreError, UsageError
from corpusmill.reader.ranks import launched_as
from corpusmill.store import Store, open_store
from corpusmill.store.versions import read_manifest

LONGEST_START = 600
"""Seconds by which one rank's process may start after another has opened the corpus."""

CLOCK_SLACK = 10

_JOB_VARIABLES = (
    "MASTER_ADDR",
    "MASTER_PORT",
    "TORCHELASTIC_RUN_ID",
    "TORCHELASTIC_RESTART_COUNT",
    "PADDLE_MASTER",
    "PADDLE_TRAINER_ENDPOINTS",
    "SLURM_JOB_ID",
)

_agreed: dict[tuple[str, str], int] = {}


def version_for_job(store: Store, tag: str, newest: int) -> int:
    """Return the version that the first rank of this job chose.

    `newest` is what the name and tag mean now, which is the answer outside of a job.
    """
    rank, size = 0, 1
    with suppress(UsageError):  # `stream` says so, unless it is given its rank
        rank, size = launched_as()
    if size == 1:
        return newest
    one_machine = str(size) in map(os.environ.get, ("LOCAL_WORLD_SIZE", "PADDLE_LOCAL_SIZE"))
    host = socket.gethostname() if one_machine else False
    identity = [tag, size, host, *map(os.environ.get, _JOB_VARIABLES)]
    job = hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
    if (key := (store.url(), job)) not in _agreed:
        _agreed[key] = _agree(store, job, rank, newest, one_machine)
    return _agreed[key]


def _agree(store: Store, job: str, rank: int, newest: int, one_machine: bool) -> int:
    import platformdirs
    import psutil

    process = psutil.Process()
    launched = (process.parent() or process).create_time()
    since = max(launched, process.create_time() - LONGEST_START)
    stores = [store]
    if one_machine:
        name = hashlib.sha256(store.url().encode()).hexdigest()[:24]
        local = platformdirs.user_cache_path("corpusmill") / "jobs" / name
        stores.insert(0, open_store(str(local)))
    for each in stores:
        with suppress(StoreError):
            return _follow_or_write_note(each, f"work/jobs/{job}", rank, newest, since)
    # Launchers wait for each other before they start ranks, so every rank sees an older version.
    if newest > 1 and read_manifest(store, newest).created.timestamp() > since - CLOCK_SLACK:
        raise StoreError(
            f"{store.url()}@{newest} was published while this job started, and the ranks cannot "
            "write to the store to agree on a version. Start the job again, or name a version."
        )
    return newest


def _follow_or_write_note(store: Store, folder: str, rank: int, newest: int, since: float) -> int:
    while True:
        number = max((int(name) for name in store.names(folder) if name.isdecimal()), default=0)
        if number:
            note = json.loads(store.get(f"{folder}/{number}"))
            if note["time"] >= since and _claim(store, f"{folder}/ranks/{number}-{rank}"):
                return int(note["version"])
        note = {"version": newest, "time": max(time.time(), since)}
        store.create(f"{folder}/{number + 1}", json.dumps(note).encode())


def _claim(store: Store, key: str) -> bool:
    token = os.urandom(8).hex().encode()
    # A retried PUT can collide with its own first attempt.
    return store.create(key, token) or store.get(key) == token
