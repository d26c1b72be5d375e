"""The device, the other ranks, and the signal to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import paddle
from paddle import distributed


class Machine:
    def __init__(self) -> None:
        self.has_gpu = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
        paddle.set_device("gpu" if self.has_gpu else "cpu")
        self.rank, self.world_size = distributed.get_rank(), distributed.get_world_size()
        if self.world_size > 1:
            distributed.init_parallel_env()
        modern = self.has_gpu and paddle.amp.is_bfloat16_supported()
        self.precision = "bfloat16" if modern else "float16" if self.has_gpu else "float32"
        self.scaler = paddle.amp.GradScaler(enable=self.precision == "float16")

    def __str__(self) -> str:
        ranks = f"{self.world_size} ranks" if self.world_size > 1 else "1 rank"
        device = f"the GPU {paddle.device.cuda.get_device_name()}" if self.has_gpu else "the CPU"
        return f"{device} in {self.precision}, with {ranks}"

    def mixed_precision(self) -> Any:
        return paddle.amp.auto_cast(
            self.has_gpu, dtype=self.precision if self.has_gpu else "float16"
        )

    def total(self, *numbers: float) -> list[float]:
        """Each summed over the ranks."""
        if self.world_size == 1:
            return list(numbers)
        distributed.all_reduce(tensor := paddle.to_tensor(numbers, "float64"))
        return list(tensor.tolist())

    def sum_gradients(self, model: Any) -> None:
        for parameter in model.parameters() if self.world_size > 1 else ():
            distributed.all_reduce(parameter.grad)


@contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """Set by SIGTERM, so that the job can end its step and save."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return
    before = signal.signal(signal.SIGTERM, lambda *_: asked.set())
    try:
        yield asked
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
