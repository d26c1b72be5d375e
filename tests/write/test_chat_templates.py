"""Real chat templates, against transformers. `.ci/run` installs it, apart from the project."""

import json

import pytest
from chat_fidelity import ORACLE, built, compare, run_oracle, sample_dialogues
from hard_dialogues import hard_dialogues

pytestmark = pytest.mark.skipif(not ORACLE.is_dir(), reason="no .tools/oracle")

UNTAGGED = "deepseekv3 gemma3 gemma4 gptoss llama3_1 mistral mistral_7b_v0_3 phi3 qwen3 tinyllama"
TAGGED = "cohere2 gemma4 llama3_1 mistral qwen2_5 qwen3 tinyllama"
TEMPLATES = [*UNTAGGED.split(), *(f"{name}_training" for name in TAGGED.split())]
ROWS = hard_dialogues(40) + sample_dialogues()


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oracle")
    run_oracle(folder, ROWS, TEMPLATES)
    return folder


@pytest.mark.parametrize("vocabulary", ["bpe", "sentencepiece"])
@pytest.mark.parametrize("template", TEMPLATES)
def test_ids_and_masks_are_those_of_transformers(oracle, template, vocabulary):
    outcomes = compare(oracle / f"{template}-{vocabulary}")
    same = outcomes.pop("same ids")
    assert same >= 20
    assert outcomes.pop("same mask", 0) == same * template.endswith("_training")
    assert all("leaves out" in outcome or "transformers fails" in outcome for outcome in outcomes)


@pytest.mark.parametrize("template", ["llama3_1", "mistral"])
def test_without_tags_the_mask_is_the_one_that_tags_give(oracle, template):
    rows, _ = built(oracle / f"{template}-sentencepiece")
    tagged = json.loads((oracle / f"{template}_training-sentencepiece/expected.json").read_text())
    pairs = [(row, tagged[line - 1]) for line, row in rows.items() if tagged[line - 1]]
    assert len(pairs) >= 20
    assert all([*ours.values()][1:] == [*theirs.values()] for ours, theirs in pairs)
