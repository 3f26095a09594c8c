"""The sandbox in which files are rendered: empty, without a network, and known to have the programs."""

import importlib.util
from collections.abc import AsyncIterator, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio import to_thread

from evalcore.checks.context import Finished, TrialEnvironment
from evalcore.checks.render.judge import RenderCheck, View
from evalcore.checks.verdict import CannotJudge, judge_fault
from evalcore.errors import SkilltrialError
from evalcore.records.command import Command, Stream
from evalcore.records.trial import Isolation
from evalcore.sandboxes import ON_HOST, get_environment, open_sandbox
from evalcore.sandboxes.protocol import CannotStart, Sandbox, SandboxSetup
from evalcore.wording import quote

ANSWER_SECONDS = 60
MOST_PIXELS = 36_000_000
_MOST_LINES = 500_000
_BROWSERS = (
    *("chromium", "chromium-browser", "google-chrome"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_FONT_LANGUAGES = {"chi": "zh-cn", "jpn": "ja", "kor": "ko"}


@dataclass(frozen=True)
class Shots:
    """`pictures` are PNG files. `measures` are what the pictures do not tell, by the suite's keys."""

    pictures: list[bytes]
    measures: dict[str, float] = field(default_factory=dict)
    crop: tuple[int, int] | None = None


class Unviewable(Exception):
    """The file's own fault, and so a FAIL. The message follows its name."""


@dataclass
class Renderer:
    sandbox: Sandbox
    isolated: bool
    browser: str = ""

    async def run(self, *argv: str, seconds: int) -> Finished:
        said: dict[Stream, list[str]] = {"stdout": [], "stderr": []}

        def keep(stream: Stream, line: str) -> None:
            if len(said[stream]) < _MOST_LINES:
                said[stream].append(line[:500])

        exit_code = None
        with anyio.move_on_after(seconds):
            # Tesseract's threads slow each other down badly when trials run side by side.
            exit_code = await self.sandbox.run(Command(argv, env={"OMP_THREAD_LIMIT": "1"}), keep)
        if exit_code is None:
            await self.sandbox.stop_processes()
        return Finished(exit_code, "\n".join(said["stdout"]), "\n".join(said["stderr"]))

    async def read(self, *argv: str, seconds: int) -> str:
        """What a program prints about the agent's file. If it fails, the file is at fault."""
        finished = await self.run(*argv, seconds=seconds)
        if finished.exit_code is None:
            raise Unviewable(f"did not render within {seconds} s")
        if finished.exit_code:
            raise Unviewable(f"cannot be read: {quote(finished.stderr.strip(), 300)}")
        return finished.stdout

    async def take_pictures(self) -> list[bytes]:
        """Removes and returns the PNG files that a program has written, in the order of their names."""
        await self.sandbox.pull()
        files = sorted(self.sandbox.files.glob("*.png"))
        pictures = [file.read_bytes() for file in files if file.is_file() and not file.is_symlink()]
        for file in files:
            file.unlink()
        return pictures


@asynccontextmanager
async def open_renderer(environment: TrialEnvironment, checks: Collection[RenderCheck[Any]]) -> AsyncIterator[Renderer]:
    """Raises CannotJudge if something that the checks need is missing."""
    if not all(map(importlib.util.find_spec, ("PIL", "rapidfuzz"))):
        raise judge_fault(
            "The render judge needs the extra `render`. In a clone: uv tool install --reinstall '.[render]'"
        )
    isolation = environment.isolation.replace(network=False, observe=False)
    kind = environment.name
    if kind in ON_HOST and await to_thread.run_sync(_bubblewrap_works):
        kind = "sandbox"
    async with open_sandbox(kind, SandboxSetup(isolation=isolation)) as sandbox:
        renderer = Renderer(sandbox, isolated=kind not in ON_HOST)
        await _find_programs(renderer, checks)
        yield renderer


def probe(environment: TrialEnvironment, checks: Collection[RenderCheck[Any]]) -> None:
    """Finds out before a run whether the checks could be decided. Raises SkilltrialError if not."""

    async def attempt() -> None:
        async with open_renderer(environment, checks):
            pass

    try:
        # The caller's thread may have an event loop of its own.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(anyio.run, attempt).result()
    except CannotJudge as error:
        raise SkilltrialError(str(error)) from error


def _bubblewrap_works() -> bool:
    try:
        get_environment("sandbox").probe(Isolation())
    except SkilltrialError:
        return False
    return True


async def _find_programs(renderer: Renderer, checks: Collection[RenderCheck[Any]]) -> None:
    media = {check.view.medium for check in checks}
    if media & {"html", "svg"}:
        for name in _BROWSERS:
            if await _answer(renderer, name, "--version") is not None:
                renderer.browser = name
                break
        else:
            raise _lacks("Chromium", "chromium fonts-dejavu-core")
    if "pdf" in media and await _answer(renderer, "pdftoppm", "-v") is None:
        raise _lacks("poppler", "poppler-utils")
    for name in ("ffmpeg", "ffprobe") if media & {"image", "video"} else ():
        if await _answer(renderer, name, "-version") is None:
            raise _lacks(name, "ffmpeg")
    if read := {check.view for check in checks if check.texts_to_read}:
        await _require_languages(renderer, read)


async def _require_languages(renderer: Renderer, views: Collection[View]) -> None:
    installed = await _answer(renderer, "tesseract", "--list-langs")
    if installed is None:
        raise _lacks("Tesseract", "tesseract-ocr")
    for view in views:
        for language in view.language.split("+"):
            if language not in installed.splitlines():
                raise _lacks(f'Tesseract\'s language "{language}"', f"tesseract-ocr-{language.replace('_', '-')}")
            # Without a font, correct text would be drawn as boxes and fail.
            tag = _FONT_LANGUAGES.get(language[:3]) if view.medium in ("html", "svg") else None
            if tag and await _answer(renderer, "fc-list", f":lang={tag}") == "":
                raise _lacks(f'a font for "{language}"', "fonts-wqy-microhei")


async def _answer(renderer: Renderer, *argv: str) -> str | None:
    try:
        finished = await renderer.run(*argv, seconds=ANSWER_SECONDS)
    except CannotStart:
        return None
    return finished.stdout if finished.exit_code == 0 else None


def _lacks(what: str, packages: str) -> CannotJudge:
    return judge_fault(
        f"The render judge needs {what}, which is missing or does not start where it runs. "
        f"Install it on the system, or for Docker in the image: apt install {packages}"
    )
