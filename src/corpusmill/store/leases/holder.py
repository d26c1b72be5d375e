"""Name the process that holds a lease, and tell whether it has died."""

import hashlib
import os
import re
import uuid
from contextlib import suppress
from pathlib import Path

LIFE = 120.0
"""Seconds that a lease lasts unless it is renewed."""

_HOLDER = re.compile(r"(?P<machine>[0-9a-f]{16})-(?P<process>[0-9]{1,9})-[0-9a-f]{32}$")


def new_holder() -> str:
    """A unique name that tells this machine and process. A lease's key ends with it."""
    return f"{_machine() or 'unknown'}-{os.getpid()}-{uuid.uuid4().hex}"


def has_died(key: str) -> bool:
    """Whether a lease's holder is known to have ended. Only its own machine can know that."""
    holder = _HOLDER.search(key)
    if not holder or holder["machine"] != _machine():
        return False
    try:
        os.kill(int(holder["process"]), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass  # It is another user's, and alive.
    return False


def _machine() -> str | None:
    """What two processes share if their ids mean the same. None where that is not known."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        namespace = Path("/proc/self/ns/pid").stat().st_ino
        return hashlib.sha256(f"{boot}/{namespace}".encode()).hexdigest()[:16]
    return None
