"""The agent itself. It reads a job on stdin, talks to the model, carries out its calls, and prints one event a line.

This file is copied into the trial, where it runs on any Python from 3.8 with nothing but the standard library. It only
ever connects to the gateway, so it never has the key. The job is made in __init__.py, and the events read in reader.py.
"""

from __future__ import annotations

import http.client
import json
import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = Any
_LONGEST_PAUSE = 60
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>\s*", re.DOTALL)
# Some servers refuse a conversation that does not give their model its earlier reasoning back.
_REASONING = ("reasoning_content", "reasoning")


def main() -> None:
    job = json.load(sys.stdin.buffer)
    emit("ready", skills=list(job["skills"]))
    (work if job["tools"] else answer)(job)
    emit("done")


def work(job: Json) -> None:
    """Lets the model call tools until it answers, or has used up its steps."""
    session = Path(job["session"])
    if job["resumes"]:
        job.update(json.loads(session.read_bytes()))
    messages = job["messages"]
    messages.append({"role": "user", "content": job["prompt"]})
    for _ in range(job["max_steps"]):
        message = ask(job, {"messages": messages, "tools": job["tools"]})
        messages.append(message)
        if "tool_calls" not in message:
            break
        for call in message["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": carry_out(job, call)})
        if reminder := job["reminders"].get(job.pop("just_loaded", None)):
            messages.append({"role": "user", "content": f"{job['prompt']}\n{reminder}"})
    else:
        emit("out_of_steps")
    if job["keeps_session"]:
        session.parent.mkdir(parents=True, exist_ok=True)
        session.write_text(json.dumps({key: job[key] for key in ("messages", "tools", "skills", "reminders")}))


def answer(job: Json) -> None:
    """Without tools, the model chooses a skill in one conversation, and answers in another."""
    messages = job["messages"]
    if choice := job["choice"]:
        said = ask(job, choice["request"], is_choice=True)["content"]
        named = [label for label in choice["answers"] if re.search(rf"(?<![\w-]){re.escape(label)}(?![\w-])", said)]
        if said not in choice["answers"] and len(named) != 1:
            emit("no_choice", text=said)
            sys.exit(1)
        label = said if said in choice["answers"] else named[0]
        emit("choice", skill=label if label in job["skills"] else None)
        messages = choice["answers"][label]
    ask(job, {"messages": messages})


def emit(kind: str, **fields: Json) -> None:
    print(json.dumps({"type": kind, **fields}), flush=True)


class RequestFailed(Exception):
    """`status` is None if the answer broke off or made no sense."""

    def __init__(self, status: int | None, error: Json, retry_after: str = "") -> None:
        self.status, self.error = status, error
        self.pause = float(retry_after) if re.fullmatch(r"\d+(\.\d+)?", retry_after) else None


def ask(job: Json, request: Json, *, is_choice: bool = False) -> Json:
    """The model's next message. The program ends here if there is none to be had."""
    request = {"model": job["model"], **request}
    if job["streams"]:
        request.update(stream=True, stream_options={"include_usage": True})
    for attempt in range(job["retries"] + 1):
        emit("request")
        try:
            completion = Completion(is_choice)
            for chunk in post(job, request):
                completion.add(chunk)
            return completion.message()
        except RequestFailed as failure:
            emit("failed", status=failure.status, error=failure.error)
            may_pass = failure.status in (None, 408, 429) or (failure.status or 0) >= 500
            pause = 0.5 * 2**attempt if failure.pause is None else failure.pause
            if not may_pass or attempt == job["retries"] or pause > _LONGEST_PAUSE:
                break
            time.sleep(pause)
    sys.exit(1)


def post(job: Json, request: Json) -> Iterator[Json]:
    """The chunks of the answer. One that is not streamed is a single chunk."""
    headers = {"authorization": f"Bearer {job['token']}", "content-type": "application/json"}
    try:
        with closing(http.client.HTTPConnection(urlsplit(job["url"]).netloc)) as connection:
            connection.request("POST", "/chat/completions", json.dumps(request), headers)
            response = connection.getresponse()
            if response.status == 200 and "event-stream" in response.getheader("content-type", ""):
                data = (line[5:].strip() for line in response if line.startswith(b"data:"))
                yield from (json.loads(each) for each in data if each and each != b"[DONE]")
                return
            body: Json = response.read().decode(errors="replace")
            with suppress(ValueError):
                body = json.loads(body)
            if response.status != 200:
                raise RequestFailed(response.status, body, response.getheader("retry-after", ""))
            yield body
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise RequestFailed(None, f"the answer broke off ({error})") from error


class Completion:
    """Puts an answer together from its chunks."""

    def __init__(self, is_choice: bool) -> None:
        self._is_choice = is_choice
        self._texts = dict.fromkeys(("content", "refusal", *_REASONING), "")
        self._calls: list[Json] = []
        self._by_index: dict[Json, Json] = {}
        self._facts: Json = {"finish_reason": None, "usage": None, "model": None}

    def add(self, chunk: Json) -> None:
        try:
            if chunk.get("error"):
                code = str(chunk["error"].get("code")) if isinstance(chunk["error"], dict) else ""
                raise RequestFailed(int(code) if re.fullmatch(r"[45]\d\d", code) else None, chunk)
            self._facts.update({key: chunk[key] for key in ("usage", "model") if chunk.get(key)})
            for choice in (chunk.get("choices") or [])[:1]:
                self._facts["finish_reason"] = choice.get("finish_reason") or self._facts["finish_reason"]
                self._add_part(choice.get("delta") or choice.get("message") or {})
        except (AttributeError, TypeError, KeyError) as error:
            raise RequestFailed(None, f"this is not a chat completion: {str(chunk)[:300]}") from error

    def _add_part(self, part: Json) -> None:
        text = part.get("content") or ""
        if isinstance(text, list):
            text = "".join(block.get("text", "") for block in text)
        for key in self._texts:
            self._texts[key] += text if key == "content" else part.get(key) or ""
        emit("delta", text="" if self._is_choice else text)
        for piece in part.get("tool_calls") or ():
            call, function = self._by_index.get(piece.get("index")), piece.get("function") or {}
            # Some servers give every call the index 0, or none.
            if call is None or (function.get("name") and (not piece.get("id") or piece["id"] != call["id"])):
                # Unknown keys are kept, since some servers sign their calls.
                call = {"id": None, **piece, "type": "function", "function": {"name": "", "arguments": ""}}
                self._by_index[call.pop("index", None)] = call
                self._calls.append(call)
            arguments = function.get("arguments") or ""
            call["function"]["name"] = call["function"]["name"] or function.get("name") or ""
            call["function"]["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def message(self) -> Json:
        if self._facts["finish_reason"] in (None, "error", "insufficient_system_resource"):
            raise RequestFailed(None, "the answer broke off")
        text = _THOUGHTS.sub("", self._texts["content"]) or self._texts["refusal"]
        emit("message", text="" if self._is_choice else text, **self._facts)
        if self._facts["finish_reason"] == "content_filter":
            sys.exit(1)
        for call in self._calls:
            call["id"] = call["id"] or os.urandom(5).hex()[:9]
        reasoning = {key: self._texts[key] for key in _REASONING if self._texts[key]}
        calls = {"tool_calls": self._calls} if self._calls else {}
        return {"role": "assistant", "content": text, **reasoning, **calls}


def carry_out(job: Json, call: Json) -> str:
    """What the model is told of its call. A mistake in the call is the model's to mend."""
    name, written = call["function"]["name"], call["function"]["arguments"]
    arguments = None
    with suppress(ValueError):
        arguments = json.loads(written)
    if not isinstance(arguments, dict):
        # A server may refuse a conversation that holds such a call.
        arguments, call["function"]["arguments"] = {"unreadable": written}, "{}"
    emit("call", name=name, arguments=arguments)
    needs = {tool["function"]["name"]: tool["function"]["parameters"]["required"] for tool in job["tools"]}
    try:
        if name not in needs:
            raise ValueError(f"There is no tool {name}. The tools are {', '.join(needs)}.")
        if not all(isinstance(arguments.get(key), str) for key in needs[name]):
            raise ValueError(f"{name} takes a JSON object with these strings: {', '.join(needs[name])}.")
        tool: Json = {"bash": bash, "write_file": write_file, "load_skill": load_skill}[name]
        said, failed = tool(job, *(arguments[key] for key in needs[name]))
    except (OSError, ValueError) as error:
        said, failed = str(error), True
    emit("result", content=said, failed=failed)
    return str(said)


def load_skill(job: Json, name: str) -> tuple[str, bool]:
    if name not in job["skills"]:
        return f"Unknown skill {name}. The skills are {', '.join(job['skills'])}.", True
    job["just_loaded"] = name
    return job["skills"][name], False


def write_file(job: Json, path: str, content: str) -> tuple[str, bool]:
    file = Path(os.path.expanduser(path))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode(errors="replace"))
    return f"Wrote {path}.", False


def bash(job: Json, command: str) -> tuple[str, bool]:
    """Returns when the shell exits, even if something that it started in the background still holds its output."""
    process = subprocess.Popen(
        ["bash", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdout
    pipe, output, note = process.stdout, Excerpt(job["output_limit"]), ""
    deadline = time.monotonic() + job["command_seconds"]
    while True:
        ended = process.poll() is not None
        data = os.read(pipe.fileno(), 2**20) if select.select([pipe], [], [], 0 if ended else 0.05)[0] else None
        output.add(data or b"")
        if ended:
            break
        if data == b"":
            time.sleep(0.005)
        if time.monotonic() > deadline:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            note = f"The command was stopped after {job['command_seconds']} s."
    # A server in the background would die on a closed pipe, and stall on a full one.
    threading.Thread(target=_discard, args=(pipe,), daemon=True).start()
    note = note or (f"Exit code {process.returncode}." if process.returncode else "")
    return "\n".join(filter(None, (output.text(), note))) or "(no output)", process.returncode != 0


def _discard(pipe: Any) -> None:
    while os.read(pipe.fileno(), 2**16):
        pass
    pipe.close()


class Excerpt:
    """The start and the end of a command's output, `limit` bytes in all."""

    def __init__(self, limit: int) -> None:
        self._half, self._start, self._end, self._size = limit // 2, b"", b"", 0

    def add(self, data: bytes) -> None:
        room = self._half - len(self._start)
        self._start += data[:room]
        self._end = (self._end + data[room:])[-self._half :]
        self._size += len(data)

    def text(self) -> str:
        left_out = self._size - len(self._start) - len(self._end)
        gap = f"\n[{left_out} bytes left out]\n" if left_out else ""
        return (self._start + gap.encode() + self._end).decode(errors="replace").rstrip()


if __name__ == "__main__":
    main()
