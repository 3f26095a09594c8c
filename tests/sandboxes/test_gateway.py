"""The gateway, between a plain HTTP client and the scripted model."""

import socket
from contextlib import aclosing, asynccontextmanager

import anyio
import httpx2
import pytest

from evalcore.records.command import Upstream
from evalcore.redaction import Redactor
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.gateway import Gateway
from tests.support.model_server import KEY, Drip, Fail

pytestmark = [pytest.mark.anyio, pytest.mark.model_without_agent]

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}


@asynccontextmanager
async def through(url, *, network=False, on_unreachable=pytest.fail):
    upstream = Upstream(url, ("/v1/messages",), {"x-api-key": KEY}, web_paths=("/v1/search",))
    gateway = Gateway(upstream, Redactor([KEY]), network=network, on_unreachable=on_unreachable)
    async with open_sandbox("none") as sandbox, aclosing(gateway):
        address = f"http://127.0.0.1:{await sandbox.forward(gateway.serve)}"
        headers = {"authorization": f"Bearer {gateway.token}"}
        async with httpx2.AsyncClient(base_url=address, headers=headers, trust_env=False) as client:
            yield client, gateway


async def test_the_key_is_added_and_the_answer_streams(model):
    model.script = lambda _: Drip()
    async with through(model.url) as (client, gateway), client.stream("POST", "/v1/messages", json=ASK) as answer:
        with anyio.fail_after(30):
            async for line in answer.aiter_lines():
                if "more" in line:
                    break
    [request] = model.requests
    assert request.key == KEY and gateway.token not in str(request.headers)


@pytest.mark.parametrize(
    ("method", "path", "options", "status"),
    [
        ("GET", "/v1/messages", {}, 404),
        ("POST", "/v1/files", {}, 404),
        ("POST", "/v1/search", {}, 400),
        ("POST", "/v1/messages/%2e%2e/files", {}, 404),
        ("POST", "/v1/messages", {"headers": {"authorization": "Bearer of-another-trial"}}, 401),
        ("POST", "/v1/messages", {"json": ASK | {"tools": [{"type": "web_search_20250305"}]}}, 400),
        ("POST", "/v1/messages", {"json": ASK | {"mcp_servers": [{"name": "x"}]}}, 400),
        ("POST", "/v1/messages", {"json": {"messages": [{"content": [{"source": {"url": "http://a.test"}}]}]}}, 400),
    ],
)
async def test_nothing_but_a_model_call_is_passed_on(model, method, path, options, status):
    async with through(model.url) as (client, _):
        answer = await client.request(method, path, **{"json": ASK} | options)
    assert (answer.status_code, "Gateway:" in answer.text, model.requests) == (status, True, [])


async def test_an_address_in_a_tools_own_arguments_is_only_text(model):
    call = {"role": "assistant", "content": [{"type": "tool_use", "input": {"url": "http://a.test"}}]}
    async with through(model.url) as (client, _):
        answer = await client.post("/v1/messages", json=ASK | {"messages": [*ASK["messages"], call]})
    assert answer.status_code == 200


async def test_a_trial_that_has_ended_is_not_served(model):
    async with through(model.url) as (client, gateway):
        await gateway.aclose()
        assert (await client.post("/v1/messages", json=ASK)).status_code == 401


async def test_a_refusal_keeps_its_advice_and_loses_the_key(model):
    model.script = lambda request: Fail(429, f"Slow down, {request.key}", {"retry-after": "7", "x-seen": request.key})
    async with through(model.url) as (client, _):
        answer = await client.post("/v1/messages", json=ASK)
    assert (answer.status_code, answer.headers["retry-after"]) == (429, "7")
    assert "Slow down" in answer.text and KEY not in answer.text + str(answer.headers)


async def test_an_endpoint_that_is_not_there_is_reported(model):
    told = []
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with through(f"http://127.0.0.1:{closed.getsockname()[1]}", on_unreachable=told.append) as (client, _):
            answer = await client.post("/v1/messages", json=ASK)
    assert (answer.status_code, len(told)) == (502, 1)
