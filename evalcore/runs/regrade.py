"""A regrade: today's checks on an earlier run's evidence. Only a new question to a model judge starts an agent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.finding import Finding
from evalcore.records.grade import TrialRecord
from evalcore.records.run import FORMAT_VERSION, Stop
from evalcore.runs.check_changes import notice_changes
from evalcore.runs.engine_choice import another_run_like
from evalcore.runs.input_changes import skill_change
from evalcore.runs.inputs import Inputs
from evalcore.runs.judges import grader_for
from evalcore.runs.limits import Limits, Policy
from evalcore.runs.load import load_runnable
from evalcore.runs.options import RunOptions
from evalcore.runs.plan import Plan, Stored, stored_spec
from evalcore.runs.run import Run
from evalcore.store.history import History
from evalcore.store.locks import in_use
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.model import Suite
from evalcore.trial.grade import Grader
from evalcore.version import VERSION
from evalcore.wording import count, listing


@contextmanager
def planned_regrade(
    path: str | Path | None,
    output_dir: str | Path | None,
    run_id: str | None,
    progress: Progress,
    *,
    ask_judges: bool = True,
) -> Iterator[Run]:
    """Of the named run, or the latest with evidence. No cleaning can take that away until the block ends."""
    suite, findings = load_runnable(path)
    store = Store.of_skill(suite.root, output_dir)
    source = store.open_run(run_id) if run_id else _latest_with_evidence(store, suite)
    if source.record.kind == "gate":
        raise SkilltrialError(
            f"{source.id} tried {source.record.edit_id}, and has no lift to regrade. Name another run."
        )
    if source.record.kind == "ablation":
        raise SkilltrialError(f"{source.id} is an ablation, and has no lift to regrade. Name another run.")
    if output_dir and not source.record.is_of(suite.root, suite.skill_name):
        raise SkilltrialError(
            f"{source.id} tested {source.record.skill_name}, not {suite.skill_name}. Name another run."
        )
    with in_use([store]):
        source.require_evidence()
        yield plan_regrade(suite, store, source, Limits(), progress, findings=findings, ask_judges=ask_judges)


def plan_regrade(
    suite: Suite,
    store: Store,
    source: RunFolder,
    limits: Limits,
    progress: Progress,
    *,
    findings: Sequence[Finding] = (),
    ask_judges: bool = True,
) -> Run:
    records = source.load_trials()
    grader = grader_for(suite, store.blobs, options=RunOptions(judged_by=source.record.judged_by))
    inputs = Inputs(suite, store.blobs, grader.redactor)
    plan, changed = _plan(suite, inputs, source, records, store)
    grader = grader if ask_judges else replace(grader, find_judge=None)
    judge_runs = _judge_runs(grader, plan, records)
    warnings = [*map(str, findings), *_differences(suite, store, source, plan, changed)]
    warnings += notice_changes(suite, plan.cases, History(store))
    record = source.record.replace(
        format_version=FORMAT_VERSION,
        skilltrial_version=VERSION,
        kind="regrade",
        state="running",
        reason=None,
        reason_parts=None,
        stop_cause=None,
        ended_at=None,
        stopped_agents=0,
        resumed_at=None,
        paused_seconds=0.0,
        regrade_of=source.id,
        cases=tuple(plan.cases.values()),
        trials=tuple(plan.trials),
        warnings=tuple(warnings),
    )
    for message in (*warnings, f"0 agent runs: grading {count(len(plan.trials), 'trial')} of {source.id} again."):
        progress.note(message)
    if judge_runs:
        progress.note(
            f"Model judges add {count(judge_runs, 'run')} for new criteria, and one for each correction or retry."
        )
    return Run(
        suite=suite,
        store=store,
        record=record,
        plan=plan,
        policy=Policy(limits, parallelism=max(suite.settings.cases.parallelism, 1)),
        grader=grader,
        partial=_why_partial(source, records, {case.id for case in suite.cases}),
    )


def _why_partial(source: RunFolder, records: list[TrialRecord], case_ids: set[str]) -> Stop | None:
    """Or else a regrade would turn a run that stopped early green, for CI and for the gates of `compare`."""
    run = source.record
    missing = {trial for trial in run.trials if trial.case_id in case_ids} - {record.trial for record in records}
    if run.state == "finished" or not (missing or run.kind == "regrade"):
        return None
    return Stop("partial_source", f"{source.id} stopped early, so this covers only the trials that it finished.")


def _judge_runs(grader: Grader, plan: Plan, records: list[TrialRecord]) -> int:
    """Refuses now if a judge that is needed could not be started."""
    runs = 0
    for record in [record for record in records if record.trial.id in plan.stored]:
        for question in grader.open_questions(record.evidence, plan.cases[record.trial.case_id], record.trial.arm):
            if grader.find_judge:
                grader.find_judge(question.judge, plan.specs[record.trial.spec])
                runs += 1
            elif record.grade:
                raise SkilltrialError("Today's criteria need a model judge. To ask one: skilltrial regrade")
    return runs


def _latest_with_evidence(store: Store, suite: Suite) -> RunFolder:
    """A regrade may have left trials out, so the search goes back to the run that an agent took part in."""
    for run in store.runs("run", suite=suite.relative_file, skill_name=suite.skill_name):
        if not run.record.is_of(suite.root, suite.skill_name):
            continue
        if any(not record.evidence.broken and not record.reused_from for record in run.load_trials()):
            return run
    raise SkilltrialError(
        f"{store.root} has no run of this suite with evidence to grade. Make one: skilltrial run. "
        "If these cases ran from another file, as before an import, name that run with --run-id."
    )


def _plan(
    suite: Suite, inputs: Inputs, source: RunFolder, records: list[TrialRecord], store: Store
) -> tuple[Plan, list[str]]:
    """Also returns the cases whose task has changed: their evidence answers another question."""
    today = {case.id: inputs.case(case) for case in suite.cases}
    changed = [case.id for case in source.record.cases if case.id in today and not today[case.id].has_task_of(case)]
    kept = [record for record in records if record.trial.case_id in today.keys() - changed]
    if not kept:
        raise SkilltrialError(
            f"No case still has the prompt and workspace that it had in {source.id}, so there is nothing to regrade. "
            "Run them again: ",
            another_run_like(source.record),
        )
    kept_cases = {record.trial.case_id for record in kept}
    plan = Plan(
        cases={case_id: case for case_id, case in today.items() if case_id in kept_cases},
        trials=[record.trial for record in kept],
        specs={digest: stored_spec(digest, suite, store.blobs) for digest in {record.trial.spec for record in kept}},
        skill_digest=source.record.skill_digest,
        stored={record.trial.id: Stored(record.evidence, record.reused_from or source.id) for record in kept},
    )
    return plan, changed


def _differences(suite: Suite, store: Store, source: RunFolder, plan: Plan, changed: list[str]) -> list[str]:
    warnings = []
    if changed:
        warnings.append(f"Left out, because their prompt or workspace has changed: {listing(changed)}. Run them again.")
    if absent := [case.id for case in suite.cases if case.id not in plan.cases and case.id not in changed]:
        fix = "Run them, or regrade an earlier run with --run-id."
        warnings.append(f"Left out, because {source.id} has no evidence for them: {listing(absent)}. {fix}")
    if (files := skill_change(suite, source.record.skill_digest, store.blobs)) is not None:
        warnings.append(
            f"The skill has changed since {source.id}{files}. These results are for the skill as it was then."
        )
    return warnings
