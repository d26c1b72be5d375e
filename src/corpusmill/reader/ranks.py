"""Which of a job's processes this is."""

import os
import sys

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


def resolve_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is None and world_size is None:
        return launched_as()
    if world_size is None or (rank is None and world_size != 1):
        raise UsageError("Pass both rank and world_size, or neither to take the launcher's.")
    rank, world_size = whole_number("rank", rank or 0, 0), whole_number("world_size", world_size, 1)
    if rank >= world_size:
        raise UsageError(f"rank is {rank}, but must be below the world_size of {world_size}.")
    return rank, world_size
