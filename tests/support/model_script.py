"""What a scripted model is asked, and the steps that it can answer with, whatever the protocol."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

KEY = "sk-scripted-0123456789abcdefghij"
# Every reply reports this usage. INPUT_TOKENS includes the two cache figures.
INPUT_TOKENS = 150
CACHE_READ_TOKENS = 40
CACHE_WRITE_TOKENS = 10
OUTPUT_TOKENS = 20


@dataclass(frozen=True)
class Request:
    """`text` is all that the model was sent, and `prompt` the user's own message. Header names are in lower case."""

    protocol: str
    model: str
    prompt: str
    tool_results: list[str]
    skills: list[str]
    headers: dict[str, str] = field(repr=False)
    body: dict = field(repr=False)

    @property
    def text(self):
        return "\n".join(strings_in(self.body))

    @property
    def key(self):
        return self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Shell:
    command: str


@dataclass(frozen=True)
class LoadSkill:
    name: str


@dataclass(frozen=True)
class Call:
    """A call of one engine's own tool."""

    name: str
    arguments: Mapping
    namespace: str | None = None


@dataclass(frozen=True)
class Fail:
    """With the status 200, the error comes inside the stream."""

    status: int
    message: str = "The scripted model refuses."
    headers: Mapping[str, str] = field(default_factory=dict)
    code: str | None = None


@dataclass(frozen=True)
class Hang:
    """Accepts the request and never answers."""


@dataclass(frozen=True)
class Drip:
    """Streams text for ever."""


@dataclass(frozen=True)
class Cut:
    """Starts an answer and closes the connection."""


@dataclass(frozen=True)
class Refuse:
    """The provider's safety filter ends the answer after this text."""

    text: str = "I will"


Step = Say | Shell | LoadSkill | Call | Fail | Refuse | Hang | Drip | Cut
Script = Callable[[Request], Step]


def sequence(*steps: Step) -> Script:
    """Takes the next step after each tool result, and stays on the last."""
    return lambda request: steps[min(len(request.tool_results), len(steps) - 1)]


def strings_in(value) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings_in(inner)


def named_frames(events) -> Iterator[str]:
    return (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def texts_of(content) -> list[str]:
    """Every protocol gives content as a string or as a list of blocks."""
    return [content] if isinstance(content, str) else [block["text"] for block in content if "text" in block]
