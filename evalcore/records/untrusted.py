"""Marks the text of the agent under test, so that an agent which reads a result does not take it for instructions.

A result's field says by its type what it holds, and `for_agent` turns the result into JSON with the marks. A plain
`model_dump`, as for a stored file, has none, and neither has a field's own value. Only an `Excerpt` always has them.
"""

import re
from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer, PlainValidator, SerializationInfo, WithJsonSchema

from evalcore.advice import FromAgent, Message
from evalcore.text import well_formed

# As the context of `model_dump`: the reader is another process of ours, which has yet to word and mark the text.
WITH_ADVICE = {"with_advice": True}
_FOR_AGENT = {"for_agent": True}
_OPEN, _CLOSE = "<untrusted-data>", "</untrusted-data>"
_TAG_START = re.compile(r"<(?=[\s/]*untrusted)", re.IGNORECASE)
# A skill's name has no capitals, and a model's that has some also has a version.
_NAME = re.compile(r"[a-z0-9][a-z0-9_.:/@\[\]-]{0,79}|(?=.*[0-9])[A-Za-z0-9_.:/@\[\]-]{1,80}")
_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}")
_MOST_WORDS_IN_A_NAME = 6


def for_agent(result: BaseModel, *, exact: bool = False) -> Any:
    """The JSON that a tool returns, and that its command prints with --json. Its figures are rounded unless `exact`."""
    data = result.model_dump(mode="json", context=_FOR_AGENT)
    return data if exact else rounded(data)


def rounded(value: Any) -> Any:
    """To four decimals, or to four digits where that keeps more, so that a small cost or bound never becomes 0."""
    match value:
        case float():
            return round(value, 4) if abs(value) >= 0.1 else float(f"{value:.4g}")
        case list():
            return list(map(rounded, value))
        case dict():
            return {key: rounded(each) for key, each in value.items()}
    return value


def marked(text: str) -> str:
    """With tags around each part that is `FromAgent`."""
    if not isinstance(text, Message):
        return text
    return "".join(_tagged(words) if isinstance(part, FromAgent) else words for part, words in text.worded_parts())


def reported_name(name: str) -> str:
    """A model's or a skill's name as the agent gave it. Programs read these, so an ordinary one is left unmarked."""
    is_ordinary = _NAME.fullmatch(name) and len(_WORD.findall(name)) <= _MOST_WORDS_IN_A_NAME
    return name if is_ordinary or not name else Message(FromAgent(name))


def as_block(excerpt: str) -> str:
    """An `Excerpt` for a terminal, with each tag on a line of its own."""
    lines = unmarked(excerpt).replace("\r\n", "\n").removesuffix("\n")
    return f"{_OPEN}\n{lines}\n{_CLOSE}"


def read_message(text: object) -> str:
    """A field's value, which may have been dumped `WITH_ADVICE`."""
    text = Message.from_json(text) if isinstance(text, list) else text
    if not isinstance(text, str):
        raise ValueError("Input should be a valid string")
    return text


def dump_message(text: str, info: SerializationInfo) -> Any:
    if isinstance(text, Message) and info.context == WITH_ADVICE:
        return text.to_json()
    return str(marked(text) if info.context == _FOR_AGENT else text)


def _tagged(text: str) -> str:
    """Nothing between the tags can close them."""
    return f"{_OPEN}{_TAG_START.sub('&lt;', well_formed(text))}{_CLOSE}" if text else ""


def unmarked(text: str) -> str:
    return text.removeprefix(_OPEN).removesuffix(_CLOSE)


def _read_excerpt(value: object) -> str:
    """A record is validated again when a field is replaced, which must not add a second pair of tags."""
    text = read_message(value)
    return text if text == _tagged(unmarked(text)) else _tagged(text)


def _read_quoting(value: object) -> str:
    text = read_message(value)
    return text.as_worded() if isinstance(text, Message) else text


def _dump_text(text: str, info: SerializationInfo) -> str:
    return _tagged(text) if info.context == _FOR_AGENT else text


def _dump_name(name: str, info: SerializationInfo) -> str:
    return marked(reported_name(name)) if info.context == _FOR_AGENT else name


_STRING = WithJsonSchema({"type": "string"})

# Text that may be the agent's anywhere, such as a broken trial's message. It is marked as a whole.
AgentText = Annotated[str, PlainSerializer(_dump_text)]
# See `reported_name`.
AgentName = Annotated[str, PlainSerializer(_dump_name)]
# Our own text, which may be a Message with parts that are `FromAgent`. Only those are marked.
Quoting = Annotated[str, PlainValidator(_read_quoting), PlainSerializer(dump_message), _STRING]
# Evidence that the reader has asked for. It is marked for every reader, so also in Python and on the terminal.
Excerpt = Annotated[str, PlainValidator(_read_excerpt), _STRING]
