"""What the columns of classifiers share: a model's file, and a label to score."""

import difflib
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field, PrivateAttr, computed_field

from corpusmill.core.schema.types import STRING
from corpusmill.curate.columns.base import ModelColumn
from corpusmill.errors import UsageError

LABELS_SHOWN = 10
_PREFIX = "__label__"


class ModelFileColumn(ModelColumn):
    """A column whose model lies in a file."""

    _path: Path = PrivateAttr()
    _sha256: str = PrivateAttr()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sha256(self) -> str:
        """Of the model, for the manifest."""
        return self._sha256

    def local_files(self) -> list[str]:
        """The model's."""
        return [str(self._path)]


class Classifier(ModelFileColumn):
    """The probability of `label`, or without that, the most likely label."""

    wanted_label: str | None = Field(None, alias="label")
    _labels: list[str] = PrivateAttr()

    def set_labels(self, labels: list[str]) -> None:
        """Note the model's labels. Raises UsageError if it lacks the wanted one."""
        self._labels = [each.removeprefix(_PREFIX) for each in labels]
        if self.wanted_label and self.wanted_label.removeprefix(_PREFIX) not in self._labels:
            closest = difflib.get_close_matches(self.wanted_label, labels, LABELS_SHOWN, cutoff=0)
            raise UsageError(
                f"[[column]] {self.name}: the model has no label {self.wanted_label!r}. "
                f"It has {len(labels):,}, such as: {', '.join(closest)}."
            )

    def answers(self, probabilities: NDArray[np.floating]) -> pa.Array:
        """The column's values, from each text's probability of each label."""
        if not self.wanted_label:
            return pa.array(self._labels, STRING).take(probabilities.argmax(axis=1))
        index = self._labels.index(self.wanted_label.removeprefix(_PREFIX))
        return pa.array(probabilities[:, index], pa.float32())
