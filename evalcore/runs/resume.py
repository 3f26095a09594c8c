"""`--resume`: finds the run to go on with, makes sure that it is still the same experiment, and says what is left."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from evalcore.advice import Argument, Message
from evalcore.engines import canonical_name, entry_of, had_tools
from evalcore.errors import SkilltrialError
from evalcore.records.finding import Finding
from evalcore.records.grade import TrialRecord
from evalcore.records.run import CaseRecord, RunKind, RunRecord
from evalcore.records.tree import folders_above
from evalcore.records.trial import Trial, TrialSpec
from evalcore.runs.input_changes import Frozen, changed_files, changed_skills
from evalcore.runs.limits import RetryPolicy
from evalcore.runs.load import load_runnable
from evalcore.runs.options import RunOptions
from evalcore.runs.plan import Plan, Stored
from evalcore.runs.reuse import without_outdated_grade
from evalcore.sandboxes import is_weaker
from evalcore.store.evidence import StoredEvidence
from evalcore.store.outputs import write_judges, write_outputs
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.locate import locate
from evalcore.suite.model import Suite
from evalcore.suite.skill_files import skill_files
from evalcore.wording import listing, printable

# As the source of a model. The user's settings may name another by now.
RESUMED_RUN = "the run that is resumed"

_RESUME = Argument("resume")


@dataclass(frozen=True)
class Resumed:
    """A run as it was found: its stored trials, and how many agents it had started."""

    folder: RunFolder
    trials: Sequence[TrialRecord]
    agents_started: int

    @classmethod
    def of(cls, folder: RunFolder) -> "Resumed":
        if folder.is_live:
            raise folder.busy()
        folder.require_evidence()
        started, blobs = folder.agents_started, Store(folder.path.parent).blobs
        return cls(folder, [without_outdated_grade(each, folder, blobs) for each in folder.load_trials()], started)

    @contextmanager
    def reopened(self, record: RunRecord, plan: Plan, store: Store) -> Iterator[RunFolder]:
        """Claims the folder, and marks the run as going again unless nothing is left to do."""
        folder = self.folder
        with folder.claimed():
            if (RunFolder.open(folder.path).record, folder.agents_started) != (folder.record, self.agents_started):
                raise SkilltrialError(
                    f"Another process went on with {folder.id} meanwhile. Run with ", _RESUME, " again."
                )
            if plan.trials or record.state != "finished":
                self._mend_outputs(plan, store)
                folder.save(self._going_again(record))
            yield folder

    def _mend_outputs(self, plan: Plan, store: Store) -> None:
        """A trial's readable files follow its record, so a kill or a full disk can have come between."""
        left = set(plan.trials)
        for each in self.trials:
            if each.trial not in left and self.folder.record.state != "finished":
                folder, case = self.folder.trial_folder(each.trial), plan.cases[each.trial.case_id]
                write_outputs(folder, StoredEvidence(each.evidence, store.blobs), each.grade, case.collect_artifacts)
                write_judges(folder, each, case, store.blobs)

    def _going_again(self, record: RunRecord) -> RunRecord:
        own = [each.evidence for each in self.trials if not each.reused_from]
        now = datetime.now(UTC)
        last_sign = record.ended_at or max([record.started_at, *(each.recorded_at for each in own)])
        paused = now - max(last_sign, record.resumed_at or last_sign)
        return record.replace(
            state="running",
            reason=None,
            reason_parts=None,
            stop_cause=None,
            ended_at=None,
            stopped_agents=max(record.stopped_agents, self.agents_started - sum(each.agent_runs for each in own)),
            paused_seconds=record.paused_seconds + paused.total_seconds(),
            resumed_at=now,
        )


def latest_run(
    store: Store, suite: Suite, engine: str | None, kind: RunKind = "run", model: str | None = None
) -> RunFolder | None:
    name = printable(suite.skill_name)
    runs = _resumable(store, kind, suite.relative_file, engine, model, name)
    return next((run for run in runs if run.record.skill_name == name), None)


def load_as_it_ran(
    path: str | Path | None, options: RunOptions, store: Store, kind: RunKind = "run"
) -> tuple[Suite, list[Finding], RunOptions]:
    """The suite with the run's cases, its warnings, and the options with the run's choices."""
    if options.iterations > 1:
        raise SkilltrialError("--resume goes on with one run for each engine. Leave out --iteration.")
    location = locate(path)
    model = options.model_among_several
    runs = _resumable(store, kind, os.path.relpath(location.require_entry(), location.root), options.engine, model)
    # One --output-dir can hold the runs of several skills, and a skill can have been moved.
    run = next((run for run in runs if run.record.skill_path == printable(str(location.root))), None)
    if run is None or options.cases or options.exclude_cases:
        suite, findings = load_runnable(path, options.cases, options.exclude_cases)
        run = run or latest_run(store, suite, options.engine, kind, model)
    if run and not (options.cases or options.exclude_cases):
        try:
            suite, findings = load_runnable(path, [case.id for case in run.record.cases])
        except SkilltrialError as error:
            raise cannot_resume(run, "Restore its cases. ", error.message, "\n") from error
    if run and run.record.skill_name != printable(suite.skill_name):
        raise cannot_resume(run, f"The skill was called {run.record.skill_name}. Put the earlier version back.")
    return suite, findings, _options_of(run, options, suite, store) if run else options


def _resumable(
    store: Store, kind: RunKind, suite: str, engine: str | None, model: str | None, skill_name: str | None = None
) -> Iterator[RunFolder]:
    """Regrades and the edit gate's runs have no agents of their own to go on with.

    A damaged run on the way is an error: it may be the one that was meant, and to start anew would cost money.
    """
    runs = store.runs(kind, suite=suite, skill_name=skill_name)
    for run in runs:
        spec = run.record.engine
        on_model = model in (None, spec.model, f"{spec.provider}/{spec.model}")
        if on_model and (engine is None or canonical_name(engine) == spec.name):
            yield run


def _options_of(run: RunFolder, options: RunOptions, suite: Suite, store: Store) -> RunOptions:
    """The run's own choices, wherever no flag makes one. A key is never sent to an address found in a record."""
    if run.is_cleaned:
        raise cannot_resume(run, "Its evidence was cleaned.")
    record = run.record
    specs = [_spec(store, digest) for digest in dict.fromkeys(trial.spec for trial in record.trials)]
    own_model = not options.model and record.engine.model
    # Trigger-only cases have no control trials, so a run of only those has the arm and no sentence.
    sentence = next((spec.sentence for spec in specs if spec.sentence), "(never sent)")
    return replace(
        options,
        engine=options.engine or record.engine.name,
        model=options.model or record.engine.model,
        model_source=None if options.model else RESUMED_RUN,
        provider=options.provider or (record.engine.provider if own_model else None),
        runtime=options.runtime or _runtime(record, suite),
        inherits_runtime=not (options.runtime or _was_on_host_by_choice(record, suite)),
        observe=options.observe or record.isolation.observe,
        repeats=record.repeats if options.repeats in (None, "auto") else options.repeats,
        baseline="without_skill" in record.arms if options.baseline is None else options.baseline,
        one_sentence=options.one_sentence or (sentence if "one_sentence" in record.arms else None),
        workspace=options.workspace or specs[0].workspace,
        among=options.among or record.among,
        judged_by=record.judged_by,
        fail_on_regression=options.fail_on_regression or record.fail_on_regression,
    )


def outdated_regrade(store: Store, run: RunFolder) -> str | None:
    """A warning, if `run` was last regraded before it went on."""
    if regrade := store.partial_regrade_of(run):
        return f"{regrade.id} regraded this run before it was resumed, so report and failures now show this run."
    return None


@dataclass(frozen=True)
class Comparison:
    """Sets a stopped run, whose inputs are in `then`, against the same run as planned today, with its own in `now`."""

    run: RunFolder
    suite: Suite
    then: Frozen
    now: Frozen

    def with_stored_litter(self, plan: Plan) -> Plan:
        """Where only litter has come or gone, the trials that are left get the very files that the others had."""
        specs, trials, skill_digest = dict(plan.specs), {trial.id: trial for trial in plan.trials}, plan.skill_digest
        cases, recorded = dict(plan.cases), {case.id: case for case in self.run.record.cases}
        for old, new in self._differing(plan.trials):
            stored, today = self.then.spec(old.spec), plan.specs[new.spec]
            if self.then.experiment(old.spec) == self.now.experiment(new.spec):
                # Not the stored one as it is, since its secrets are masked.
                task = today.task.replace(fixture=stored.task.fixture, files=stored.task.files)
                specs[old.spec], trials[old.id] = today.replace(task=task, skills=stored.skills), old
                if task != today.task:
                    cases[old.case_id] = cases[old.case_id].replace(task=recorded[old.case_id].task)
                if any(mine.tested and mine not in today.skills for mine in stored.skills):
                    skill_digest = self.run.record.skill_digest
        return replace(plan, cases=cases, specs=specs, trials=list(trials.values()), skill_digest=skill_digest)

    def require_same(self, today: RunRecord) -> None:
        record = self.run.record
        record = record.replace(cases=tuple(map(self.then.case, record.cases)))
        if difference := next(chain(self._changed_files(today), _differences(record, today)), None):
            raise cannot_resume(self.run, difference)

    def _differing(self, today: Sequence[Trial]) -> Iterator[tuple[Trial, Trial]]:
        planned = {trial.id: trial for trial in today}
        pairs = ((old, planned[old.id]) for old in self.run.record.trials if old.id in planned)
        return ((old, new) for old, new in pairs if old.spec != new.spec)

    def _changed_files(self, today: RunRecord) -> Iterator[str]:
        held_out = {case.id for case in today.cases if case.holdout}
        for old, new in self._differing(today.trials):
            before, after = self.then.spec(old.spec), self.now.spec(new.spec)
            if refused := self._no_longer_installed(before):
                yield f"Its trials were given {printable(listing(refused))}, which is no part of the skill."
            yield from _other_neighbours(before, after)
            for helper, files in changed_skills(self.then, before, self.now, after):
                if helper or today.skill_digest != self.run.record.skill_digest:
                    yield _skill_has_changed(helper, files)
            if old.case_id not in held_out and (files := self._changed_in_workspace(before, after)):
                yield f'The task of "{old.case_id}" has changed since{files}. Restore it.'

    def _no_longer_installed(self, spec: TrialSpec) -> list[str]:
        """The first release installed earlier outputs and followed every link. No edit could make up for that."""
        given = {path for skill in spec.skills for path in self.then.tree(skill.tree) or ()}
        given |= {folder for path in given for folder in folders_above(path)}
        return [path for each in self.suite.skills for path in skill_files(self.suite, each).refused if path in given]

    def _changed_in_workspace(self, before: TrialSpec, after: TrialSpec) -> str:
        pairs = ((before.task.fixture, after.task.fixture), (before.task.files, after.task.files))
        return "".join(changed_files(self.then.tree(old), self.now.tree(new)) for old, new in pairs)


def _other_neighbours(before: TrialSpec, after: TrialSpec) -> Iterator[str]:
    then, now = ({printable(each.name) for each in spec.skills if not each.tested} for spec in (before, after))
    for names, what in ((then - now, "would now lack"), (now - then, "would now also get")):
        if names:
            yield Message(
                f"Its trials {what} {listing(sorted(names))}. Restore the other skills, and give the same ",
                Argument("among"),
                " from the same folder.",
            )


def _skill_has_changed(helper: str | None = None, files: str = "") -> str:
    which = f"The helper skill {helper}" if helper else "The skill"
    return f"{which} has changed since{files}, and one run must not mix two versions. Put the earlier version back."


def cannot_resume(run: RunFolder, *why: str) -> SkilltrialError:
    return SkilltrialError(
        f"{run.id} cannot be resumed. ", *why, " To start a new run instead, leave out ", _RESUME, "."
    )


def what_is_left(plan: Plan, resumed: Resumed, retries: RetryPolicy) -> Plan:
    """The plan of the open trials. Its `earlier` ones lack the outcomes that are to be decided again."""
    earlier = {
        record.trial.id: record.replace(outcome=None)
        if _judge_was_lost(record, plan.cases[record.trial.case_id])
        else record
        for record in resumed.trials
    }
    again = {key for key, record in earlier.items() if _agent_was_lost(record, retries)}
    to_grade = {
        key: Stored(record.evidence, record.reused_from)
        for key, record in earlier.items()
        if not record.outcome and key not in again
    }
    done = earlier.keys() - again - to_grade.keys()
    left = [trial for trial in resumed.folder.record.trials if trial.id not in done]
    return replace(plan, trials=left, stored=to_grade, earlier=list(earlier.values()))


def _agent_was_lost(record: TrialRecord, retries: RetryPolicy) -> bool:
    broken = record.evidence.broken
    return bool(broken and (broken.transient or (not record.outcome and retries.applies_to(record.evidence))))


def _judge_was_lost(record: TrialRecord, case: CaseRecord) -> bool:
    if record.evidence.broken or not record.broken:
        return False
    return record.broken.transient or (record.broken.cause == "judge" and any(check.judge for check in case.checks))


def _spec(store: Store, digest: str) -> TrialSpec:
    return TrialSpec.model_validate_json(store.blobs.get(digest))


def _runtime(record: RunRecord, suite: Suite) -> str | None:
    asked = suite.settings.environment
    if is_weaker(record.environment, asked.type):
        # Only a flag may take away the isolation that the suite asks for.
        return None
    if record.environment == "docker" and not record.isolation.network and not asked.network_policy:
        # A container that is asked for by name would have a network.
        return "auto"
    return record.environment


def _was_on_host_by_choice(record: RunRecord, suite: Suite) -> bool:
    """A flag is not on record, but our own agent would have had no tools on the host without it."""
    with_own_tools = entry_of(record.engine.name).is_own_agent and had_tools(record.engine)
    return record.environment == "none" and (suite.settings.environment.type == "none" or with_own_tools)


def _differences(then: RunRecord, now: RunRecord) -> Iterator[str]:
    if then.skill_digest != now.skill_digest:
        yield _skill_has_changed()
    if then.engine.version != now.engine.version:
        yield f"It ran on {then.engine.name} {then.engine.version}, and this is {now.engine.version}. Use that version."
    choices = {
        "model": (then.engine.model, now.engine.model),
        "provider": (then.engine.provider, now.engine.provider),
        "base_url": (then.engine.base_url, now.engine.base_url),
        "runtime": (then.environment, now.environment),
        "repeats": (then.repeats, now.repeats),
    }
    for name, (was, today) in choices.items():
        if was != today:
            given = Message(Argument(name), f" {was}") if was else Message("no ", Argument(name))
            yield Message("It ran with ", given, f", not {today or 'without'}. Give the same.")
    if then.engine != now.engine:
        yield _other_settings(then, now)
    yield from _differences_in_arms(then, now)
    if then.isolation.packages != now.isolation.packages:
        yield "environment.packages has changed since. Restore it."
    if then.isolation != now.isolation:
        yield "The environment's image or settings, or --observe, differ. Restore them."
    yield from _differences_in_cases(then, now)


def _other_settings(then: RunRecord, now: RunRecord) -> str:
    before, after = then.engine.settings, now.engine.settings
    differing = sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))
    if entry_of(then.engine.name).is_own_agent and {"agent", "endpoint"}.intersection(differing):
        return (
            "skilltrial's own agent has changed since, and one run must not mix two agents. "
            "Use the installation that started it."
        )
    which = f" ({listing(differing)})" if differing else ""
    return f"The engine's settings differ{which}. Give the same --engine-kwarg flags, and restore the suite's engine."


def _differences_in_arms(then: RunRecord, now: RunRecord) -> Iterator[str]:
    if then.previous != now.previous:
        how = f"was compared with {then.previous.label}" if then.previous else "had no earlier version"
        yield Message(f"It {how}. Leave out ", Argument("against"), ".")
    if then.fail_on_regression != now.fail_on_regression:
        yield Message("It ran without ", Argument("fail_on_regression"), ". Leave that out.")
    if then.arms != now.arms:
        yield f"Its arms are {listing(then.arms)}, not {listing(now.arms)}. Leave out the flags that choose arms."


def _differences_in_cases(then: RunRecord, now: RunRecord) -> Iterator[str]:
    cases = {case.id: case for case in now.cases}
    if cases.keys() != {case.id for case in then.cases}:
        yield f"Its cases are {listing(case.id for case in then.cases)}. Leave out the flags that choose cases."
    for case in then.cases:
        if not case.has_task_of(cases[case.id]):
            yield f'The task of "{case.id}" has changed since. Restore it.'
        if not case.graded_like(cases[case.id]) or case.holdout != cases[case.id].holdout:
            yield f'The checks of "{case.id}" have changed since. Restore them, resume, and regrade by the new ones.'
    if changed := {trial for trial in then.trials if not trial.confirming} - set(now.trials):
        named = listing(sorted({trial.case_id for trial in changed}))
        yield f"A time limit, a helper skill, the one sentence or --workspace differs for {named}. Restore it."
