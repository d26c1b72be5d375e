"""Leases: objects in a corpus's store by which a running process tells `gc` what it still needs."""

from corpusmill.store.leases.builds import Lease
from corpusmill.store.leases.readers import ReadLease

__all__ = ["Lease", "ReadLease"]
