"""Carries a Chat Completions request from the gateway to llama.cpp, and its answer back."""

import json
import secrets
from typing import Any

import httpx2
from anyio import to_thread
from pydantic import BaseModel, PositiveInt, ValidationError

from evalcore.engines.local.server import ModelServer
from evalcore.engines.local.settings import Settings
from evalcore.engines.local.tool_calls import Message, Tool, as_plain_message, as_tool_call, grammar_for
from evalcore.errors import SkilltrialError
from evalcore.http_client import http_client

_ROOM = "Shorten them, or raise engine.kwargs.context_size if the model was trained for more."
_OVERFLOW, _FAILURE = "exceed_context_size_error", "local_model_error"


class _ChatRequest(BaseModel):
    """Whatever runs in a trial can send one, so nothing but these fields reaches llama.cpp."""

    messages: list[Message]
    tools: list[Tool] = []
    grammar: str | None = None
    max_tokens: PositiveInt | None = None
    stream: bool = False


class ModelTransport(httpx2.AsyncBaseTransport):
    """When the gateway gives a request up, the connection closes and llama.cpp stops working on it."""

    def __init__(self, server: ModelServer, settings: Settings, model: str) -> None:
        self._server, self._settings, self._model = server, settings, model
        self._client = http_client(None)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            chat = _ChatRequest.model_validate_json(await request.aread())
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"])) or "the request"
            return _error(400, "invalid_request_error", f"The local model cannot take {where}: {problem['msg']}.")
        if chat.stream and chat.tools:
            return _error(400, "invalid_request_error", "The local model does not stream its calls of tools.")
        try:
            return await self._ask(chat)
        except SkilltrialError as error:
            return _error(500, _FAILURE, str(error))
        except httpx2.TransportError as error:
            if not await to_thread.run_sync(self._server.has_ended):
                return _error(500, _FAILURE, f"The connection to the local model broke ({error}). Run the trial again.")
            ended = await to_thread.run_sync(self._server.stop)
            fix = "If memory ran out, lower engine.kwargs.context_size."
            return _error(500, _FAILURE, f"The local model's process failed ({ended}). {fix}")

    async def _ask(self, chat: _ChatRequest) -> httpx2.Response:
        # This loads the model again if its process has died.
        address = await to_thread.run_sync(self._server.start, abandon_on_cancel=True)
        # llama.cpp hangs up on a used connection without warning, and a request that met that would look like a crash.
        body, headers = self._body(chat), {"authorization": f"Bearer {self._server.key}", "connection": "close"}
        request = httpx2.Request("POST", f"{address}/v1/chat/completions", json=body, headers=headers)
        response = await self._client.send(request, stream=True)
        if chat.stream and response.is_success:
            return httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=response.stream)
        answer = json.loads(await response.aread())
        if not response.is_success:
            return _explained(answer["error"])
        [choice], usage = answer["choices"], answer["usage"]
        if choice["finish_reason"] == "length" and usage["completion_tokens"] < body["max_tokens"]:
            message = (
                f"The prompt and the skill take {usage['prompt_tokens']:,} tokens, "
                f"and the context was full {usage['completion_tokens']:,} tokens into the answer. {_ROOM}"
            )
            return _error(400, _OVERFLOW, message)
        # llama.cpp passes on the line break that follows SmolLM3's empty thought.
        choice["message"]["content"] = choice["message"]["content"].lstrip("\n")
        if chat.tools and (call := as_tool_call(choice["message"]["content"], chat.tools)):
            choice["message"] = {"role": "assistant", "content": None, "tool_calls": [call]}
            choice["finish_reason"] = "tool_calls"
        return httpx2.Response(200, json=answer | {"model": self._model})

    def _body(self, chat: _ChatRequest) -> dict[str, Any]:
        grammar = grammar_for(chat.tools, chat.messages) if chat.tools else chat.grammar
        # They go straight to the chat template. As the request's own tools, llama.cpp would make the grammar itself.
        tools = [tool.function.model_dump(exclude_unset=True) for tool in chat.tools]
        return {
            "messages": [as_plain_message(message) for message in chat.messages],
            "max_tokens": chat.max_tokens or self._settings.max_tokens,
            "temperature": self._settings.temperature,
            "top_k": 40,
            "top_p": 0.95,
            "min_p": 0.05,
            "seed": secrets.randbits(31),
            "cache_prompt": True,
            "chat_template_kwargs": {"enable_thinking": False, **({"tools": tools} if tools else {})},
            **({"grammar": grammar} if grammar else {}),
            **({"stream": True, "stream_options": {"include_usage": True}} if chat.stream else {}),
        }


def _explained(error: dict[str, Any]) -> httpx2.Response:
    if error.get("type") == _OVERFLOW:
        message = (
            f"The prompt and the skill take {error['n_prompt_tokens']:,} tokens, "
            f"and the model's context holds {error['n_ctx']:,}. {_ROOM}"
        )
        return _error(400, _OVERFLOW, message)
    said = error.get("message", error)
    return _error(500, _FAILURE, f"llama.cpp could not answer: {said}. Check that the model is a chat model.")


def _error(status: int, kind: str, message: str) -> httpx2.Response:
    return httpx2.Response(status, json={"error": {"type": kind, "message": message}})
