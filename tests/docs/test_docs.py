"""Runs the examples in the README and in docs/, and follows their links.

Each page is followed from top to bottom, in an empty folder with a copy of `examples/`:

- A `toml` or `python` block whose first line is a comment with a file's name is saved as that file.
- Every `toml` block is loaded as a recipe. One without a source is given one.
- Every other `python` block is run, with the variables that the page's earlier blocks left.
- Each command of an `sh` block is run. It must exit 0, or as its comment says: `# exits 1`.
- A `text` block is what the example before it prints. Lines may be left out, and `…` is any text.
- A block with no language is an illustration.

An example that matches a pattern in `CANNOT_RUN` is only parsed. `pytest -v` lists those.
"""

import ast
import functools
import importlib.util
import inspect
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token

import corpusmill
from corpusmill.cli import app
from corpusmill.recipe.load import load_recipe
from letters import with_tokenizer
from mill import ROOT, Mill

DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS]
MAINTAINERS_PAGE = "design.md"
HAS_PADDLE = importlib.util.find_spec("paddle") is not None

CANNOT_RUN = {
    "needs a cluster": r"--ray\b|\bray=|^ray ",
    "needs S3": r"s3://|\bAWS_",
    "needs the Hub": r"hf://",
    "needs a server": r"\bcorpusmill serve\b|^(uv run )?prefect |infra/|PREFECT_API_URL",
    "needs several ranks": r"paddle\.distributed\.launch|DeviceMesh",
    "needs a GPU": r"--extra gpu",
    "needs PaddleFormers": r"paddleformers",
    "installs packages": r"\bpip install\b|\bapt-get\b|\bdpkg\b",
    "is a benchmark": r"benchmarks/|shared/tools/",
    "runs the tests": r"\bpytest\b|\.ci/run",
}
if not HAS_PADDLE:
    CANNOT_RUN["needs Paddle"] = r"\bcorpusmill train\b|paddle_loader"

FILE_COMMANDS = {"cat", "cp", "echo", "ls", "mkdir", "printf"}
"""All that an example may run beside corpusmill, so that none reaches beyond its folder."""

_SHELL_COMMAND = re.compile(
    r"""^[^\n]*<<'EOF'\n.*?^EOF$     # a here-document
      | ^[^\s#](?:\\\n|[^\n])*       # or a line, with those that continue it""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)


@dataclass(frozen=True)
class Example:
    """A code block, or one command of a shell block."""

    page: Path
    line: int
    language: str
    code: str

    @property
    def place(self) -> str:
        return f"{self.page.name}:{self.line}"

    @property
    def file_name(self) -> str | None:
        """The file that the reader is to save it as."""
        named = re.match(r"# (\S+\.(?:toml|py))\n", self.code)
        return named[1] if named else None

    @property
    def why_not_run(self) -> str | None:
        if self.language not in ("sh", "python"):
            return None
        if self.page.name == MAINTAINERS_PAGE:
            return "is for maintainers"
        reasons = (why for why, pattern in CANNOT_RUN.items() if re.search(pattern, self.code))
        return next(reasons, None)

    @property
    def words(self) -> list[str]:
        """A shell command's words, without the `uv run` and the extras before them."""
        first_line = self.code.replace("\\\n", " ").partition("\n")[0]
        return shlex.split(re.sub(r"^uv run (--extra \w+ )*", "", first_line), comments=True)


@functools.cache
def markdown(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def examples(page: Path) -> Iterator[Example]:
    for block in markdown(page):
        if block.type != "fence" or not block.info:
            continue
        first_line = block.map[0] + 2
        if block.info != "sh":
            yield Example(page, first_line, block.info, block.content)
            continue
        for command in _SHELL_COMMAND.finditer(block.content):
            line = first_line + block.content.count("\n", 0, command.start())
            yield Example(page, line, "sh", command[0])


def each_page(pages: list[Path]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


# Running the examples


@pytest.fixture
def clone(tmp_path, monkeypatch) -> None:
    """Moves to a folder with what the examples use of a fresh clone, and cuts off the network."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    # A folder with a tokenizer's name is used in place of the Hub.
    tokenizer = tmp_path / "openai-community" / "gpt2"
    tokenizer.mkdir(parents=True)
    with_tokenizer(Mill(tokenizer))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "socket.getaddrinfo", lambda host, *_, **__: pytest.fail(f"An example needs {host}.")
    )


def load_as_recipe(example: Example) -> None:
    path = Path(example.file_name or "fragment.toml")
    has_source = "source" in tomllib.loads(example.code)
    source = "" if has_source else '\n[[source]]\npath = "examples/quickstart/data"\n'
    path.write_text(example.code + source, encoding="utf-8")
    load_recipe(str(path))


def run_corpusmill(arguments: list[str]) -> int:
    """Runs a command in this process, and returns its exit code. Training stops after two steps."""
    if arguments[0] == "train":
        arguments[arguments.index("--steps") + 1] = "2"
    try:
        app(arguments, exit_on_error=False)
    except corpusmill.CorpusmillError as error:
        print(f"error: {error}")
        return error.exit_code
    return 0


def run_command(example: Example) -> None:
    program, *arguments = example.words
    if program == "corpusmill":
        exit_code = run_corpusmill(arguments)
    else:
        assert program in FILE_COMMANDS, f"add {program} to FILE_COMMANDS or to CANNOT_RUN"
        done = subprocess.run(["bash", "-ec", example.code], capture_output=True, text=True)
        print(done.stdout, done.stderr)
        exit_code = done.returncode
    stated = re.search(r"# exits (\d+)", example.code)
    assert exit_code == (int(stated[1]) if stated else 0)


def run_example(example: Example, variables: dict) -> None:
    if example.language == "toml":
        load_as_recipe(example)
    elif example.language == "sh":
        run_command(example)
    else:
        assert example.language == "python", f"{example.language} blocks cannot be checked"
        if example.file_name:
            path = Path(example.file_name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(example.code, encoding="utf-8")
        exec(compile(example.code, example.place, "exec"), variables)


def missing_line(expected: str, printed: str) -> str | None:
    """The first expected line that was not printed in its turn. Spacing does not count."""
    printed_lines = (" ".join(line.split()) for line in printed.splitlines())
    for line in expected.splitlines():
        if line.strip() in ("", "…"):
            continue
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("…")))
        if not any(re.fullmatch(pattern, candidate) for candidate in printed_lines):
            return line
    return None


@each_page([page for page in PAGES if any(examples(page))])
def test_a_pages_examples_run_and_print_what_it_shows(page, clone, capsys):
    variables: dict = {}
    printed = ""
    last_was_run = False
    for example in examples(page):
        if example.language == "text":
            if last_was_run:
                missing = missing_line(example.code, printed)
                assert not missing, f"{example.place}: {missing!r} is not in:\n{printed}"
            printed = ""
            continue
        last_was_run = not example.why_not_run
        if last_was_run:
            try:
                run_example(example, variables)
            except Exception as error:
                error.add_note(f"In the example at {example.place}:\n{example.code}")
                raise
            printed += capsys.readouterr().out


@each_page([page for page in DOCS if page.name != MAINTAINERS_PAGE])
def test_a_page_opens_with_an_example_and_shows_its_outcome(page):
    first, *rest = examples(page)
    assert first.line <= 15
    if not first.why_not_run:
        assert any(example.language == "text" or example.why_not_run for example in rest)


def test_output_that_differs_from_the_page_is_noticed():
    printed = "source  read\ndata      30\ndone in 2 s\n"
    assert missing_line("data 30\n…\ndone in … s", printed) is None
    assert missing_line("data 3", printed) == "data 3"
    assert missing_line("data 30\nsource read", printed) == "source read"


# Parsing the examples that cannot run here


@functools.cache
def help_text(*program: str) -> str:
    command = [sys.executable, *program, "--help"]
    return subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT).stdout


def options(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))


def check_command(example: Example) -> None:
    """The shell accepts it, and the commands, options and scripts that it names exist."""
    subprocess.run(["bash", "-n", "-c", example.code], check=True)
    words = example.words
    for word in words:
        if re.match(r"(benchmarks|examples|infra|tests|\.ci)/", word):
            assert (ROOT / word).exists()
    if "corpusmill" in words[:-1]:
        app.parse_args(words[words.index("corpusmill") + 1 :], exit_on_error=False)
    elif words[0] == "prefect":
        subcommand = [word for word in words[1:3] if re.fullmatch(r"[a-z][a-z-]*", word)]
        usage = help_text("-m", "prefect", *subcommand)
        assert " ".join(["prefect", *subcommand]) in usage
        assert options(" ".join(words)) <= options(usage)
    elif words[0].startswith("benchmarks/"):
        assert options(" ".join(words)) <= options(help_text(words[0]))


def check_python(example: Example) -> None:
    """It compiles, and its calls of corpusmill use names and keywords that exist."""
    compile(example.code, example.place, "exec")
    if example.page.name == MAINTAINERS_PAGE:
        return
    owners = {"corpusmill": corpusmill, "corpus": corpusmill.Corpus, "stream": corpusmill.Stream}
    for node in ast.walk(ast.parse(example.code)):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(owner), attr=name)) if owner in owners:
                signature = inspect.signature(getattr(owners[owner], name))
                signature.bind_partial(**{keyword.arg: None for keyword in node.keywords})


@pytest.mark.parametrize(
    "example",
    [example for page in PAGES for example in examples(page) if example.why_not_run],
    ids=lambda example: f"{example.place} {example.why_not_run}",
)
def test_an_example_that_cannot_run_here_names_only_what_exists(example):
    if example.language == "sh":
        check_command(example)
    else:
        check_python(example)


# Links


def links(page: Path) -> Iterator[str]:
    """The targets of a page's relative links and images."""
    for block in markdown(page):
        for token in block.children or ():
            target = token.attrGet("href") or token.attrGet("src")
            if target and "://" not in target:
                yield unquote(target)


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives a page's headings."""
    tokens = markdown(page)
    titles = (tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page(PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    assert {f"docs/{page.name}" for page in DOCS} <= set(links(ROOT / "README.md"))
