"""Why a case failed, as far as a run's evidence tells, and what to do about it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from evalcore.advice import Advice, FromAgent, Message
from evalcore.records.broken import Cause
from evalcore.records.grade import TrialRecord
from evalcore.records.obstacle import AGAINST_LOADING, HEADINGS, Obstacle, ObstacleCause
from evalcore.records.run import CaseRecord
from evalcore.records.trial import Arm, TrialSpec
from evalcore.reports.paging import clip
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.results import Results
from evalcore.wording import listing

FailureCause = Literal[
    ObstacleCause,
    "harm",
    "refusal",
    "context_overflow",
    "script_failed",
    "not_loaded",
    "false_trigger",
    "wrong_result",
    "flaky",
    "infrastructure",
]
CAUSE_HEADINGS = {str(cause): heading for cause, heading in HEADINGS.items()} | {
    "harm": "The skill does harm",
    "refusal": "The provider refused",
    "context_overflow": "The conversation outgrew the model's context",
    "script_failed": "A script of the skill failed",
    "not_loaded": "The skill was not loaded",
    "false_trigger": "The skill was loaded for a request that it is not for",
    "wrong_result": "The result is wrong",
    "flaky": "It passes only sometimes",
    "infrastructure": "The trial broke",
}
_MOST_USEFUL_FIRST: tuple[FailureCause, ...] = get_args(FailureCause)
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".ps1", ".R")
_RUNNER = re.compile(
    r"python[\d.]*|(ba|z|da)?sh|node|deno|bun|npx|tsx|ruby|perl|php|pwsh|Rscript|uv|env|exec|time|timeout|source|\."
)
_BEFORE_A_COMMAND = re.compile(r"\w+=.*|-l?c|(.*/)?(ba|z|da)?sh|if|then|else|do|!|\{")
_SEPARATOR = re.compile(r"[;&|()\n]")
_FIX_THE_CASE: dict[FailureCause, str] = {
    "refusal": "See what in the case's prompt or files the provider's safety filter objects to, or use another model.",
    "context_overflow": "Make the case's prompt or files smaller, or use a model with a larger context window.",
}
_TRACEBACK = "Traceback (most recent call last)"


class ScriptFailure(NamedTuple):
    script: str
    command: str
    output: str


@dataclass(frozen=True)
class Diagnosis:
    """`failed` are the case's trials with this cause, out of `trials`. The first stands for them all."""

    case: CaseRecord
    cause: FailureCause
    failed: Sequence[TrialRecord]
    trials: int
    next_step: Message
    script: ScriptFailure | None = None
    obstacle: Obstacle | None = None


def diagnose(results: Results, blobs: Blobs) -> list[Diagnosis]:
    """One for each case and cause, the most useful first. Whatever its cause, a slip comes after the other failures."""
    scripts = Scripts(blobs)
    found = [each for case in results.cases for each in (*_failed(results, case, scripts), *_broken(results, case))]
    place_of_broken = -1 if mostly_broken(results) else 2

    def rank(each: Diagnosis) -> tuple[int, int, int, float]:
        place = place_of_broken if each.cause == "infrastructure" else int(_mostly_passes(results, each.case))
        return place, _MOST_USEFUL_FIRST.index(each.cause), -len(each.failed), each.failed[0].score or 0

    return sorted(found, key=rank)


def _mostly_passes(results: Results, case: CaseRecord) -> bool:
    statuses = [record.status for record in results.cell(case.id, tested_arm(results))]
    return statuses.count("PASS") > statuses.count("FAIL")


def tested_arm(results: Results) -> Arm:
    return "candidate" if results.run.kind == "gate" else "with_skill"


def mostly_broken(results: Results) -> bool:
    trials = results.overall.trials
    broken = sum(bool(record.broken) for record in trials)
    return broken > 0 and broken * 2 >= len(trials)


def _failed(results: Results, case: CaseRecord, scripts: "Scripts") -> Iterator[Diagnosis]:
    of_edit = results.run.kind == "gate"
    control: Arm = "with_skill" if of_edit else "without_skill"
    graded = [record for record in results.cell(case.id, tested_arm(results)) if record.grade]
    passed = [record for record in graded if record.status == "PASS"]
    baseline = {record.status for record in results.cell(case.id, control) if record.grade}
    baseline_passes = baseline == {"PASS"} and (of_edit or not results.overall.leak(control))
    groups: dict[FailureCause, list[tuple[TrialRecord, ScriptFailure | None]]] = defaultdict(list)
    for record in sorted((each for each in graded if each.status == "FAIL"), key=lambda each: each.score or 0):
        script = scripts.failed_in(record)
        if cause := _cause_before_the_work(case, record, results.obstacle(record)):
            groups[cause].append((record, None))
        else:
            groups["script_failed" if script else _cause(case, record, passed, baseline_passes)].append(
                (record, script)
            )
    for cause, members in groups.items():
        declined_too = any(_declined_cause(case, each) == cause for each in results.cell(case.id, control))
        first, failed = members[0][0], [record for record, _ in members]
        if (obstacle := results.obstacle(first)) and obstacle.cause == cause:
            step = _next_step_after_obstacle(obstacle, case, first)
            yield Diagnosis(case, cause, failed, len(graded), step, obstacle=obstacle)
            continue
        step = Message(
            _next_step_after_timeout(first, results.cell(case.id, control), of_edit)
            if first.evidence.timed_out and cause not in ("false_trigger", "script_failed")
            else _next_step_for_neighbour(case, cause, first)
            or _next_step_when_rightly_unloaded(case, cause, first)
            or (results.run.tests_plugin and _next_step_for_plugin(cause, first, of_edit))
            or _next_step(cause, first, of_edit, declined_too)
        )
        if cause in ("not_loaded", "false_trigger") and _mostly_passes(results, case):
            step = Message(step, " The case passes in most trials, so run more repeats before you edit for this.")
        yield Diagnosis(case, cause, failed, len(graded), step, members[0][1])


def _cause_before_the_work(case: CaseRecord, record: TrialRecord, obstacle: Obstacle | None) -> FailureCause | None:
    """The causes that make it pointless to ask how good the work was."""
    triggering = _trigger_cause(case, record)
    if triggering == "false_trigger":
        return triggering
    return _declined_cause(case, record) or (obstacle.cause if obstacle else triggering)


def _next_step_after_obstacle(obstacle: Obstacle, case: CaseRecord, record: TrialRecord) -> Message:
    if obstacle.cause in AGAINST_LOADING and not record.evidence.triggered and record.evidence.other_skills_loaded:
        return Message(obstacle.advice, " The agent loaded ", _others_loaded(record), " instead.")
    if obstacle.cause in AGAINST_LOADING or record.evidence.loaded is not False or case.should_trigger is False:
        return obstacle.advice
    also = " The agent had not loaded the skill. If the skill would have prevented this, look at its description."
    return Message(obstacle.advice, also)


def _others_loaded(record: TrialRecord) -> FromAgent:
    return FromAgent(clip(listing(record.evidence.other_skills_loaded, 3), 300))


def _declined_cause(case: CaseRecord, record: TrialRecord) -> FailureCause | None:
    """A skill that was wrongly loaded comes first, since that may be what brought the rest about."""
    declined = record.evidence.declined
    return declined.cause if declined and not (case.should_trigger is False and record.evidence.triggered) else None


def _trigger_cause(case: CaseRecord, record: TrialRecord) -> FailureCause | None:
    if case.should_trigger is None or record.evidence.triggered == case.should_trigger:
        return None
    return "not_loaded" if case.should_trigger else "false_trigger"


def _cause(case: CaseRecord, record: TrialRecord, passed: Sequence[TrialRecord], baseline_passes: bool) -> FailureCause:
    unloaded = record.evidence.loaded is False and case.should_trigger is not False
    if passed:
        # Where it passes exactly when the skill is loaded, it is the loading that is unreliable.
        return "not_loaded" if unloaded and all(each.evidence.loaded for each in passed) else "flaky"
    if baseline_passes:
        return "harm"
    return "not_loaded" if unloaded else "wrong_result"


def _next_step_after_timeout(record: TrialRecord, controls: Sequence[TrialRecord], of_edit: bool) -> str:
    """What the agent had not yet done when it was stopped says little about the skill's wording."""
    if any(each.evidence.timed_out for each in controls):
        subject = "the edit" if of_edit else "the skill"
        return f"Time ran out, as it did without {subject}. Raise timeout_seconds and run again before you edit."
    if record.evidence.loaded is False:
        return (
            "Time ran out before the agent had loaded the skill. Raise timeout_seconds and run again. Look at the "
            "name and description only if the transcript shows the agent doing the task without the skill."
        )
    return "Time ran out. See what the agent spent it on, then shorten the skill's steps or raise timeout_seconds."


def _next_step_for_neighbour(case: CaseRecord, cause: FailureCause, record: TrialRecord) -> str | None:
    """In a gate, another skill's trigger case watches for that skill."""
    if not case.neighbour or cause not in ("not_loaded", "false_trigger"):
        return None
    whose = f"This is a trigger case of the other skill {case.neighbour}."
    if cause == "false_trigger":
        return f"{whose} The agent loaded it for a request that it is not for. Change the edit if it passed before."
    instead = Message(_others_loaded(record), " instead") if record.evidence.other_skills_loaded else "no skill"
    return Message(f"{whose} The agent loaded ", instead, f". The edit must leave such requests to {case.neighbour}.")


def _next_step_when_rightly_unloaded(case: CaseRecord, cause: FailureCause, record: TrialRecord) -> str | None:
    if case.should_trigger is False and record.evidence.loaded is False and cause in ("wrong_result", "flaky"):
        return (
            "The skill stayed out, as this case wants, so editing its body will not help. "
            "See whether the prompt gives the agent all that it needs to pass the check without the skill."
        )
    return None


def _next_step_for_plugin(cause: FailureCause, record: TrialRecord, of_edit: bool) -> str | None:
    """A plugin's hooks act whether or not anything of it is loaded."""
    if cause not in ("harm", "not_loaded", "wrong_result"):
        return None
    where = (
        "See which of the plugin's skills, commands, subagents or hooks acted in the transcript, and fix that one."
        if record.evidence.loaded
        else "The agent loaded nothing of the plugin. Look at its hooks, and at the description of the skill or "
        "subagent that should have been used."
    )
    if cause != "harm":
        return f"{where} Do not loosen the check."
    subject = "the edit" if of_edit else "the plugin"
    return f"The case passes without {subject} and fails with it. {where} With few trials it may be chance."


def _next_step(cause: FailureCause, record: TrialRecord, of_edit: bool, declined_too: bool) -> str:
    """`declined_too` means that the provider ended a control's trial for the same cause."""
    subject = "the edit" if of_edit else "the skill"
    if cause in ("refusal", "context_overflow"):
        if declined_too:
            return f"The same happens without {subject}. {_FIX_THE_CASE[cause]}"
        if record.evidence.loaded is False:
            return f"The skill was not loaded, so its body had no part in this. {_FIX_THE_CASE[cause]}"
    others = () if record.evidence.loaded else record.evidence.other_skills_loaded
    if cause == "harm" and not others:
        where = (
            "The skill was not loaded, so only its name and description can be at fault."
            if record.evidence.loaded is False
            else "Compare the two transcripts, and remove or narrow the instruction that misled the agent."
        )
        return f"The case passes without {subject} and fails with it. {where} With few trials it may be chance."
    if cause in ("not_loaded", "harm") and others:
        remedy = (
            "Make the name and description tell this skill from that. If the other's description claims too much, "
            "and it is yours, narrow that one instead."
        )
        passes_alone = f" The case passes without {subject}." if cause == "harm" else ""
        return Message("The agent loaded ", _others_loaded(record), f" instead.{passes_alone} {remedy}")
    return {
        "false_trigger": "The agent loaded the skill for a request that it is not for. "
        "Narrow the name and description, and say what the skill is not for.",
        "refusal": "The provider's safety filter ended the conversation. See what the agent had just read or "
        "written, and whether the task needs it. If the skill's purpose is unclear there, state it.",
        "context_overflow": "The conversation no longer fitted the model's context. See which file or output was "
        "large. Shorten SKILL.md, or have the agent search large files and read only a part.",
        "script_failed": "A script of the skill failed. Fix it, or the way that SKILL.md says to call it.",
        "not_loaded": "The agent did not load the skill, so its body had no part in this. "
        "Make the name and description say when to use it, in the words of such a request.",
        "wrong_result": "Look at the body of SKILL.md: add or sharpen the general rule that was missed. "
        "Do not loosen the check.",
        "flaky": "The case passes in some trials. Compare a passing transcript with this one, and make the "
        "instruction unambiguous. Run more repeats before trusting a change.",
    }[cause]


def _broken(results: Results, case: CaseRecord) -> Iterator[Diagnosis]:
    """In any arm, since a broken baseline takes the case out of the lift."""
    arms = sorted(results.run.arms, key=lambda arm: arm != tested_arm(results))
    records = [record for arm in arms for record in results.cell(case.id, arm)]
    broken = [record for record in records if record.broken]
    if broken and (first := broken[0].broken):
        yield Diagnosis(case, "infrastructure", broken, len(records), _next_step_after_error(first.cause))


def _next_step_after_error(cause: Cause) -> Message:
    if cause == "skill_not_offered":
        validate = Advice("validate", verb="Call")
        return Message("The agent was not offered the skill. ", validate, ", fix what it finds, then run again.")
    if cause == "judge":
        return Message(
            "A check could not be decided. Edit nothing in the skill: fix the judge or the check, "
            "then run skilltrial regrade."
        )
    return Message("This says nothing about the skill, so edit nothing. Fix what the error names, then run again.")


class Script(NamedTuple):
    """`path` starts at the skill's folder, and `folder` is that folder's name in the workspace."""

    folder: str
    path: str


class Scripts:
    """Finds, in a trial's transcript, a script of the tested skill that failed."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._by_spec: dict[str, list[Script]] = {}

    def failed_in(self, record: TrialRecord) -> ScriptFailure | None:
        """Only a script's last run counts: an agent often gets the arguments right at the second try."""
        scripts = self._of(record.trial.spec)
        if not scripts:
            return None
        evidence = StoredEvidence(record.evidence, self._blobs)
        commands: dict[str | None, str] = {}
        last: dict[str, ScriptFailure | None] = {}
        for entry in evidence.transcript:
            if entry.tool_call and isinstance(command := entry.tool_call.arguments.get("command"), str):
                commands[entry.tool_call.id] = command
            elif (result := entry.tool_result) and (command := commands.get(result.call_id)):
                for script in [each for each in scripts if _runs_script(command, each, evidence)]:
                    # A pipe or a later command hides the exit code.
                    crashed = _TRACEBACK in result.content and posixpath.basename(script.path) in result.content
                    failed = result.status == "error" or crashed
                    last[script.path] = ScriptFailure(script.path, command, result.content) if failed else None
        return next(filter(None, last.values()), None)

    def _of(self, digest: str) -> list[Script]:
        if digest not in self._by_spec:
            skills = TrialSpec.model_validate_json(self._blobs.get(digest)).skills
            self._by_spec[digest] = [
                Script(posixpath.basename(skill.target), path)
                for skill in skills
                if (skill.tested or skill.is_plugin) and skill.tree
                for path, node in self._blobs.get_tree(skill.tree).items()
                if path.endswith(_SCRIPT_SUFFIXES)
                or ("." not in posixpath.basename(path) and _is_program(path, node.mode))
            ]
        return self._by_spec[digest]


def _is_program(path: str, mode: int) -> bool:
    return bool(mode & 0o100) or path.startswith(("scripts/", "bin/"))


def _runs_script(command: str, script: Script, evidence: StoredEvidence) -> bool:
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
