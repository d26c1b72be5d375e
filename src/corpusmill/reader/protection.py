"""Keep `gc` from the versions that a stream reads."""

from collections.abc import Iterable

from corpusmill.reader.plan import Source
from corpusmill.store.leases import ReadLease


class Protection:
    """A reader's lease on each source's version. Dropping the last reference closes them."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._leases = [ReadLease(source.store, source.version) for source in sources]

    def __del__(self) -> None:
        self.close()

    def start(self) -> None:
        """Have the leases written in the background, unless this process holds them already."""
        for lease in self._leases:
            lease.start()

    def confirm(self) -> None:
        """Wait until they are written. Raises `NotFoundError` if `gc` came first."""
        for lease in self._leases:
            lease.confirm()

    def close(self) -> None:
        """Give the leases up, until the next `start`."""
        for lease in self._leases:
            lease.close()
