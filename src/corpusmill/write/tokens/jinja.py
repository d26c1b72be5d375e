"""Compile a chat template as transformers does, but so that its output shows where turns begin.

Marks are put only where the template cannot see them: in its final output, never in a macro or a
variable. So the text without its marks is exactly what the template would have given.
"""

import datetime
import json
from collections.abc import Iterator
from types import BuiltinMethodType
from typing import Any, NamedTuple, NoReturn

from jinja2 import Template, TemplateError, Undefined, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace, missing

from corpusmill.errors import UsageError

MARK = "\ud800"
"""Half of a surrogate pair, which no valid text has. One of these letters follows it:"""
ANSWER = "a"
PROMPT = "p"
"""A turn by the assistant begins, or one by anyone else."""
AFTER = "x"
"""A loop over the turns has ended."""
OPEN = "("
CLOSE = ")"
"""A `{% generation %}` block begins, or ends."""

DEFAULT_DATE = datetime.date(2024, 7, 26)
"""Llama 3's own, for want of a clock. With the real day, every refresh would change every row."""

_CAPTURING = (nodes.Macro, nodes.AssignBlock, nodes.FilterBlock, nodes.CallBlock)
_DICT_ATTRIBUTES = frozenset(dir(dict))
_HARMLESS: dict[type, set[str]] = {
    str: {"endswith", "lstrip", "replace", "rstrip", "split", "startswith", "strip"},
    dict: {"get", "items"},
    LoopContext: {"first", "index", "index0", "last"},
}


class RefusalError(ValueError):
    """The template has called `raise_exception`."""


class Compiled(NamedTuple):
    """A template whose output has marks."""

    template: Template
    has_generation_tags: bool

    def render(self, variables: dict[str, Any]) -> str:
        """Render it. `variables` must hold its globals too, which saves a copy for each row."""
        template = self.template
        context = Context(template.environment, variables, template.name, template.blocks)
        return "".join(template.root_render_func(context))


class _GenerationTag(Extension):
    """Parses `{% generation %}` as a scope, which no other tag of ours gives."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class _Sandbox(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, with short cuts for the harmless things that chat templates do most."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else Undefined(obj=obj, name=attribute)
        if kind is Namespace and attribute[0] != "_":
            value = getattr(obj, attribute, missing)
            return Undefined(obj=obj, name=attribute) if value is missing else value
        if attribute in _HARMLESS.get(kind, ()):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_method = type(function) is BuiltinMethodType
        if is_method and function.__name__ in _HARMLESS.get(type(function.__self__), ()):
            kwargs.pop("_loop_vars", None)
            kwargs.pop("_block_vars", None)
            return function(*args, **kwargs)
        return super().call(context, function, *args, **kwargs)


def compile_template(source: str, date: datetime.date | None) -> Compiled:
    """Compile a chat template, for which today is `date`."""
    sandbox = _Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    today = datetime.datetime.combine(date or DEFAULT_DATE, datetime.time())
    sandbox.globals |= {"raise_exception": _refuse, "strftime_now": today.strftime}
    sandbox.filters |= {"tojson": _to_json, "turn_mark": _turn_mark}
    try:
        tree = sandbox.parse(source)
        blocks = [node for node in _uncaptured(tree) if isinstance(node, nodes.Scope)]
        # Tags in a macro get no marks, and the others alone would leave answers out.
        has_tags = 0 < len(blocks) == len(list(tree.find_all(nodes.Scope)))
        for block in blocks if has_tags else ():
            block.body = [_output(OPEN), *block.body, _output(CLOSE)]
        _mark_loops(tree)
        tree.set_environment(sandbox)
        return Compiled(sandbox.from_string(tree), has_tags)
    except (TemplateError, RecursionError) as error:
        raise UsageError(f"[tokenize] chat_template is not valid Jinja: {error}.") from error


def _uncaptured(node: nodes.Node) -> Iterator[nodes.Node]:
    """The nodes below this one whose output is final."""
    for child in node.iter_child_nodes():
        if not isinstance(child, _CAPTURING):
            yield child
            yield from _uncaptured(child)


def _mark_loops(node: nodes.Node) -> None:
    """Mark each round, and the end, of the outermost loops that write something."""
    for _, children in node.iter_fields():
        for child in list(children) if isinstance(children, list) else ():
            if not isinstance(child, nodes.Node) or isinstance(child, _CAPTURING):
                continue
            if not isinstance(child, nodes.For):
                _mark_loops(child)
            elif isinstance(child.target, nodes.Name) and _writes(child) and not child.recursive:
                item = nodes.Name(child.target.name, "load")
                mark = nodes.Filter(item, "turn_mark", [], [], None, None)
                child.body.insert(0, nodes.Output([mark], lineno=child.lineno))
                position = next(n for n, each in enumerate(children) if each is child)
                children.insert(position + 1, _output(AFTER))


def _writes(loop: nodes.For) -> bool:
    outputs = (node for node in _uncaptured(loop) if isinstance(node, nodes.Output))
    parts = (part for output in outputs for part in output.nodes)
    return any(not isinstance(part, nodes.TemplateData) or part.data.strip() for part in parts)


def _output(letter: str) -> nodes.Output:
    return nodes.Output([nodes.TemplateData(MARK + letter)], lineno=1)


def _turn_mark(item: object) -> str:
    if type(item) is not dict or "role" not in item:
        return ""
    return MARK + (ANSWER if item["role"] == "assistant" else PROMPT)


def _refuse(message: object) -> NoReturn:
    raise RefusalError(message)


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own `tojson` sorts keys and escapes for HTML. Templates expect neither."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
