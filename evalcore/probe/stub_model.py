"""A model on loopback that records what an agent sends, and answers by a fixed list of steps.

It speaks just enough of Messages, Responses and Chat Completions for one streamed answer or tool call.
"""

import json
import shlex
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import urlsplit

Json = dict[str, Any]

ANSWER = "Done."
_SHELL_TOOLS = ("Bash", "bash", "run_shell_command", "exec_command", "shell_command")
_SKILL_TOOLS = ("Skill", "skill")
_TOKENS = 100


class RunCommand(NamedTuple):
    command: str


class LoadSkill(NamedTuple):
    """An agent that has no tool for skills reads the `file`."""

    name: str
    file: str


class SearchFiles(NamedTuple):
    """Asks the agent's own search tool for every line under `path`. An agent that has none ends its turn."""

    path: str


Step = RunCommand | LoadSkill | SearchFiles


@dataclass(frozen=True)
class ModelRequest:
    body: Json

    @property
    def text(self) -> str:
        """All that the model would read, with an empty line between its parts."""
        return "\n\n".join(text for part in _objects_in(self.body) for text in _strings_of(part))

    @property
    def tools(self) -> dict[str, list[str]]:
        """Each tool's required parameters, by its name."""
        return {
            part["name"]: (part.get("input_schema") or part.get("parameters") or {}).get("required", [])
            for part in _objects_in([self.body.get("tools"), self.body.get("input")])
            if isinstance(part.get("name"), str) and "description" in part
        }


@dataclass
class StubModel:
    """`requests` are those that offer tools. The others, such as for a conversation's title, are not the agent's."""

    steps: Sequence[Step]
    url: str = ""
    requests: list[ModelRequest] = field(default_factory=list)

    def next_call(self, request: ModelRequest) -> "_Call | None":
        if not request.tools:
            return None
        self.requests.append(request)
        number = len(self.requests) - 1
        return _call_for(self.steps[number], request.tools) if number < len(self.steps) else None


@contextmanager
def serve_stub_model(steps: Sequence[Step] = ()) -> Iterator[StubModel]:
    model = StubModel(steps)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            content = self.rfile.read(int(self.headers.get("content-length", 0)))
            events = _PROTOCOLS.get(urlsplit(self.path).path.rpartition("/")[2])
            # The agent is ended when the time is up, perhaps in the middle of a request.
            with suppress(ConnectionError, ValueError):
                if events is None:
                    self.send_error(404)
                    return
                request = ModelRequest(json.loads(content))
                self.send_response(200)
                self.send_header("content-type", "text/event-stream")
                self.end_headers()
                self.wfile.write("".join(events(request.body["model"], model.next_call(request))).encode())

        def log_message(self, *_: object) -> None:
            """Would write each request to stderr."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield model
        finally:
            server.shutdown()


class _Call(NamedTuple):
    """`arguments` is JSON, or with `is_code` JavaScript."""

    tool: str
    arguments: str
    is_code: bool = False


def _call_for(step: Step, tools: dict[str, list[str]]) -> _Call | None:
    def call(names: Sequence[str], value: str) -> _Call | None:
        offered = (name for name in names if name in tools)
        return next((_Call(name, json.dumps(dict.fromkeys(tools[name], value))) for name in offered), None)

    if isinstance(step, LoadSkill):
        return call(_SKILL_TOOLS, step.name) or _call_for(RunCommand(f"cat {shlex.quote(step.file)}"), tools)
    if isinstance(step, SearchFiles):
        search = {"pattern": ".", "path": step.path, "output_mode": "content"}
        return _Call("Grep", json.dumps(search)) if "Grep" in tools else None
    if "exec" in tools:
        # Codex gives its newer models one tool, which runs JavaScript that calls the others.
        arguments = json.dumps({"cmd": step.command, "yield_time_ms": 30_000})
        return _Call("exec", f"text((await tools.exec_command({arguments})).output)", is_code=True)
    return call(_SHELL_TOOLS, step.command)


def _messages(model: str, call: _Call | None) -> Iterator[str]:
    usage = {"input_tokens": _TOKENS, "output_tokens": _TOKENS}
    message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": model, "usage": usage}
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": ANSWER}
    if call:
        block = {"type": "tool_use", "id": _new_id("toolu"), "name": call.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": call.arguments}
    yield _event("message_start", message={**message, "content": []})
    yield _event("content_block_start", index=0, content_block=block)
    yield _event("content_block_delta", index=0, delta=delta)
    yield _event("content_block_stop", index=0)
    yield _event("message_delta", delta={"stop_reason": "tool_use" if call else "end_turn"}, usage=usage)
    yield _event("message_stop")


def _responses(model: str, call: _Call | None) -> Iterator[str]:
    item: Json = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    if call and call.is_code:
        item = {"type": "custom_tool_call", "name": call.tool, "namespace": "functions", "input": call.arguments}
    elif call:
        item = {"type": "function_call", "name": call.tool, "arguments": call.arguments}
    item |= {"id": _new_id("item"), **({"call_id": _new_id("call")} if call else {})}
    response = {"id": _new_id("resp"), "model": model}
    usage = {"input_tokens": _TOKENS, "output_tokens": _TOKENS, "total_tokens": 2 * _TOKENS}
    yield _event("response.created", response=response)
    yield _event("response.output_item.added", output_index=0, item=item)
    yield _event("response.output_item.done", output_index=0, item=item)
    yield _event("response.completed", response={**response, "usage": usage})


def _chat_completions(model: str, call: _Call | None) -> Iterator[str]:
    head = {"id": _new_id("chatcmpl"), "object": "chat.completion.chunk", "created": 0, "model": model}
    delta: Json = {"role": "assistant", "content": ANSWER}
    if call:
        function = {"name": call.tool, "arguments": call.arguments}
        tool_call = {"index": 0, "id": _new_id("call"), "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [tool_call]}
    usage = {"prompt_tokens": _TOKENS, "completion_tokens": _TOKENS, "total_tokens": 2 * _TOKENS}
    chunks: tuple[Json, ...] = (
        {"choices": [{"index": 0, "delta": delta}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}], "usage": usage},
    )
    for chunk in chunks:
        yield f"data: {json.dumps(head | chunk)}\n\n"
    yield "data: [DONE]\n\n"


# By the last part of the path.
_PROTOCOLS: dict[str, Callable[[str, _Call | None], Iterator[str]]] = {
    "messages": _messages,
    "responses": _responses,
    "completions": _chat_completions,
}


def _event(kind: str, **fields: object) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _objects_in(value: object) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from _objects_in(part)


def _strings_of(part: Json) -> list[str]:
    return [value for value in part.values() if isinstance(value, str)]
