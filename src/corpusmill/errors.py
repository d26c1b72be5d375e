"""The failures that users are expected to meet. Each message says where, what, and what to do."""

TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)
"""HTTP's answers after which another attempt may do better."""


class CorpusmillError(Exception):
    """Base of every expected failure. The command line prints it without a traceback."""

    exit_code = 1


class UsageError(CorpusmillError, ValueError):
    """A wrong call or recipe."""

    exit_code = 2


class DataError(CorpusmillError):
    """The inputs cannot become a corpus. Trying again will not help."""


class BadFileError(DataError):
    """One file cannot be read at all."""

    def __init__(self, file: str, message: str) -> None:
        super().__init__(file, message)
        self.file = file

    def __str__(self) -> str:
        return str(self.args[1])


class StoreError(CorpusmillError):
    """A store cannot be read or written, or holds something damaged."""


class UnavailableError(StoreError):
    """A server stayed out of reach through all retries. Trying again later may help."""


class NotFoundError(StoreError):
    """No such corpus, version or object."""
