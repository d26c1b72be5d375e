"""The fields that hold tool definitions and tool calls, which are kept as JSON text.

A model learns them as they were written. As structs, they would lose the order of their keys, and
each call would gain the arguments of every other tool.
"""

from corpusmill.core.arrays import FieldPath

_CALL_KEYS = ("tool_calls", "function_call")


def is_tool_path(path: FieldPath) -> bool:
    """Whether a field is the column `tools`, or the calls of a turn."""
    return path == ("tools",) or (path[-1] in _CALL_KEYS and 1 < len(path) <= 3)


def is_tool_data(path: FieldPath, value: object) -> bool:
    """Whether a value is an object or a list of objects, in such a field."""
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and is_tool_path(path)
