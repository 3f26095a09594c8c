"""Finds what a SKILL.md sets off without the agent choosing to: hooks, granted tools and inline commands."""

import re
from collections.abc import Iterator
from dataclasses import replace

from evalcore.parsing.yaml_tree import Node
from evalcore.safety.code import read_code
from evalcore.safety.hits import Hit
from evalcore.skill.frontmatter import sound_entries, split_entries
from evalcore.skill.source import split_source
from evalcore.text import encode

_ANY_COMMAND = re.compile(
    r"\b(?:Bash|PowerShell)(?![\w(])"
    r"|\b(?:Bash|PowerShell)\((?:(?:sudo|sh|bash|zsh|eval|env|python3?|node|npx|uvx|curl|wget|rm)[: ]*)?\*\)"
    r"|(?:^|[\s,\[\"'])\*(?:$|[\s,\]\"'])"
)
_CODE_SPAN = re.compile(r"`[^`\n]+`")
_INLINE_COMMAND = re.compile(r"(?<!\S)!`(?P<line>[^`]+)`|```!\s*?\n(?P<block>[^`]*(?:`(?!``)[^`]*)*)")


def read_automatic_actions(text: str) -> Iterator[Hit]:
    source = split_source(encode(text))
    block = source.block or ""
    root = sound_entries(block)
    # Claude Code repairs some frontmatter that is not valid YAML, so the entries as written count too.
    settings = {entry.key: (entry.line, entry.value) for entry in split_entries(block)}
    settings |= {key.text: (key.line, " ".join(_words(value))) for key, value in root.pairs()}
    line, hooks = settings.get("hooks", (1, ""))
    if hooks:
        yield Hit("caution", "hooks", "Sets hooks, which run without being asked.", "hooks", line, f"hooks: {hooks}")
        for command in _commands(root.get("hooks")):
            yield from (replace(hit, line=command.line) for hit in read_code("shell", command.text))
    line, tools = settings.get("allowed-tools", (1, ""))
    if _ANY_COMMAND.search(tools):
        message = "Lets the agent run a wide range of commands without asking."
        yield Hit("caution", "allowed_tools", message, "privilege", line, f"allowed-tools: {tools}")
    yield from _inline_commands(source.body)


def _inline_commands(body: str) -> Iterator[Hit]:
    """They run wherever they stand, so no warning around them makes them a mere mention."""
    for match in _INLINE_COMMAND.finditer(_CODE_SPAN.sub(_without_closing_mark, body)):
        group = "line" if match["line"] else "block"
        command = body[match.start(group) : match.end(group)]
        line = body.count("\n", 0, match.start(group)) + 1
        yield Hit("caution", "inline_command", "Runs a command as soon as the skill loads.", "hooks", line, command)
        yield from (replace(hit, line=line + hit.line - 1) for hit in read_code("shell", command))


def _without_closing_mark(span: re.Match[str]) -> str:
    """The "!" that ends a code span starts no command. Claude Code makes no such exception for double backticks."""
    is_plain = span.string[span.start() - 1 : span.start()] not in ("!", "`")
    return f"{span[0][:-2]} `" if is_plain and span[0].endswith("!`") else span[0]


def _words(node: Node) -> Iterator[str]:
    if node.text and not node.is_null:
        yield node.text
    for child in node.children:
        yield from _words(child)


def _commands(node: Node | None) -> Iterator[Node]:
    if node is None:
        return
    if command := node.get("command"):
        yield command
    for child in node.children:
        yield from _commands(child)
