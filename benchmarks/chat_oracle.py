"""Write what transformers makes of some dialogues, with real chat templates.

It needs an older `tokenizers` than the project has, so it runs in a process of its own:

    PYTHONPATH=.tools/oracle python chat_oracle.py DIALOGUES.jsonl OUT TEMPLATE...

For each template and vocabulary, OUT gets a tokenizer's folder with an `expected.json` in it.
"""

import json
import re
import shutil
import sys
from copy import deepcopy
from datetime import datetime
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoTokenizer, LlamaTokenizer, PreTrainedTokenizerFast

SPECIAL = re.compile(
    r"<\|[^\s'\"<>{}]+>|<[a-z_\"]+\|>|<｜[^\s'\"<>]+｜>|<(?:start|end)_of_\w+>|\[/?[A-Z_]+\]|\[gMASK\]"
)


def package_folder(name):
    """Without importing it: only its data is installed."""
    return Path(find_spec(name).submodule_search_locations[0])


TEMPLATES = package_folder("trl") / "chat_templates"


class Frozen(datetime):
    @classmethod
    def now(cls, tz=None):
        return cls(2024, 7, 26)


def vocabularies(out, texts):
    """A byte-level BPE that is trained on these texts, and Mistral's SentencePiece."""
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(texts, 3000, special_tokens=["<s>", "</s>"], show_progress=False)
    bpe = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(trained.to_str()), bos_token="<s>", eos_token="</s>"
    )
    bpe.save_pretrained(out / "bpe")
    (out / "model").mkdir()
    model = package_folder("mistral_common") / "data" / "tokenizer.model.v1"
    shutil.copy(model, out / "model" / "tokenizer.model")
    LlamaTokenizer.from_pretrained(out / "model").save_pretrained(out / "sentencepiece")
    return out / "bpe", out / "sentencepiece"


def expected(tokenizer, row):
    """The ids, and the mask if the template has tags. None if it fails on a row or loses text."""
    has_tags = bool(re.search(r"\{%-?\s*generation\s*-?%\}", tokenizer.chat_template))
    messages = row["messages"]
    apply = partial(tokenizer.apply_chat_template, tools=row.get("tools"))
    try:
        done = apply(messages, return_dict=True, return_assistant_tokens_mask=has_tags)
        # Whatever is written at all changes the output when it is changed.
        other_answer = [*messages[:-1], messages[-1] | {"content": "Other."}]
        text = apply(messages, tokenize=False)
        others = [other_answer, *with_other_calls(messages)]
        if any(apply(other, tokenize=False) == text for other in others):
            return None
    except Exception:
        return None
    return {"ids": done["input_ids"], "mask": done.get("assistant_masks")}


def with_other_calls(messages):
    """The dialogue with other arguments for one call, for each of its calls."""
    for turn, message in enumerate(messages):
        for call in range(len(message.get("tool_calls", ()))):
            other = deepcopy(messages)
            other[turn]["tool_calls"][call]["function"]["arguments"] = {"other": 1}
            yield other


def main(dialogues, out, *names):
    lines = Path(dialogues).read_text().splitlines()
    rows = list(map(json.loads, lines))
    texts = [each["content"] for row in rows for each in row["messages"] if each.get("content")]
    texts += [path.read_text() for path in sorted(TEMPLATES.glob("*.jinja"))[::10]]
    bases = vocabularies(Path(out), texts)
    for name in names or sorted(path.stem for path in TEMPLATES.glob("*.jinja")):
        template = (TEMPLATES / f"{name}.jinja").read_text()
        for base in bases:
            folder = Path(out) / f"{name}-{base.name}"
            tokenizer = AutoTokenizer.from_pretrained(base)
            tokenizer.add_tokens(sorted(set(SPECIAL.findall(template))), special_tokens=True)
            tokenizer.chat_template = template
            tokenizer.save_pretrained(folder)
            with patch("transformers.utils.chat_template_utils.datetime", Frozen):
                results = [expected(tokenizer, row) for row in rows]
            (folder / "expected.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
