"""The script judge. It runs in a workspace rebuilt from the evidence, so a regrade sees just what the run saw."""

import posixpath
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Protocol

from evalcore.checks.check import Check
from evalcore.checks.verdict import CannotJudge, Verdict, require_whole_workspace
from evalcore.records.broken import Broken
from evalcore.records.command import Command
from evalcore.store.evidence import StoredEvidence
from evalcore.suite.scripts import interpreter_of
from evalcore.wording import shorten

# Linux refuses to start a program with a variable of 128 KiB.
_LONGEST_VARIABLE = 120 * 2**10


@dataclass(frozen=True)
class Finished:
    """`exit_code` is None after a timeout, and negative after a signal."""

    exit_code: int | None
    stdout: str
    stderr: str


class AddFile(Protocol):
    def __call__(self, path: str, content: bytes, *, executable: bool = False) -> PurePosixPath: ...


# Rebuilds the workspace, has the command built, and runs it within the seconds given. Raises CannotJudge.
RunInWorkspace = Callable[[Callable[[AddFile], Command], int], Awaitable[Finished]]


async def judge_by_script(check: Check, evidence: StoredEvidence, run: RunInWorkspace) -> Verdict:
    require_whole_workspace(evidence)
    path, seconds = check.value["path"], check.value["timeout_seconds"]
    if "command" in check.value:
        name, script = "command.sh", check.value["command"].encode()
    else:
        name, script = posixpath.basename(path), evidence.blobs.get(check.content or "")

    def command(add_file: AddFile) -> Command:
        program = add_file(f"judge/{name}", script, executable=True)
        argv = (*(interpreter_of(name, script) or ()), str(program))
        return Command(argv, env=_variables(script, evidence, add_file))

    finished = await run(command, seconds)
    said = shorten(finished.stdout.strip(), 4000)
    if complaint := finished.stderr.strip():
        said = f"{said} [stderr: {shorten(complaint, 2000)}]".strip()
    if finished.exit_code is None:
        return Verdict(False, f"the script did not end within {seconds} s. {said}".strip())
    if finished.exit_code < 0:
        message = f"{path} was killed by signal {-finished.exit_code}. Mend it, then regrade. {said}"
        raise CannotJudge(Broken(cause="judge", message=message.strip()))
    if finished.exit_code and (tool := missing_tool(finished, name)):
        message = (
            f"{path} needs {tool}, which is not installed where it runs. An isolated judge has only the tools of the "
            f"system or the image. Install it there, then regrade. {said}"
        )
        raise CannotJudge(Broken(cause="judge", message=message))
    if finished.exit_code and _crashed(finished, name, script):
        raise CannotJudge(Broken(cause="judge", message=f"{path} crashed. Mend it, then regrade. {said}"))
    return Verdict(finished.exit_code == 0, said or f"exit status {finished.exit_code}")


def missing_tool(finished: Finished, name: str) -> str | None:
    """A program or a checking tool that the script itself asked for. What the agent should have made has a path."""
    own = rf"/judge/{re.escape(name)}"
    patterns = (
        rf"{own}: (?:line )?\d+: ([\w.+-]+): (?:command )?not found$",
        r"^\S*python[\d.]*: No module named (pytest|mypy|ruff|black|flake8|pylint|coverage|pip)$",
        rf"{own}.*\n(?:    .*\n)*(?:  File .*/subprocess\.py.*\n(?:    .*\n)*)+FileNotFoundError: .*: '([\w.+-]+)'$",
    )
    said = f"{finished.stdout}\n{finished.stderr}"
    return next((found[1] for pattern in patterns if (found := re.search(pattern, said, re.MULTILINE))), None)


def _crashed(finished: Finished, name: str, script: bytes) -> bool:
    """Only faults that the agent's work cannot have caused. A failed assertion or a missing file is a FAIL."""
    own, lines = rf"/judge/{re.escape(name)}", finished.stderr.strip().splitlines() or [""]
    if finished.exit_code == 2 and re.search(
        rf"(?i){own}: (line )?\d+: (syntax error|unexpected EOF)", finished.stderr
    ):
        return True
    frames = re.findall(r'^  File "(.*)", line \d+', finished.stderr, re.MULTILINE)
    # A script that extends its import path may be importing what the agent should have written.
    imports = () if b"sys.path" in script else ("ModuleNotFoundError",)
    own_faults = ("SyntaxError", "IndentationError", "TabError", "NameError", *imports)
    runs_other_code = re.search(rb"\b(exec|eval|runpy|importlib)\b", script)
    return bool(
        frames and re.search(f"{own}$", frames[-1]) and not runs_other_code and lines[-1].startswith(own_faults)
    )


def _variables(script: bytes, evidence: StoredEvidence, add_file: AddFile) -> Mapping[str, str]:
    record = evidence.record
    transcript = evidence.blobs.get(record.transcript) if record.transcript else None
    variables = {
        "EVAL_EXIT_CODE": str(record.exit_code),
        "EVAL_TRANSCRIPT_PATH": str(add_file("transcript.json", transcript)) if transcript else "",
        "EVAL_FINAL_MESSAGE_PATH": str(add_file("final-message.txt", record.final_message.encode())),
    }
    if len(record.final_message.encode()) <= _LONGEST_VARIABLE:
        variables["EVAL_FINAL_MESSAGE"] = record.final_message.replace("\0", "")
    elif re.search(rb"EVAL_FINAL_MESSAGE\b", script):
        message = "The answer is too long for EVAL_FINAL_MESSAGE. Read the file EVAL_FINAL_MESSAGE_PATH, then regrade."
        raise CannotJudge(Broken(cause="evidence_cut", message=message))
    return variables
