"""A hook that keeps Claude Code's file tools to the folders in its arguments. It is run as a script.

Permission rules cannot do that: a skill's `allowed-tools: Read` would allow every path.
"""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_PATH_ARGUMENTS = ("file_path", "notebook_path", "path", "scriptPath")
# Claude Code refuses the call, and shows the model the hook's stderr.
_REFUSE = 2


def path_outside(call: Mapping[str, Any], folders: Sequence[str]) -> str | None:
    for path in _paths_in(call):
        # A `..` after a link leads to one place for Claude Code, and to another for the system.
        for real in (os.path.realpath(path), os.path.realpath(os.path.normpath(path))):
            if not any(os.path.commonpath([real, folder]) == folder for folder in folders):
                return path
    return None


def _paths_in(call: Mapping[str, Any]) -> Iterator[str]:
    arguments = call["tool_input"]

    def absolute(path: str, start: str = call["cwd"]) -> str:
        return os.path.join(start, os.path.expanduser(path.strip()))

    yield from [absolute(arguments[name]) for name in _PATH_ARGUMENTS if arguments.get(name)] or [call["cwd"]]
    if call["tool_name"] == "Glob":
        yield absolute(arguments["pattern"], absolute(arguments.get("path") or "."))


if __name__ == "__main__":
    if outside := path_outside(json.load(sys.stdin.buffer), sys.argv[1:]):
        sys.stderr.write(f"{outside} is outside the folders that this tool can use: {', '.join(sys.argv[1:])}")
        sys.exit(_REFUSE)
