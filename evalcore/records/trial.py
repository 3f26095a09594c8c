"""A trial as a value: all that decides what an agent is given, with files by digest."""

import re
from typing import Any, Literal

from evalcore.records.base import Record, omitted_when
from evalcore.records.packages import Packages
from evalcore.variables import IN_MCP_SERVER

DEFAULT_MAX_TURNS = 10
# An arm's name. with_skill has the skill as it is, and the gate's candidate has it edited. A control has no skill.
Arm = str
CONTROL_ARMS: tuple[Arm, ...] = ("without_skill", "one_sentence")
# An earlier version of the skill, from `against`.
PREVIOUS: Arm = "previous"
# Under a trial's HOME.
PLUGINS_FOLDER = ".plugins"
# In the answer of a tool that was read from a Markdown file.
MOCK_PLACEHOLDER = re.compile(r"\{\{\s*(?:input\.(?P<field>[^\s{}]+)|file:\s*(?P<file>(?:[^{}]|\{[^{}]*\})+?))\s*\}\}")


class MockTool(Record, frozen=True):
    """`response` is compact JSON, with numbers as they were written and `{{params.x}}` still in its strings.

    A tool from a Markdown file has a `MOCK_PLACEHOLDER` in their place, and in `files` the texts that it may insert.
    `expect` says what each argument must be, by its path: of a `type`, like a `pattern`, or `one_of` some values.
    """

    name: str
    description: str
    input_schema: dict[str, Any]
    response: str
    is_error: bool = False
    files: dict[str, str] | None = omitted_when(None)
    expect: dict[str, dict[str, Any]] = omitted_when({})


class McpServer(Record, frozen=True):
    """A mock has `tools`, or is the built-in one `on_workspace`. A real server has a `command` or an `endpoint`.

    `endpoint` and the values of `env` and `headers` still name their variables.
    """

    name: str
    mocked: bool
    tools: tuple[MockTool, ...] = ()
    on_workspace: bool = False
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    endpoint: str | None = None
    headers: dict[str, str] = {}
    required_env: tuple[str, ...] = ()

    @property
    def has_tools(self) -> bool:
        """A mock without any only keeps a plugin's real server from starting."""
        return not self.mocked or self.on_workspace or bool(self.tools)

    @property
    def variables(self) -> list[str]:
        templates = (self.endpoint or "", *self.env.values(), *self.headers.values())
        named = [variable.name for variable in IN_MCP_SERVER.find(list(templates))]
        return list(dict.fromkeys([*self.required_env, *named]))


class MockResponse(Record, frozen=True):
    """Without `args` and `args_regex`, it answers every call. `fixture` is the digest of what to print."""

    args: tuple[str, ...] | None = None
    args_regex: str | None = None
    stdout: str = ""
    fixture: str | None = None
    stderr: str = ""
    exit_code: int = 0


class CommandMock(Record, frozen=True):
    """A stand-in for the program `name`. A call gets the first response that matches it."""

    name: str
    responses: tuple[MockResponse, ...] = ()

    @property
    def fixtures(self) -> list[str]:
        return [response.fixture for response in self.responses if response.fixture]


class PostConditionSpec(Record, frozen=True):
    must_contain_all: tuple[str, ...] = ()
    must_contain_any: tuple[str, ...] = ()
    must_not_contain: tuple[str, ...] = ()
    on_fail: Literal["fail", "skip_remaining"] = "fail"


class CaptureSpec(Record, frozen=True):
    """It has either a `pattern` or a `jsonpath`."""

    variable: str
    pattern: str | None = None
    jsonpath: str | None = None


class TurnSpec(Record, frozen=True):
    """It has either `content`, the message, or `respond`, an instruction to the simulated user."""

    role: Literal["user"]
    content: str | None = None
    respond: str | None = None
    post_condition: PostConditionSpec | None = None
    capture: tuple[CaptureSpec, ...] = ()
    timeout_seconds: int = 0


class SimulatorSpec(Record, frozen=True):
    """The model that plays the user."""

    provider: str
    model: str
    protocol: Literal["openai", "anthropic"]
    timeout_seconds: int = 0


class Dialogue(Record, frozen=True):
    """`opening` is the first message, or the instruction for it.

    Without `turns`, the simulated user goes on from the opening until it stops. `simulator` is set only if it speaks.
    """

    opening: str
    turns: tuple[TurnSpec, ...] = ()
    scenario: str | None = None
    simulator: SimulatorSpec | None = None

    @property
    def needs_resuming(self) -> bool:
        return len(self.turns) != 1


class EngineSpec(Record, frozen=True):
    """The agent that answers. It is stored, so it holds no secret.

    `settings` has whatever else changes the agent's behaviour, so that evidence is reused only under the same ones.
    """

    name: str
    version: str
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    settings: dict[str, str] = {}


class GitSpec(Record, frozen=True):
    init: bool = False
    remotes: dict[str, str] = {}
    checkout: str | None = None
    diff: str | None = None


class SetupScript(Record, frozen=True):
    """`tree` is the digest of the script and the files around it, and `path` is the script's place in that."""

    path: str
    tree: str


class Task(Record, frozen=True):
    """The part of a trial that is the same in every arm. `fixture` and `files` are digests of trees.

    With `until_loaded`, the trial ends as soon as the tested skill is loaded.
    """

    prompt: str
    env: dict[str, str] = {}
    setup_steps: tuple[str, ...] = ()
    fixture: str | None = None
    files: str | None = None
    git: GitSpec = GitSpec.model_construct()
    dialogue: Dialogue | None = None
    max_turns: int = DEFAULT_MAX_TURNS
    mcp_servers: tuple[McpServer, ...] = ()
    until_loaded: bool = False
    command_mocks: tuple[CommandMock, ...] = omitted_when(())
    setup_script: SetupScript | None = omitted_when(None)
    system_prompt: str | None = omitted_when(None)


def plugin_server(plugin: str, server: str) -> str:
    """What Claude Code calls a plugin's MCP server."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", f"plugin_{plugin}_{server}")


def plugin_folder(plugin: str) -> str:
    """Where a plugin is installed, under a trial's HOME."""
    return PLUGINS_FOLDER + "/" + re.sub(r"[^\w-]", "-", plugin)


class SkillSpec(Record, frozen=True):
    """A skill and its place in the workspace.

    `tree` is None for the tested skill in a control arm, where it is watched for but not installed.
    `name` is the frontmatter's. `conditional` marks a skill whose frontmatter keeps it out of an agent's list.

    With a `plugin`, the agent knows the skill as `plugin:skill`, and `target` starts at HOME, in that `plugin_folder`.
    Unless the skill is tested, `name` then has that form too, since two plugins may have skills of one name.
    The entry with `is_plugin` is no skill, but the rest of the plugin: its manifest, scripts, subagents and hooks.
    Without such an entry, a plugin has nothing but the skills that name it. The entry at a plugin's root has
    its `mcp_servers`. On an engine without plugins, `lacks` says what a tested skill would have taken from its own.
    A call of a `shadowed` skill reaches its plugin's command of the same name instead.

    A trial goes on if the agent does not list a `neighbour`, as the user's own agent would.
    """

    name: str
    target: str
    tree: str | None
    tested: bool
    conditional: bool = False
    plugin: str | None = omitted_when(None)
    is_plugin: bool = omitted_when(False)
    mcp_servers: dict[str, dict[str, Any]] = omitted_when({})
    shadowed: bool = omitted_when(False)
    lacks: tuple[str, ...] = omitted_when(())
    neighbour: bool = omitted_when(False)

    @property
    def bare_name(self) -> str:
        return self.name.removeprefix(f"{self.plugin}:") if self.plugin else self.name

    @property
    def named_servers(self) -> dict[str, dict[str, Any]]:
        """`mcp_servers`, by the names that their tools have, as in mcp__plugin_desk_db__find."""
        servers = self.mcp_servers.items()
        return {plugin_server(self.plugin or "", name): server for name, server in servers}

    def as_tested(self, tested: bool) -> "SkillSpec":
        with_owner = self.plugin and not (tested or self.is_plugin)
        return self.replace(tested=tested, name=f"{self.plugin}:{self.bare_name}" if with_owner else self.bare_name)


class Isolation(Record, frozen=True):
    """How a sandbox is set up. `network` is whether commands reach anything but the gateway.

    `image_id` pins what `image` named when the run started, as `packages` pins their versions. The fields from
    `image` on concern containers.
    """

    network: bool = False
    observe: bool = False
    packages: Packages | None = omitted_when(None)
    image: str | None = None
    image_id: str | None = None
    workspace_mount: str = "/workspace"
    entrypoint: tuple[str, ...] = ()
    memory_mb: int = 4096
    max_processes: int = 1024


class TrialSpec(Record, frozen=True):
    """Two trials with equal specifications are repeats of one another. Only a custom engine is told `case_id`.

    `workspace` is a folder of the user's, to work in instead of a fresh one.
    """

    task: Task
    arm: Arm
    engine: EngineSpec
    environment: str
    timeout_seconds: int | None
    skills: tuple[SkillSpec, ...] = ()
    sentence: str | None = None
    isolation: Isolation = Isolation.model_construct()
    case_id: str | None = None
    workspace: str | None = None

    @property
    def reusable(self) -> bool:
        """No specification covers what a real MCP server answers, or what the user's folder holds."""
        if any(skill.mcp_servers for skill in self.skills):
            return False
        return not self.workspace and all(server.mocked for server in self.task.mcp_servers)

    @property
    def prompt(self) -> str:
        return self.first_message(self.task.prompt)

    def first_message(self, text: str) -> str:
        return f"{text.rstrip()}\n\n{self.sentence}" if self.sentence else text

    @property
    def variant(self) -> str:
        """The value of SKILL_UP_VARIANT. Scripts written for skill-up know only these two."""
        return "without_skill" if self.arm in CONTROL_ARMS else "with_skill"


class Trial(Record, frozen=True):
    """One case, in one arm, once. `spec` is the digest of its TrialSpec.

    A `confirming` trial was added because its case fell against the earlier version, so it is in no score.
    """

    case_id: str
    arm: Arm
    repeat: int
    spec: str
    confirming: bool = omitted_when(False)

    @property
    def id(self) -> str:
        return f"{self.case_id}/{self.arm}/{self.repeat}"
