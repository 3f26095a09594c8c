"""The agents that can be put on trial. An engine is one module, and one entry in the table below.

The command line's help reads the table, so this module imports nothing heavy, and an engine only when it is used.
"""

import importlib
import shutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from evalcore.advice import Argument
from evalcore.errors import NeedsHost, SkilltrialError
from evalcore.wording import quote, suggest

if TYPE_CHECKING:
    from evalcore.engines.protocol import Engine, EngineRequest
    from evalcore.records.trial import EngineSpec

# A model API is named after the provider that defined it.
Vendor = Literal["anthropic", "openai"]


class CannotConfine(SkilltrialError):
    """The agent has no sandbox of its own that works. `cause` says why, without offering another environment."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} To take the strongest environment that works: ", Argument("runtime", "auto"), ".")
        self.cause = cause


class EngineEntry(NamedTuple):
    """All that other code knows of an engine before it is connected."""

    name: str
    # It has a function `connect(request, environ)`, which returns an Engine.
    module: str
    # The files and folders of a workspace that the agent obeys. Every judge gets them under other names, so that
    # the agent on trial cannot instruct its judge.
    instruction_files: tuple[str, ...]
    # Files that it takes settings from, but that ordinary projects have too. Only this engine gets them renamed.
    settings_files: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    # The agent's command, and the npm package that installs it.
    program: str | None = None
    package: str | None = None
    # The agent's own tools. Their names are not unified, so a rule that names one works on this engine alone.
    tools: tuple[str, ...] = ()
    # Where its names are not Claude Code's: those of its tools that do what one of Claude Code's does, with that name.
    claude_code_tools: tuple[tuple[str, str], ...] = ()
    # The vendor whose API it speaks, if it speaks only one.
    vendor: Vendor | None = None
    # It speaks several APIs, and must be told a model's provider.
    needs_provider: bool = False
    # It shares no model with other engines.
    has_own_models: bool = False
    # It runs the model itself, so it needs no account, and a slash in a model's name does not set off a provider.
    embeds_model: bool = False
    # It is skilltrial's own agent, which has tools only where they are safe and its model can use them.
    is_own_agent: bool = False
    # It has a sandbox of its own, and its module honours `Turn.confinement`.
    has_sandbox: bool = False
    # Where it finds the skills that the user has installed: from HOME, and from each folder of a project.
    user_skills: tuple[str, ...] = (".agents/skills",)
    project_skills: tuple[str, ...] = (".agents/skills",)

    @property
    def takes_endpoint(self) -> bool:
        """Whether it is a program that can be pointed at any model's address."""
        return bool(self.program) and not self.has_own_models


_CLAUDE_TOOLS = ("Agent", "Bash", "Edit", "Glob", "Grep", "Read", "Skill", "Task", "WebFetch", "WebSearch", "Write")
_OWN_TOOLS = ("bash", "load_skill", "write_file")
_OWN_TOOLS_IN_CLAUDE_CODE = (("bash", "Bash"), ("write_file", "Write"))

# Where the user names no engine, the first that is installed is taken.
_BUILT_IN = (
    EngineEntry(
        name="claude_code",
        module="evalcore.engines.claude_code",
        instruction_files=("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude", ".mcp.json"),
        aliases=("claude-code",),
        program="claude",
        package="@anthropic-ai/claude-code",
        tools=_CLAUDE_TOOLS,
        vendor="anthropic",
        has_sandbox=True,
        user_skills=(".claude/skills",),
        project_skills=(".claude/skills",),
    ),
    EngineEntry(
        name="codex",
        module="evalcore.engines.codex",
        instruction_files=("AGENTS.md", "AGENTS.override.md", ".agents", ".codex"),
        program="codex",
        package="@openai/codex",
        tools=("command_execution", "file_change", "web_search"),
        claude_code_tools=(("command_execution", "Bash"), ("web_search", "WebSearch")),
        vendor="openai",
        has_sandbox=True,
        user_skills=(".agents/skills", ".codex/skills"),
        project_skills=(".agents/skills", ".codex/skills"),
    ),
    EngineEntry(
        name="opencode",
        module="evalcore.engines.opencode",
        instruction_files=(
            *("AGENTS.md", "CLAUDE.md", "CONTEXT.md"),
            *(".agents", ".claude", ".opencode", "opencode.json", "opencode.jsonc"),
        ),
        program="opencode",
        package="opencode-ai",
        tools=("apply_patch", "bash", "edit", "glob", "grep", "read", "skill", "task", "webfetch", "write"),
        claude_code_tools=(
            *(("bash", "Bash"), ("glob", "Glob"), ("grep", "Grep"), ("read", "Read")),
            *(("task", "Agent"), ("webfetch", "WebFetch")),
        ),
        needs_provider=True,
        user_skills=(".config/opencode/skills", ".opencode/skills", ".claude/skills", ".agents/skills"),
        project_skills=(".opencode/skills", ".claude/skills", ".agents/skills"),
    ),
    EngineEntry(
        name="qwen_code",
        module="evalcore.engines.qwen_code",
        instruction_files=("QWEN.md", "AGENTS.md", "GEMINI.md", ".agents", ".qwen"),
        settings_files=(".env",),
        aliases=("qwen", "qwen-code"),
        program="qwen",
        package="@qwen-code/qwen-code",
        tools=(
            *("agent", "edit", "glob", "grep_search", "read_file", "run_shell_command", "skill"),
            *("web_fetch", "web_search", "write_file"),
        ),
        claude_code_tools=(
            *(("agent", "Agent"), ("edit", "Edit"), ("glob", "Glob"), ("grep_search", "Grep"), ("read_file", "Read")),
            *(("run_shell_command", "Bash"), ("web_fetch", "WebFetch"), ("web_search", "WebSearch")),
            ("write_file", "Write"),
        ),
        vendor="openai",
        user_skills=(".qwen/skills", ".agents/skills"),
        project_skills=(".qwen/skills", ".agents/skills"),
    ),
    EngineEntry(
        name="qodercli",
        module="evalcore.engines.qodercli",
        instruction_files=("AGENTS.md", ".agents", ".qoder", ".mcp.json"),
        aliases=("qoder", "qoder-cli"),
        program="qodercli",
        package="@qoder-ai/qodercli",
        tools=_CLAUDE_TOOLS,
        has_own_models=True,
        user_skills=(".qoder/skills", ".agents/skills"),
        project_skills=(".qoder/skills", ".agents/skills"),
    ),
    EngineEntry(
        name="chat_completions",
        module="evalcore.engines.chat_completions",
        instruction_files=("AGENTS.md", ".agents"),
        aliases=("chat-completions",),
        tools=_OWN_TOOLS,
        claude_code_tools=_OWN_TOOLS_IN_CLAUDE_CODE,
        vendor="openai",
        is_own_agent=True,
    ),
    EngineEntry(
        name="local",
        module="evalcore.engines.local",
        instruction_files=("AGENTS.md", ".agents"),
        tools=_OWN_TOOLS,
        claude_code_tools=_OWN_TOOLS_IN_CLAUDE_CODE,
        has_own_models=True,
        embeds_model=True,
        is_own_agent=True,
    ),
)
ENGINES = {entry.name: entry for entry in _BUILT_IN}

# An agent of the user's own, under whatever name the suite gives it. What it obeys is not known.
_CUSTOM = EngineEntry(name="custom", module="evalcore.engines.custom", instruction_files=())


def connect(request: "EngineRequest", environ: Mapping[str, str]) -> "Engine":
    """Find the agent and its credentials. `environ` is the user's environment."""
    if request.name not in ENGINES and not request.custom:
        raise SkilltrialError(f'There is no engine "{request.name}". {suggest(request.name, sorted(ENGINES))}')
    entry = entry_of(request.name)
    if request.confined and not entry.has_sandbox:
        raise CannotConfine(f"{request.name} has no sandbox of its own.")
    try:
        engine: Engine = importlib.import_module(entry.module).connect(request, environ)
    except NeedsHost as error:
        raise NeedsHost(error.cause, can_be_confined=entry.has_sandbox) from None
    return engine


def entry_of(name: str) -> EngineEntry:
    """The entry under a canonical name. Any name that the table lacks stands for a custom engine."""
    return ENGINES.get(name, _CUSTOM)


def had_tools(engine: "EngineSpec") -> bool:
    """Whether the agent of a stored trial or run had tools."""
    return not entry_of(engine.name).is_own_agent or "max_steps" in engine.settings


def canonical_name(name: str) -> str:
    return next((entry.name for entry in ENGINES.values() if name in entry.aliases), name)


def choose_engine(engine: str | None) -> str:
    """The engine that was named, or else the first that is installed, or else one that needs no program."""
    name = canonical_name(engine) if engine else _installed_engine()
    if name not in ENGINES:
        raise SkilltrialError(f"There is no engine {quote(name, 60)}. {suggest(name, sorted(ENGINES))}")
    return name


def names_in_words() -> str:
    """All engines, as in "a, b or c"."""
    *others, last = ENGINES
    return f"{', '.join(others)} or {last}"


def _installed_engine() -> str:
    installed = (entry.name for entry in ENGINES.values() if entry.program and shutil.which(entry.program))
    return next(installed, None) or next(entry.name for entry in ENGINES.values() if entry.embeds_model)
