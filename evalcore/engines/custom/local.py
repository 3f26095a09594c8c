"""`transport: local`: a program that runs in the trial's environment."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import anyio

from evalcore.engines.custom import files
from evalcore.engines.custom.call import LARGEST_RESULT, Call, Failed, Settings, too_large
from evalcore.engines.custom_settings import Local, fill, variables_in
from evalcore.records.command import TOO_MUCH, Command, Flood, Stream
from evalcore.text import decode, encode
from evalcore.wording import quote

_IN_FOLDER = ("bash", "-c", 'cd -- "$1" && shift && exec -- "$@"', "bash")


def needed_files(settings: Settings) -> list[str]:
    """The program, unless it comes with the workspace, and the files of this machine that its arguments name."""
    local, values = settings.custom.local, settings.values
    assert local
    program, *arguments = (
        fill(word, values) if all(each.name in values for each in variables_in(word)) else ""
        for word in (local.command, *local.args)
    )
    scripts = [word for word in arguments if os.path.isabs(word) and os.path.isfile(word)]
    return [program, *scripts] if os.path.isabs(program) or (program and "/" not in program) else scripts


async def run(call: Call) -> str:
    """The result's text. The input and output files are gone afterwards: they name the arm, and are nobody's work."""
    local, place = call.custom.local, call.place
    assert local
    mentioned = {variable.name for variable in variables_in(call.custom.active)}
    names = ["input_file", *(["output_file"] if local.output_file or "output_file" in mentioned else [])]
    paths = {name: _inside(call, name, call.values[name]) for name in names}
    printed = _Printed(call)
    await place.pull()
    with ExitStack() as stack:
        for name, path in paths.items():
            with _using(name):
                stack.enter_context(files.borrowed(place.files, path))
        with _using("input_file"):
            files.write(place.files, paths["input_file"], encode(call.values["session_input"]))
        with printed.until_flood:
            exit_code = await place.run(_command(call, local, list(paths.values())), printed.add)
        if printed.flood.is_over:
            raise Failed(TOO_MUCH, "evidence_cut")
        await place.pull()
        if exit_code:
            said = quote("\n".join(printed.errors or printed.lines[-5:]), 600)
            message = f"ended with exit code {exit_code}: {said}. Check that it runs by itself."
            raise Failed(message, exit_code=exit_code)
        if local.output_file and (written := _written(call, paths["output_file"])).strip():
            call.log("stdout", written)
            return written
        if printed.size > LARGEST_RESULT:
            raise too_large()
        if "output_file" in paths and not printed.lines and _written(call, paths["output_file"]).strip():
            raise Failed("wrote its result to ${output_file}, which is read only if local.output_file is set. Set it.")
        return "\n".join(printed.lines)


def _command(call: Call, local: Local, ours: list[str]) -> Command:
    argv = tuple(call.fill(word) for word in (local.command, *local.args))
    if cwd := call.fill(local.cwd or ""):
        folder = _inside(call, "cwd", cwd)
        with _using("cwd"), files.opened_folder(call.place.files, folder):
            argv = (*_IN_FOLDER, str(call.turn.workspace / folder), *argv)
    env = {name: call.fill(text) for name, text in call.custom.env.items()}
    # The trial's git overlooks what this file lists. A commit of the input would tell a judge the arm.
    ignored = [*(f"{skill.target}/" for skill in call.turn.skills), *ours]
    excludes = "".join("/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path) + "\n" for path in ignored)
    return Command(argv, env=env | {"SKILL_UP_VARIANT": call.values["variant"]}, home_files={".gitignore": excludes})


def _inside(call: Call, setting: str, path: str) -> str:
    if (inner := call.inner(path)) is None:
        raise Failed(f"cannot use local.{setting}, which leads outside the workspace. Give a path in it.", "setup")
    return inner


@contextmanager
def _using(setting: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fix = "Give a path in the workspace with no link on the way."
        raise Failed(f"cannot use local.{setting} ({error.strerror}). {fix}") from error


def _written(call: Call, path: str) -> str:
    with _using("output_file"):
        try:
            content = files.read(call.place.files, path, LARGEST_RESULT + 1)
        except FileNotFoundError:
            return ""
    if len(content) > LARGEST_RESULT:
        raise too_large()
    return decode(content)


class _Printed:
    """All of stdout up to the limit, and the end of stderr."""

    def __init__(self, call: Call) -> None:
        self._log = call.log
        self.lines: list[str] = []
        self.errors: deque[str] = deque(maxlen=10)
        self.size = 0
        self.flood, self.until_flood = Flood(), anyio.CancelScope()

    def add(self, stream: Stream, line: str) -> None:
        self.flood.add(line)
        if self.flood.is_over:
            self.until_flood.cancel()
            return
        self._log(stream, line)
        if stream == "stderr":
            self.errors.append(line)
            return
        self.size += len(line) + 1
        if self.size <= LARGEST_RESULT:
            self.lines.append(line)
