"""Reads one line of an agent's output, which may hold anything."""

import json
import re
from typing import Any

from evalcore.text import encode

Event = dict[str, Any]

_LOG_FIELD = re.compile(r'([\w.]+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))')


def parse_event(line: str) -> Event | None:
    try:
        # An agent that cuts text can leave half a surrogate pair, which could not be stored.
        event = json.loads(encode(json.dumps(json.loads(line), ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) else None


def log_fields(line: str) -> dict[str, str]:
    """The fields of a log line such as `level=INFO message="stream error"`."""
    return {name: quoted or bare for name, quoted, bare in _LOG_FIELD.findall(line)}


def count_in(counts: object, name: str) -> int:
    """0 where there is no such whole number."""
    value = counts.get(name) if isinstance(counts, dict) else None
    return value if isinstance(value, int) else 0


def text_of(content: object) -> str:
    """The text of a string or of a list of content blocks. A block without text, such as an image, gives its type."""
    match content:
        case str(text) | {"text": str(text)}:
            return text
        case {"type": str(kind)}:
            return f"[{kind}]"
        case list(blocks):
            return "\n".join(map(text_of, blocks))
    return ""
