"""GPT-2's architecture (Radford et al., 2019), without dropout. Documents in a block stay apart."""

import paddle
from paddle import nn
from paddle.nn import functional

from corpusmill.training.settings import Size

MAX_POSITIONS = 1024


def _normal(deviation: float = 0.02) -> paddle.ParamAttr:
    return paddle.ParamAttr(initializer=nn.initializer.Normal(std=deviation))


class Block(nn.Layer):  # type: ignore[misc]
    def __init__(self, size: Size) -> None:
        super().__init__()
        width, self.heads, residual = size.width, size.heads, 0.02 / (2 * size.layers) ** 0.5
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.merge = (
            nn.Linear(width, 3 * width, _normal()),
            nn.Linear(width, width, _normal(residual)),
        )
        self.up, self.down = (
            nn.Linear(width, 4 * width, _normal()),
            nn.Linear(4 * width, width, _normal(residual)),
        )

    def forward(self, x: paddle.Tensor, bias: paddle.Tensor) -> paddle.Tensor:
        batch, length, width = x.shape
        qkv = self.qkv(self.before_attention(x)).reshape([batch, length, 3, self.heads, -1])
        q, k, v = qkv.transpose([2, 0, 3, 1, 4]).unbind(0)
        # Not `scaled_dot_product_attention`: in Paddle 2.6.2, which the `gpu` extra has, it calls
        # only the FlashAttention kernel, and fails where there is none, as on the CPU.
        scores = paddle.matmul(q * q.shape[-1] ** -0.5, k, transpose_y=True)
        weights = functional.softmax(scores + bias.astype(scores.dtype))
        x = x + self.merge(
            paddle.matmul(weights, v).transpose([0, 2, 1, 3]).reshape([batch, length, width])
        )
        return x + self.down(functional.gelu(self.up(self.before_mlp(x))))


class Transformer(nn.Layer):  # type: ignore[misc]
    def __init__(self, size: Size, vocab_size: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab_size, size.width, weight_attr=_normal())
        self.positions = nn.Embedding(
            max(size.seq_len, MAX_POSITIONS), size.width, weight_attr=_normal()
        )
        self.blocks = nn.LayerList([Block(size) for _ in range(size.layers)])
        self.last = nn.LayerNorm(size.width)

    def forward(
        self, input_ids: paddle.Tensor, position_ids: paddle.Tensor, targets: paddle.Tensor
    ) -> paddle.Tensor:
        """The summed loss of predicting each token that `targets` marks from those before it."""
        places = paddle.arange(input_ids.shape[1] - 1)
        ids, positions = input_ids[:, :-1], position_ids[:, :-1]
        back = (places.unsqueeze(1) - places.unsqueeze(0)).unsqueeze(0)
        hidden = (back < 0).expand([ids.shape[0], -1, -1]) | (back > positions.unsqueeze(2))
        bias = (hidden.astype("float32") * -1e4).unsqueeze(1)
        x = self.tokens(ids) + self.positions(positions)
        for block in self.blocks:
            x = block(x, bias)
        logits = paddle.matmul(self.last(x), self.tokens.weight, transpose_y=True)
        losses = functional.cross_entropy(
            logits.astype("float32"), input_ids[:, 1:].unsqueeze(2), reduction="none"
        )
        return (losses.squeeze(2) * targets[:, 1:].astype("float32")).sum()
