"""The engine `codex`: OpenAI's Codex CLI."""

from collections.abc import Mapping
from dataclasses import replace

from evalcore.engines.codex.command import KWARGS, Options, build_command, check_sandbox
from evalcore.engines.codex.events import CodexReader
from evalcore.engines.codex.isolated import behind, upstream_of
from evalcore.engines.codex.login import Login, find_login, refresh_if_expired
from evalcore.engines.credentials import public_url
from evalcore.engines.failures import Connection
from evalcore.engines.program import program_for, unused_kwargs
from evalcore.engines.protocol import Access, Capabilities, EngineRequest, Turn
from evalcore.events import Progress
from evalcore.records.command import Command, Program
from evalcore.records.trial import EngineSpec


class Codex:
    def __init__(self, request: EngineRequest, program: Program, login: Login, environ: Mapping[str, str]) -> None:
        self.program = program
        self._login = login
        self._environ = environ
        self._options = Options.from_kwargs(request.kwargs)
        if request.isolated:
            # Codex's own sandbox cannot start inside ours.
            self._options = replace(self._options, bypass_sandbox=True)
        self.capabilities = Capabilities(
            skill_folders=(".agents/skills", ".codex/skills"),
            shows_descriptions=self._options.skill_descriptions,
            # Codex keeps sessions in the folder by which it finds a login in the keyring.
            resumes=login.real_home is None,
            takes_mcp_servers=True,
        )
        self.spec = EngineSpec(
            name="codex",
            version=program.version,
            provider=login.provider,
            model=login.model,
            base_url=public_url(login.base_url),
            settings=self._options.settings | login.settings,
        )
        # Codex speaks no other protocol, so asking for this one changes nothing.
        supported = (*KWARGS, "wire_api") if request.kwargs.get("wire_api") == "responses" else KWARGS
        notices = login.notices + unused_kwargs(request, supported)
        upstream = upstream_of(login) if request.isolated else None
        self.access = Access(login.source, login.secrets, notices, reusable=login.real_home is None, upstream=upstream)

    def prepare(self, progress: Progress) -> None:
        if not self._options.bypass_sandbox:
            check_sandbox(self.program.path, self._environ)
        if self._login.refreshable and not self.access.upstream:
            refresh_if_expired(self.program, self._environ)

    def command(self, turn: Turn) -> Command:
        login = behind(turn.gateway, self._login) if turn.gateway else self._login
        return build_command(self.program.path, login, self._options, turn, self._environ)

    def reader(self, turn: Turn) -> CodexReader:
        login_command = "codex login" if self._login.refreshable else None
        return CodexReader(turn, Connection("Codex", self.access.source, self.spec.base_url, login_command))


def connect(request: EngineRequest, environ: Mapping[str, str]) -> Codex:
    program = program_for(request, environ)
    return Codex(request, program, find_login(request, environ, program), environ)
