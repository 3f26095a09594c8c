"""The engine `opencode`: the OpenCode CLI."""

import shutil
from collections.abc import Mapping

from evalcore.engines.credentials import public_url
from evalcore.engines.failures import Connection
from evalcore.engines.opencode.command import SKILL_FOLDERS, build_command
from evalcore.engines.opencode.events import AGENT, OpenCodeReader
from evalcore.engines.opencode.login import find_login
from evalcore.engines.program import program_for, unused_kwargs
from evalcore.engines.protocol import Access, Capabilities, EngineRequest, Turn
from evalcore.errors import MissingFromEnvironment
from evalcore.events import Progress
from evalcore.records.command import Command
from evalcore.records.trial import EngineSpec


class OpenCode:
    capabilities = Capabilities(skill_folders=SKILL_FOLDERS, resumes=True, takes_mcp_servers=True)

    def __init__(self, request: EngineRequest, environ: Mapping[str, str]) -> None:
        self.program = program_for(request, environ)
        if self.program.on_host and not shutil.which("rg", path=environ.get("PATH")):
            raise MissingFromEnvironment(
                f"{AGENT} cannot load a skill without `rg`, which is not on PATH. Install the package ripgrep.", "PATH"
            )
        self._login = login = find_login(request, environ)
        self.spec = EngineSpec(
            name="opencode",
            version=self.program.version,
            provider=login.provider,
            model=login.model,
            base_url=public_url(login.endpoint.url) if login.endpoint else None,
        )
        upstream = login.upstream(environ) if request.isolated else None
        self.access = Access(login.source, login.secrets, unused_kwargs(request, ()), upstream=upstream)

    def prepare(self, progress: Progress) -> None:
        """OpenCode needs no preparation."""

    def command(self, turn: Turn) -> Command:
        return build_command(self.program.path, self._login, turn)

    def reader(self, turn: Turn) -> OpenCodeReader:
        login_command = "opencode auth login" if self._login.auth_file else None
        connection = Connection(AGENT, self.access.source, self.spec.base_url, login_command)
        # It counts its own skills with the others. For a version that was not tried, none is assumed.
        return OpenCodeReader(turn, connection, bundled_skills=int(self.program.version.startswith("1.19.")))


def connect(request: EngineRequest, environ: Mapping[str, str]) -> OpenCode:
    return OpenCode(request, environ)
