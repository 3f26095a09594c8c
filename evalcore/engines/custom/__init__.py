"""The user's own agent: a program that runs in the trial's environment, or a service that is called over HTTP."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import anyio

from evalcore.engines.credentials import variable_prefix
from evalcore.engines.custom import local
from evalcore.engines.custom.call import Call, Failed, Settings, resolve_settings
from evalcore.engines.custom.result import Result, collect_artifacts, parse_result, reply_of
from evalcore.engines.program import unused_kwargs
from evalcore.engines.protocol import Access, AgentSandbox, Capabilities, DrivenEngine, EngineRequest, Reply, Turn
from evalcore.errors import NeedsHost
from evalcore.events import Progress
from evalcore.records.broken import Broken
from evalcore.records.command import Stream
from evalcore.records.trial import EngineSpec
from evalcore.redaction import Redactor
from evalcore.wording import quote

# The folder that agents share by convention. In the workspace's root, a skill would mix with the case's files.
SKILL_FOLDER = ".agents/skills"


def connect(request: EngineRequest, environ: Mapping[str, str]) -> DrivenEngine:
    settings = resolve_settings(request, environ)
    if request.isolated:
        _check_isolation(request, settings)
    return CustomEngine(request, settings)


def _check_isolation(request: EngineRequest, settings: Settings) -> None:
    if settings.custom.transport == "http":
        raise NeedsHost(f"{request.name} is a service that is called from this machine, so no sandbox contains it.")
    if settings.secret_env:
        raise NeedsHost(
            f"{request.name} is handed a secret in custom.env.{settings.secret_env[0]}, which would have to enter "
            "the sandbox."
        )
    if request.first_missing and (missing := request.first_missing(local.needed_files(settings))):
        raise NeedsHost(
            f"{request.name} needs {quote(missing)}, which the isolated environment lacks. "
            "Put it in the image or the case's files."
        )


class CustomEngine:
    program = None

    def __init__(self, request: EngineRequest, settings: Settings) -> None:
        self._settings, self._isolated = settings, request.isolated
        # The result is also stored as it came, with JSON's escapes.
        self._redactor = Redactor([*settings.secrets, *(json.dumps(secret)[1:-1] for secret in settings.secrets)])
        custom = settings.custom
        # A digest, because a specification is stored and the settings may hold secrets. A new key changes nothing.
        described = json.dumps(Redactor(settings.secrets).json([custom.active, settings.values]), sort_keys=True)
        self.spec = EngineSpec(
            name=request.name,
            version=request.version or "unversioned",
            provider=request.provider,
            model=settings.values["model_name"] or None,
            settings={"custom": hashlib.sha256(described.encode()).hexdigest()},
        )
        self.capabilities = Capabilities(
            skill_folders=(SKILL_FOLDER,),
            resumes=custom.conversation_mode == "stateful",
            shows_tools=custom.response_format != "text",
            is_remote=custom.transport == "http",
        )
        self.access = Access(
            "the settings in engine.custom",
            secrets=settings.secrets,
            possible_secrets=settings.possible_secrets,
            notices=(*_notices(request, settings), *unused_kwargs(request, ())),
            reusable=bool(request.version),
            model_source=request.model_source or f"{variable_prefix(request.provider or '')}_MODEL",
        )

    def prepare(self, progress: Progress) -> None:
        """The user's agent is ready as it is."""

    async def answer(
        self, turn: Turn, place: AgentSandbox, log: Callable[[Stream, str], None]
    ) -> tuple[Reply, int | None]:
        call = Call(self._settings, turn, place, lambda stream, line: log(stream, self._redactor.text(line)))
        with anyio.move_on_after(self._settings.custom.timeout_seconds or math.inf):
            try:
                return await self._take(call)
            except Failed as failure:
                broken = self._broken(failure)
                return replace(reply_of(Result(exit_code=1), call), broken=broken), failure.exit_code
        return reply_of(Result(exit_code=1), call), None

    async def _take(self, call: Call) -> tuple[Reply, int]:
        custom = self._settings.custom
        if custom.transport == "local":
            text = await local.run(call)
        else:
            from evalcore.engines.custom import http

            text = await http.post(call)
        result, masked = parse_result(text, custom.response_format, self._redactor)
        for line in filter(None, (result.stderr, result.artifacts.logs)):
            call.log("stderr", line)
        reply = reply_of(result, call)
        if result.exit_code:
            said = quote(result.stderr or reply.final_message, 600)
            failure = Failed(f"reported the exit_code {result.exit_code}: {said}. Check that it runs by itself.")
            return replace(reply, broken=self._broken(failure)), result.exit_code
        notes = await collect_artifacts(result.artifacts, call, may_download=not self._isolated)
        if masked:
            notes.append("The result held a secret, which was masked before grading.")
        return replace(reply, notes=tuple(notes)), 0

    def _broken(self, failure: Failed) -> Broken:
        message = self._redactor.text(f"{self.spec.name} {failure}")
        return Broken(cause=failure.cause, message=message, retry_after=failure.retry_after)


def _notices(request: EngineRequest, settings: Settings) -> list[str]:
    custom = settings.custom
    notices = [f'A skill without a target is installed in {SKILL_FOLDER}/. The engine\'s input names it in "skills".']
    if request.isolated:
        notices.append("A custom engine has no gateway. It reaches a model only with network_policy: allow_all.")
    if custom.transport == "http":
        notices.append(
            f"{request.name} is a service outside the trial. What it does is neither contained nor observed."
        )
        if custom.env:
            notices.append("custom.env has no effect over http. Use http.headers.")
    if request.base_url:
        notices.append(f"engine.model.base_url has no effect on {request.name}. Pass it in custom.env or the request.")
    return notices
