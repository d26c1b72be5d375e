"""Run a Transformer's encoder with ONNX Runtime, on a GPU if that has one."""

import json
import os
from pathlib import Path
from threading import Condition
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from corpusmill.core.encoder import Encoder

GPU = "CUDAExecutionProvider"
GPU_BATCH = 64
"""On a CPU it is one, which is as fast, and gives each text a result that no other bears on."""
CHARACTERS_PER_TOKEN = 32
"""No more of a text is tokenized for each token that the model takes."""


class Spec(NamedTuple):
    """All that a model's results depend on."""

    sha256: str
    tokenizer: str
    max_tokens: int
    pooling: str
    """`mean`, `first` or `last`. Empty for a classifier."""


class Transformer:
    """A loaded model, for any number of threads."""

    def __init__(self, path: Path, spec: Spec) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the build's own threads fill the cores
        options.log_severity_level = 3
        gpus = [name for name in onnxruntime.get_available_providers() if name == GPU]
        self._session = onnxruntime.InferenceSession(path, options, [*gpus, "CPUExecutionProvider"])
        self._batch_size = GPU_BATCH if GPU in self._session.get_providers() else 1
        self._inputs = {each.name: each.type for each in self._session.get_inputs()}
        names = [each.name for each in self._session.get_outputs()]
        self._output = next((n for n in ("sentence_embedding", "logits") if n in names), names[0])
        self._spec = spec
        self._encoder = Encoder(json.loads(spec.tokenizer), specials_are_text=False)
        self._before, self._after = self._encoder.special_ends()

    def run(self, texts: list[str]) -> NDArray[np.float32]:
        """A row for each text: its logits, or its embedding."""
        room = self._spec.max_tokens - len(self._before) - len(self._after)
        starts = [text[: room * CHARACTERS_PER_TOKEN] for text in texts]
        ids = [
            [*self._before, *own[:room].tolist(), *self._after]
            for own in self._encoder.encode(starts)
        ]
        by_length = np.argsort(list(map(len, ids)), kind="stable")
        batches = np.array_split(by_length, -(-len(ids) // self._batch_size))
        outputs = np.concatenate([self._run([ids[n] for n in batch]) for batch in batches])
        return outputs[np.argsort(by_length)].astype(np.float32)

    def _run(self, texts: list[list[int]]) -> NDArray[Any]:
        sizes = np.maximum(list(map(len, texts)), 1)
        mask = np.arange(sizes.max()) < sizes[:, None]
        ids = np.zeros(mask.shape, np.int64)
        for row, own in zip(ids, texts, strict=True):
            row[: len(own)] = own
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        feed = {
            name: given[name].astype(np.int32 if "int32" in kind else np.int64)
            for name, kind in self._inputs.items()
            if name in given
        }
        output: NDArray[Any] = self._session.run([self._output], feed)[0]
        if output.ndim < 3:
            return output.reshape(len(texts), -1)
        if not self._spec.pooling:
            raise ValueError("it gives a vector for each token, so it is for `embed`.")
        if self._spec.pooling == "mean":
            return np.asarray((output * mask[:, :, None]).sum(axis=1) / sizes[:, None])
        token = 0 if self._spec.pooling == "first" else sizes - 1
        return np.asarray(output[np.arange(len(texts)), token])


@cached(LRUCache(4), condition=Condition())
def load_transformer(path: Path, spec: Spec) -> Transformer:
    """The model in a file. A process loads it once."""
    return Transformer(path, spec)
