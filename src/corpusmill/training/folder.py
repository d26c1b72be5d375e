"""A job's folder: its checkpoint and its metrics."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import paddle

from corpusmill.errors import StoreError

CHECKPOINT, METRICS = "checkpoint.pdparams", "metrics.jsonl"


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    if not (folder / CHECKPOINT).exists():
        return None
    saved = paddle.load(str(folder / CHECKPOINT))
    return {"model": saved["model"], "optimizer": saved["optimizer"], **json.loads(saved["job"])}


def save_checkpoint(folder: Path, model: Any, optimizer: Any, job: dict[str, Any]) -> None:
    """One file that replaces the last in one step, so a kill at any moment leaves a whole one."""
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
            file.seek(kept := 0)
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
    with (folder / METRICS).open("a") as file:
        print(json.dumps(metrics), file=file)
