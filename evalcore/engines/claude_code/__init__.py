"""The engine `claude_code`: Anthropic's Claude Code CLI."""

from collections.abc import Mapping

from evalcore.engines.claude_code.command import build_command
from evalcore.engines.claude_code.events import ClaudeCodeReader
from evalcore.engines.claude_code.isolated import behind, upstream_of
from evalcore.engines.claude_code.login import Login, find_login
from evalcore.engines.credentials import public_url
from evalcore.engines.failures import Connection
from evalcore.engines.program import program_for, unused_kwargs
from evalcore.engines.protocol import Access, Capabilities, EngineRequest, Turn
from evalcore.events import Progress
from evalcore.records.command import Command, Program
from evalcore.records.trial import EngineSpec


class ClaudeCode:
    def __init__(self, request: EngineRequest, program: Program, login: Login, environ: Mapping[str, str]) -> None:
        self.program = program
        self._login = login
        self._environ = environ
        self.spec = EngineSpec(
            name="claude_code",
            version=program.version,
            provider=login.provider,
            model=login.model,
            base_url=public_url(login.base_url),
            settings=login.settings,
        )
        # Claude Code has prices for Anthropic's models only.
        self.capabilities = Capabilities(
            skill_folders=(".claude/skills",),
            reports_cost=login.provider == "anthropic",
            resumes=True,
            takes_mcp_servers=True,
        )
        upstream = upstream_of(login, environ) if request.isolated else None
        self.access = Access(login.source, login.secrets, login.notices + unused_kwargs(request, ()), upstream=upstream)

    def prepare(self, progress: Progress) -> None:
        """Claude Code needs no preparation."""

    def command(self, turn: Turn) -> Command:
        login = behind(turn.gateway, self._login) if turn.gateway else self._login
        return build_command(self.program.path, login, turn, self._environ)

    def reader(self, turn: Turn) -> ClaudeCodeReader:
        login_command = "claude auth login" if self._login.refreshable else None
        return ClaudeCodeReader(turn, Connection("Claude Code", self.access.source, self.spec.base_url, login_command))


def connect(request: EngineRequest, environ: Mapping[str, str]) -> ClaudeCode:
    program = program_for(request, environ)
    return ClaudeCode(request, program, find_login(request, environ, program), environ)
