"""GPT-2's architecture (Radford et al., 2019), without dropout. Documents in a block stay apart."""

import paddle
from paddle import nn
from paddle.nn import functional

from corpusmill.training.settings import Size

MAX_POSITIONS = 1024


def _normal(deviation: float = 0.02) -> paddle.ParamAttr:
    return paddle.ParamAttr(initializer=nn.initializer.Normal(std=deviation))


class Block(nn.Layer):  # type: ignore[misc]
    """One layer: self-attention and an MLP, each after a layer norm and with a residual."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        width = size.width
        residual_deviation = 0.02 / (2 * size.layers) ** 0.5
        self.heads = size.heads
        # Checkpoints go by the names of these layers, and by the order in which they are made.
        self.before_attention = nn.LayerNorm(width)
        self.before_mlp = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, _normal())
        self.merge = nn.Linear(width, width, _normal(residual_deviation))
        self.up = nn.Linear(width, 4 * width, _normal())
        self.down = nn.Linear(4 * width, width, _normal(residual_deviation))

    def forward(self, x: paddle.Tensor, bias: paddle.Tensor) -> paddle.Tensor:
        """Apply the block. `bias` is the attention mask, which is added to the scores."""
        batch, length, width = x.shape
        qkv = self.qkv(self.before_attention(x)).reshape([batch, length, 3, self.heads, -1])
        q, k, v = qkv.transpose([2, 0, 3, 1, 4]).unbind(0)
        # Not `scaled_dot_product_attention`: in Paddle 2.6.2, which the `gpu` extra has, it calls
        # only the FlashAttention kernel, and fails where there is none, as on the CPU.
        scores = paddle.matmul(q * q.shape[-1] ** -0.5, k, transpose_y=True)
        weights = functional.softmax(scores + bias.astype(scores.dtype))
        attended = paddle.matmul(weights, v).transpose([0, 2, 1, 3])
        x = x + self.merge(attended.reshape([batch, length, width]))
        return x + self.down(functional.gelu(self.up(self.before_mlp(x))))


class Transformer(nn.Layer):  # type: ignore[misc]
    """A decoder-only language model whose output layer shares the token embeddings."""

    def __init__(self, size: Size, vocab_size: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab_size, size.width, weight_attr=_normal())
        positions = max(size.seq_len, MAX_POSITIONS)
        self.positions = nn.Embedding(positions, size.width, weight_attr=_normal())
        self.blocks = nn.LayerList([Block(size) for _ in range(size.layers)])
        self.last = nn.LayerNorm(size.width)

    def forward(
        self, input_ids: paddle.Tensor, position_ids: paddle.Tensor, targets: paddle.Tensor
    ) -> paddle.Tensor:
        """The summed loss of predicting each token that `targets` marks from those before it."""
        columns = paddle.arange(input_ids.shape[1] - 1)
        positions = position_ids[:, :-1]
        distance = (columns.unsqueeze(1) - columns.unsqueeze(0)).unsqueeze(0)
        # A token attends to neither later tokens nor those before the start of its document.
        masked = (distance < 0).expand([positions.shape[0], -1, -1]) | (
            distance > positions.unsqueeze(2)
        )
        bias = (masked.astype("float32") * -1e4).unsqueeze(1)
        x = self.tokens(input_ids[:, :-1]) + self.positions(positions)
        for block in self.blocks:
            x = block(x, bias)
        logits = paddle.matmul(self.last(x), self.tokens.weight, transpose_y=True)
        labels = input_ids[:, 1:].unsqueeze(2)
        losses = functional.cross_entropy(logits.astype("float32"), labels, reduction="none")
        return (losses.squeeze(2) * targets[:, 1:].astype("float32")).sum()
