"""The script judge. It runs in a workspace rebuilt from the evidence, so a regrade sees just what the run saw."""

import codecs
import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NotRequired, Self, TypedDict

from evalcore.checks.check import CheckWith
from evalcore.checks.context import AddFile, Finished, Freezer, JudgeContext, Judgement
from evalcore.checks.verdict import CannotJudge, Verdict, judge_fault, require_whole_workspace
from evalcore.records.broken import Broken
from evalcore.records.command import Command
from evalcore.store.evidence import StoredEvidence
from evalcore.text import decode
from evalcore.wording import shorten

_BY_SUFFIX = {".py": ("python3",), ".sh": ("bash",), ".bash": ("bash",), ".js": ("node",), ".ps1": ("pwsh",)}
# Linux refuses to start a program with a variable of 128 KiB.
_LONGEST_VARIABLE = 120 * 2**10


class Script(TypedDict):
    """A script that is given as a `command` has that, shortened, as its `path`."""

    path: str
    timeout_seconds: int
    command: NotRequired[str]


class ScriptCheck(CheckWith[Script]):
    kind = "script"
    stages = ("script",)
    judge_type = "script"

    @property
    def title(self) -> str:
        return f"script: {self.params['path']}"

    @property
    def file(self) -> str | None:
        return None if "command" in self.params else self.params["path"]

    def describe(self) -> str:
        return f"exit status 0 from {self.params['path']}"

    def frozen(self, freezer: Freezer) -> Self:
        if not self.file:
            return self
        script = freezer.redactor.chunks([read_script(freezer.root / self.file)])
        return self.replace(content=freezer.blobs.put(b"".join(script)))

    @classmethod
    async def run_judge(cls, checks: Sequence[Self], context: JudgeContext) -> Judgement:
        return Judgement.requiring_all([check.result(await check._run(context)) for check in checks])

    async def _run(self, context: JudgeContext) -> Verdict:
        evidence = context.evidence
        require_whole_workspace(evidence)
        if "command" in self.params:
            name, script = "command.sh", self.params["command"].encode()
        else:
            name, script = posixpath.basename(self.params["path"]), evidence.blobs.get(self.record.content or "")

        def command(add_file: AddFile) -> Command:
            program = add_file(f"judge/{name}", script, executable=True)
            argv = (*(interpreter_of(name, script) or ()), str(program))
            return Command(argv, env=_variables(script, evidence, add_file))

        finished = await context.workspace.run(command, self.params["timeout_seconds"], keep=not context.is_last)
        return self._verdict(finished, name, script)

    def _verdict(self, finished: Finished, name: str, script: bytes) -> Verdict:
        path, seconds = self.params["path"], self.params["timeout_seconds"]
        said = shorten(finished.stdout.strip(), 4000)
        if complaint := finished.stderr.strip():
            said = f"{said} [stderr: {shorten(complaint, 2000)}]".strip()
        if finished.exit_code is None:
            return Verdict(False, f"the script did not end within {seconds} s. {said}".strip())
        if finished.exit_code < 0:
            message = f"{path} was killed by signal {-finished.exit_code}. Fix it, then regrade. {said}"
            raise judge_fault(message.strip())
        if finished.exit_code and (tool := missing_tool(finished, name)):
            raise judge_fault(
                f"{path} needs {tool}, which is not installed where it runs. An isolated judge has only the tools of "
                f"the system or the image. Install it there, then regrade. {said}"
            )
        if finished.exit_code and _crashed(finished, name, script):
            raise judge_fault(f"{path} crashed. Fix it, then regrade. {said}")
        return Verdict(finished.exit_code == 0, said or f"exit status {finished.exit_code}")


def read_script(path: Path) -> bytes:
    """Without the byte-order mark and CRLF of a Windows editor, either of which stops a script from starting."""
    content = path.read_bytes()
    return content if b"\0" in content else content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def interpreter_of(name: str, content: bytes) -> tuple[str, ...] | None:
    """The words before the script's path: none for a compiled program. None if there is no telling."""
    if not content.startswith(b"#!"):
        return () if b"\0" in content else _BY_SUFFIX.get(Path(name).suffix)
    words = decode(content[2:].partition(b"\n")[0]).split()
    # Without `env` in between, a missing interpreter is a script that could not start, and not one that said FAIL.
    if len(words) > 1 and Path(words[0]).name == "env":
        rest = words[2:] if words[1] == "-S" else words[1:]
        words = words if not rest or "=" in rest[0] or rest[0].startswith("-") else rest
    return tuple(words) or None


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
