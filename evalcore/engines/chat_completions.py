"""The engine `chat_completions`: skilltrial's own agent, on any endpoint that speaks that protocol."""

from collections.abc import Mapping
from dataclasses import replace

from evalcore.engines.credentials import Endpoint, no_credentials, no_model, public_url, resolve, variable_prefix
from evalcore.engines.failures import Connection
from evalcore.engines.own_agent import OwnAgent
from evalcore.engines.own_agent.reader import OwnAgentReader
from evalcore.engines.program import unused_kwargs
from evalcore.engines.protocol import Access, CliEngine, EngineRequest, EventReader, Turn
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.command import Command
from evalcore.records.trial import EngineSpec
from evalcore.version import VERSION
from evalcore.wording import quote

_NO_PREDICTION = (
    "These results come from skilltrial's own small agent. Claude Code, Codex and other agents have other prompts and "
    "tools, and may do otherwise on the same model."
)


def connect(request: EngineRequest, environ: Mapping[str, str]) -> CliEngine:
    return ChatCompletions(request, environ)


class ChatCompletions:
    program = None

    def __init__(self, request: EngineRequest, environ: Mapping[str, str]) -> None:
        credentials = resolve(request, environ, "openai", ("OPENAI_API_KEY",))
        if not (credentials.key or credentials.elsewhere):
            raise no_credentials(
                "The engine chat_completions has no endpoint and no key. Set engine.model.base_url or OPENAI_BASE_URL "
                "to a server such as http://localhost:11434/v1, or set OPENAI_API_KEY",
                "OPENAI_API_KEY",
                "OPENAI_BASE_URL",
            )
        if not credentials.model:
            raise no_model("The engine chat_completions needs a model's name.", credentials.provider)
        endpoint = Endpoint.of(credentials)
        self._agent = OwnAgent(request, credentials.model, embedded=False, takes_tools=_takes_tools(request))
        self._of_account = ("OPENAI_", endpoint.key_variable, f"{variable_prefix(credentials.provider)}_BASE_URL")
        self.capabilities = self._agent.capabilities
        self.spec = EngineSpec(
            name="chat_completions",
            version=VERSION,
            provider=credentials.provider,
            model=credentials.model,
            base_url=public_url(endpoint.url),
            settings=self._agent.settings,
        )
        self.access = Access(
            endpoint.source,
            endpoint.secrets,
            (_NO_PREDICTION, *self._agent.notices, *unused_kwargs(request, ("max_steps", "tools"))),
            upstream=endpoint.upstream("/chat/completions", environ),
            model_source=credentials.choice.source,
            caveat=_NO_PREDICTION,
        )

    def prepare(self, progress: Progress) -> None:
        """The agent needs no preparation."""

    def command(self, turn: Turn) -> Command:
        return replace(self._agent.command(turn), unset_prefixes=self._of_account)

    def reader(self, turn: Turn) -> EventReader:
        return OwnAgentReader(turn, self._agent, Connection("The agent", self.access.source, self.spec.base_url))


def _takes_tools(request: EngineRequest) -> bool:
    written = request.kwargs.get("tools", "true")
    if written.lower() not in ("true", "false"):
        raise SkilltrialError(f'engine.kwargs.tools is {quote(written)}. Give "true" or "false".')
    return written.lower() == "true"
