"""The shapes of preference pairs: one prompt, with a chosen and a rejected answer."""

from collections.abc import Collection, Mapping
from itertools import takewhile
from typing import NamedTuple

from corpusmill.core.chat import CHAT_COLUMNS, as_prompt, has_prompt, messages_in, pop_messages
from corpusmill.core.schema.values import Row

PAIR_COLUMNS = CHAT_COLUMNS | {"chosen", "rejected", "sort", "rejected_response", "question"}

_ANSWER_COLUMNS = (
    {"chosen", "rejected"},  # TRL, and ShareGPT and Alpaca as LLaMA-Factory has them
    {"src", "response", "sort"},  # PaddleNLP
    {"messages", "response", "sort"},
    {"messages", "rejected_response"},  # ms-swift
    {"query", "response", "rejected_response"},
)


class Pair(NamedTuple):
    """A preference pair, as messages. The answers in its prompt have a weight of 0."""

    prompt: list[Row]
    chosen: list[Row]
    rejected: list[Row]


def is_pair(columns: Collection[str]) -> bool:
    """Whether these columns are those of a preference pair."""
    names = set(columns)
    return any(required <= names for required in _ANSWER_COLUMNS)


def holds_pairs(types: Mapping[str, str]) -> bool:
    """Whether a corpus's columns, with their types' names, hold pairs and not flags or counts."""
    flags = {"chosen", "rejected"}
    texts = ("string", "list", "struct")
    return is_pair([n for n, kind in types.items() if n not in flags or kind.startswith(texts)])


def is_transcript_pair(row: Row) -> bool:
    """Whether a row is two whole texts that begin alike, as in Anthropic's HH-RLHF."""
    sides = row.get("chosen"), row.get("rejected")
    return all(isinstance(side, str) for side in sides) and not has_prompt(row)


def pop_pair(row: Row) -> Pair:
    """Take the pair out of a row that has no nulls. Raises ValueError, with a reason."""
    if not is_pair(row):
        raise ValueError(
            "The row is no preference pair: it needs chosen/rejected, or response/sort."
        )
    if "rejected_response" in row and "chosen" not in row:
        *prompt, answer = pop_messages(row)
        other = messages_in(row.pop("rejected_response"), "assistant", "rejected_response")
        return Pair(as_prompt(prompt), [answer], other)

    chosen, rejected = _pop_answers(row)
    if not chosen or not rejected:
        raise ValueError("One side of the pair has no turns.")
    if chosen[0]["role"] == "assistant":
        return Pair(as_prompt(pop_messages(row, is_prompt=True)), chosen, rejected)
    # Both sides are whole dialogues, and the prompt is what they share.
    row.pop("prompt", None)  # it only repeats a part of that
    pairs = zip(chosen[:-1], rejected[:-1], strict=False)
    prompt = [turn for turn, _ in takewhile(lambda both: both[0] == both[1], pairs)]
    return Pair(as_prompt(prompt), chosen[len(prompt) :], rejected[len(prompt) :])


def _pop_answers(row: Row) -> list[list[Row]]:
    """The chosen turns and the rejected ones."""
    if "chosen" in row and "rejected" in row:
        return [messages_in(row.pop(name), "assistant", name) for name in ("chosen", "rejected")]
    answers = row.pop("response")
    scores = row.pop("sort")
    if not all(isinstance(each, list) and len(each) == 2 for each in (answers, scores)):
        raise ValueError("`response` and `sort` should be lists of two.")
    if not all(type(score) in (int, float) for score in scores) or scores[0] == scores[1]:
        raise ValueError("`sort` should be two different numbers: the higher marks the chosen.")
    best_first = answers if scores[0] > scores[1] else answers[::-1]
    # PaddleNLP also writes an answer as a list of one text.
    texts = (each[0] if isinstance(each, list) and len(each) == 1 else each for each in best_first)
    return [messages_in(text, "assistant", "response") for text in texts]
