"""Helpers for tests that drive a real agent CLI against the scripted model."""

import json
import os
from pathlib import PurePosixPath

import anyio
import pytest

from evalcore.engines import connect
from evalcore.engines.protocol import EngineRequest, Turn
from evalcore.records.command import GatewayAddress, Program
from evalcore.records.trial import SkillSpec
from evalcore.sandboxes import open_sandbox
from tests.support.model_server import KEY, ScriptedModel
from tests.support.turns import turn_in

URL = "http://127.0.0.1:1/v1"
# Every agent can be connected with these.
WORKING = {
    "ANTHROPIC_API_KEY": KEY,
    "OPENAI_API_KEY": KEY,
    "OPENAI_BASE_URL": URL,
    "OPENAI_MODEL": "m",
    "QODER_PERSONAL_ACCESS_TOKEN": "pt-made-up-0123456789",
}


@pytest.fixture(name="model")
def scripted_model(monkeypatch):
    """It is also the proxy, and refuses to act as one, so no request of an agent's can leave loopback."""
    with ScriptedModel() as model:
        for name in ("https_proxy", "http_proxy", "all_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, model.url)
        for spelling in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(spelling, "127.0.0.1")
        yield model


def engine_for(name, env=(), **request):
    return connect(EngineRequest(name, trusts_host=True, **request), {**os.environ, **dict(env)})


def on_paper(name, env=WORKING, **request):
    """An engine whose program is never started, and need not be installed."""
    return engine_for(name, env, find_program=lambda name, package: Program(name, package, name, "1.19.5"), **request)


def skill_text(name="greeter", extra=""):
    return f"---\nname: {name}\ndescription: Greets people.\n{extra}---\nBODY OF {name}\n"


def skill_in(engine, name="greeter", *, text=None, folder=None, conditional=False):
    """The `files` and `skills` arguments of run_turn, for one installed skill."""
    target = f"{engine.capabilities.skill_folders[0]}/{folder or name}"
    spec = SkillSpec(name=name, target=target, tree="digest", tested=True, conditional=conditional)
    return {"files": {f"{target}/SKILL.md": skill_text(name) if text is None else text}, "skills": [spec]}


def watched(engine, name="greeter"):
    return [SkillSpec(name=name, target=f"{engine.capabilities.skill_folders[0]}/{name}", tree=None, tested=True)]


def loads(reply):
    return [entry.loads_skill for entry in reply.transcript if entry.loads_skill]


def write_files(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content if isinstance(content, str) else json.dumps(content))


def turn_on_paper(prompt="Hello", skills=(), engine=None):
    """It has a gateway if the `engine` asks for one."""
    gateway = GatewayAddress("http://127.0.0.1:1", "placeholder") if engine and engine.access.upstream else None
    places = (PurePosixPath("/t", name) for name in ("workspace", "home", "tmp"))
    return Turn(prompt, *places, tuple(skills), gateway)


def feed(reader, *events):
    for event in events:
        reader.feed("stdout", event if isinstance(event, str) else json.dumps(event))
    return reader


def interrupt(engine, when, prompt="Hello"):
    """Ends a turn, as a deadline would, once `when(reader)` has held for a moment. Gives the activity and the reply."""
    return anyio.run(_interrupt, engine, when, prompt)


async def _interrupt(engine, when, prompt):
    async with open_sandbox("none") as sandbox, turn_in(sandbox, engine, prompt) as turn:
        reader, held = engine.reader(turn), 0
        async with anyio.create_task_group() as group:
            group.start_soon(sandbox.run, engine.command(turn), reader.feed)
            with anyio.move_on_after(30):
                while held < 6:
                    await anyio.sleep(0.05)
                    held = held + 1 if when(reader) else 0
            group.cancel_scope.cancel()
        activity = reader.activity
        await sandbox.stop_processes()
        return activity, reader.finish(None)
