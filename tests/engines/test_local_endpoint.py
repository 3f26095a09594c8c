"""The embedded model as an endpoint, on the smallest real model."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import httpx2
import psutil
import pytest

from evalcore.engines.local.endpoint import Endpoint
from evalcore.engines.local.models import TOOL_MODEL, find_model
from evalcore.engines.local.settings import Settings
from evalcore.engines.local.tool_calls import Message, Tool, as_plain_message, as_tool_call, grammar_for
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.services import using_services
from tests.support import REPOSITORY
from tests.support.local_model import TEST_MODEL, local_model_env

needs_model = pytest.mark.needs("model")
CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]
ODD_NAME = 'say "héllo" \\ now\b'


@pytest.fixture(autouse=True)
def command():
    # The first ends a model that another test left loaded.
    with using_services():
        pass
    with using_services():
        yield


def endpoint(model=TEST_MODEL, **settings):
    settings = {"temperature": 0, "max_tokens": 24, "context_size": 512, "threads": 1} | settings
    return Endpoint(find_model(None, model, local_model_env()), Settings(**settings))


def ask(local, messages=CAPITAL, *, seconds=120, **fields):
    async def post():
        async with httpx2.AsyncClient(transport=local.upstream.transport()) as client:
            with anyio.move_on_after(seconds):
                return await client.post("http://embedded/chat/completions", json={"messages": messages, **fields})

    return anyio.run(post)


def model_processes(parent=None):
    children = psutil.Process(parent).children()
    return [each for each in children if each.status() != "zombie" and each.cmdline()[-1].endswith("llama.py")]


def tool(name, /, **properties):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": properties}}}


def called(name, /, **arguments):
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


@needs_model
def test_one_process_serves_all_who_name_the_model_and_remembers_their_prompts():
    trials, judge = endpoint(), endpoint(max_tokens=30)
    trials.prepare(Progress())
    [process] = model_processes()
    judge.prepare(Progress())
    first, second = ask(trials).json(), ask(judge).json()

    assert model_processes() == [process]
    assert first["choices"][0]["message"]["content"].startswith("The capital of France is Paris.")
    assert first["model"] == TEST_MODEL
    assert first["usage"]["prompt_tokens"] == second["usage"]["prompt_tokens"]
    cached = [each["usage"]["prompt_tokens_details"]["cached_tokens"] for each in (first, second)]
    assert cached == [0, first["usage"]["prompt_tokens"] - 1]


@needs_model
def test_a_streamed_answer_follows_its_grammar_and_is_counted():
    lines = ask(endpoint(), stream=True, grammar='root ::= "Lyon"').text.split("\n\n")
    chunks = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]

    assert "".join(choice["delta"].get("content") or "" for each in chunks for choice in each["choices"]) == "Lyon"
    assert chunks[-1]["usage"]["completion_tokens"] > 0


@needs_model
def test_what_the_grammar_allows_comes_back_as_an_ordinary_call(monkeypatch):
    # This model would rather talk, so the plain answer is taken from it.
    only_calls = lambda *given: grammar_for(*given).replace(" | answer\n", "\n")  # noqa: E731
    monkeypatch.setattr("evalcore.engines.local.transport.grammar_for", only_calls)
    tools = [tool("load_skill", name={"type": "string", "enum": ["taken", ODD_NAME]})]
    messages = [*CAPITAL, called("load_skill", name="taken"), {"role": "tool", "content": "Nothing."}]
    answer = ask(endpoint(max_tokens=100), messages, tools=tools).json()

    [choice] = answer["choices"]
    [call] = choice["message"]["tool_calls"]
    assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("load_skill", {"name": ODD_NAME})
    assert answer["usage"]["prompt_tokens"] > 60 and answer["usage"]["completion_tokens"] > 15

    [cut] = ask(endpoint(max_tokens=5), messages, tools=tools).json()["choices"]
    assert cut["finish_reason"] == "length" and "tool_calls" not in cut["message"]


@needs_model
def test_a_model_with_tools_may_just_answer():
    [choice] = ask(endpoint(), tools=[tool("bash", command={"type": "string"}), tool("stop")]).json()["choices"]
    assert choice["message"]["content"] and "tool_calls" not in choice["message"]


def test_calls_and_results_become_text_that_reads_back_as_the_same_call():
    arguments = {"path": "né.txt", "content": 'a\n</tool_call> "b"'}
    call, result = (as_plain_message(Message(**each)) for each in (called("write", **arguments), {"role": "tool"}))

    assert json.loads(as_tool_call(call["content"], [])["function"]["arguments"]) == arguments
    assert result == {"role": "user", "content": "<tool_response>\n\n</tool_response>"}
    assert as_tool_call(call["content"][:-5], []) is None


def test_a_skill_that_is_called_like_a_tool_is_loaded_unless_a_tool_has_its_name():
    tools = [Tool(**tool("bash")), Tool(**tool("load_skill", name={"type": "string", "enum": ["notes", "bash"]}))]
    texts = (as_plain_message(Message(**called(name)))["content"] for name in ("notes", "bash"))

    assert [as_tool_call(text, tools)["function"] for text in texts] == [
        {"name": "load_skill", "arguments": '{"name": "notes"}'},
        {"name": "bash", "arguments": "{}"},
    ]


def test_a_skill_cannot_be_loaded_twice():
    tools = [Tool(**tool("load_skill", name={"type": "string", "enum": ["first", "second"]}))]
    loads = [Message(**called("load_skill", name=name)) for name in ("first", "second")]

    assert [name in grammar_for(tools, loads[:1]) for name in ("first", "second")] == [False, True]
    assert "load_skill" not in grammar_for(tools, loads)


@needs_model
@pytest.mark.parametrize(("words", "said"), [(600, "context holds 256"), (215, "the context was full")])
def test_a_full_context_is_an_error_with_the_fix(words, said):
    messages = [{"role": "user", "content": "word " * words}]
    answer = ask(endpoint(context_size=256, max_tokens=200), messages, grammar='root ::= "a "{150}')

    assert (answer.status_code, answer.json()["error"]["type"]) == (400, "exceed_context_size_error")
    assert said in answer.text and "engine.kwargs.context_size" in answer.text


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": "hello"},
        {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
        {"tools": [tool("add", number={"type": "integer"})]},
        {"tools": [tool("stop")], "stream": True},
    ],
)
def test_a_request_that_the_model_cannot_take_is_refused_without_loading_it(fields):
    answer = ask(Endpoint(find_model(None, None, {}), Settings()), **fields)
    assert (answer.status_code, answer.json()["error"]["type"]) == (400, "invalid_request_error")


@needs_model
def test_a_request_that_is_given_up_does_not_hold_up_the_next():
    local = endpoint(context_size=8192, max_tokens=8000)
    local.prepare(Progress())
    assert ask(local, grammar='root ::= "a " root', seconds=0.5) is None
    assert "Paris" in ask(local, max_tokens=24, seconds=30).text


@needs_model
def test_a_crash_fails_one_request_and_the_next_loads_the_model_again():
    local = endpoint(context_size=8192, max_tokens=8000)
    local.prepare(Progress())
    [process] = model_processes()

    with ThreadPoolExecutor() as pool:
        asked = pool.submit(ask, local, grammar='root ::= "a " root')
        while len(process.net_connections()) < 2 and not asked.done():
            time.sleep(0.02)
        process.kill()

    failed = asked.result()
    assert failed.status_code == 500 and "process failed (exit code -9" in failed.text
    assert "Paris" in ask(local, max_tokens=24).text


@needs_model
def test_no_connection_is_used_twice_and_a_lost_one_is_not_taken_for_a_crash(monkeypatch):
    local = endpoint()
    local.prepare(Progress())
    [process], sent = model_processes(), []

    async def drop(_, request):
        sent.append(request)
        raise httpx2.RemoteProtocolError("Server disconnected")

    with monkeypatch.context() as patch:
        patch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", drop)
        failed = ask(local)
    assert sent[0].headers["connection"] == "close"
    assert "The connection to the local model broke (Server disconnected)" in failed.text
    assert "Paris" in ask(local).text and model_processes() == [process]


@needs_model
def test_a_damaged_file_is_refused_before_any_trial():
    with find_model(None, TEST_MODEL, local_model_env()).file.open("rb") as source:
        Path("damaged.gguf").write_bytes(source.read(5_000_000))
    with pytest.raises(SkilltrialError, match=r"could not load .*damaged\.gguf \(exit code 1: .*complete") as refusal:
        endpoint("damaged.gguf").prepare(Progress())
    assert "Traceback" not in str(refusal.value) and model_processes() == []


@needs_model
def test_the_port_is_on_loopback_and_wants_a_key():
    endpoint().prepare(Progress())
    [listening] = model_processes()[0].net_connections()
    assert listening.laddr.ip == "127.0.0.1"
    url = f"http://127.0.0.1:{listening.laddr.port}/v1/chat/completions"
    assert httpx2.post(url, json={"messages": CAPITAL}, trust_env=False).status_code == 401


@needs_model
@pytest.mark.parametrize("ending", ["the command ends", "skilltrial is killed"])
def test_the_model_does_not_outlive_its_command(ending):
    script = """
from evalcore.runs.event_loop import run_on_loop
from tests.engines.test_local_endpoint import Progress, endpoint
endpoint().prepare(Progress())
input("loaded\\n")
run_on_loop([], None)
input("ended\\n")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=REPOSITORY, text=True, **pipes) as program:
        assert program.stdout.readline() == "loaded\n"
        [model] = model_processes(program.pid)
        if ending == "the command ends":
            print(file=program.stdin, flush=True)
            assert program.stdout.readline() == "ended\n"
            assert not model.is_running()
        program.send_signal(signal.SIGKILL)
    _, alive = psutil.wait_procs([model], timeout=20)
    assert all(each.status() == "zombie" for each in alive)


def test_only_smollm3_has_tools_unless_the_suite_says_otherwise():
    def takes_tools(model, **settings):
        return Endpoint(find_model(None, model, {}), Settings(**settings)).takes_tools

    assert takes_tools(TOOL_MODEL) and takes_tools(TEST_MODEL, tools="true")
    assert not takes_tools(None) and not takes_tools(TOOL_MODEL, tools="false")
    assert find_model(None, TOOL_MODEL, {}).pinned
