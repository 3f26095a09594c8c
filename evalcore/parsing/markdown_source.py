"""A Markdown file with optional YAML frontmatter, whose keys know their lines."""

import re
from pathlib import Path
from typing import NamedTuple

from evalcore.parsing.yaml_source import Map, SourceError, parse_yaml, read_bytes
from evalcore.text import decode_as_displayed, encode

_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)


class Markdown(NamedTuple):
    """`body` has no blank space at either end."""

    keys: Map
    body: str


def read_markdown(path: Path) -> Markdown:
    """Raises SourceError."""
    text = decode_as_displayed(read_bytes(path))
    if not (opening := _FENCE.match(text)):
        return Markdown(Map(1), text.strip())
    if not (closing := _FENCE.search(text, opening.end())):
        raise SourceError(1, "The frontmatter is not closed. Put a line of --- below its last key.")
    # It starts with the end of the opening line, so its lines have the file's numbers.
    block = text[opening.end() : closing.start()]
    has_keys = any(line.strip() and not line.lstrip().startswith("#") for line in block.split("\n"))
    return Markdown(parse_yaml(encode(block)) if has_keys else Map(1), text[closing.end() :].strip())
