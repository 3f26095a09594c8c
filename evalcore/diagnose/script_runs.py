"""Finds, in a transcript, a script of the skill's own that failed."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from evalcore.records.grade import TrialRecord
from evalcore.records.trial import TrialSpec
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence

_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".ps1", ".R")
_RUNNER = re.compile(
    r"python[\d.]*|(ba|z|da)?sh|node|deno|bun|npx|tsx|ruby|perl|php|pwsh|Rscript|uv|env|exec|time|timeout|source|\."
)
_BEFORE_A_COMMAND = re.compile(r"\w+=.*|-l?c|(.*/)?(ba|z|da)?sh|if|then|else|do|!|\{")
_SEPARATOR = re.compile(r"[;&|()\n]")
_TRACEBACK = "Traceback (most recent call last)"


class Script(NamedTuple):
    """`path` starts at the skill's folder, and `folder` is that folder's name in the workspace."""

    folder: str
    path: str


class FailedRun(NamedTuple):
    script: str
    command: str
    output: str


class Scripts:
    """The tested skill's scripts, as each trial was given them."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._by_spec: dict[str, list[Script]] = {}

    def failed_in(self, record: TrialRecord) -> FailedRun | None:
        """Only a script's last run counts: an agent often gets the arguments right at the second try."""
        scripts = self._of(record.trial.spec)
        if not scripts:
            return None
        evidence = StoredEvidence(record.evidence, self._blobs)
        commands: dict[str | None, str] = {}
        last: dict[str, FailedRun | None] = {}
        for entry in evidence.transcript:
            if entry.tool_call and isinstance(command := entry.tool_call.arguments.get("command"), str):
                commands[entry.tool_call.id] = command
            elif (result := entry.tool_result) and (command := commands.get(result.call_id)):
                for script in [each for each in scripts if _runs(command, each, evidence)]:
                    # A pipe or a later command hides the exit code.
                    crashed = _TRACEBACK in result.content and posixpath.basename(script.path) in result.content
                    failed = result.status == "error" or crashed
                    last[script.path] = FailedRun(script.path, command, result.content) if failed else None
        return next(filter(None, last.values()), None)

    def _of(self, digest: str) -> list[Script]:
        if digest not in self._by_spec:
            skills = TrialSpec.model_validate_json(self._blobs.get(digest)).skills
            self._by_spec[digest] = [
                Script(posixpath.basename(skill.target), path)
                for skill in skills
                if skill.tested and skill.tree
                for path, node in self._blobs.get_tree(skill.tree).items()
                if path.endswith(_SUFFIXES) or ("." not in posixpath.basename(path) and _is_program(path, node.mode))
            ]
        return self._by_spec[digest]


def _is_program(path: str, mode: int) -> bool:
    return bool(mode & 0o100) or path.startswith(("scripts/", "bin/"))


def _runs(command: str, script: Script, evidence: StoredEvidence) -> bool:
    name = posixpath.basename(script.path)
    if name not in command:
        return False
    for word in _started_files(command):
        # Without the skill's folder in the command, it may be a file of the same name in the workspace.
        if posixpath.basename(word) == name and (
            f"/{script.folder}" in command or not any(posixpath.basename(path) == name for path in evidence.files)
        ):
            return True
    return False


def _started_files(command: str) -> Iterator[str]:
    """Quotes are dropped, not parsed: Codex wraps every command in another shell's."""
    for part in _SEPARATOR.split(re.sub(r"""["'\\]""", "", command)):
        words = part.split()
        while words and _BEFORE_A_COMMAND.fullmatch(words[0]):
            words.pop(0)
        runner = words and (_RUNNER.fullmatch(posixpath.basename(words[0])) or words[0].startswith("-"))
        yield from words if runner else words[:1]
