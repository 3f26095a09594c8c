"""The agents that can be put on trial, by name. Each is imported only when used."""

import importlib
import shutil
from collections.abc import Mapping

from evalcore.engines.protocol import Engine, EngineRequest
from evalcore.errors import SkilltrialError
from evalcore.suite.engine_file import ENGINE_ALIASES
from evalcore.wording import quote, suggest

ENGINES = {
    "claude_code": "evalcore.engines.claude_code",
    "codex": "evalcore.engines.codex",
    "local": "evalcore.engines.local",
    "opencode": "evalcore.engines.opencode",
    "qodercli": "evalcore.engines.qodercli",
    "qwen_code": "evalcore.engines.qwen_code",
}
_CLAUDE_TOOLS = {"Agent", "Bash", "Edit", "Glob", "Grep", "Read", "Skill", "Task", "WebFetch", "WebSearch", "Write"}
# Tool names are not unified, so a rule that names one of these works on that engine alone.
OWN_TOOLS = {
    "claude_code": _CLAUDE_TOOLS,
    "codex": {"command_execution", "file_change", "web_search"},
    "opencode": {"apply_patch", "bash", "edit", "glob", "grep", "read", "skill", "task", "webfetch", "write"},
    "qodercli": _CLAUDE_TOOLS,
    "qwen_code": {"agent", "edit", "glob", "grep_search", "read_file", "run_shell_command", "skill", "write_file"}
    | {"web_fetch", "web_search"},
}


def connect(request: EngineRequest, environ: Mapping[str, str]) -> Engine:
    """Find the agent and its credentials. `environ` is the user's environment."""
    if request.name not in ENGINES and request.custom:
        custom: Engine = importlib.import_module("evalcore.engines.custom").connect(request, environ)
        return custom
    if request.name not in ENGINES:
        raise SkilltrialError(f'There is no engine "{request.name}". {suggest(request.name, ENGINES)}')
    engine: Engine = importlib.import_module(ENGINES[request.name]).connect(request, environ)
    return engine


_PROGRAMS = {
    "claude_code": "claude",
    "codex": "codex",
    "opencode": "opencode",
    "qwen_code": "qwen",
    "qodercli": "qodercli",
}


def canonical_name(name: str) -> str:
    return ENGINE_ALIASES.get(name, name)


def choose_engine(engine: str | None) -> str:
    name = ENGINE_ALIASES.get(engine, engine) if engine else _installed_engine()
    if name not in ENGINES:
        raise SkilltrialError(f"There is no engine {quote(name, 60)}. {suggest(name, ENGINES)}")
    return name


def _installed_engine() -> str:
    return next((name for name, program in _PROGRAMS.items() if shutil.which(program)), "local")
