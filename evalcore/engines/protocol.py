"""What an engine is: it builds a command and reads its events. It starts no trial and keeps no time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from evalcore.events import Progress
from evalcore.records.broken import Broken
from evalcore.records.command import Command, Confinement, GatewayAddress, McpLaunch, Program, Stream, Upstream
from evalcore.records.evidence import TranscriptEntry, Usage
from evalcore.records.trial import EngineSpec, SkillSpec

if TYPE_CHECKING:
    from evalcore.engines.custom_settings import Custom


@dataclass(frozen=True)
class EngineRequest:
    """What the suite and the flags ask for. None leaves the choice to the environment, then to the agent.

    An `isolated` agent will reach its model through the gateway. `find_program` is given a command's name and its
    npm package, and says which program the sandbox will run. `first_missing` names a program or file that it lacks.
    `model_source` says where the model was chosen. With it, a `model` of None is settled: the agent's own default.
    A `confined` agent will be given turns with a confinement. `asks_for_network` is set if the suite says allow_all.
    An agent `in_image` has only a container's programs. With `trusts_host`, the user chose the environment none.
    """

    name: str
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    kwargs: Mapping[str, str] = field(default_factory=dict)
    custom: "Custom | None" = None
    isolated: bool = False
    find_program: Callable[[str, str], Program] | None = None
    version: str | None = None
    first_missing: Callable[[Sequence[str]], str | None] | None = None
    model_source: str | None = None
    confined: bool = False
    asks_for_network: bool = False
    in_image: bool = False
    trusts_host: bool = False


@dataclass(frozen=True)
class Capabilities:
    """`skill_folders` are where the agent looks for skills in a workspace; skills are installed in the first.

    Only an engine that `takes_plugins` is given skills that have a `plugin`.
    """

    skill_folders: tuple[str, ...]
    has_tools: bool = True
    reports_cost: bool = False
    most_at_once: int | None = None
    shows_descriptions: bool = True
    shows_tools: bool = True
    is_remote: bool = False
    resumes: bool = False
    takes_mcp_servers: bool = False
    has_provider: bool = True
    takes_plugins: bool = False
    takes_system_prompt: bool = False


@dataclass(frozen=True)
class Access:
    """How the agent reaches its model, and what that way lets in.

    `source` reads as the end of "using ...", such as "the key in OPENAI_API_KEY". `secrets` are masked everywhere.
    `notices` are shown with every result. `outside_skills` names skills that this agent finds in every arm.
    `reusable` is false when files of the user's, which no specification covers, can change what the agent does.
    `upstream` asks for a gateway, as any isolated agent does.
    `possible_secrets` are masked in evidence, unless a case is about them.
    `model_source` reads as the end of "the model is from ...", such as "the suite".
    `caveat` is the one among the notices that limits what results mean, so a terminal shows it beside them.
    """

    source: str
    secrets: tuple[str, ...] = field(default=(), repr=False)
    notices: tuple[str, ...] = ()
    outside_skills: frozenset[str] = frozenset()
    reusable: bool = True
    upstream: Upstream | None = None
    possible_secrets: tuple[str, ...] = field(default=(), repr=False)
    model_source: str | None = None
    caveat: str | None = None


@dataclass(frozen=True)
class Brief:
    """What a custom engine is told. `messages` are all the user's, for one that takes a conversation at once."""

    case_id: str
    variant: str
    max_turns: int
    timeout_seconds: int | None
    messages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Turn:
    """One user message. Paths are as the agent sees them; `home` and `tmp` are fresh.

    With a `gateway`, the command must hold no real key. Without `network`, tools that search the web are left out.
    With a `confinement`, the agent's own sandbox must enforce that and `network`, and keep writes to the three folders.
    With `keep_session` a later turn may follow, in the same HOME. That one has the earlier reply's `session`, and in
    `used_before` what the session has used so far. `system_prompt` is added to the agent's own. `files` is where this
    process can read the workspace.
    """

    prompt: str
    workspace: PurePosixPath
    home: PurePosixPath
    tmp: PurePosixPath
    skills: tuple[SkillSpec, ...] = ()
    gateway: GatewayAddress | None = None
    network: bool = True
    mcp_servers: tuple[McpLaunch, ...] = ()
    keep_session: bool = False
    session: str | None = None
    used_before: Usage | None = None
    brief: Brief | None = None
    confinement: Confinement | None = None
    system_prompt: str | None = None
    files: Path | None = None

    @property
    def stores_session(self) -> bool:
        """Whether the turn belongs to a conversation of several, so that the agent must keep it on disk."""
        return self.keep_session or bool(self.session)


@dataclass(frozen=True)
class Reply:
    """What the agent did in a turn, as far as it came.

    `transcript` starts with the user's message. `offered` says, by skill name, whether the agent had the skill
    on offer, and leaves out those of which the engine does not tell. `usage` is this turn's alone. Without
    `tells_loads`, a transcript that shows no skill being loaded proves nothing.
    """

    transcript: tuple[TranscriptEntry, ...]
    final_message: str
    usage: Usage
    model: str | None = None
    offered: Mapping[str, bool] = field(default_factory=dict)
    broken: Broken | None = None
    session: str | None = None
    tells_loads: bool = True
    notes: tuple[str, ...] = ()


# starting: no word from the model yet. waiting: it has spoken before, and now owes an answer.
# busy: it is answering or a tool is running. retrying: the last request failed.
Activity = Literal["starting", "waiting", "busy", "retrying"]


class EventReader(Protocol):
    """Follows one command's output. It never raises, whatever the lines hold."""

    @property
    def activity(self) -> Activity:
        """What the agent is doing. At a deadline this tells a slow agent from a silent provider."""

    @property
    def fatal(self) -> Broken | None:
        """Set as soon as going on is useless, as after a refused key. The runner then ends the command."""

    def feed(self, stream: Stream, line: str) -> bool:
        """Take one line. Returns False for noise, such as a token's delta, that is not worth storing."""

    def finish(self, exit_code: int | None) -> Reply:
        """`exit_code` is None when the runner ended the command, which in itself breaks nothing.

        It changes nothing, so it can also be asked while the command runs.
        """


class Engine(Protocol):
    """Made by its module's `connect(request, environ)`, which calls no model and downloads nothing.

    `connect` raises SkilltrialError when the program, an extra or all credentials are missing, and NeedsHost
    when an isolated agent could not use the credentials.
    """

    @property
    def spec(self) -> EngineSpec: ...

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def access(self) -> Access: ...

    @property
    def program(self) -> Program | None:
        """The CLI that a sandbox must provide, if the engine has one."""

    def prepare(self, progress: Progress) -> None:
        """Do once what every trial needs, such as a download. Raises SkilltrialError if trials could not work."""


class CliEngine(Engine, Protocol):
    """A turn is one command, whose output tells what happens."""

    def command(self, turn: Turn) -> Command: ...

    def reader(self, turn: Turn) -> EventReader: ...


class AgentSandbox(Protocol):
    """The part of a sandbox that a DrivenEngine works with."""

    @property
    def files(self) -> Path: ...

    async def pull(self) -> None: ...

    async def run(self, command: Command, on_line: Callable[[Stream, str], None]) -> int: ...


@runtime_checkable
class DrivenEngine(Engine, Protocol):
    """It takes a turn by its own steps, and is cancelled at the deadline."""

    async def answer(
        self, turn: Turn, place: AgentSandbox, log: Callable[[Stream, str], None]
    ) -> tuple[Reply, int | None]:
        """The reply and the exit code, None after a time limit of its own. What it gives to `log` is stored."""
