"""Tells which files a stored shell command ran, and which it printed."""

import posixpath
import re
from collections.abc import Collection, Iterator

from evalcore.engines.skill_reads import simple_commands

_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?[ \t]*['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:^\t*\1$|\Z)", re.M | re.S)
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.S)
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::-([^}]*))?\}")
# What may stand between the start of a command and the script that it runs.
_LAUNCHER = re.compile(
    r"(python|pypy)[\d.]*|(ba|z|da|k)?sh|node|deno|bunx?|npx|tsx|ts-node|ruby|perl|php|lua|Rscript|pwsh|osascript|swift"
    r"|go|uvx?|pipx|poetry|pipenv|pdm|conda|pnpm|yarn|run|exec|env|time|timeout|nohup|nice|sudo|xargs|source|\.|command"
    r"|if|then|else|do|while|until|!|\{|\d+[smh]?"
)
_FLAGS_WITH_VALUE = {"--with", "--with-requirements", "--python", "--project", "--directory", "-W", "-X"}
# After these, a file is only checked, or is another program's argument.
_FLAGS_THAT_RUN_NO_FILE = {"-c", "-m", "-n", "--check"}
# Splitting words is slow, and a longer command is a program in itself.
_LONGEST_COMMAND = 20_000


def commands_in(script: str, home: str) -> list[list[str]]:
    """The words of each simple command, with `~` and the variables that the script itself sets filled in."""
    variables, commands = {"HOME": home}, []

    def value_of(found: re.Match[str]) -> str:
        return variables.get(found[1] or found[2]) or _VARIABLE.sub(value_of, found[3] or "") or found[0]

    script = _HERE_DOCUMENT.sub(r"\2", script).replace("\\\n", "")[:_LONGEST_COMMAND]
    for words in simple_commands(script):
        filled = [_VARIABLE.sub(value_of, re.sub(r"^(\w+=)?~(?=/)", r"\1$HOME", word)) for word in words]
        variables.update((found[1], found[2][:1000]) for word in filled if (found := _ASSIGNMENT.fullmatch(word)))
        commands.append(filled)
    return commands


def scripts_run(commands: list[list[str]], folder: str, names: Collection[str]) -> Iterator[str]:
    """The paths of those that have one of these base names."""
    for words in commands:
        if words[0] in ("cd", "pushd") and words[1:]:
            folder = posixpath.join(folder, next((word for word in words[1:] if word[:1] != "-"), ""))
        elif posixpath.basename(program := _program_of(words, names)) in names:
            yield posixpath.normpath(posixpath.join(folder, program))


def _program_of(words: list[str], names: Collection[str]) -> str:
    remaining = iter(words)
    for word in remaining:
        name = posixpath.basename(word)
        if word in _FLAGS_WITH_VALUE:
            next(remaining, None)
        elif word in _FLAGS_THAT_RUN_NO_FILE:
            break
        elif word.startswith("-") or _ASSIGNMENT.match(word):
            continue
        elif not _LAUNCHER.fullmatch(name) or ("/" in word and name in names):
            return word
    return ""
