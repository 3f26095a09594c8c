"""Tool calls that the agent's own permissions or sandbox refused, or for which that sandbox did not start."""

import re
from collections.abc import Iterator

from evalcore.obstacles.trial_view import Step, TrialView
from evalcore.records.evidence import TranscriptEntry
from evalcore.records.obstacle import Obstacle

# Codex prints no event for such a command, and its log tells only that there was one.
DENIED_BY_CODEX = TranscriptEntry(
    role="error", content="Codex reported that its sandbox denied a command. It does not tell which."
)
_USE_A_SANDBOX = "Set environment.type: sandbox (or docker) in the suite, where"
_REMEDIES = {
    r"Permission to use \w+ has been denied because Claude Code is running in don't ask mode": (
        f"Claude Code asks a person before it does this, and nobody was there. {_USE_A_SANDBOX} it need not ask."
    ),
    r"No such tool available: Web(Fetch|Search)\. \w+ is disabled": (
        "The trial had no network. Set environment.network_policy: allow_all in the suite."
    ),
    r"Permission to use \w+ .*has been denied|denied by your permission settings": (
        "A permission rule forbids this. Unless the case is meant to test that, remove the rule from "
        ".claude/settings.json among the case's files."
    ),
}
_REMEDY_ON_CODEX = (
    "Codex's sandbox keeps commands from writing outside the workspace, or under .agents and .codex. "
    f"{_USE_A_SANDBOX} it is off. If the command needs the network, set environment.network_policy: allow_all."
)
_REMEDY_FOR_FAILED_START = (
    "The agent's own sandbox did not start, so the command never ran. That can happen by chance, as when a container "
    "stops at that moment. Run the case again. If it recurs, set environment.type: sandbox (or docker) in the suite."
)
# Both agents start bubblewrap for each command on Linux. Claude Code puts the exit code first.
_FAILED_START = re.compile(r"\A(?:Exit code 1\n)?(bwrap: .*)")
_READ_ONLY = re.compile(r"(?m)^(.*Read-only file system.*)")
_ON_THE_HOST = ("none", "confined")
# How a refusal starts, as against a command's output that quotes one.
_REFUSAL = re.compile(r"(<tool_use_error>)?(Error: )?(Permission to|No such tool|File is in)")


def remedy_for_denial(message: str) -> str | None:
    return next((remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, message, re.DOTALL)), None)


def tool_denied(trial: TrialView) -> Iterator[Obstacle]:
    for step in trial.steps:
        message = step.result.content
        remedy = step.result.status == "error" and _REFUSAL.match(message) and remedy_for_denial(message)
        if remedy and not _got_round(trial, step):
            # The rest tells the model how to behave.
            yield Obstacle(
                cause="tool_denied", evidence=step.quoted(message.partition(" IMPORTANT:")[0]), remedy=remedy
            )
    if trial.spec.environment in _ON_THE_HOST:
        yield from _stopped_by(trial, _FAILED_START, _REMEDY_FOR_FAILED_START)
        # A command that takes more than a moment is reported like any other failure, and the log tells of no denial.
        if trial.spec.engine.name == "codex":
            yield from _stopped_by(trial, _READ_ONLY, _REMEDY_ON_CODEX)
    for position, entry in enumerate(trial.transcript):
        if entry.role == "error" and entry.content == DENIED_BY_CODEX.content and not trial.worked_on_after(position):
            yield Obstacle(cause="tool_denied", evidence=entry.content or "", remedy=_REMEDY_ON_CODEX)


def _stopped_by(trial: TrialView, complaint: re.Pattern[str], remedy: str) -> Iterator[Obstacle]:
    """The calls that failed with `complaint`, whose group is the line to quote, and after which no work was done."""
    for step in trial.steps:
        found = step.result.status == "error" and complaint.search(step.result.content)
        if found and not trial.worked_on_after(step.position):
            yield Obstacle(cause="tool_denied", evidence=step.quoted(found[1]), remedy=remedy)


def _got_round(trial: TrialView, step: Step) -> bool:
    """Where a file of the workspace was to be written, only that file will do."""
    path, workspace = step.call.arguments.get("file_path"), trial.evidence.workspace
    if isinstance(path, str) and workspace and step.call.name in ("Write", "Edit"):
        path = path.removeprefix(f"{workspace.path}/").removeprefix("./")
        if not path.startswith("/"):
            return path in trial.changes
    return trial.worked_on_after(step.position)
