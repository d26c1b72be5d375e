"""What a training job can be told."""

from dataclasses import asdict, dataclass
from numbers import Real
from typing import Literal, NamedTuple

from corpusmill.errors import UsageError


class Size(NamedTuple):
    """A model's dimensions, and the batches and learning rate that it is trained with."""

    layers: int
    width: int
    heads: int
    seq_len: int
    batch_size: int
    learning_rate: float


DIALOGUE_SEQ_LEN = 512

SIZES = {
    "tiny": Size(2, 96, 4, 64, 32, 2e-3),
    "small": Size(6, 384, 6, 256, 64, 1e-3),
    "gpt2": Size(12, 768, 12, 1024, 512, 6e-4),
}


@dataclass(frozen=True, kw_only=True)
class Training:
    """The options of a training job.

    Args:
        steps: Stop after this many in all. A later run may go further.
        model: tiny learns in a minute on a CPU; gpt2 is GPT-2 small.
        seq_len: Tokens in a block. Default: the model's; for dialogues, 512 at least.
        batch_size: Blocks in a step, over all ranks. Default: the model's.
        micro_batch_size: Blocks at once on a rank. Gradients are accumulated over the rest.
        learning_rate: Its peak. Default: the model's.
        seed: For the weights and the order of the data.
        eval_every: Steps between evaluations on dev, and between checkpoints.
        init: Start from the weights in another job's folder, as for fine-tuning.
    """

    steps: int = 500
    model: Literal["tiny", "small", "gpt2"] = "tiny"
    seq_len: int | None = None
    batch_size: int | None = None
    micro_batch_size: int = 16
    learning_rate: float | None = None
    seed: int = 0
    eval_every: int = 100
    init: str | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            must_exceed = 1 if name == "seq_len" else 0
            if name != "seed" and isinstance(value, Real) and not float(value) > must_exceed:
                raise UsageError(f"--{name.replace('_', '-')} is {value}, which is too low.")

    def size(self, dialogues: bool) -> Size:
        """The chosen model's size, with what these options override."""
        usual = SIZES[self.model]
        least_seq_len = DIALOGUE_SEQ_LEN if dialogues else 0
        return usual._replace(
            seq_len=self.seq_len or max(usual.seq_len, least_seq_len),
            batch_size=self.batch_size or usual.batch_size,
            learning_rate=self.learning_rate or usual.learning_rate,
        )
