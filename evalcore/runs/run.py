"""A run: some arms of a suite, executed in rounds and stored in one folder.

`run`, `regrade`, the edit gate, ablations and reviews all go through `Run`. They differ in their arms, in how they
choose each round of trials, and in when they stop.

A dry run only plans, so what executes trials is imported where it is first needed.
"""

import errno
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from evalcore.advice import Argument, Message
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.broken import Broken
from evalcore.records.grade import TrialRecord
from evalcore.records.run import FORMAT_VERSION, RunRecord, Stop
from evalcore.records.summary import AgentRuns, Estimate, Summary
from evalcore.records.trial import PREVIOUS, Trial
from evalcore.redaction import Redactor
from evalcore.runs import resume
from evalcore.runs.engine_choice import names_other_model
from evalcore.runs.harness import Harness
from evalcore.runs.input_changes import Frozen, Outline
from evalcore.runs.limits import Policy
from evalcore.runs.plan import Plan
from evalcore.runs.previous.regressions import confirming_round
from evalcore.runs.reuse import with_reused_controls
from evalcore.runs.setup import RunSetup, check_plan_in_own_workspace
from evalcore.runs.summary import summarise
from evalcore.store import open_files
from evalcore.store.blobs import Digests
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.model import Suite
from evalcore.trial.grade import Grader
from evalcore.version import VERSION
from evalcore.wording import listing, printable

if TYPE_CHECKING:
    from evalcore.runs.listeners import Listener
    from evalcore.runs.schedule import Schedule
    from evalcore.trial.run_trial import Executor

# Given the last round's trials, it names the next round's, each by its case and arm. An empty round ends the run.
ChooseRound = Callable[[Sequence[TrialRecord]], Sequence[tuple[str, str]]]
# Writes a finished run's report files. It may add a warning to the summary, and notes to the list.
WriteReports = Callable[[Results, Summary, list[str]], Summary]

_OPEN_FILES_OF_A_TRIAL = 20
_QUEUED = Stop("queued", "The run's turn among several runs has not come.")


class RunOutcome(NamedTuple):
    """`stop` is also set by an interrupt that came too late to cost a trial. `fatal` is the agent's fault behind it."""

    results: Results
    summary: Summary
    stop: Stop | None = None
    fatal: Broken | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    """`record` is what will be stored, and `plan` has the trials that are still open. A regrade has no `harness`.

    The plan's trials are one round, unless `choose_round` picks the rounds. If the record then lists trials
    already, the plan's open ones come first, and `choose_round` begins with all that are stored. A run that is
    `partial` is known from the start to cover only some trials.
    """

    suite: Suite
    store: Store
    record: RunRecord
    plan: Plan
    policy: Policy
    grader: Grader
    harness: Harness | None = None
    resumed: resume.Resumed | None = None
    choose_round: ChooseRound | None = None
    partial: Stop | None = None

    @classmethod
    def of(cls, setup: RunSetup, plan: Plan, record: RunRecord, resumed: resume.Resumed | None = None) -> "Run":
        return cls(
            suite=setup.suite,
            store=setup.store,
            record=record,
            plan=plan,
            policy=setup.policy,
            grader=setup.grader,
            harness=setup.harness,
            resumed=resumed,
        )

    @property
    def may_confirm(self) -> bool:
        """Whether further pairs may follow the planned trials."""
        record = self.record
        is_open = bool(self.plan.trials) or record.state != "finished"
        return record.fail_on_regression and record.kind == "run" and PREVIOUS in record.arms and is_open

    def prepare(self, progress: Progress) -> None:
        """Does once what every trial needs. Raises SkilltrialError, with nothing spent, if trials could not work."""
        # Not by the estimate: a run before this one may stop early, and leave more of the limit than expected.
        if self.harness and (self.plan.to_execute or self.may_confirm) and self.policy.limits.budget.max_runs != 0:
            self.harness.prepare(progress)

    async def execute(
        self, progress: Progress, others: "Sequence[Listener]" = (), write_reports: WriteReports | None = None
    ) -> RunOutcome:
        """However the trials end, what they left is stored and summed up."""
        from anyio import to_thread

        from evalcore.runs.listeners import ProgressListener
        from evalcore.runs.schedule import Schedule

        listeners = [ProgressListener(progress), *others]
        with self._explaining_a_full_disk(), self._claimed_folder() as folder:
            for listener in listeners:
                listener.run_started(folder)
            schedule = Schedule(folder, self.plan, self.policy, self._executor(), self.grader, listeners)
            if folder.record.state == "running":
                await self._execute_rounds(folder, schedule)
            for listener in listeners:
                listener.run_ended(folder)
            results, notes = Results(folder.path, folder.record, schedule.records.values()), list[str]()
            # In a thread, since the trials of other skills go on meanwhile.
            summary = await to_thread.run_sync(self._summarise, results, write_reports, notes)
        for note in notes:
            progress.note(note)
        stop = schedule.stop or self.policy.limits.interrupted or self.partial
        return RunOutcome(results, summary, stop, schedule.fatal)

    def execute_alone(
        self, progress: Progress, others: "Sequence[Listener]" = (), write_reports: WriteReports | None = None
    ) -> RunOutcome:
        """For a command with no other run beside this one. It blocks."""
        from evalcore.runs.event_loop import run_on_loop

        return run_on_loop([lambda: self.execute(progress, others, write_reports)], self.policy.limits)[0]

    def as_planned(self, estimate: Estimate) -> RunOutcome:
        """The answer of a dry run."""
        results = Results(None, self.record.replace(state="planned"), [])
        reused = AgentRuns(executed=0, reused=sum(bool(record.reused_from) for record in self.plan.earlier))
        return RunOutcome(results, summarise(results).replace(agent_runs=reused, estimate=estimate))

    def as_not_started(self, stop: Stop) -> RunOutcome:
        results = Results(None, self.record.stopped_by(stop), [])
        return RunOutcome(results, summarise(results).replace(conclusion="This run was not started."), stop)

    def keeping_workspaces(self, progress: Progress) -> "Run":
        from evalcore.sandboxes.folders import new_folder_for_kept_workspaces

        kept_in = new_folder_for_kept_workspaces()
        notice = printable(f"The trials' workspaces are kept in {kept_in}. Delete it when you are done.")
        progress.note(notice)
        record = self.record.replace(notices=(*self.record.notices, notice))
        return replace(self, record=record, policy=replace(self.policy, kept_in=kept_in))

    def queued(self) -> "Run":
        """Stored before its turn, or else --resume after a stop would take up an older run, or lack its choices."""
        if self.resumed:
            return self
        with self._new_folder(self.record.stopped_by(_QUEUED)) as folder:
            stored = RunFolder.open(folder.path)
        return replace(self, record=stored.record, resumed=resume.Resumed(stored, self.plan.earlier, agents_started=0))

    def _executor(self) -> "Executor | None":
        if self.harness is None:
            return None
        executor = self.harness.executor(self.store.blobs, self.grader.redactor, self.suite.folders)
        if not any(each.warning for each in self.record.listings):
            return executor
        from evalcore.runs.listing import noting_unlisted

        return noting_unlisted(executor, self.record.listings)

    async def _execute_rounds(self, folder: RunFolder, schedule: "Schedule") -> None:
        from evalcore.trial.clock import SuspensionTimer

        suspension = SuspensionTimer()
        open_files.allow_more(_OPEN_FILES_OF_A_TRIAL * self.policy.parallelism)
        started_before = folder.record.stopped_agents + _recorded_agent_runs(schedule)
        for trials in self._rounds(folder, schedule):
            await schedule.run_round(trials)
            if schedule.stop:
                break
        cut_off = started_before + schedule.agents_started - _recorded_agent_runs(schedule)
        paused = folder.record.paused_seconds + suspension.seconds
        ended = folder.record.replace(
            state="finished", ended_at=datetime.now(UTC), stopped_agents=cut_off, paused_seconds=paused
        )
        folder.save(ended.stopped_by(stop) if (stop := schedule.stop or self.partial) else ended)

    def _rounds(self, folder: RunFolder, schedule: "Schedule") -> Iterator[Sequence[Trial]]:
        if self.choose_round is None:
            yield self.plan.trials
            yield from self._confirming_rounds(folder, schedule)
            return
        specs = self.plan.digests
        repeats = Counter((trial.case_id, trial.arm) for trial in folder.record.trials)
        if repeats:
            yield self.plan.trials
        graded = list(schedule.records.values())
        while cells := self.choose_round(graded):
            trials = []
            for case_id, arm in cells:
                repeats[case_id, arm] += 1
                trials.append(Trial(case_id=case_id, arm=arm, repeat=repeats[case_id, arm], spec=specs[case_id, arm]))
            folder.save(folder.record.replace(trials=(*folder.record.trials, *trials)))
            yield trials
            graded = [schedule.records[trial.id] for trial in trials if trial.id in schedule.records]

    def _confirming_rounds(self, folder: RunFolder, schedule: "Schedule") -> Iterator[Sequence[Trial]]:
        while self.may_confirm and (
            trials := confirming_round(Results(None, folder.record, schedule.records.values()))
        ):
            folder.save(folder.record.replace(trials=(*folder.record.trials, *trials)))
            yield trials

    def _summarise(self, results: Results, write_reports: WriteReports | None, notes: list[str]) -> Summary:
        summary = summarise(results)
        if write_reports:
            summary = write_reports(results, summary, notes)
        if self.resumed and self.plan.trials and (warning := resume.outdated_regrade(self.store, self.resumed.folder)):
            summary = summary.replace(warnings=(*summary.warnings, warning))
        return summary

    def _claimed_folder(self) -> AbstractContextManager[RunFolder]:
        if self.resumed:
            return self.resumed.reopened(self.record, self.plan, self.store)
        return self._new_folder(self.record)

    @contextmanager
    def _new_folder(self, record: RunRecord) -> Iterator[RunFolder]:
        folder = self.store.new_folder(record.replace(started_at=datetime.now(UTC)))
        with folder.claimed():
            # Before the record, so that a run which can be resumed knows what it reuses.
            for trial in self.plan.earlier:
                folder.save_trial(trial)
            folder.save(folder.record)
            yield folder

    @contextmanager
    def _explaining_a_full_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            way_on = Message("go on with ", Argument("resume")) if self.record.is_resumable else "try again"
            cause = f"Results cannot be written to {self.store.root}: {error.strerror}."
            raise SkilltrialError(f"{cause} The stored trials are safe. Make room, then ", way_on, ".") from error


def plan_run(setup: RunSetup) -> Run:
    """A new run, which reuses stored controls where it may. With `resume`, what is left of the latest."""
    suite, options, store, engine = setup.suite, setup.options, setup.store, setup.harness.engine
    model = options.model_among_several
    if options.resume and (folder := resume.latest_run(store, suite, engine.spec.name, setup.kind, model)):
        return _rest_of(setup, resume.Resumed.of(folder))
    if not options.dry_run:
        store.create()
    plan = setup.plan(Digests() if options.dry_run else store.blobs)
    if engine.access.reusable and not options.fresh:
        plan = with_reused_controls(plan, store)
    warnings = [*setup.warnings, *setup.listing_warnings, *check_plan_in_own_workspace(setup, plan)]
    if not options.dry_run:
        from evalcore.runs.check_changes import notice_changes
        from evalcore.store.history import History

        warnings += notice_changes(suite, plan.cases, History(store))
    return Run.of(setup, plan, new_record(setup, plan, warnings))


def _rest_of(setup: RunSetup, resumed: resume.Resumed) -> Run:
    outline = Outline()
    comparison = resume.Comparison(resumed.folder, setup.suite, Frozen(setup.store.blobs), Frozen(outline))
    whole = comparison.with_stored_litter(setup.plan(outline))
    comparison.require_same(new_record(setup, whole))
    if not setup.options.dry_run:
        # Puts back any input that has gone missing from the store.
        setup.plan(setup.store.blobs)
    check_plan_in_own_workspace(setup, whole)
    return Run.of(setup, resume.what_is_left(whole, resumed, setup.policy.retries), resumed.folder.record, resumed)


def new_record(setup: RunSetup, plan: Plan, warnings: Sequence[str] = ()) -> RunRecord:
    suite, harness, engine = setup.suite, setup.harness, setup.harness.engine
    names = {name for each in suite.skills if each.tested for name in (each.skill.name, each.skill.install_name)}
    everywhere = sorted(names & engine.access.outside_skills)
    return RunRecord(
        format_version=FORMAT_VERSION,
        skilltrial_version=VERSION,
        kind=setup.kind,
        state="running",
        started_at=datetime.now(UTC),
        skill_name=printable(suite.skill_name),
        skill_path=printable(str(suite.root)),
        skill_digest=plan.skill_digest,
        suite=suite.relative_file,
        engine=engine.spec,
        environment=harness.environment,
        isolation=harness.isolation,
        arms=tuple(arm.name for arm in setup.arms),
        repeats=setup.repeats,
        cases=tuple(plan.cases.values()),
        trials=tuple(plan.trials),
        among=tuple(map(printable, setup.options.among)),
        neighbours=sum(not (each.tested or each.is_plugin) for each in suite.skills),
        listings=tuple(setup.listings),
        previous=setup.previous,
        fail_on_regression=setup.options.fail_on_regression,
        tests_plugin=any(each.tested and each.is_plugin for each in suite.skills),
        other_model=names_other_model(suite, engine, setup.options),
        judged_by=setup.grader.judged_by,
        notices=harness.notices,
        warnings=tuple(map(Redactor(engine.access.secrets).json, warnings)),
        leak=f"{listing(everywhere)} is also installed for the agent outside the trial" if everywhere else None,
    )


def _recorded_agent_runs(schedule: "Schedule") -> int:
    return sum(record.evidence.agent_runs for record in schedule.records.values() if not record.reused_from)
