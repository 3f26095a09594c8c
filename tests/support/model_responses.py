"""OpenAI's Responses protocol, as Codex speaks it."""

import json
import re
import shlex
from uuid import uuid4

from tests.support import model_script as script

# Codex sends these as user messages too.
_INJECTED = re.compile(r"<(environment_context|skill|user_instructions|subagent_\w+)\b|# AGENTS\.md")
REFUSED = "content_filter"
frames = script.named_frames


def read(body, headers):
    items = body["input"]
    said = [text for item in items if item.get("role") == "user" for text in script.texts_of(item["content"])]
    own = [text for text in said if not _INJECTED.match(text)]
    outputs = [item["output"] for item in items if item.get("type", "").endswith("_call_output")]
    return script.Request(
        protocol="responses",
        model=body["model"],
        prompt=own[-1] if own else "",
        tool_results=["\n".join(script.texts_of(output)) for output in outputs],
        skills=list(_skill_files(body)),
        headers=headers,
        body=body,
    )


def error(step):
    return {"error": {"message": step.message, "type": step.code or "scripted_error", "code": step.code}}


def error_event(step):
    return {"type": "response.failed", "response": {"id": f"resp_{uuid4().hex}", "status": "failed", **error(step)}}


def text_events(request, pieces, incomplete=None):
    item = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "content": []}
    yield from _opening(item)
    text = ""
    for piece in pieces:
        text += piece
        yield {"type": "response.output_text.delta", "item_id": item["id"], "output_index": 0, "delta": piece}
    done, end = _closing({**item, "content": [{"type": "output_text", "text": text}]})
    if incomplete:
        details = {"status": "incomplete", "incomplete_details": {"reason": incomplete}}
        end = {"type": "response.incomplete", "response": end["response"] | details}
    yield from (done, end)


def call_events(request, step):
    item = {"id": f"fc_{uuid4().hex}", "call_id": f"call_{uuid4().hex}", **_call(request, step)}
    yield from _opening(item)
    yield from _closing(item)


def _call(request, step):
    match step:
        case script.LoadSkill(name):
            path = _skill_files(request.body).get(name, f".agents/skills/{name}/SKILL.md")
            return _call(request, script.Shell(f"cat {shlex.quote(path)}"))
        case script.Shell(command):
            return _call(request, script.Call("exec_command", {"cmd": command, "yield_time_ms": 30000}))
    arguments = json.dumps(step.arguments)
    if step.namespace is None and any(item.get("type") == "additional_tools" for item in request.body["input"]):
        code = f"const result = await tools.{step.name}({arguments}); text(result.output ?? result)"
        return {"type": "custom_tool_call", "name": "exec", "namespace": "functions", "input": code}
    return {"type": "function_call", "name": step.name, "namespace": step.namespace, "arguments": arguments}


def _skill_files(body):
    catalogue = "\n".join(text for text in script.strings_in(body["input"]) if "<skills_instructions>" in text)
    roots = dict(re.findall(r"^- `(r\d+)` = `(.*)`$", catalogue, re.M))
    listed = re.findall(r"^- (\S+?):.*\(file: ([^/]*)(/.*)\)$", catalogue, re.M)
    return {name: roots.get(root, root) + rest for name, root, rest in listed}


def _opening(item):
    yield {"type": "response.created", "response": {"id": f"resp_{item['id']}"}}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}


def _closing(item):
    usage = {
        "input_tokens": script.INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": script.CACHE_READ_TOKENS},
        "output_tokens": script.OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": script.INPUT_TOKENS + script.OUTPUT_TOKENS,
    }
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": {"id": f"resp_{item['id']}", "usage": usage}}
