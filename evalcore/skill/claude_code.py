"""How Claude Code reads a skill. The tests hold this model against the real CLI."""

import json
import re

from evalcore.parsing.yaml_tree import Node
from evalcore.skill.frontmatter import (
    ODD_CHARACTER,
    is_on,
    one_line,
    parse_mapping,
    read_fields,
    rejection,
    single_quoted,
)
from evalcore.skill.reading import (
    Effect,
    Fault,
    Reading,
    misreadings,
    missing_description,
    odd_character,
    read_until,
    too_long,
)
from evalcore.skill.source import Cause, Rejected, Source

NAME = "Claude Code"
# The lint starts no agent, and the agent does not name the commands that need a terminal, so they are written here.
BUILT_IN_COMMANDS = frozenset(
    {
        *("add-dir", "agents", "auto-mode-setup", "autocompact", "branch", "btw", "bug", "clear", "color", "compact"),
        *("config", "context", "copy", "cost", "diff", "doctor", "effort", "exit", "export", "fast", "feedback"),
        *("focus", "goal", "heapdump", "help", "hooks", "ide", "init", "insights", "list-agents", "login", "logout"),
        *("mcp", "memory", "model", "output-style", "permissions", "plan", "plugin", "recap", "release-notes"),
        *("reload-plugins", "reload-skills", "rename", "resume", "rewind", "sandbox", "security-review", "skills"),
        *("stats", "status", "tasks", "team-onboarding", "terminal-setup", "theme", "usage"),
    }
)

_LONGEST_ENTRY = 1536
# It keeps the skill, but lists a line of the file in place of the description.
_FAILURE = Effect("lose", "its description")
_CLOSING = re.compile("---")
_FRONTMATTER = re.compile(r"---[^\S\n]*(\n.*?)---", re.DOTALL)
_TOP_LEVEL_VALUE = re.compile(r"^([A-Za-z_-]+:[ \t]++)(.+)$", re.MULTILINE)
_QUOTED = re.compile(r"""(["']).*\1(\s+#.*)?""")
_NEEDS_QUOTES = re.compile(r"[{}\[\]*&#!|>%@`]|: |^,")
_SURROGATE_PAIR = re.compile(r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)


def read(source: Source) -> Reading:
    bad_opening = source.bad_opening or _indented_opening(source)
    faults = [_fatal(bad_opening)] if bad_opening else []
    if source.bad_bytes:
        faults.append(Fault(source.bad_bytes, Effect("read", "a replacement character there")))
    if source.block is None:
        return Reading(faults)
    if source.bad_closing:
        return _read_unclosed(source.text, source.bad_closing).with_faults(faults)
    return read_until(_CLOSING, source.block, _read_block, _FAILURE).with_faults(faults)


def _fatal(cause: Cause) -> Fault:
    return Fault(cause, _FAILURE, fatal=True)


def _indented_opening(source: Source) -> Cause | None:
    return None if source.text.startswith("---") else Cause(1, "The first --- is indented.", "Remove the indent.")


def _read_unclosed(text: str, unclosed: Cause) -> Reading:
    """Any three hyphens will do to close the frontmatter."""
    match = _FRONTMATTER.match(text)
    reading = _read_block(match[1]) if match else None
    return reading if reading and reading.loads else Reading([_fatal(unclosed)])


def _read_block(raw: str) -> Reading:
    block = ODD_CHARACTER.sub(" ", raw)
    fields = read_fields(block, _parse, _repair)
    causes = [*fields.causes, missing_description(block, fields), odd_character(raw) if _derails(raw) else None]
    root, hiding = fields.root, _hiding(fields.root)
    entry = " - ".join(filter(None, [one_line(root.text_of("description")), one_line(_when_to_use(root))]))
    faults = [
        *(_fatal(cause) for cause in causes if cause),
        *misreadings(block, root, "description"),
        *misreadings(block, root, "when_to_use"),
        *_cutting(root, entry),
        *_escaping(root),
        *hiding,
    ]
    shown = entry if len(entry) <= _LONGEST_ENTRY else entry[: _LONGEST_ENTRY - 1] + "\u2026"
    return Reading(faults, shown.replace("<", "&lt;").replace(">", "&gt;"), hidden=bool(hiding))


def _derails(block: str) -> bool:
    """Its parser takes every odd character for text, but for these."""
    return "\0" in block or "\r" in block


def _parse(block: str) -> Node:
    """Its parser differs from libyaml in surrogate escapes, merge keys and the indent of continued lines."""
    try:
        root = parse_mapping(block)
    except Rejected:
        if not _SURROGATE_PAIR.search(block):
            raise
        root = parse_mapping(_SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0].lower()}"'), block))
    _require_indent(root, block.split("\n"))
    merged = root.get("<<")
    if merged and merged.kind == "mapping":
        root.children[:0] = merged.children
    return root


def _require_indent(parent: Node, lines: list[str]) -> None:
    if parent.enclosed:
        return
    for child in parent.children:
        continued = range(child.line, child.end_line) if child.enclosed else ()
        for index in continued:
            text = lines[index].lstrip()
            if text and text[0] not in "]}" and len(lines[index]) - len(text) <= parent.column:
                slip = "This line continues a value, but is not indented further than its key."
                raise Rejected(Cause(index + 1, slip, "Indent it."))
        # A child above its parent is an alias, and was checked where it stands.
        if child.line >= parent.line:
            _require_indent(child, lines)


def _repair(block: str) -> str:
    """Quotes top-level values that hold punctuation, the > or | of a block included, and widens tabs."""
    quoted = _TOP_LEVEL_VALUE.sub(lambda match: match[1] + _quote_if_needed(match[2]), block)
    return re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), quoted)


def _quote_if_needed(value: str) -> str:
    is_list = value.startswith("[") and value.endswith("]") and not rejection(f"key: {value}", parse_mapping)
    if is_list or _QUOTED.fullmatch(value) or not _NEEDS_QUOTES.search(value):
        return value
    return single_quoted(value)


def _when_to_use(root: Node) -> str:
    return ",".join(_texts(root, "when_to_use"))


def _texts(root: Node, key: str) -> list[str]:
    value = root.get(key)
    return [node.text for node in value.children or [value] if node.text] if value else []


def _cutting(root: Node, entry: str) -> list[Fault]:
    if len(entry) <= _LONGEST_ENTRY:
        return []
    if len(one_line(root.text_of("description"))) > _LONGEST_ENTRY:
        return [Fault(too_long(root), Effect("cut", f"it at {_LONGEST_ENTRY:,}"))]
    text = f"The description and when_to_use have {len(entry):,} characters together."
    return [
        Fault(Cause(root.line_of("when_to_use"), text, "Shorten them."), Effect("cut", f"them at {_LONGEST_ENTRY:,}"))
    ]


def _escaping(root: Node) -> list[Fault]:
    if not re.search("[<>]", root.text_of("description")):
        return []
    cause = Cause(root.line_of("description"), "The description holds < or >.", "Say it without angle brackets.")
    return [Fault(cause, Effect("show", "them to the model as &lt; and &gt;"))]


def _hiding(root: Node) -> list[Fault]:
    if is_on(root, "disable-model-invocation"):
        fix = "Remove the key, or call the skill as /name in each prompt."
        cause = Cause(root.line_of("disable-model-invocation"), "disable-model-invocation is on.", fix)
        return [Fault(cause, Effect("hide", "the skill from the model"))]
    if set(_texts(root, "paths")) - {"**"}:
        fix = "Remove the key, or have each case work on such a file."
        cause = Cause(root.line_of("paths"), "The skill is tied to paths.", fix)
        return [Fault(cause, Effect("hide", "it from the model until a matching file is in play"))]
    return []
