"""One run of a skill's cases on an agent, in the steps that let several be checked before any starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from evalcore.engines.protocol import Engine
from evalcore.events import Progress
from evalcore.patch.files import locate_after_patches
from evalcore.records.grade import TrialRecord
from evalcore.records.run import FORMAT_VERSION, RunRecord
from evalcore.records.summary import AgentRuns, Estimate, Summary
from evalcore.redaction import Redactor
from evalcore.reports.files import formats_of
from evalcore.runs import own_workspace, resume, settings
from evalcore.runs.check_changes import notice_changes
from evalcore.runs.conduct import conduct, started
from evalcore.runs.estimate import announce, estimate_of
from evalcore.runs.harness import Harness, set_up
from evalcore.runs.judges import grader_for
from evalcore.runs.limits import Policy
from evalcore.runs.listeners import Listener
from evalcore.runs.load import load_runnable
from evalcore.runs.options import RunOptions
from evalcore.runs.plan import Design, Plan, plan_trials
from evalcore.runs.reuse import find_reusable
from evalcore.runs.summary import summarise
from evalcore.sandboxes.folders import new_folder_for_kept_workspaces
from evalcore.skill.lint import lint_skill
from evalcore.store.blobs import Digests
from evalcore.store.history import History
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.model import Suite
from evalcore.trial.grade import Grader
from evalcore.version import VERSION
from evalcore.wording import listing, printable


@dataclass(frozen=True)
class Checked:
    """A run against which nothing speaks. Its inputs are not frozen yet."""

    suite: Suite
    options: RunOptions
    store: Store
    harness: Harness
    policy: Policy
    grader: Grader
    formats: Sequence[str]
    warnings: Sequence[str]

    def plan(self, runs_left: int | None) -> "Ready":
        """`runs_left` is what the runs before this one are expected to leave of --max-runs."""
        suite, design, engine, store = self.suite, self.harness.design, self.harness.engine, self.store
        if self.options.resume and (run := resume.latest_run(store, suite, engine.spec.name)):
            return self._plan_the_rest(resume.Resumed.of(run), runs_left)
        plan = _plan(suite, design, engine, self.policy, store, self.options)
        warnings = [*self.warnings, *(own_workspace.check_plan(suite, design, plan) if design.workspace else [])]
        warnings += [] if self.options.dry_run else notice_changes(suite, plan.cases, History(store))
        record = new_record(suite, self.harness, plan, warnings)
        estimate = estimate_of(plan, self.policy, engine, store, runs_left)
        anew = "There is no run to resume, so this is a new one. " if self.options.resume else ""
        announcement = anew + announce(record, plan, self.policy, engine, estimate)
        reused = [
            TrialRecord(trial=trial, evidence=stored.evidence, reused_from=stored.run_id)
            for trial in plan.trials
            if (stored := plan.stored.get(trial.id))
        ]
        return Ready(self, plan, record, estimate, announcement, reused)

    def _plan_the_rest(self, resumed: resume.Resumed, runs_left: int | None) -> "Ready":
        run, engine = resumed.run, self.harness.engine
        whole = plan_trials(self.suite, self.harness.design, engine, Digests())
        resume.require_same(run, new_record(self.suite, self.harness, whole, []))
        if not self.options.dry_run:
            # Puts back any input that has gone missing from the store.
            whole = plan_trials(self.suite, self.harness.design, engine, self.store.blobs)
        if self.harness.design.workspace:
            own_workspace.check_plan(self.suite, self.harness.design, whole)
        plan, earlier = resume.what_is_left(whole, resumed, self.policy)
        estimate = estimate_of(plan, self.policy, engine, self.store, runs_left)
        announcement = (
            f"Resuming {run.id}. {announce(run.record, plan, self.policy, engine, estimate)}"
            if plan.trials
            else f"{run.id} is complete, so no agent is started. To start a new run, leave out --resume."
        )
        return Ready(self, plan, run.record, estimate, announcement, earlier, resumed)


@dataclass(frozen=True)
class Ready:
    """`plan` has the trials that are still open, and `earlier` those with evidence, reused or of the run `resumed`."""

    checked: Checked
    plan: Plan
    record: RunRecord
    estimate: Estimate
    announcement: str
    earlier: Sequence[TrialRecord] = ()
    resumed: resume.Resumed | None = None

    def as_planned(self) -> tuple[Results, Summary]:
        results = Results(None, self.record.replace(state="planned"), [])
        reused = sum(bool(record.reused_from) for record in self.earlier)
        planned = {"agent_runs": AgentRuns(executed=0, reused=reused), "estimate": self.estimate}
        return results, summarise(results).replace(**planned)

    def enlisted(self) -> "Ready":
        """Stored before its turn, or else --resume after a stop would take up an older run, or lack its choices."""
        if self.resumed:
            return self
        waiting = {"state": "stopped", "reason": "The run's turn among several skills has not come."}
        with started(self.checked.store, self.record.replace(**waiting), self.earlier) as run:
            stored = RunFolder.open(run.path)
        return replace(self, record=stored.record, resumed=resume.Resumed(stored, self.earlier, agents_started=0))

    def as_not_started(self, reason: str) -> tuple[Results, Summary]:
        results = Results(None, self.record.replace(state="stopped", reason=reason), [])
        return results, summarise(results).replace(conclusion="This run was not started.")

    def prepare(self, progress: Progress) -> None:
        # Not by the estimate: a run before this one may stop early, and leave more of the limit than expected.
        if self.plan.to_execute and self.checked.policy.budget.max_runs != 0:
            self.checked.harness.prepare(progress)

    def carry_out(self, progress: Progress, listeners: Sequence[Listener]) -> tuple[Results, Summary]:
        run, record, policy = self.checked, self.record, self.checked.policy
        if run.options.keep_workspaces and not run.options.workspace:
            policy = replace(policy, kept_in=new_folder_for_kept_workspaces())
            kept = printable(f"The trials' workspaces are kept in {policy.kept_in}. Delete it when you are done.")
            record = record.replace(notices=(*record.notices, kept))
            progress.note(kept)
        results, summary = conduct(
            run.store,
            record,
            self.plan,
            policy=policy,
            executor=run.harness.executor(run.suite, run.grader),
            grader=run.grader,
            formats=run.formats,
            progress=progress,
            listeners=listeners,
            earlier=self.earlier,
            resumed=self.resumed,
        )
        if self.resumed and self.plan.trials and (warning := resume.outdated_regrade(run.store, self.resumed.run)):
            summary = summary.replace(warnings=(*summary.warnings, warning))
        return results, summary


def check(path: str | Path | None, options: RunOptions) -> Checked:
    """Raises SkilltrialError if the suite cannot be run."""
    store = Store.of_skill(locate_after_patches(path, options.output_dir).root, options.output_dir)
    if options.resume:
        suite, findings, options = resume.load_as_it_ran(path, options, store)
    else:
        suite, findings = load_runnable(path, options.cases, options.exclude_cases)
    formats = formats_of(suite, options.formats)
    harness = set_up(suite, options)
    policy = settings.policy_of(suite, options, harness.engine)
    if harness.design.workspace:
        own_workspace.check_conditions(harness.design, policy, store)
    grader = grader_for(suite, store.blobs, harness, options)
    findings += [finding for each in suite.skills if each.tested for finding in lint_skill(each.skill.folder)]
    warnings = [*map(str, findings), *harness.warnings]
    return Checked(suite, options, store, harness, policy, grader, formats, warnings)


def _plan(suite: Suite, design: Design, engine: Engine, policy: Policy, store: Store, options: RunOptions) -> Plan:
    if not options.dry_run:
        store.create()
    plan = plan_trials(suite, design, engine, Digests() if options.dry_run else store.blobs)
    if options.fresh or not engine.access.reusable:
        return plan
    return replace(plan, stored=find_reusable(plan, store, unless=policy.retries))


def new_record(suite: Suite, harness: Harness, plan: Plan, warnings: list[str]) -> RunRecord:
    design, engine = harness.design, harness.engine
    names = {name for each in suite.skills if each.tested for name in (each.skill.name, each.skill.install_name)}
    everywhere = sorted(names & engine.access.outside_skills)
    return RunRecord(
        format_version=FORMAT_VERSION,
        skilltrial_version=VERSION,
        kind="run",
        state="running",
        started_at=datetime.now(UTC),
        skill_name=printable(suite.skill_name),
        skill_path=printable(str(suite.root)),
        skill_digest=plan.skill_digest,
        suite=suite.relative_file,
        engine=engine.spec,
        environment=design.environment,
        isolation=design.isolation,
        arms=design.arms,
        repeats=design.repeats,
        cases=tuple(plan.cases.values()),
        trials=tuple(plan.trials),
        notices=harness.notices,
        warnings=tuple(map(Redactor(engine.access.secrets).json, warnings)),
        leak=f"{listing(everywhere)} is also installed for the agent outside the trial" if everywhere else None,
    )
