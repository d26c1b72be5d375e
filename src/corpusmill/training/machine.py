"""The device, the other ranks, and the signal to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import paddle
from paddle import distributed

from corpusmill.errors import CorpusmillError, UsageError
from corpusmill.reader.ranks import launched_as

_LAUNCH = "python -m paddle.distributed.launch --nproc_per_node N -m corpusmill train …"


class StoppedError(CorpusmillError):
    """SIGTERM ended a job before its last step. It can be resumed."""

    exit_code = 128 + signal.SIGTERM


class Machine:
    """This rank's device and precision, and its link to the job's other ranks."""

    def __init__(self) -> None:
        self.has_gpu = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
        paddle.set_device("gpu" if self.has_gpu else "cpu")
        self.rank, self.world_size = _join_ranks()
        self.precision = "float32"
        if self.has_gpu:
            self.precision = "bfloat16" if paddle.amp.is_bfloat16_supported() else "float16"
        self.scaler = paddle.amp.GradScaler(enable=self.precision == "float16")

    def __str__(self) -> str:
        ranks = f"{self.world_size} ranks" if self.world_size > 1 else "1 rank"
        device = f"the GPU {paddle.device.cuda.get_device_name()}" if self.has_gpu else "the CPU"
        return f"{device} in {self.precision}, with {ranks}"

    def mixed_precision(self) -> Any:
        """A context for forward passes in this rank's precision."""
        dtype = self.precision if self.has_gpu else "float16"
        return paddle.amp.auto_cast(self.has_gpu, dtype=dtype)

    def scaler_state(self) -> dict[str, Any]:
        """The loss scale of float16 and its counters, as JSON values. Empty in other precisions."""
        return {key: np.asarray(value).tolist() for key, value in self.scaler.state_dict().items()}

    def total(self, *numbers: float) -> list[float]:
        """Sum each number over the ranks."""
        if self.world_size == 1:
            return list(numbers)
        distributed.all_reduce(tensor := paddle.to_tensor(numbers, "float64"))
        return list(tensor.tolist())

    def data_parallel(self, model: Any) -> Any:
        """Wrap a model so that a backward pass averages its gradients over the ranks."""
        return paddle.DataParallel(model) if self.world_size > 1 else model

    def accumulating(self, model: Any, is_last: bool) -> AbstractContextManager[None]:
        """The span of one micro-batch of a `data_parallel` model. Only the last syncs gradients.

        Ranks may have different numbers of micro-batches in a step, but each has one last.
        """
        return nullcontext() if is_last or self.world_size == 1 else model.no_sync()


def _join_ranks() -> tuple[int, int]:
    """Connect to the other ranks, and return this one's rank and the world size.

    A process that was launched as one of several, but that Paddle cannot connect to the others, is
    refused: each would train a model of its own, and all would write to one folder.
    """
    rank, world_size = launched_as()
    if world_size == 1:
        return rank, world_size
    refusal = f"This process was started as rank {rank} of {world_size}, but"
    if (distributed.get_rank(), distributed.get_world_size()) != (rank, world_size):
        raise UsageError(
            f"{refusal} not by Paddle's launcher, so it cannot reach the other ranks. Start the "
            f"job with `{_LAUNCH}`, or unset RANK and WORLD_SIZE to train on one rank."
        )
    try:
        distributed.init_parallel_env()
    except ValueError as error:
        raise UsageError(
            f"{refusal} cannot reach the other ranks: {error} Start the job with `{_LAUNCH}`."
        ) from error
    return rank, world_size


@contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """Yield an event that SIGTERM sets, so that the job can end its step and save."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return
    before = signal.signal(signal.SIGTERM, lambda *_: asked.set())
    try:
        yield asked
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
