"""The engine `local`: skilltrial's own agent on a small model on the CPU, for a machine with no agent or account."""

from collections.abc import Mapping
from importlib import metadata

from evalcore.engines.failures import Connection
from evalcore.engines.json_lines import Event, count_in
from evalcore.engines.local.endpoint import Endpoint
from evalcore.engines.local.models import find_model
from evalcore.engines.local.settings import read_settings
from evalcore.engines.own_agent import OwnAgent
from evalcore.engines.own_agent.reader import OwnAgentReader, message_in
from evalcore.engines.protocol import Access, CliEngine, EngineRequest, EventReader, Turn
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.broken import Broken
from evalcore.records.command import Command
from evalcore.records.trial import EngineSpec

_EXTRA = ("xllamacpp", "gguf", "huggingface_hub", "numpy", "filelock")
_CONNECTION = Connection("The agent", "this machine's CPU", "the embedded model")
_NOT_ITS_URL = (
    "The engine local ignores base_url: its model runs on this machine. "
    "The engine chat_completions is the same agent on an endpoint."
)


def connect(request: EngineRequest, environ: Mapping[str, str]) -> CliEngine:
    _require_extra()
    return LocalEngine(request, environ)


class LocalEngine:
    program = None

    def __init__(self, request: EngineRequest, environ: Mapping[str, str]) -> None:
        self._settings, notices = read_settings({k: v for k, v in request.kwargs.items() if k != "max_steps"})
        try:
            model = find_model(request.provider, request.model, environ)
        except SkilltrialError as error:
            raise SkilltrialError(error.message, f" {_NOT_ITS_URL}" if request.base_url else "") from error
        self._endpoint = Endpoint(model, self._settings)
        self._agent = OwnAgent(request, model.name, embedded=True, takes_tools=self._endpoint.takes_tools)
        self.capabilities = self._agent.capabilities
        self.spec = EngineSpec(
            name="local",
            version=metadata.version("xllamacpp"),
            model=model.name,
            settings={**self._endpoint.spec_settings, **self._agent.settings},
        )
        no_prediction = (
            f"These results come from a small local model{'' if self._agent.has_tools else ' without tools'}. "
            "They predict nothing about Claude Code, Codex or other agents."
        )
        ignored = [_NOT_ITS_URL] if request.base_url else []
        self.access = Access(
            source=_CONNECTION.source,
            notices=(no_prediction, *self._agent.notices, *model.notices, *notices, *ignored),
            caveat=no_prediction,
            reusable=model.pinned,
            upstream=self._endpoint.upstream,
            model_source=request.model_source,
        )

    def prepare(self, progress: Progress) -> None:
        self._endpoint.prepare(progress)

    def command(self, turn: Turn) -> Command:
        return self._agent.command(turn)

    def reader(self, turn: Turn) -> EventReader:
        return _LocalReader(turn, self._agent, self._settings.max_tokens)


class _LocalReader(OwnAgentReader):
    """The endpoint is ours, so no failure is a provider's, and its messages give the fix themselves."""

    def __init__(self, turn: Turn, agent: OwnAgent, max_tokens: int) -> None:
        super().__init__(turn, agent, _CONNECTION)
        self._max_tokens = max_tokens

    def explain(self, status: int | None, error: object) -> Broken:
        message = message_in(error) or (
            "The embedded model stopped in the middle of its answer. "
            "If memory ran out, lower engine.kwargs.context_size."
        )
        match error:
            # With tools, it is the agent's own steps that fill the context, as on any other engine.
            case {"error": {"type": "exceed_context_size_error"}} if self._agent.has_tools:
                return Broken(cause="context_overflow", message=message)
        return Broken(cause="engine", message=message)

    def on_message(self, text: str, event: Event) -> None:
        given, written = (count_in(event.get("usage"), name) for name in ("prompt_tokens", "completion_tokens"))
        if event.get("finish_reason") == "length" and written < self._max_tokens:
            message = (
                f"The prompt and the skill take {given:,} tokens, and the context was full {written:,} tokens into "
                "the answer. Shorten them, or raise engine.kwargs.context_size if the model was trained for more."
            )
            self.fatal = Broken(cause="engine", message=message)
        else:
            super().on_message(text, event)


def _require_extra() -> None:
    try:
        for package in _EXTRA:
            metadata.distribution(package)
    except metadata.PackageNotFoundError as error:
        raise SkilltrialError(
            f'The engine local needs the extra "local", and {error.name} is not installed. '
            "In a clone of skilltrial, run: uv tool install --reinstall '.[local]'"
        ) from error
