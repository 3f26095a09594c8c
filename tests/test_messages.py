"""Every command, flag and tool that a message names exists. The messages are read from the source."""

import ast
import inspect
import re

import pytest
from skilltrial_mcp.tools import TOOLS

from evalcore.advice import TOOL_NAMES
from evalcore.cli import skilltrial
from tests.support import REPOSITORY
from tests.test_docs import flags_of

FOLDERS = ("evalcore", "server", "action", "skills/skilltrial/scripts")
FLAGS = {name: flags_of(command) for name, command in skilltrial.commands.items()}
INSTALLER_FLAGS = re.findall(
    r'add_argument\(\s*"(--[a-z-]+)', (REPOSITORY / FOLDERS[-1] / "installer/command.py").read_text()
)
ANY_FLAG = flags_of(skilltrial).union(INSTALLER_FLAGS, *FLAGS.values())
TOOL_ARGUMENTS = {tool.__name__: set(inspect.signature(tool).parameters) for tool in TOOLS}
# The built-in agent tells its model to call this one.
ANY_TOOL = {*TOOL_ARGUMENTS, "load_skill"}

# Where "skilltrial" is the subject or object of a sentence, and no command follows.
PROSE = {"and", "by", "cannot", "case", "could", "dies", "fills", "in", "is", "needs", "or", "plugin", "repository"}
PROSE |= {"has", "makes", "on", "sends", "suite", "tests", "was"}
# Two words in a row tell a sentence from a command's arguments or a pattern.
SENTENCE = r"(?:^| )[A-Za-z]+ [a-z]+\b"
# From one of these to the end of its sentence or its backticks, the flags are another program's.
OTHER_PROGRAM = r"\b(?:git|pip|uv|npm|ray|docker|claude|codex|tar|bwrap|skill-up's) [^`\n]*?(?=`|\. |$)"
FLAG = r"(?<![\w-])--[a-z][a-z-]*[a-z]"


def sources(pattern):
    return [file for folder in FOLDERS for file in sorted((REPOSITORY / folder).rglob(pattern))]


def texts_in(tree):
    """Each literal with a space in it. An f-string's fields stand as X."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
            yield from (text for part in node.values for text in texts_in(part))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value.strip():
            yield node.value
        else:
            yield from texts_in(node)


def unknown_in_text(text):
    for command, rest in re.findall(r"(?<![\w.-])skilltrial ([a-z][a-z-]*)([^`.,;\n]*)", text):
        if command in FLAGS:
            yield from (f"{command} {flag}" for flag in re.findall(FLAG, rest) if flag not in FLAGS[command])
        elif command not in PROSE:
            yield f"skilltrial {command}"
    if re.search(SENTENCE, text) and "(?:" not in text:
        ours = re.sub(OTHER_PROGRAM, "", text, flags=re.MULTILINE)
        yield from (flag for flag in re.findall(FLAG, ours) if flag not in ANY_FLAG)
    yield from (tool for tool in re.findall(r"\b[Cc]all `?([a-z]+_[a-z_]+)", text) if tool not in ANY_TOOL)


def unknown_in_advice(tree):
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
    for call in calls:
        name = call.args[0].value if call.args and isinstance(call.args[0], ast.Constant) else None
        if call.func.id == "Argument" and name and flag_for(name) not in ANY_FLAG:
            yield flag_for(name)
        if call.func.id == "Advice":
            arguments = [key.value for key in call.args[1].keys] if call.args[1:] else []
            yield from (f"{name} {each}" for each in arguments if each not in TOOL_ARGUMENTS[TOOL_NAMES[name]])
            yield from (f"{name} {flag_for(each)}" for each in arguments if flag_for(each) not in FLAGS[name])


def flag_for(argument):
    return f"--{argument.replace('_', '-')}"


def unknown_in_source(source):
    tree = ast.parse(source)
    return [*(name for text in texts_in(tree) for name in unknown_in_text(text)), *unknown_in_advice(tree)]


def test_each_tool_has_its_command():
    assert set(TOOL_NAMES.values()) == set(TOOL_ARGUMENTS)
    assert set(TOOL_NAMES) <= set(FLAGS)


def test_the_code_names_only_what_exists():
    found = {str(file.relative_to(REPOSITORY)): unknown_in_source(file.read_text()) for file in sources("*.py")}
    assert {file: names for file, names in found.items() if names} == {}


def test_the_pages_name_only_what_exists():
    assert [name for file in sources("*.html") for name in unknown_in_text(file.read_text())] == []


def test_the_library_names_a_tool_only_by_advice():
    """In plain text, it would be shown to someone at a terminal."""
    not_words = [name for name in TOOL_ARGUMENTS if "_" in name]
    tool = re.compile(rf"\b(?:{'|'.join(not_words)}|[Cc]all (?:{'|'.join(TOOL_ARGUMENTS)}))\b")
    found = []
    for file in (REPOSITORY / "evalcore").rglob("*.py"):
        tree = ast.parse(file.read_text())
        docstrings = [
            node for node in ast.walk(tree) if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        ]
        either = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and ast.unparse(node.func) == "Either"]
        allowed = {text for node in (*docstrings, *either) for text in texts_in(node)}
        found += [(file.name, text) for text in texts_in(tree) if text not in allowed and tool.search(text)]
    assert found == []


@pytest.mark.parametrize(
    ("source", "unknown"),
    [
        ('"Run `skilltrial lint`, and check."', ["skilltrial lint"]),
        ('f"Give {x} with --no-such-flag."', ["--no-such-flag"]),
        ('"To see them: skilltrial doctor --resume"', ["doctor --resume"]),
        ('"Then call read_results."', ["read_results"]),
        ('Argument("max_trials")', ["--max-trials"]),
        ('Advice("history", {"keep": "always"})', ["history keep", "history --keep"]),
        ('"Run `git switch --quiet`, then skilltrial run --resume."', []),
    ],
)
def test_a_name_that_does_not_exist_is_found(source, unknown):
    assert unknown_in_source(source) == unknown
