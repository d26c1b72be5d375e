"""Leases: objects in a corpus's store by which a running process tells `gc` what it still needs."""

from corpusmill.lease.builds import Lease
from corpusmill.lease.readers import ReadLease

__all__ = ["Lease", "ReadLease"]
