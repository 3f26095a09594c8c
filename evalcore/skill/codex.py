"""How Codex reads a skill, with descriptions switched on. The tests hold this model against the real CLI."""

import re
from collections.abc import Iterator
from pathlib import Path

from evalcore.parsing.yaml_tree import Node
from evalcore.skill.frontmatter import ODD_CHARACTER, one_line, parse_mapping, read_fields, rejection, single_quoted
from evalcore.skill.reading import (
    Effect,
    Fault,
    Reading,
    misreadings,
    missing_description,
    not_text,
    odd_character,
    read_until,
    too_long,
)
from evalcore.skill.source import Cause, Rejected, Source, TooLarge, read_start
from evalcore.text import decode

NAME = "Codex"
LONGEST_NAME = 64

_LONGEST_DESCRIPTION = 1024
_FAILURE = Effect("skip", "the skill")
_SETTINGS = "agents/openai.yaml"
_CLOSING = re.compile(r"^[^\S\n]*---[^\S\n]*$", re.MULTILINE)
_BOM = Cause(1, "The file starts with a byte order mark (BOM).", "Save it as UTF-8 without a BOM.")
_SYMLINK = Cause(1, "SKILL.md is a symbolic link.", "Put the file itself here, or link the whole folder instead.")


def read(source: Source, folder: Path) -> Reading:
    causes = [
        _SYMLINK if (folder / "SKILL.md").is_symlink() else None,
        _BOM if source.has_bom else None,
        source.bad_bytes,
        source.bad_opening,
        source.bad_closing,
    ]
    if source.block is None or source.bad_closing:
        return Reading(_fatal(causes))
    reading, hiding = read_until(_CLOSING, source.block, _read_block, _FAILURE), _hiding(folder)
    return Reading([*_fatal(causes), *reading.faults, *hiding], reading.description, hidden=bool(hiding))


def _fatal(causes: list[Cause | None]) -> list[Fault]:
    return [Fault(cause, _FAILURE, fatal=True) for cause in causes if cause]


def _read_block(raw: str) -> Reading:
    block = ODD_CHARACTER.sub(" ", raw)
    fields = read_fields(block, _parse, _repair)
    root = fields.root
    odd = odd_character(raw) if raw != block and rejection(_repair(raw), parse_mapping) else None
    faults = _fatal([*fields.causes, odd, missing_description(block, fields), _long_name(root)])
    faults += misreadings(block, root, "description")
    description = one_line(root.text_of("description"))
    if len(description) > _LONGEST_DESCRIPTION:
        faults.append(Fault(too_long(root), Effect("cut", f"it at {_LONGEST_DESCRIPTION:,}")))
        description = description[: _LONGEST_DESCRIPTION - 3] + "..."
    return Reading(faults, description)


def _long_name(root: Node) -> Cause | None:
    length = len(one_line(root.text_of("name")))
    if length <= LONGEST_NAME:
        return None
    return Cause(root.line_of("name"), f"The name has {length:,} characters.", f"Shorten it to {LONGEST_NAME}.")


def _parse(block: str) -> Node:
    """It reads the YAML into a typed record, so the keys that it knows must be single and of the right type."""
    root = parse_mapping(block)
    _require_text(root, "name")
    _require_text(root, "description")
    metadata = _only_value(root, "metadata")
    if metadata and metadata.kind == "mapping":
        _require_text(metadata, "short-description")
    elif metadata and not (metadata.plain and not metadata.text):
        fix = 'Put indented "key: value" lines below it, or remove it.'
        raise Rejected(Cause(root.line_of("metadata"), "The value of metadata is not a mapping.", fix))
    return root


def _require_text(mapping: Node, key: str) -> None:
    value = _only_value(mapping, key)
    if value and value.kind != "text":
        raise Rejected(not_text(mapping, key, value.kind))


def _only_value(mapping: Node, key: str) -> Node | None:
    found = [(name, value) for name, value in mapping.pairs() if name.text == key]
    if len(found) > 1:
        raise Rejected(Cause(found[1][0].line, f"The key {key} is also on line {found[0][0].line}.", "Keep only one."))
    return found[0][1] if found else None


def _repair(block: str) -> str:
    return "\n".join(_repaired_lines(block))


def _repaired_lines(block: str) -> Iterator[str]:
    """Quotes one-line values at any depth, and leaves the lines of a > or | block alone."""
    block_indent = None
    for line in block.split("\n"):
        indent = len(line) - len(line.lstrip(" "))
        if block_indent is not None and (indent > block_indent or not line.strip()):
            yield line
            continue
        key, _, rest = line.partition(":")
        value = re.split(r"\s#", rest)[0].strip()
        block_indent = indent if value.startswith(("|", ">")) else None
        yield f"{key}: {single_quoted(value)}" if key.strip() and rest[:1].isspace() and _needs_quotes(value) else line


def _needs_quotes(value: str) -> bool:
    if value.startswith(("'", '"', "|", ">")):
        return False
    if re.search(r":\s", value):
        return True
    return value.startswith(("[", "{", "@", "`")) and rejection(f"key: {value}", parse_mapping) is not None


def _hiding(folder: Path) -> list[Fault]:
    policy = _policy(folder)
    implicit, products = policy.get("allow_implicit_invocation"), policy.get("products")
    if implicit and _is_false(implicit):
        fix = "Remove the line, or call the skill as $name in each prompt."
        cause = Cause(implicit.line, "allow_implicit_invocation is false.", fix, _SETTINGS)
        return [Fault(cause, Effect("hide", "the skill from the model"))]
    if products and products.children and {node.text.lower() for node in products.children} <= {"chatgpt", "atlas"}:
        cause = Cause(policy.line_of("products"), "The products leave out codex.", "Add it to the list.", _SETTINGS)
        return [Fault(cause, Effect("hide", "the skill from the model"))]
    return []


def forbids_implicit_invocation(settings: bytes) -> bool:
    """Whether this agents/openai.yaml keeps the skill from the model."""
    implicit = _policy_in(settings).get("allow_implicit_invocation")
    return bool(implicit and _is_false(implicit))


def _is_false(node: Node) -> bool:
    return node.plain and node.text in ("false", "False", "FALSE")


def _policy(folder: Path) -> Node:
    """Codex passes over settings that it cannot read."""
    try:
        return _policy_in(read_start(folder / _SETTINGS))
    except OSError:
        return Node("mapping", 1)


def _policy_in(settings: bytes) -> Node:
    try:
        policy = parse_mapping(decode(settings)).get("policy")
    except (Rejected, TooLarge):
        policy = None
    return policy or Node("mapping", 1)
