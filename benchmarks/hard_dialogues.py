"""Dialogues that are hard on a tokenizer and a template, from a seed."""

import random

TEXTS = [
    "Name a fruit.",
    "Pear.",
    "  spaces at both ends  ",
    "\n\nline breaks first and last\n",
    "1234567 begins with a digit",
    "潮汐表在哪里\uff1f",
    "Zoë's café, and Zoe\u0308's cafe\u0301",
    "🧑‍🔬 emoji first and last 🎉",
    "def f(x):\n\treturn {'a': [x]}  # <b>&amp;</b>",
    '{{ not jinja }} {% nor this %} "quoted" \\ \r\n',
    "assistant",
    "user\nassistant\n",
    ".",
    "a\u00a0b\u2028c \u200b",
]


def tool(name, **properties):
    schema = {key: {"type": kind, "description": key} for key, kind in properties.items()}
    parameters = {"type": "object", "properties": schema, "required": list(properties)[:1]}
    function = {"name": name, "description": f"Gives the {name}.", "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [tool("tide", port="string", day="integer"), tool("add", y="number", x="number")]
CALLS = [
    ("tide", {"port": "Öban", "day": 3}),
    ("tide", {"day": 4, "port": "Wick"}),
    ("add", {"y": 1.5, "x": 2}),
    ("add", {"x": None, "y": [1, {"z": True}]}),
]


def hard_dialogues(count, seed=0):
    draw = random.Random(seed)

    def text():
        return "".join(draw.choices(TEXTS, k=draw.choice([1, 1, 2])))

    def calls():
        chosen = draw.sample(CALLS, draw.choice([1, 1, 2]))
        made = [
            {"id": f"call0000{n}", "type": "function", "function": {"name": f, "arguments": args}}
            for n, (f, args) in enumerate(chosen)
        ]
        yield {"role": "assistant", "content": draw.choice(["", "One moment."]), "tool_calls": made}
        for call in made:
            name = call["function"]["name"]
            yield {"role": "tool", "content": text(), "name": name, "tool_call_id": call["id"]}

    def answer():
        turn = {"role": "assistant", "content": text()}
        thought = {"content": f"<think>\n{text()}\n</think>\n\n{text()}"}
        return turn | draw.choice([{}, {}, {}, thought, {"reasoning_content": text()}])

    rows = []
    for _ in range(count):
        has_tools = draw.random() < 0.3
        messages = [{"role": "system", "content": text()}] if draw.random() < 0.3 else []
        for _ in range(draw.randint(1, 3)):
            messages.append({"role": "user", "content": text()})
            messages += calls() if has_tools and draw.random() < 0.7 else ()
            messages.append(answer())
        tools = {"tools": draw.choice([TOOLS, TOOLS[::-1]])} if has_tools else {}
        rows.append({"messages": messages} | tools)
    return rows
