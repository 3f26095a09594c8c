"""OpenAI's Chat Completions protocol, as Qwen Code, OpenCode and our own agent speak it."""

import json
import re
from uuid import uuid4

from tests.support import model_script as script
from tests.support.model_responses import error

__all__ = ["REFUSED", "call_events", "error", "error_event", "frames", "read", "text_events", "whole_text"]

REFUSED = "content_filter"
error_event = error
_CATALOGUE = re.compile(r"<available_skills>(.*?)</available_skills>", re.S)
_USAGE = {
    "prompt_tokens": script.INPUT_TOKENS,
    "prompt_tokens_details": {"cached_tokens": script.CACHE_READ_TOKENS},
    "completion_tokens": script.OUTPUT_TOKENS,
    "total_tokens": script.INPUT_TOKENS + script.OUTPUT_TOKENS,
}


def read(body, headers):
    messages = body["messages"]
    said = [text for message in messages if message["role"] == "user" for text in script.texts_of(message["content"])]
    own = [text for text in said if not text.startswith("<system-reminder>")]
    catalogue = "\n".join(part for text in script.strings_in(messages) for part in _CATALOGUE.findall(text))
    tools = {tool["function"]["name"]: tool["function"] for tool in body.get("tools", ())}
    loadable = tools["load_skill"]["parameters"]["properties"]["name"]["enum"] if "load_skill" in tools else []
    return script.Request(
        protocol="chat",
        model=body["model"],
        prompt=own[-1] if own else "",
        tool_results=["\n".join(script.texts_of(m["content"])) for m in messages if m["role"] == "tool"],
        skills=loadable or re.findall(r"<name>\s*(.*?)\s*</name>", catalogue, re.S),
        headers=headers,
        body=body,
    )


def frames(events):
    for event in events:
        yield f"data: {json.dumps(event)}\n\n"
    yield "data: [DONE]\n\n"


def whole_text(request, text, finish_reason="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return {**_head(request, "chat.completion"), "choices": [choice], "usage": _USAGE}


def text_events(request, pieces, finish_reason="stop"):
    return _events(request, ({"content": piece} for piece in pieces), finish_reason)


def call_events(request, step):
    tools = {tool["function"]["name"] for tool in request.body.get("tools", ())}
    qwen, own = "run_shell_command" in tools, tools <= {"bash", "write_file", "load_skill"}
    match step:
        case script.Shell(command):
            step = script.Call("run_shell_command" if qwen else "bash", {"command": command})
        case script.LoadSkill(name):
            step = script.Call("load_skill" if own else "skill", {"skill" if qwen else "name": name})
    function = {"name": step.name, "arguments": json.dumps(step.arguments)}
    call = {"index": 0, "id": f"call_{uuid4().hex}", "type": "function", "function": function}
    return _events(request, [{"tool_calls": [call]}], "tool_calls")


def _events(request, deltas, finish_reason):
    head = _head(request, "chat.completion.chunk")

    def chunk(delta, reason=None):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    # Two chunks come first, as in the other protocols, so that a cut after the third leaves half an answer.
    yield chunk({"role": "assistant"})
    yield chunk({"content": ""})
    yield from map(chunk, deltas)
    yield chunk({}, finish_reason)
    yield {**head, "choices": [], "usage": _USAGE}


def _head(request, kind):
    return {"id": f"chatcmpl-{uuid4().hex}", "object": kind, "created": 1, "model": request.model}
