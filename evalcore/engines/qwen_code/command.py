"""The command line, settings and environment of one Qwen Code turn."""

import json

from evalcore.engines.credentials import Endpoint
from evalcore.engines.launch import hiding, mcp_config
from evalcore.engines.protocol import Turn
from evalcore.records.command import Command

# In the trial's HOME, Qwen Code would load the decoy ~/.env. Its commands and servers get that HOME back.
_OWN_HOME = ".cache/qwen-home"
_MCP_FILE = f"{_OWN_HOME}/launch-mcp.json"
_ENDPOINT_VARIABLES = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL")
_ENV = {
    "QWEN_CODE_SUPPRESS_YOLO_WARNING": "1",
    "QWEN_CODE_NO_RELAUNCH": "1",
    "QWEN_CODE_DISABLE_CRON": "1",
    # Otherwise the first request may go out before the servers' tools are known.
    "QWEN_CODE_LEGACY_MCP_BLOCKING": "1",
}
# These wait for a later time, or reach the user's other sessions.
_REMOVED_TOOLS = ("list_agents", "loop_wakeup", "monitor", "send_message")


def build_command(program: str, endpoint: Endpoint, model: str, turn: Turn) -> Command:
    argv = (
        program,
        "--auth-type=openai",
        f"--model={model}",
        "--output-format=stream-json",
        "--include-partial-messages",
        "--approval-mode=yolo",
        f"--mcp-config={turn.home / _MCP_FILE}",
        *([f"--resume={turn.session}"] if turn.session else []),
    )
    # Qwen Code reads a .env file from any trusted folder above the workspace.
    trust = {str(folder): "DO_NOT_TRUST" for folder in turn.workspace.parents} | {str(turn.workspace): "TRUST_FOLDER"}
    told = dict(zip(_ENDPOINT_VARIABLES, (endpoint.key, endpoint.url, model), strict=True))
    command = Command(
        argv,
        stdin=turn.prompt,
        env={**_ENV, **told, "HOME": str(turn.home / _OWN_HOME)},
        unset_prefixes=("QWEN_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "DASHSCOPE_", endpoint.key_variable),
        home_files={
            f"{_OWN_HOME}/.qwen/settings.json": json.dumps(_settings(turn)),
            f"{_OWN_HOME}/.qwen/trustedFolders.json": json.dumps(trust),
            _MCP_FILE: mcp_config(turn, "httpUrl", *_ENDPOINT_VARIABLES),
        },
    )
    return hiding(command, turn, *_ENDPOINT_VARIABLES)


def _settings(turn: Turn) -> dict[str, object]:
    # Each name is tried in the folders above too. Going up and down again leads somewhere from the workspace alone.
    last = turn.workspace.parts[1:][-2:]
    here = "../" * len(last) + "/".join(last)
    return {
        "general": {
            "enableAutoUpdate": False,
            "preventSystemSleep": False,
            "chatRecording": turn.keep_session or bool(turn.session),
        },
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"folderTrust": {"enabled": True}},
        "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False, "enableAutoSkill": False},
        "skills": {"disabledLevels": ["bundled"]},
        "context": {"fileName": [f"{here}/QWEN.md", f"{here}/AGENTS.md"]},
        "model": {"generationConfig": {"maxRetries": 1}},
        "tools": {
            # Without it, a fast command's output is sometimes lost.
            "shell": {"enableInteractiveShell": True},
            "disabled": [*_REMOVED_TOOLS, *([] if turn.network else ["web_search"])],
        },
    }
