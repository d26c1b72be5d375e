"""A job's folder: its checkpoint and its metrics."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import paddle

from corpusmill.errors import StoreError

CHECKPOINT = "checkpoint.pdparams"
METRICS = "metrics.jsonl"


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The weights, the optimizer's state and the job's own, or None if nothing is saved."""
    if not (folder / CHECKPOINT).exists():
        return None
    saved = paddle.load(str(folder / CHECKPOINT))
    return {"model": saved["model"], "optimizer": saved["optimizer"], **json.loads(saved["job"])}


def save_checkpoint(folder: Path, model: Any, optimizer: Any, job: dict[str, Any]) -> None:
    """Replace the checkpoint in one step, so that a kill at any moment leaves a whole one."""
    draft = folder / f".{CHECKPOINT}.tmp"
    try:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        paddle.save(state | {"job": json.dumps(job)}, str(draft))
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(folder / CHECKPOINT)
    except OSError as error:
        raise StoreError(f"Cannot write a checkpoint to {folder}: {error.strerror}.") from error


def rewind_metrics(folder: Path, step: int) -> None:
    """Drop the lines of steps that a kill has undone."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / METRICS).open("a+b") as file, suppress(ValueError):
            kept = file.seek(0)
            try:
                for line in file:
                    if not line.endswith(b"\n") or json.loads(line)["step"] > step:
                        break
                    kept += len(line)
            finally:
                file.truncate(kept)
    except OSError as error:
        raise StoreError(f"Cannot write to {folder}: {error.strerror}.") from error


def add_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    """Append one step's line to the metrics."""
    with (folder / METRICS).open("a") as file:
        print(json.dumps(metrics), file=file)
