"""Render a dialogue with a chat template, and find the part of the text that is learnt.

With `{% generation %}` tags, that is what they enclose. Without them it is what the model would
have had to write: each answer's turn, from behind the generation prompt up to its stop token.
"""

import datetime
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise, product
from os.path import commonprefix
from typing import NamedTuple

from corpusmill.core.chat import is_learnt
from corpusmill.core.schema.values import Row
from corpusmill.errors import UsageError
from corpusmill.write.tokens.jinja import (
    AFTER,
    ANSWER,
    CLOSE,
    MARK,
    OPEN,
    RefusalError,
    compile_template,
)
from corpusmill.write.tokens.markup import Markup
from corpusmill.write.tokens.messages import Dialogue, function_of, spellings

Span = tuple[int, int]

_USUAL_ROLES = ("user", "assistant")
_PIECE = re.compile(r"<[^<>]*>|[^<\n]+|.", re.DOTALL)
"""Markup is matched a tag or a line at a time, so `<think>` is no start of `<tool_call>`."""

_PROBE = "Zqprobe"
_UNLIKE_ANY_TEXT = "\U0010fffd"
_CALL_ID = "probe0001"
_SYSTEM: Row = {"role": "system", "content": "Be brief."}
_QUESTION: Row = {"role": "user", "content": "Why?"}
_ANSWER: Row = {"role": "assistant", "content": _PROBE}
_CALL: Row = {
    "role": "assistant",
    "content": "",
    "tool_calls": [
        {"id": _CALL_ID, "type": "function", "function": {"name": "look", "arguments": {"at": "x"}}}
    ],
}


class Rendered(NamedTuple):
    """A dialogue's text, and some spans in it, in order."""

    text: str
    spans: list[Span]


class _Output(NamedTuple):
    """What a template has written."""

    text: str
    answers: list[Span]
    """The assistant's whole turns."""
    tagged: list[Span]
    last_mark: int


class ChatTemplate:
    """A chat template, with what it writes around an answer. It finds that out by trial."""

    def __init__(
        self, source: str, names: dict[str, str], date: datetime.date | None, markup: Markup
    ) -> None:
        self._compiled = compile_template(source, date)
        self._variables = {**self._compiled.template.globals, **names, "documents": None}
        self._markup = markup
        self._shows_role = lru_cache(self._try_role)
        self._wants_parts = False
        """Those of vision models read only a list of parts, and pass over a plain text."""
        self._first: list[Row] = []
        """What a trial has to begin with."""
        self._find_form()

    def render(self, dialogue: Dialogue) -> Rendered:
        """A dialogue's text and its learnt spans. Raises ValueError, with a reason."""
        output, dialogue = self._first_accepted(dialogue)
        answers = [message for message in dialogue.messages if message["role"] == "assistant"]
        learnt = [
            span for span, each in zip(output.answers, answers, strict=True) if is_learnt(each)
        ]
        if not self._compiled.has_generation_tags:
            return self._without_tags(output, learnt, dialogue.messages[-1])
        if len(learnt) == len(answers):
            return Rendered(output.text, output.tagged)
        chosen = [tag for tag in output.tagged if any(a <= tag[0] < b for a, b in learnt)]
        return Rendered(output.text, chosen)

    def _first_accepted(self, dialogue: Dialogue) -> tuple[_Output, Dialogue]:
        first_error = None
        for spelling in spellings(dialogue):
            try:
                output = self._turns(spelling)
                self._check_nothing_is_lost(output, spelling.messages)
                return output, spelling
            except ValueError as error:
                first_error = first_error or error
        raise ValueError(self._markup.reveal(str(first_error)))

    def _run(self, dialogue: Dialogue, *, add_generation_prompt: bool = False) -> _Output:
        messages, tools = dialogue
        arguments = {
            "messages": list(map(_in_parts, messages)) if self._wants_parts else messages,
            "tools": tools,
            "add_generation_prompt": add_generation_prompt,
        }
        try:
            first, *marked = self._compiled.render(self._variables | arguments).split(MARK)
        except RefusalError as error:
            raise ValueError(f"The chat template refuses the row: {error}") from error
        except Exception as error:  # a template can raise whatever Python can
            raise ValueError(f"The chat template fails on the row: {error}") from error
        texts = [first]
        answers: list[Span] = []
        in_loop: list[Span] = []
        tagged = []
        position = len(first)
        last_mark = opened = 0
        answer_start = None
        for each in marked:
            letter = each[:1]
            if letter == OPEN:
                opened = position
            elif letter == CLOSE:
                tagged.append((opened, position))
            else:
                if answer_start is not None:
                    in_loop.append((answer_start, position))
                if letter == AFTER:  # some loops only check the turns, and write nothing for them
                    answers += in_loop if any(start < stop for start, stop in in_loop) else ()
                    in_loop = []
                answer_start = position if letter == ANSWER else None
                last_mark = position
            texts.append(each[1:])
            position += len(each) - 1
        return _Output("".join(texts), answers, tagged, last_mark)

    def _turns(self, dialogue: Dialogue) -> _Output:
        """The output, with one span for each of the assistant's messages."""
        output = self._run(dialogue)
        messages = dialogue.messages
        numbers = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
        if len(numbers) == len(output.answers):
            return output
        return output._replace(answers=[self._where_is(n, dialogue, output.text) for n in numbers])

    def _where_is(self, number: int, dialogue: Dialogue, text: str) -> Span:
        """For a template with no plain loop over the turns: what changes along with one message."""
        messages = list(dialogue.messages)
        messages[number] = {"role": "assistant", "content": _UNLIKE_ANY_TEXT}
        other = self._run(dialogue._replace(messages=messages)).text
        shared = len(commonprefix([text, other]))
        stop = len(text) - len(commonprefix([text[shared:][::-1], other[shared:][::-1]]))
        ending = self._next_special.match(text, stop)
        return shared, ending.end() if ending else stop

    def _check_nothing_is_lost(self, output: _Output, messages: list[Row]) -> None:
        """Many templates pass over what they do not know. The model would learn from a torso."""
        for message in messages:
            role = message["role"]
            if role not in _USUAL_ROLES and not self._shows_role(role):
                raise ValueError(f"The chat template leaves out turns by `{role}`.")
            for call in message.get("tool_calls", ()) if is_learnt(message) else ():
                name = str(function_of(call).get("name", ""))
                if not any(name in output.text[start:stop] for start, stop in output.answers):
                    raise ValueError(f"The chat template leaves out the call of `{name}`.")

    def _without_tags(self, output: _Output, turns: list[Span], last: Row) -> Rendered:
        text = output.text
        headers, trailers = self._surroundings
        spans: list[Span] = []
        for start, stop in turns:
            start += len(next(each for each in headers if text.startswith(each, start, stop)))
            if trailers:
                stop -= len(next(each for each in trailers if text.endswith(each, start, stop)))
            elif ending := self._next_special.match(text, stop):
                stop = ending.end()
            elif not text[stop:].strip():
                text += self._stop_after_calls if "tool_calls" in last else self._stop
                stop = len(text)
            # Gemma 4 writes a tool's result into the turn that called it.
            results = self._inline_result.finditer(text, start, stop) if self._inline_result else ()
            edges = [start, *(edge for result in results for edge in result.span(1)), stop]
            spans += zip(edges[::2], edges[1::2], strict=True)
        return Rendered(text, spans)

    @cached_property
    def _surroundings(self) -> tuple[list[str], list[str]]:
        """What may come before an answer in its turn, and what after its stop token, longest first.

        There are no trailers if the template ends an answer with nothing at all, as GLM's does.
        """
        try:
            output = self._turns(Dialogue([*self._first, _ANSWER, _QUESTION, _ANSWER]))
        except ValueError:  # it may take only one round
            output = self._turns(Dialogue([*self._first, _ANSWER]))
        turns = [output.text[start:stop].partition(_PROBE) for start, stop in output.answers]
        own_header = commonprefix([before for before, found, _ in turns if found])
        prompts = [self._generation_prompt() or (own_header if own_header.strip() else "")]
        for after_result in self._trials([*self._first, _CALL, _turn_by("tool")], prompted=True):
            prompts.append(after_result.text[after_result.last_mark :])
        starts = {prompt[:end] for prompt in prompts for end in _piece_ends(prompt)}
        headers = sorted(starts, key=len, reverse=True)
        tails = [after for _, _, after in turns]
        if not tails[-1].strip():
            return headers, []
        # Cohere ends an answer with two special tokens. None that follows the end token is learnt.
        special, end = self._markup.special.pattern, re.escape(self._markup.end)
        stops = (re.search(f"({special})*?{end}|({special})+", tail) for tail in tails)
        trailers = {
            tail[stop.end() if stop else len(tail.rstrip()) :]
            for tail, stop in zip(tails, stops, strict=True)
        }
        return headers, sorted({*trailers, ""}, key=len, reverse=True)

    def _generation_prompt(self) -> str:
        plain = self._run(Dialogue(self._first)).text
        prompted = self._run(Dialogue(self._first), add_generation_prompt=True)
        start = len(plain) if prompted.text.startswith(plain) else prompted.last_mark
        return prompted.text[start:]

    @cached_property
    def _next_special(self) -> re.Pattern[str]:
        return re.compile(rf"\s*({self._markup.special.pattern})")

    @cached_property
    def _stop(self) -> str:
        return self._special_after(_ANSWER, _QUESTION) or self._markup.end

    @cached_property
    def _stop_after_calls(self) -> str:
        return self._special_after(_CALL, _turn_by("tool")) or self._stop

    def _special_after(self, answer: Row, following: Row) -> str | None:
        """The special token with which the next turn would begin."""
        for output in self._trials([*self._first, answer, following]):
            found = self._next_special.match(output.text, output.answers[0][1])
            return found[1] if found else None
        return None

    @cached_property
    def _inline_result(self) -> re.Pattern[str] | None:
        """Finds, in its group 1, the results of tools behind the token that asks for the first."""
        for output in self._trials([*self._first, _CALL, _turn_by("tool")]):
            before, found, after = output.text[slice(*output.answers[0])].partition(_PROBE)
            tags_before, tags_after = (re.findall(r"<[^<>]+>", text) for text in (before, after))
            if found and tags_before and tags_after:
                # The result may be quoted, by one tag on both sides.
                quotes = {*tags_before} & {*tags_after}
                opening = next((tag for tag in reversed(tags_before) if tag not in quotes), None)
                closing = next((tag for tag in tags_after if tag not in quotes), None)
                if opening and closing:
                    opening, closing = re.escape(opening), re.escape(closing)
                    return re.compile(rf"{opening}(.*?{closing}(?!{opening}))", re.DOTALL)
        return None

    def _find_form(self) -> None:
        """Find the form of a dialogue in which the template writes an answer."""
        for first, wants_parts in product(([_QUESTION], [_SYSTEM, _QUESTION]), (False, True)):
            self._first = first
            self._wants_parts = wants_parts
            if any(_PROBE in output.text for output in self._trials([*first, _ANSWER])):
                return
        self._wants_parts = False
        try:
            self._run(Dialogue([_QUESTION, _ANSWER]))
            cause = "It does not write the assistant's answers."
        except ValueError as error:
            cause = str(error)
        raise UsageError(
            f"[tokenize] chat_template does not work on a question and its answer. {cause}"
        )

    def _try_role(self, role: str) -> bool:
        turn = _turn_by(role)
        before = [*self._first, _CALL] if role in ("tool", "ipython") else []
        after = [] if before else [_QUESTION]
        return all(_PROBE in output.text for output in self._trials([*before, turn, *after]))

    def _trials(self, messages: list[Row], *, prompted: bool = False) -> Iterator[_Output]:
        """The output for the first spelling of these messages that the template takes, if any."""
        for spelling in spellings(Dialogue(messages)):
            with suppress(ValueError):
                yield (
                    self._run(spelling, add_generation_prompt=True)
                    if prompted
                    else self._turns(spelling)
                )
                return


def _in_parts(message: Row) -> Row:
    return message | {"content": [{"type": "text", "text": message.get("content") or ""}]}


def _turn_by(role: str) -> Row:
    return {"role": role, "content": _PROBE, "name": "look", "tool_call_id": _CALL_ID}


def _piece_ends(text: str) -> list[int]:
    return list(accumulate(map(len, _PIECE.findall(text)), initial=0))


def pieces_of(rendered: Rendered) -> list[str]:
    """The text, cut so that every second piece is learnt. The first and the last are not."""
    text, spans = rendered
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[start:stop] for start, stop in pairwise(edges)]
