"""A column from a fastText classifier."""

import pyarrow as pa

from corpusmill.curate.columns.base import Locate
from corpusmill.curate.columns.classifier import Classifier
from corpusmill.curate.models.fasttext import probabilities
from corpusmill.curate.models.fasttext_file import read_model
from corpusmill.curate.models.files import ModelFiles, checksum
from corpusmill.curate.step import Batch
from corpusmill.errors import UsageError

PROBABILITIES_AT_ONCE = 1 << 20


class FastTextColumn(Classifier):
    """A `[[column]]` with `fasttext = "FILE"`, or `OWNER/NAME[/FILE]` on the Hub."""

    fasttext: str

    def load(self, locate: Locate) -> None:
        """Find the model, and check that it has the label."""
        files = ModelFiles(self.fasttext, locate, f"[[column]] {self.name}")
        self._path = files.model("model.bin", "model.ftz")
        self._sha256 = checksum([self._path])
        try:
            self.set_labels(read_model(self._path, self._sha256).labels)
        except UsageError:
            raise
        except ValueError as error:
            raise UsageError(f"[[column]] {self.name}: {self.fasttext} {error}.") from error

    def predict(self, texts: pa.Array, batch: Batch) -> pa.Array:
        """Classify each text, with its line breaks as spaces."""
        model = read_model(batch.store.scratch.local_file(str(self._path)), self._sha256)
        step = PROBABILITIES_AT_ONCE // len(model.labels) + 1
        some = (texts[start : start + step] for start in range(0, len(texts), step))
        return pa.concat_arrays([self.answers(probabilities(model, each)) for each in some])
