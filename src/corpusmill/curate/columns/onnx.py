"""Columns from Transformers in ONNX: a classifier's score, or an embedding."""

import json
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import PositiveFloat, PositiveInt, PrivateAttr

from corpusmill.core.resources import Resources
from corpusmill.curate.columns.base import Locate
from corpusmill.curate.columns.classifier import Classifier, ModelFileColumn
from corpusmill.curate.models.files import ModelFiles, checksum
from corpusmill.curate.models.transformer import Spec, Transformer, load_transformer
from corpusmill.curate.step import Batch
from corpusmill.errors import UsageError

MOST_TOKENS = 512


class _OnnxColumn(ModelFileColumn):
    """A column from a folder or a repository in Hugging Face's layout."""

    max_tokens: PositiveInt | None = None
    """What is read of each text. By default as many as the model takes, up to 512."""
    gpus: PositiveFloat | None = None
    _spec: Spec = PrivateAttr()

    @property
    def resources(self) -> Resources:
        """What the recipe says that the model needs of a cluster's node."""
        return Resources(self.gpus or 0, 0)

    def load_model(self, name: str, locate: Locate, *, embeds: bool) -> dict[str, Any]:
        """Find the model's files and try it. Returns its configuration."""
        place = f"[[column]] {self.name}"
        if not find_spec("onnxruntime"):
            raise UsageError(f"{place} needs ONNX Runtime. Install corpusmill[onnx].")
        files = ModelFiles(name, locate, place)
        self._path = files.model("model.onnx", "onnx/model.onnx")
        if not (tokenizer := files.beside("tokenizer.json")):
            raise UsageError(f"{place}: {name} has no tokenizer.json.")
        names = "config.json", "sentence_bert_config.json", "1_Pooling/config.json"
        settings = [files.beside(each) for each in names]
        weights = files.beside(f"{files.model_name}_data")
        self._sha256 = checksum([self._path, tokenizer, *filter(None, [*settings, weights])])
        try:
            read: list[Any] = [json.loads(path.read_bytes()) if path else {} for path in settings]
            config, sentences, pooling = read
            positions = config.get("max_position_embeddings", MOST_TOKENS)
            usual = sentences.get("max_seq_length", min(positions, MOST_TOKENS))
            pools_by = "first" if pooling.get("pooling_mode_cls_token") else "mean"
            pools_by = "last" if pooling.get("pooling_mode_lasttoken") else pools_by
            limit = self.max_tokens or usual
            self._spec = Spec(self._sha256, tokenizer.read_text("utf-8"), limit, pools_by * embeds)
            config["outputs"] = (
                load_transformer(self._path, self._spec).run([" a" * limit]).shape[1]
            )
        except Exception as error:  # neither library has a narrower class
            raise UsageError(f"{place}: {name} cannot be run: {error}") from error
        return dict(config)

    def transformer(self, batch: Batch) -> Transformer:
        """The model, loaded on this machine."""
        return load_transformer(batch.store.scratch.local_file(str(self._path)), self._spec)


class ClassifierColumn(_OnnxColumn, Classifier):
    """A `[[column]]` with `onnx = "MODEL"`. A model with one output gives that as it is."""

    onnx: str
    _is_multi_label: bool = PrivateAttr()

    def load(self, locate: Locate) -> None:
        """Find the model, and check that it has the label."""
        config = self.load_model(self.onnx, locate, embeds=False)
        named = config.get("id2label", {})
        self.set_labels([named.get(str(n), f"LABEL_{n}") for n in range(config["outputs"])])
        self._is_multi_label = config.get("problem_type") == "multi_label_classification"

    def predict(self, texts: pa.Array, batch: Batch) -> pa.Array:
        """Classify the start of each text."""
        logits = self.transformer(batch).run(texts.to_pylist()).astype(np.float64)
        if logits.shape[1] == 1:
            return pa.array(logits[:, 0], pa.float32())
        if self._is_multi_label:
            return self.answers(np.exp(-np.logaddexp(0, -logits)))
        return self.answers(np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)))


class EmbeddingColumn(_OnnxColumn):
    """A `[[column]]` with `embed = "MODEL"`: a list of float32, of length 1."""

    embed: str

    def load(self, locate: Locate) -> None:
        """Find the model, and try it."""
        self.load_model(self.embed, locate, embeds=True)

    def predict(self, texts: pa.Array, batch: Batch) -> pa.Array:
        """Embed the start of each text."""
        vectors = self.transformer(batch).run(texts.to_pylist())
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        offsets = np.arange(len(texts) + 1) * vectors.shape[1]
        return pa.LargeListArray.from_arrays(offsets, vectors.ravel())
