"""What a task needs of the machine that runs it."""

from typing import NamedTuple


class Resources(NamedTuple):
    """What a task needs beside one core. Ray runs it on a node that has this much to spare."""

    gpus: float = 0
    memory: int = 0
    """In bytes."""


ONE_CORE = Resources()
