"""Feed PaddleFormers' Trainer a stream of token blocks, and resume it exactly.

    python train.py CORPUS OUT STEPS

Run it again with more STEPS, and it goes on from the last checkpoint in OUT.
"""

import json
import sys
from pathlib import Path

import paddle
from paddleformers.trainer import Trainer, TrainerCallback, TrainingArguments, get_last_checkpoint

import corpusmill
from corpusmill.training.model import Transformer
from corpusmill.training.settings import SIZES

STATE = "stream.json"


class Model(Transformer):
    """Put your own here."""

    def forward(self, input_ids, position_ids, loss_mask):
        targets = (loss_mask & (position_ids > 0)).astype("int64")
        total = super().forward(input_ids.astype("int64"), position_ids.astype("int64"), targets)
        return total / targets.sum().clip(min=1).astype("float32")


class StreamTrainer(Trainer):
    def get_train_dataloader(self):
        return self.train_dataset


class SaveStream(TrainerCallback):
    def __init__(self, stream):
        self.stream = stream

    def on_save(self, args, state, control, **_):
        if args.should_save:
            folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
            (folder / STATE).write_text(json.dumps(self.stream.state_dict()))


def main(ref: str, out: str, steps: str) -> None:
    args = TrainingArguments(
        output_dir=out,
        max_steps=int(steps),
        save_steps=5,
        logging_steps=1,
        learning_rate=3e-3,
        lr_scheduler_type="constant",
        ignore_data_skip=True,  # the stream goes straight to its place
        device="gpu" if paddle.is_compiled_with_cuda() else "cpu",
        amp_master_grad=False,
        report_to=[],
        save_checkpoint_format="sharding_io",
        load_checkpoint_format="sharding_io",
    )
    last = get_last_checkpoint(out) if Path(out).is_dir() else None
    state = json.loads(Path(last, STATE).read_text()) if last else None
    corpus = corpusmill.open(ref, state=state)
    stream = corpus.stream(
        batch_size=args.per_device_train_batch_size,
        seq_len=64,
        pad=corpus.has_dialogues,
        too_long="cut",
        as_bytes=not corpus.manifest.tokens,
        epochs=None,
        rank=args.dataset_rank,
        world_size=args.dataset_world_size,
    )
    if state:
        stream.load_state_dict(state)
    paddle.seed(args.seed)
    model = Model(SIZES["tiny"], corpus.vocab_size)
    trainer = StreamTrainer(
        model, args=args, train_dataset=stream.paddle_loader(), callbacks=[SaveStream(stream)]
    )
    trainer.train(resume_from_checkpoint=last)


if __name__ == "__main__":
    main(*sys.argv[1:])
