"""The engine `qodercli`: Qoder CLI, which works only with a Qoder account."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from evalcore.advice import Either, Message
from evalcore.engines.claude_code.events import ClaudeCodeReader
from evalcore.engines.credentials import ModelChoice, read_json, setting_in, user_home
from evalcore.engines.failures import Connection
from evalcore.engines.launch import hiding, mcp_config
from evalcore.engines.program import program_for, unused_kwargs
from evalcore.engines.protocol import Access, Activity, Capabilities, CliEngine, EngineRequest, EventReader, Reply, Turn
from evalcore.engines.unused_settings import selecting_in, selecting_variables, unused_notice
from evalcore.errors import MissingCredentials, NeedsHost, SkilltrialError
from evalcore.events import Progress
from evalcore.records.broken import Broken
from evalcore.records.command import Command, Stream
from evalcore.records.evidence import Usage
from evalcore.records.trial import EngineSpec

_TOKEN = "QODER_PERSONAL_ACCESS_TOKEN"
_MCP_FILE = ".qoder/launch-mcp.json"
_UNTESTED = (
    "qodercli has not been tested with an account, so check a transcript. Its bundled skills are in every trial."
)
_OWN_FOLDER = (
    f"Trials use your login's folder, so what else is in it may reach every trial. To avoid this, set {_TOKEN}."
)
_AGENT = "Qoder CLI"
_SKILL_FOLDERS = (".qoder/skills", ".agents/skills")


def connect(request: EngineRequest, environ: Mapping[str, str]) -> CliEngine:
    return Qoder(request, environ)


class Qoder:
    capabilities = Capabilities(skill_folders=_SKILL_FOLDERS, resumes=True, takes_mcp_servers=True)

    def __init__(self, request: EngineRequest, environ: Mapping[str, str]) -> None:
        if (edition := request.kwargs.get("edition") or "global") != "global":
            raise SkilltrialError(
                f'engine.kwargs.edition "{edition}" is not supported. Use "global", or run it as a custom engine.'
            )
        self.program = program_for(request, environ)
        self._token = request.api_key or environ.get(_TOKEN, "").strip()
        self._folder = Path(environ.get("QODER_CONFIG_DIR") or user_home(environ) / ".qoder").absolute()
        if not self._token and not (self._folder / ".auth/user").exists():
            fix = Either(with_commands=f"set {_TOKEN}, or pass --api-key.", with_tools=f"or set {_TOKEN}.")
            message = Message(f"{_AGENT} has no credentials. Log in with `qodercli login`, ", fix)
            raise MissingCredentials(message, _TOKEN, "QODER_CONFIG_DIR")
        given = "the token from --api-key" if request.api_key else f"the token in {_TOKEN}"
        source = given if self._token else "your Qoder login"
        if request.isolated:
            raise NeedsHost.for_credentials(source, "Choose another engine")
        file = self._folder / "settings.json"
        settings = read_json(file)
        # Here "auto" is a model's name.
        choice = ModelChoice(request.model or None, request.model_source)
        choice = choice.or_else(setting_in(settings, "model", "name"), file)
        self.spec = EngineSpec(name="qodercli", version=self.program.version, model=choice.name)
        unused = {"provider": request.provider, "base_url": request.base_url}
        exported = [name for name in selecting_variables(environ, "QODER") if name != _TOKEN]
        notices = (
            _UNTESTED,
            *(() if self._token else (_OWN_FOLDER,)),
            *(f"engine.model.{name} has no effect on qodercli." for name, value in unused.items() if value),
            *unused_kwargs(request, ("edition",)),
            *unused_notice(_AGENT, source, {"your environment": exported, str(file): selecting_in(settings)}),
        )
        self.access = Access(
            source,
            (self._token,) if self._token else (),
            notices,
            reusable=bool(self._token),
            model_source=choice.source,
        )

    def prepare(self, progress: Progress) -> None:
        """Qoder CLI needs no preparation."""

    def command(self, turn: Turn) -> Command:
        argv = (
            *(self.program.path, "--print", "--output-format=stream-json", "--include-partial-messages"),
            "--permission-mode=bypass_permissions",
            "--setting-sources=project",
            "--strict-mcp-config",
            f"--mcp-config={turn.home / _MCP_FILE}",
            "--max-model-request-retries=4",
            *([] if turn.stores_session else ["--no-session-persistence"]),
            *([f"--resume={turn.session}"] if turn.session else []),
            *([f"--model={self.spec.model}"] if self.spec.model else []),
        )
        command = Command(
            argv,
            stdin=turn.prompt,
            env={_TOKEN: self._token} if self._token else {"QODER_CONFIG_DIR": str(self._folder)},
            unset_prefixes=("QODER",),
            home_files={_MCP_FILE: mcp_config(turn, "url", _TOKEN)},
        )
        return hiding(command, turn, _TOKEN, "QODER_CONFIG_DIR")

    def reader(self, turn: Turn) -> EventReader:
        login_command = None if self._token else "qodercli login"
        return QoderReader(turn, Connection(_AGENT, self.access.source, None, login_command))


class QoderReader:
    """Reads `stream-json` output, which has Claude Code's shape."""

    def __init__(self, turn: Turn, connection: Connection) -> None:
        self._turn, self._connection = turn, connection
        self._events = ClaudeCodeReader(turn, connection, _SKILL_FOLDERS[0])
        self._unreachable: Broken | None = None

    @property
    def activity(self) -> Activity:
        return self._events.activity

    @property
    def fatal(self) -> Broken | None:
        return self._unreachable or self._events.fatal

    def feed(self, stream: Stream, line: str) -> bool:
        # When it cannot exchange its token, it says so once and does not exit.
        if self.activity == "starting" and line.startswith("An unexpected critical error occurred:NetworkAttemptError"):
            self._unreachable = self._connection.broken("unreachable", line)
        return self._events.feed(stream, line)

    def finish(self, exit_code: int | None) -> Reply:
        reply = self._events.finish(exit_code)
        # It is paid in credits. Whether a resumed session's counts include the earlier turns is not known.
        usage = Usage() if self._turn.session else reply.usage.replace(cost_usd=None)
        return replace(reply, usage=usage, broken=self._unreachable or reply.broken)
