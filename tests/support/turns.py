"""Runs one turn of an engine in the host sandbox, without the rest of the runner."""

from dataclasses import dataclass, field

import anyio

from evalcore.engines.protocol import Reply, Turn
from evalcore.sandboxes import open_sandbox


@dataclass
class Ran:
    reply: Reply
    exit_code: int | None
    activity: str
    files: dict[str, bytes]
    lines: list[tuple[str, str]] = field(repr=False)


def run_turn(engine, prompt, *, files=None, skills=(), seconds=60):
    """`files` maps workspace paths to text or bytes. The turn ends at a fatal event or after `seconds`."""
    return anyio.run(_run_turn, engine, prompt, files or {}, tuple(skills), seconds)


async def _run_turn(engine, prompt, files, skills, seconds):
    async with open_sandbox("none") as sandbox:
        for path, content in files.items():
            (sandbox.files / path).parent.mkdir(parents=True, exist_ok=True)
            (sandbox.files / path).write_bytes(content.encode() if isinstance(content, str) else content)
        turn = Turn(prompt, sandbox.workspace, sandbox.home, sandbox.tmp, skills)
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
