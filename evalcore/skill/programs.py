"""Finds the programs that a skill's instructions and scripts start. Nothing is executed."""

import re
from collections.abc import Iterator
from pathlib import Path

from evalcore.skill.source import read_start
from evalcore.text import decode

_READ = {".md", ".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".ps1", ".txt", ".toml", ".json", ""}
_NOT_RUN = {"evals", "tests", "test", "examples", "fixtures", "node_modules", "__pycache__"}
_IN_SHELL = re.compile(r"(?:^|[|;&]|\$\()\s*(?:\$ |(?:sudo|exec|then|do|if|xargs) )?([a-z][\w-]*)(?= +[^\s=(]|$)")
_IN_CODE = re.compile(
    r"""\b(?:subprocess\.\w+|os\.system|Popen|(?:exec|execFile|spawn)(?:Sync)?)\(\s*\[?\s*f?["'`]([\w-]+)["'` ]"""
)
_SHELL_FENCES = {"bash", "sh", "shell", "zsh", "console"}
_FENCE = re.compile(r"\s*(?:```+|~~~+)\s*(\w*)")


def is_used(path: str) -> bool:
    """Whether an agent that follows the skill may come to read or run this file of it."""
    return not any(folder in _NOT_RUN or folder.startswith(".") for folder in path.split("/")[:-1])


def text_of(file: Path) -> str | None:
    """None unless it holds instructions, code or settings."""
    if file.suffix.lower() not in _READ or b"\0" in (content := read_start(file)):
        return None
    return decode(content).replace("\r\n", "\n")


def fenced_lines(text: str) -> Iterator[tuple[int, str, str | None]]:
    """Each with its number, and the language of the code block that it lies in."""
    fence = None
    for number, line in enumerate(text.split("\n"), 1):
        if mark := _FENCE.match(line):
            fence = mark[1].lower() if fence is None else None
        else:
            yield number, line, fence


def programs_run(file: str, text: str) -> Iterator[tuple[int, str]]:
    """Each with its line. A word among them may also be a function, an alias or a line of output."""
    is_shell = file.endswith((".sh", ".bash")) or bool(re.match(r"#!.*\b(ba|z)?sh\b", text))
    if file == "SKILL.md" or is_shell:
        for number, line, fence in fenced_lines(text):
            if is_shell or fence in _SHELL_FENCES:
                bare = re.sub(r"""'[^']*'|"(?![^"]*\$\()[^"]*"|(^|\s)#.*""", " '' ", line).rstrip()
                yield from ((number, program) for program in _IN_SHELL.findall(bare))
            elif fence is None:
                yield from ((number, name) for name in re.findall(r"\b(?:[Rr]un|[Ee]xecute) `([\w-]+) ", line))
    elif file.endswith((".py", ".js", ".mjs", ".cjs", ".ts")):
        yield from ((text.count("\n", 0, found.start()) + 1, found[1]) for found in _IN_CODE.finditer(text))
