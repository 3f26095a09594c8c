"""Runs one turn of an engine in the host sandbox, without the rest of the runner."""

from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

import anyio

from evalcore.engines.protocol import Reply
from evalcore.redaction import Redactor
from evalcore.sandboxes import open_sandbox
from evalcore.trial.session import open_session


@dataclass
class Ran:
    reply: Reply
    exit_code: int | None
    activity: str
    files: dict[str, bytes]
    lines: list[tuple[str, str]] = field(repr=False)


@asynccontextmanager
async def turn_in(sandbox, engine, prompt, skills=()):
    """The turn as the runner makes it, with a gateway if the engine asks for one."""
    async with open_session(engine, sandbox, Redactor(), network=True) as session:
        yield replace(session.blank_turn, prompt=prompt, skills=skills)


def run_turn(engine, prompt, *, files=None, skills=(), seconds=60):
    """`files` maps workspace paths to text or bytes. The turn ends at a fatal event or after `seconds`."""
    return anyio.run(_run_turn, engine, prompt, files or {}, tuple(skills), seconds)


async def _run_turn(engine, prompt, files, skills, seconds):
    async with open_sandbox("none") as sandbox, turn_in(sandbox, engine, prompt, skills) as turn:
        for path, content in files.items():
            (sandbox.files / path).parent.mkdir(parents=True, exist_ok=True)
            (sandbox.files / path).write_bytes(content.encode() if isinstance(content, str) else content)
        reader, lines, exit_code = engine.reader(turn), [], None

        def on_line(stream, line):
            if reader.feed(stream, line):
                lines.append((stream, line))
            if reader.fatal:
                deadline.cancel()

        with anyio.move_on_after(seconds) as deadline:
            exit_code = await sandbox.run(engine.command(turn), on_line)
        activity = reader.activity
        await sandbox.stop_processes()
        left = {
            str(path.relative_to(sandbox.files)): path.read_bytes()
            for path in sandbox.files.rglob("*")
            if path.is_file()
        }
        return Ran(reader.finish(exit_code), exit_code, activity, left, lines)
