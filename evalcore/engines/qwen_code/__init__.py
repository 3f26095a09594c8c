"""The engine `qwen_code`: the Qwen Code CLI, on any endpoint that speaks Chat Completions."""

from collections.abc import Mapping

from evalcore.engines.credentials import Endpoint, no_credentials, no_model, public_url, resolve
from evalcore.engines.failures import Connection
from evalcore.engines.program import program_for, unused_kwargs
from evalcore.engines.protocol import Access, Capabilities, EngineRequest, Turn
from evalcore.engines.qwen_code.command import build_command
from evalcore.engines.qwen_code.events import AGENT, SKILL_FOLDERS, QwenCodeReader
from evalcore.events import Progress
from evalcore.records.command import Command
from evalcore.records.trial import EngineSpec


class QwenCode:
    capabilities = Capabilities(skill_folders=SKILL_FOLDERS, resumes=True, takes_mcp_servers=True)

    def __init__(self, request: EngineRequest, environ: Mapping[str, str]) -> None:
        self.program = program_for(request, environ)
        credentials = resolve(request, environ, "openai", ("OPENAI_API_KEY",))
        if not (credentials.key or credentials.elsewhere):
            raise no_credentials(
                f"{AGENT} has no credentials, and its own login and settings are not used. Set OPENAI_API_KEY and "
                "OPENAI_BASE_URL",
                "OPENAI_API_KEY",
                "OPENAI_BASE_URL",
            )
        if not credentials.model:
            raise no_model(f"{AGENT} needs a model's name.", "openai")
        self._model, self._endpoint = credentials.model, Endpoint.of(credentials)
        self.spec = EngineSpec(
            name="qwen_code",
            version=self.program.version,
            provider=credentials.provider,
            model=self._model,
            base_url=public_url(self._endpoint.url),
        )
        upstream = self._endpoint.upstream("/chat/completions", environ) if request.isolated else None
        self.access = Access(
            self._endpoint.source, self._endpoint.secrets, unused_kwargs(request, ()), upstream=upstream
        )

    def prepare(self, progress: Progress) -> None:
        """Qwen Code needs no preparation."""

    def command(self, turn: Turn) -> Command:
        return build_command(self.program.path, self._endpoint.behind(turn.gateway), self._model, turn)

    def reader(self, turn: Turn) -> QwenCodeReader:
        return QwenCodeReader(turn, Connection(AGENT, self.access.source, self.spec.base_url))


def connect(request: EngineRequest, environ: Mapping[str, str]) -> QwenCode:
    return QwenCode(request, environ)
