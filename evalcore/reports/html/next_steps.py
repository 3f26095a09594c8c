"""What to do about each case that failed: the causes and advice that `failures` gives, and how to run it again."""

import glob
import shlex
from dataclasses import dataclass, field

from evalcore.errors import SkilltrialError
from evalcore.records.run import RunRecord
from evalcore.reports.causes import CAUSE_HEADINGS, Diagnosis, diagnose
from evalcore.store.blobs import Blobs, DamagedBlob
from evalcore.store.results import Results

_USUAL_SUITE = "evals/eval.yaml"


@dataclass(frozen=True)
class NextStep:
    """`causes` pairs each diagnosis with its heading. A run that tried an edit has no `command`."""

    causes: list[tuple[str, Diagnosis]]
    command: str | None


@dataclass(frozen=True)
class NextSteps:
    """A held-out case has none, so that no edit is fitted to it. `problem` says why no case has one."""

    by_case: dict[str, NextStep] = field(default_factory=dict)
    problem: str | None = None


def next_steps(results: Results, blobs: Blobs) -> NextSteps:
    try:
        found = diagnose(results, blobs)
    except SkilltrialError as error:
        why = error.note if isinstance(error, DamagedBlob) else "The evidence is no longer stored."
        return NextSteps(problem=f"The causes of the failures cannot be shown. {why}")
    run, steps = results.run, NextSteps()
    for each in found:
        command = None if run.chose_its_trials else rerun_command(run, each.case.id)
        step = steps.by_case.setdefault(each.case.id, NextStep([], command))
        step.causes.append((CAUSE_HEADINGS[each.cause], each))
    return steps


def rerun_command(run: RunRecord, case_id: str) -> str:
    """For the skill's folder, so that it also works where the page was passed on to."""
    engine = run.engine
    options = [
        ("--include-case-name", glob.escape(case_id)),
        ("--engine", engine.name),
        ("--provider", run.other_model and engine.provider),
        ("--model", run.other_model and engine.model),
        ("--base-url", run.other_model and engine.base_url),
        ("--runtime", run.environment != "none" and run.environment),
        ("--repeats", run.repeats > 1 and run.repeats),
        *(("--among", source) for source in run.among),
    ]
    suite = [] if run.suite == _USUAL_SUITE else [run.suite]
    flags = [word for flag, value in options if value for word in (flag, str(value))]
    return shlex.join(["skilltrial", "run", *suite, *flags, *(["--baseline"] if "without_skill" in run.arms else [])])
