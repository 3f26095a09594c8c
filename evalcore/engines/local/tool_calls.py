"""Tool calls for a small model: earlier calls become text, and a grammar allows only calls that exist.

Left to itself, SmolLM3 invents tools. Its chat template also drops the calls of earlier messages. The text is in the
format that it was trained on, which Qwen and Hermes share.
"""

import json
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, Field, Json

_CALL = re.compile(r"<tool_call>\n(.*)\n</tool_call>", re.DOTALL)
# An answer does not start as a call does, in this format or in bare JSON.
_RULES = r"""
answer ::= [^<{ \t\r\n] ([^<] | "<" [^t] | "<t" [^o] | "<to" [^o])*
string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
"""


class _Parameter(BaseModel, extra="allow"):
    type: Literal["string"]
    enum: list[str] | None = Field(default=None, min_length=1)


class _Parameters(BaseModel, extra="allow"):
    properties: dict[str, _Parameter] = {}


class _Function(BaseModel):
    name: str
    description: str = ""
    parameters: _Parameters = _Parameters()


class Tool(BaseModel):
    """Its parameters are strings, and the model gives all of them."""

    function: _Function


class _Called(BaseModel):
    name: str
    arguments: Json[dict[str, Any]]


class _Call(BaseModel):
    function: _Called


class Message(BaseModel):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: list[_Call] | None = None


def as_plain_message(message: Message) -> dict[str, str]:
    if message.role == "tool":
        return {"role": "user", "content": f"<tool_response>\n{message.content or ''}\n</tool_response>"}
    calls = (f"<tool_call>\n{_json(call.function.model_dump())}\n</tool_call>" for call in message.tool_calls or ())
    return {"role": message.role, "content": "\n".join(filter(None, [message.content, *calls]))}


def grammar_for(tools: Sequence[Tool], messages: Sequence[Message]) -> str:
    """One call or a plain answer. A call is spaced as `as_plain_message` will repeat it, so it stays in the cache."""
    made = [call.function for message in messages for call in message.tool_calls or ()]
    calls = [rule for tool in tools for rule in _call_rules(tool.function, made)]
    calls += [_rule(name, []) for name, call in _shorthands(tools).items() if call not in made]
    return f"root ::= {' | '.join([*calls, 'answer'])}{_RULES}"


def _call_rules(function: _Function, made: Sequence[_Called]) -> Iterator[str]:
    """A value from a list, such as a skill's name, can be chosen only once: a small model would choose it forever."""
    arguments = []
    for name, parameter in function.parameters.properties.items():
        used = [call.arguments.get(name) for call in made if call.name == function.name]
        left = [_literal(_json(value)) for value in parameter.enum or () if value not in used]
        if parameter.enum and not left:
            return
        value = f"({' | '.join(left)})" if left else "string"
        arguments.append(f"{_literal(f'{_json(name)}: ')} {value}")
    yield _rule(function.name, arguments)


def _rule(name: str, arguments: Sequence[str]) -> str:
    start = _literal(f'<tool_call>\n{{"name": {_json(name)}, "arguments": {{')
    return " ".join([start, ' ", " '.join(arguments), _literal("}}\n</tool_call>")])


def _shorthands(tools: Sequence[Tool]) -> dict[str, _Called]:
    """The call that a skill's name stands for, or any other listed value of a tool's only parameter.

    SmolLM3 often calls a skill as if it were a tool. A grammar that forbade that would push it into another tool.
    """
    functions = {tool.function.name: tool.function.parameters.properties for tool in tools}
    return {
        value: _Called.model_construct(name=function, arguments={name: value})
        for function, parameters in functions.items()
        for name, parameter in parameters.items()
        for value in parameter.enum or ()
        if len(parameters) == 1 and value not in functions
    }


def as_tool_call(text: str, tools: Sequence[Tool]) -> dict[str, Any] | None:
    """None for a plain answer, and for a call that was cut short."""
    if found := _CALL.fullmatch(text):
        with suppress(ValueError):
            written = _Called.model_construct(**json.loads(found[1]))
            call = _shorthands(tools).get(written.name, written)
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            return {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": function}
    return None


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _literal(text: str) -> str:
    """A string in GBNF, which lacks some of JSON's escapes."""
    return '"' + "".join(f"\\x{ord(each):02x}" if each in '"\\' or each < " " else each for each in text) + '"'
