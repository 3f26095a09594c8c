"""Anthropic's Messages protocol, as Claude Code speaks it."""

import json
import re
from uuid import uuid4

from tests.support import model_script as script

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_CATALOGUE = re.compile(r"skills are available for use with the Skill tool:\s*(.*?)(?:</system-reminder>|\Z)", re.S)
REFUSED = "refusal"
frames = script.named_frames


def read(body, headers):
    messages = body["messages"]
    texts = [text for message in messages for text in script.texts_of(message["content"])]
    blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
    first = next(message for message in messages if message["role"] == "user")
    own = [text for text in script.texts_of(first["content"]) if not text.startswith("<system-reminder>")]
    catalogue = "\n".join(part for text in texts for part in _CATALOGUE.findall(text))
    return script.Request(
        protocol="messages",
        model=body["model"],
        prompt=own[0] if own else "",
        tool_results=["\n".join(script.texts_of(b.get("content", ""))) for b in blocks if b["type"] == "tool_result"],
        skills=re.findall(r"^- ([^\s:]+)", catalogue, re.M),
        headers=headers,
        body=body,
    )


def error(step):
    kind = step.code or _ERROR_TYPES.get(step.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": step.message}}


error_event = error


def whole_text(request, text, stop_reason="end_turn"):
    message = next(text_events(request, []))["message"]
    usage = {**message["usage"], "output_tokens": script.OUTPUT_TOKENS}
    return {**message, "content": [{"type": "text", "text": text}], "stop_reason": stop_reason, "usage": usage}


def text_events(request, pieces, stop_reason="end_turn"):
    deltas = ({"type": "text_delta", "text": piece} for piece in pieces)
    return _events(request, {"type": "text", "text": ""}, deltas, stop_reason)


def call_events(request, step):
    match step:
        case script.Shell(command):
            step = script.Call("Bash", {"command": command})
        case script.LoadSkill(name):
            step = script.Call("Skill", {"skill": name})
    block = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": step.name, "input": {}}
    return _events(
        request, block, [{"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}], "tool_use"
    )


def _events(request, block, deltas, stop_reason):
    usage = {
        "input_tokens": script.INPUT_TOKENS - script.CACHE_READ_TOKENS - script.CACHE_WRITE_TOKENS,
        "cache_read_input_tokens": script.CACHE_READ_TOKENS,
        "cache_creation_input_tokens": script.CACHE_WRITE_TOKENS,
        "output_tokens": 1,
    }
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": request.model}
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason, "stop_sequence": None},
        "usage": {"output_tokens": script.OUTPUT_TOKENS},
    }
    yield {"type": "message_stop"}
