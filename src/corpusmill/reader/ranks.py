"""Which of a job's processes this is."""

import os
import sys
from typing import Any

from corpusmill.errors import UsageError
from corpusmill.reader.arguments import whole_number

_VARIABLES = (("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"), ("RANK", "WORLD_SIZE"))


def launched_as() -> tuple[int, int]:
    """The rank and world size that Paddle's launcher, torchrun or PyTorch's own group gives."""
    for rank, size in _VARIABLES:
        values = os.environ.get(rank, ""), os.environ.get(size, "")
        if values[1] != "1" and values not in (("", ""), ("0", "")):
            if not all(map(str.isdecimal, values)) or int(values[0]) >= int(values[1]):
                raise UsageError(
                    f"{rank} is {values[0]!r} and {size} is {values[1]!r}, which name no rank. "
                    "Set both, or pass rank and world_size."
                )
            return int(values[0]), int(values[1])
    # Processes from torch.multiprocessing.spawn have no such variables.
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    return 0, 1


def _data_parallel_rank() -> tuple[int, int]:
    """The launcher's rank and world size, unless Paddle's fleet has split a model over processes.

    Those that hold parts of one model need the same batch, so they count as one rank.
    """
    launched = launched_as()
    fleet: Any = sys.modules.get("paddle.distributed.fleet")
    try:
        groups = fleet.get_hybrid_communicate_group()
        shards = groups.get_sharding_parallel_world_size()
    except (AttributeError, AssertionError):
        return launched  # fleet is not imported, or not initialised.
    rank = groups.get_data_parallel_rank() * shards + groups.get_sharding_parallel_rank()
    world_size = groups.get_data_parallel_world_size() * shards
    return (rank, world_size) if world_size < launched[1] else launched


def resolve_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """A stream's rank and world size: those that it was given, or else the job's."""
    if rank is None and world_size is None:
        return _data_parallel_rank()
    if world_size is None or (rank is None and world_size != 1):
        raise UsageError("Pass both rank and world_size, or neither to take the launcher's.")
    rank = whole_number("rank", rank or 0, least=0)
    world_size = whole_number("world_size", world_size, least=1)
    if rank >= world_size:
        raise UsageError(f"rank is {rank}, but must be below the world_size of {world_size}.")
    return rank, world_size
