"""`environment.type: sandbox`: Linux namespaces, set up by bubblewrap."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import anyio

from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.command import Command, Program
from evalcore.records.trial import Isolation
from evalcore.sandboxes.bubblewrap.sandbox import open_sandbox
from evalcore.sandboxes.folders import reap_folders
from evalcore.sandboxes.protocol import CannotStart, SandboxSetup
from evalcore.wording import quote

__all__ = ["find_agent", "open_sandbox", "prepare", "probe"]

_ANSWER_SECONDS = 60


def probe(isolation: Isolation) -> Isolation:
    if problem := _try(SandboxSetup(isolation=isolation), "true"):
        raise SkilltrialError(f"The sandbox cannot run `true`: {quote(problem)}. Use `environment.type: docker`.")
    return isolation


def find_agent(isolation: Isolation, name: str, package: str, on_host: Callable[[], Program]) -> Program:
    return on_host()


def prepare(isolation: Isolation, agent: Program | None, progress: Progress) -> None:
    reap_folders()
    if agent is None:
        return
    with ThreadPoolExecutor(1) as meanwhile:
        meanwhile.submit(_load_gateway)
        problem = _try(SandboxSetup(isolation=isolation, agent=agent), agent.path, "--version")
    if problem:
        raise SkilltrialError(
            f"{agent.path} does not start in the sandbox: {quote(problem)}. If it is a wrapper, put the real program "
            f"first on PATH. Otherwise run `npm install -g {agent.package}`, or use `environment.type: docker`."
        )


def _load_gateway() -> None:
    """Its libraries are slow to import, and the first trial would otherwise wait for them."""
    from evalcore.http_client import tls_context
    from evalcore.sandboxes import gateway  # noqa: F401

    tls_context(None)


def _try(setup: SandboxSetup, *argv: str) -> str | None:
    """What went wrong with the command, if anything."""

    async def attempt() -> str | None:
        said: list[str] = []
        async with open_sandbox(setup) as sandbox:
            with anyio.move_on_after(_ANSWER_SECONDS):
                try:
                    code = await sandbox.run(Command(argv), lambda _, line: said.append(line))
                except CannotStart as error:
                    return str(error)
                return ("\n".join(said) or f"status {code}") if code else None
        return f"no answer in {_ANSWER_SECONDS} s"

    # The caller's thread may have an event loop of its own.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(anyio.run, attempt).result()
