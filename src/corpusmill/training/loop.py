"""The training loop. It uses only the reader's public interface: copy it for your own model."""

import logging
import time
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import paddle

import corpusmill.reader
from corpusmill.errors import NotFoundError, UsageError
from corpusmill.reader import Corpus, Stream
from corpusmill.training.folder import add_metrics, load_checkpoint, rewind_metrics, save_checkpoint
from corpusmill.training.machine import Machine, StoppedError, stop_signal
from corpusmill.training.model import Transformer
from corpusmill.training.old_pins import remove_old_pin
from corpusmill.training.settings import Training

log = logging.getLogger(__name__)

WARMUP_STEPS = 30
DECAY_STEPS = 1000
DEV_STEPS = 16
LOG_EVERY = 10

Batch = dict[str, np.typing.NDArray[Any]]


def train(ref: str, out: Path, options: Training) -> dict[str, Any]:
    """Train up to `options.steps`, from the checkpoint in `out` if any. Returns the job's state.

    Raises:
        StoppedError: SIGTERM came before the last step. The step that was running is saved.
    """
    machine = Machine()
    saved = load_checkpoint(out)
    corpus = open_version(ref, out, saved)
    # As long as the job runs, and no longer, its streams keep gc from the version.
    with ExitStack() as streams:
        size = options.size(corpus.has_dialogues)
        packing = choose_packing(corpus, saved)
        blocks = partial(
            corpus.stream,
            global_batch_size=size.batch_size,
            seq_len=size.seq_len,
            rank=machine.rank,
            world_size=machine.world_size,
            **packing,
        )
        stream = streams.enter_context(blocks(split="train", seed=options.seed, epochs=None))
        dev = streams.enter_context(blocks(split="dev")) if "dev" in corpus.splits else None
        job = run_steps(corpus, stream, dev, out, options, machine, saved)
    if job["step"] < options.steps:
        raise StoppedError(
            f"SIGTERM stopped the job at step {job['step']} of {options.steps}. That step is saved "
            f"in {out}. Start the job again to resume it."
        )
    remove_old_pin(corpus, out)
    return job


def choose_packing(corpus: Corpus, saved: dict[str, Any] | None) -> dict[str, Any]:
    """The arguments that say how rows become blocks. It logs them, with what they mean."""
    chosen: dict[str, Any] = {}
    if not corpus.manifest.tokens:
        chosen["as_bytes"] = True
        log.info("The corpus has no [tokenize], so its UTF-8 bytes are the tokens: as_bytes=True.")
    if corpus.has_pairs:
        log.info("The corpus holds preference pairs. Only the chosen answers are learnt.")
    elif corpus.has_dialogues and saved and not saved.get("packs_dialogues"):
        chosen["pad"] = True
        log.info("Each dialogue has a block of its own, as when this job began: pad=True.")
    elif corpus.has_dialogues:
        chosen["pack"] = "whole"
        log.info('Dialogues are packed whole: pack="whole".')
    if corpus.has_dialogues:
        chosen["too_long"] = "cut"
        log.info('A dialogue longer than --seq-len loses its end: too_long="cut".')
    return chosen


def chosen_side(batch: Batch) -> Batch:
    """Of a batch of preference pairs, the chosen answers as blocks. Any other stays as it is."""
    if "input_ids" in batch:
        return batch
    ids = batch["chosen_input_ids"]
    positions = np.broadcast_to(np.arange(ids.shape[1]), ids.shape)
    return {"input_ids": ids, "position_ids": positions, "loss_mask": batch["chosen_loss_mask"]}


def run_steps(
    corpus: Corpus,
    stream: Stream,
    dev: Stream | None,
    out: Path,
    options: Training,
    machine: Machine,
    saved: dict[str, Any] | None,
) -> dict[str, Any]:
    """Set the model up, and train it until the last step or SIGTERM. Returns the job's state."""
    size = options.size(corpus.has_dialogues)
    paddle.seed(options.seed)
    with paddle.utils.unique_name.guard():  # the optimizer's state goes by the parameters' names
        model = Transformer(size, corpus.vocab_size)
    matrices = {parameter.name for parameter in model.parameters() if parameter.ndim > 1}
    clip = paddle.nn.ClipGradByGlobalNorm(1.0)
    optimizer = paddle.optimizer.AdamW(
        beta2=0.95,
        parameters=model.parameters(),
        weight_decay=0.1,
        apply_decay_param_fun=matrices.__contains__,
        grad_clip=clip,
    )
    ref = f"{corpus.store.url()}@{corpus.version}"
    job: dict[str, Any] = {"corpus": ref, "step": 0, "seed": options.seed}
    job["packs_dialogues"] = not saved or bool(saved.get("packs_dialogues"))
    if start := saved or (options.init and load_checkpoint(Path(options.init))):
        load_weights(model, start["model"])
    elif options.init:
        raise UsageError(f"--init is {options.init}, which holds no checkpoint.")
    if saved:
        stream.load_state_dict(saved["stream"])
        optimizer.set_state_dict(saved["optimizer"])
        if scaler := saved.get("scaler"):
            machine.scaler.load_state_dict(scaler)
        job["step"] = saved["step"]
    parallel_model = machine.data_parallel(model)
    if machine.rank == 0:
        rewind_metrics(out, job["step"])
        log.info("Training on %s, from step %s of %s.", machine, job["step"], job["corpus"])

    # The first batch waits for every lane to fill. That is start-up, and is logged on its own.
    began = time.perf_counter()
    batches = iter(stream)
    if job["step"] < options.steps:
        batches = chain(list(islice(batches, 1)), batches)
    log.info("The first batch took %.1f s.", time.perf_counter() - began)
    began = time.perf_counter()
    waited = 0.0
    with stop_signal() as stop_asked, paddle.utils.unique_name.guard():
        for step in range(job["step"] + 1, options.steps + 1):
            step_began = time.perf_counter()
            batch = chosen_side(next(batches))
            waited += time.perf_counter() - step_began
            paddle.seed(options.seed + step)  # so the seed and the step are all the random state
            # The rate does not depend on --steps, so that a job can be taken further.
            schedule = min(step / WARMUP_STEPS, 1, (DECAY_STEPS / step) ** 0.5)
            optimizer.set_lr(size.learning_rate * schedule)
            own_loss = add_gradients(parallel_model, batch, options.micro_batch_size, machine)
            machine.scaler.step(optimizer)
            machine.scaler.update()
            optimizer.clear_grad()

            ids = batch["input_ids"]
            loss, tokens, id_sum, stopping = machine.total(
                own_loss, ids.size, int(ids.sum(dtype=np.int64)), stop_asked.is_set()
            )
            now = time.perf_counter()
            due = step % options.eval_every == 0 or step == options.steps
            metrics = {"step": step, "loss": loss, "tokens": int(tokens), "id_sum": int(id_sum)}
            metrics["tokens_per_s"] = tokens / (now - step_began)
            metrics["data_wait"] = waited / (now - began)
            if due and dev and not stopping:
                metrics["dev_loss"] = evaluate(model, dev, options.micro_batch_size, machine)
            job |= metrics | {"stream": stream.state_dict()}
            if machine.rank == 0:
                add_metrics(out, metrics)
                if due or step % LOG_EVERY == 0:
                    log.info("%s", describe(metrics))
                if due or stopping:
                    save_checkpoint(out, model, optimizer, job | {"scaler": machine.scaler_state()})
            if stopping:
                break
    return job


def add_gradients(model: Any, batch: Batch, micro_batch_size: int, machine: Machine) -> float:
    """Backpropagate a step's mean loss over all ranks, and return this rank's share of it."""
    (targets,) = machine.total(int(targets_of(batch).sum()))
    targets = max(targets, 1)
    own_loss = 0.0
    pieces = micro_batches(batch, micro_batch_size)
    for inputs in pieces:
        with machine.accumulating(model, is_last=inputs is pieces[-1]):
            with machine.mixed_precision():
                loss = model(*inputs)
            # `targets` counts those of all ranks, so undo DataParallel's averaging.
            machine.scaler.scale(loss * machine.world_size / targets).backward()
        own_loss += float(loss)
    return own_loss / targets


def open_version(ref: str, out: Path, saved: dict[str, Any] | None) -> Corpus:
    """Open the version that the checkpoint was trained on, or else the one that `ref` names."""
    if not saved:
        return corpusmill.reader.open(ref)
    try:
        return corpusmill.reader.open(ref, state=saved["stream"])
    except NotFoundError as error:
        raise NotFoundError(
            f"The job in {out} cannot resume. {error} To go on from its weights on another "
            f"version, pass --init {out} and a new --out."
        ) from error


def load_weights(model: Any, weights: dict[str, Any]) -> None:
    """Give a model the weights of a checkpoint, which must have the same shapes."""
    saved_shapes = {name: list(tensor.shape) for name, tensor in weights.items()}
    if saved_shapes != {name: list(tensor.shape) for name, tensor in model.state_dict().items()}:
        raise UsageError(
            "The checkpoint is of another --model or tokenizer. Use those, or another folder."
        )
    model.set_state_dict(weights)


def targets_of(batch: Batch) -> np.typing.NDArray[np.bool_]:
    """Mark the tokens to predict. The first of a document has nothing before it, so it is none."""
    return np.asarray(batch["loss_mask"] & (batch["position_ids"] > 0))


def micro_batches(batch: Batch, size: int) -> list[list[Any]]:
    """Cut a batch into the model's arguments for `size` blocks at a time, without end padding."""
    arrays = batch["input_ids"], batch["position_ids"], targets_of(batch)
    pieces = []
    for start in range(0, len(batch["input_ids"]), size):
        ids, positions, targets = (array[start : start + size] for array in arrays)
        last_target = np.flatnonzero(targets.any(axis=0)).max(initial=1)
        trimmed = (array[:, : last_target + 1] for array in (ids, positions, targets))
        pieces.append([paddle.to_tensor(array.astype(np.int64)) for array in trimmed])
    return pieces


def evaluate(model: Any, dev: Stream, micro_batch_size: int, machine: Machine) -> float:
    """The mean loss on the first `DEV_STEPS` batches of dev, which are the same each time."""
    start = dev.state_dict()
    loss = 0.0
    targets = 0
    with paddle.no_grad(), machine.mixed_precision():
        repeated = dev.repeated
        for batch in map(chosen_side, islice(dev, DEV_STEPS)):
            if dev.repeated == repeated:
                loss += sum(
                    float(model(*inputs)) for inputs in micro_batches(batch, micro_batch_size)
                )
                targets += int(targets_of(batch).sum())
    dev.load_state_dict(start)
    loss, count = machine.total(loss, targets)
    return loss / max(count, 1)


def describe(metrics: dict[str, Any]) -> str:
    """A step's metrics as a line for the log."""
    dev = f", dev loss {metrics['dev_loss']:.3f}" if "dev_loss" in metrics else ""
    return (
        f"step {metrics['step']}: loss {metrics['loss']:.3f}{dev}, "
        f"{metrics['tokens_per_s']:,.0f} tokens/s, {metrics['data_wait']:.2%} waiting for data"
    )
