"""A tool and its command give the same result. These put its advice in the words of whichever was used."""

import re
from collections.abc import Callable

TOOLS_BY_COMMAND = {
    "validate": "validate",
    "run": "run_case",
    "failures": "read_failures",
    "trial": "read_trial",
    "propose-case": "propose_case",
    "apply-patch": "apply_patch",
    "undo-patch": "undo_patch",
    "history": "history",
    "scan": "scan_skill",
    "review": "review_skill",
    "wait": "wait",
    "cancel": "cancel",
}
_COMMANDS_BY_TOOL = {tool: command for command, tool in TOOLS_BY_COMMAND.items()}
_TOOL = "|".join(_COMMANDS_BY_TOOL)
_ARGUMENT = r'(?:(?<=with )|(?<=and ))(candidate|keep|run_id) "([\w-]+)"'


def for_commands(text: str) -> str:
    def command(found: re.Match[str]) -> str:
        verb = {"Call ": "Run ", "call ": "run "}.get(found["verb"], "")
        return f"{verb}skilltrial {_COMMANDS_BY_TOOL[found['tool']]}"

    text = reworded(text, rf"(?P<verb>[Cc]all )(?P<tool>{_TOOL})", command)
    # Without "call" before it, a name is a tool's only if it is no ordinary word, or stands in backticks.
    text = reworded(text, rf"(?P<verb>)(?=(?<=`)\w+`|[a-z]+_)(?P<tool>{_TOOL})", command)
    text = reworded(text, _ARGUMENT, lambda found: f"{_flag(found[1])} {found[2]}")
    return reworded(text, "dry_run|max_runs", lambda found: _flag(found[0]))


def _flag(argument: str) -> str:
    return f"--{argument.replace('_', '-')}"


def reworded(text: str, pattern: str, replace: Callable[[re.Match[str]], str]) -> str:
    """Replaces whole words, but not in a path or between double quotes: those are the user's."""
    search = rf'(?<![\w/.-])(?:{pattern})(?![\w/-]|\.\w)|(?P<quoted>"(?:[^"\\\n]|\\.)*")'
    return re.sub(search, lambda found: found["quoted"] or replace(found), text)
