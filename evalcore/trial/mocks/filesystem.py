"""The built-in mock `filesystem`. It works by commands in the sandbox, so it can reach no more than the agent."""

import posixpath
from collections.abc import Mapping
from typing import Any

import anyio

from evalcore.errors import SkilltrialError
from evalcore.records.command import Command, Stream
from evalcore.sandboxes.protocol import CannotStart, Sandbox
from evalcore.text import decode, well_formed
from evalcore.trial.mocks.endpoint import Answer, Offer

LONGEST_ANSWER = 2**18
_PATH_NAMES = ("path", "file_path", "file", "directory")
# Arguments: the tool, the most bytes to print, and the parts of the path. It prints hexadecimal, since a sandbox
# hands on lines and not bytes.
_SCRIPT = r"""
tool=$1 most=$2 path=.
shift 2
refuse() { printf '%s\n' "$1" >&2; exit 1; }
encode() { head -c "$most" | od -An -v -tx1; }
each() {
    for entry in "$2"/.[!.]* "$2"/..?* "$2"/*; do
        if [ -e "$entry" ] || [ -L "$entry" ]; then "$1" "$entry"; fi
    done
}
name() {
    if [ -d "$1" ] && [ ! -L "$1" ]; then printf '%s/\n' "${1##*/}"; else printf '%s\n' "${1##*/}"; fi
}
show() {
    if [ -L "$1" ] || [ "${1##*/}" = .git ]; then :
    elif [ -d "$1" ]; then each show "$1"
    elif [ -f "$1" ]; then printf '%s\n' "--- ${1#./} ---"; cat "$1"; echo
    fi
}
for part; do
    path=$path/$part
    [ -L "$path" ] && refuse "Symbolic links are not followed."
done
if [ "$tool" = write_file ]; then
    [ -e "$path" ] && [ ! -f "$path" ] && refuse "This is not a regular file."
    mkdir -p "${path%/*}" && cat > "$path"
elif [ ! -e "$path" ]; then refuse "No such file or directory."
elif [ ! -r "$path" ]; then refuse "Permission denied."
elif [ "$tool" = list_directory ]; then
    [ -d "$path" ] || refuse "This is not a directory."
    each name "$path" | encode
elif [ -d "$path" ]; then each show "$path" | encode
elif [ -f "$path" ]; then encode < "$path"
else refuse "This is not a regular file."
fi
"""


def _schema(*names: str) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


class Filesystem:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._one_at_a_time = anyio.Lock()
        self.offers = {
            "list_directory": Offer("List a directory of the workspace.", _schema("path")),
            "read_file": Offer("Read a file of the workspace, or all the files in a directory.", _schema("path")),
            "write_file": Offer("Write a file in the workspace.", _schema("path", "content")),
        }

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Answer:
        path = next(filter(None, map(arguments.get, _PATH_NAMES)), "." if tool == "list_directory" else None)
        content = arguments.get("content") if tool == "write_file" else ""
        if not isinstance(path, str) or "\0" in path or not isinstance(content, str):
            return Answer(f"Give {'path and content' if tool == 'write_file' else 'path'} as text.", is_error=True)
        workspace = str(self._sandbox.workspace)
        parts = posixpath.relpath(posixpath.join(workspace, path), workspace).split("/")
        if parts[0] == "..":
            return Answer(f"{path}: This is outside the workspace.", is_error=True)
        try:
            printed = await self._run(
                [tool, str(LONGEST_ANSWER + 1), *(part for part in parts if part != ".")], content
            )
        except (CannotStart, SkilltrialError, ValueError) as error:
            return Answer(f"{path}: {error}", is_error=True)
        if tool == "write_file":
            return Answer(f"Wrote {path}")
        cut = f"\n[Cut after {LONGEST_ANSWER >> 10} KiB.]" if len(printed) > LONGEST_ANSWER else ""
        return Answer(decode(printed[:LONGEST_ANSWER]) + cut)

    async def _run(self, arguments: list[str], content: str) -> bytes:
        lines: dict[Stream, list[str]] = {"stdout": [], "stderr": []}
        # JSON allows half a surrogate pair, and UTF-8 does not.
        stdin, *words = (well_formed(text) for text in (content, *arguments))
        command = Command(("/bin/sh", "-c", _SCRIPT, "filesystem", *words), stdin, {"LC_ALL": "C"})
        async with self._one_at_a_time:
            exit_code = await self._sandbox.run(command, lambda stream, line: lines[stream].append(line))
        if exit_code:
            raise SkilltrialError(" ".join(lines["stderr"]) or "The workspace could not be reached.")
        return bytes.fromhex("".join(lines["stdout"]))
