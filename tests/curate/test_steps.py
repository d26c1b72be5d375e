"""A step of one's own can drop rows, change columns and add columns."""

from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from corpusmill.curate.step import Step, StepResult
from corpusmill.errors import UsageError
from corpusmill.recipe.model import Recipe
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import REJECTS
from corpusmill.work.scratch import Scratch


class Shout(Step):
    adds: ClassVar = {"length": pa.int64()}

    def apply(self, batch):
        texts = batch.rows["text"]
        lengths = pc.utf8_length(texts)
        return StepResult(
            drop={"too short": lengths.to_numpy() < 3},
            columns={"text": pc.utf8_upper(texts), "length": lengths},
            counts={"shouted": len(texts)},
        )


@pytest.mark.parametrize("others", [{}, {"label": 1}])
@pytest.mark.parametrize("batch_bytes", [20, 1 << 20])
def test_a_step_drops_changes_and_adds(mill, monkeypatch, others, batch_bytes):
    monkeypatch.setattr("corpusmill.curate.apply.BATCH_BYTES", batch_bytes)
    own = Recipe.steps.func
    monkeypatch.setattr(Recipe, "steps", property(lambda recipe: [Shout(), *own(recipe)]))
    mill.write("a.jsonl", [{"text": t} | others for t in ("one", "no", "three", "One", "eleven")])
    built = mill.build('[[filter]]\nwhere = "length < 6"')
    assert built.rows(columns=["text", "length"]) == [
        {"text": "ONE", "length": 3},
        {"text": "THREE", "length": 5},
    ]
    assert [(row["line"], row["reason"]) for row in built.removed] == [
        (2, "too short"),
        (4, "duplicate"),
        (5, "length < 6"),
    ]
    assert built.schema["length"] == "int64"
    assert built.manifest.sources[0].edits == {"shouted": 5}
    assert built.manifest.dedup.on == ["text", *others]


def test_the_part_store_refuses_a_table_of_other_columns(tmp_path):
    with pytest.raises(TypeError, match="rejects should have the columns"):
        PartStore(Scratch(tmp_path, tmp_path)).put(REJECTS, "key", pa.table({"offset": [1]}))


def test_a_step_may_not_add_a_column_that_a_source_has(mill, monkeypatch):
    monkeypatch.setattr(Recipe, "steps", property(lambda recipe: [Shout()]))
    mill.write("a.jsonl", [{"text": "one", "length": "short"}])
    assert "adds `length`, which the data has" in mill.refusal(error=UsageError)


def test_the_kinds_of_several_mask_tables_are_found_in_one_pass(mill):
    mill.write(
        "a.jsonl", [{"text": "Text 415-555-2671@txt.example.net or ann.83.12.45.67@example.com"}]
    )
    built = mill.build('[[edit]]\nmask = ["phone", "ip"]\n[[edit]]\nmask = "email"')
    assert built.column("text") == ["Text <EMAIL> or <EMAIL>"]
