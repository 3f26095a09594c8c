"""Sets a skill against its edited copy: the same cases, engine and settings as a run would have."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import anyio

from evalcore.checks.criteria import judge_runs
from evalcore.errors import SkilltrialError
from evalcore.patch import gate_rounds as gate_run
from evalcore.patch.candidate import changes_frontmatter, in_copy, why_unseen
from evalcore.patch.gate import Gate, Outcome, usual_budget
from evalcore.patch.proposed import Proposed
from evalcore.records.grade import TrialRecord
from evalcore.records.history import EditRecord
from evalcore.records.summary import Estimate
from evalcore.runs import settings
from evalcore.runs.check_changes import notice_changes
from evalcore.runs.harness import set_up
from evalcore.runs.inputs import skill_digest_of
from evalcore.runs.judges import grader_for
from evalcore.runs.load import load_runnable
from evalcore.runs.options import RunOptions
from evalcore.runs.plan import plan_trials
from evalcore.runs.reuse import estimate_cost
from evalcore.runs.run import new_record
from evalcore.runs.schedule import Schedule
from evalcore.store.blobs import Digests
from evalcore.wording import count, listing


class Contest:
    def __init__(self, proposed: Proposed) -> None:
        request, entry = proposed.request, proposed.location.entry
        if entry is None:
            raise SkilltrialError(
                'The skill has no cases to try the edit on. Call propose_case first, or patch with keep "always".'
            )
        self._proposed, self._store = proposed, proposed.history.store
        suite, findings = load_runnable(entry)
        self._suite = suite
        options = RunOptions(
            engine=request.engine,
            model=request.model,
            runtime=request.runtime,
            max_runs=request.max_runs,
            baseline=False,
        )
        self._harness = set_up(suite, options)
        self._design = replace(self._harness.design, arms=gate_run.ARMS, repeats=1)
        self._engine, self.warnings = (
            self._harness.engine,
            [*(str(each) for each in findings if each.file == str(entry)), *self._harness.warnings],
        )
        # A pair that broke is dropped, and the gate itself decides what to run again.
        self._policy = replace(settings.policy_of(suite, options, self._engine), max_retries=0, rides_out_outages=False)
        self._grader = grader_for(suite, self._store.blobs, self._harness, options)
        blobs = self._store.blobs if self._store.root.is_dir() else Digests()
        edited = in_copy(load_runnable(proposed.copy / suite.relative_file)[0], proposed.root, proposed.copy)
        self._plan = plan_trials(suite, self._design, self._engine, blobs, edited)
        self._unedited = plan_trials(suite, self._design, self._engine, Digests())
        # Nothing but the frontmatter decides whether a skill is picked up.
        may_trigger_otherwise = changes_frontmatter(proposed.patch, suite)
        relevant = [case for case in self._plan.cases.values() if not case.trigger_only or may_trigger_otherwise]
        self._cases = [
            case.id for case in relevant if (case.checks or case.trigger_only) and case.id not in self._plan.refused
        ]
        if left_out := [case.id for case in relevant if case.id not in self._cases]:
            self.warnings.append(f"Left out, for want of checks or of tools: {listing(left_out)}.")
        if not request.dry_run:
            self.warnings += notice_changes(suite, self._plan.cases, proposed.history)

    @cached_property
    def unseen(self) -> str | None:
        if not self._cases:
            return "The suite has no case on which this edit could show. Call propose_case."
        if self._proposed.request.keep == "if_better" and self.all_held_out(self._cases):
            return "Every case is held out, and those can only veto. Call propose_case."
        if self._plan.trials == self._unedited.trials:
            return "The suite does not install these files for the agent."
        return why_unseen(self._proposed.patch, self._engine, self._suite, self._proposed.copy)

    @cached_property
    def basis(self) -> str:
        parts = [*self._plan.cases.values(), *self._plan.trials]
        return Digests().put("".join(part.model_dump_json() for part in parts).encode())

    @property
    def reused(self) -> int:
        return sum(map(len, self._cached.values()))

    @property
    def can_improve(self) -> bool:
        visible = [runs for case_id, runs in self._cached.items() if not self._plan.cases[case_id].holdout]
        return not all(runs and all(run.passed for run in runs) for runs in visible)

    def gate(self) -> Gate:
        request, usual = self._proposed.request, usual_budget(len(self._cases))
        veto_only = {key for key, case in self._plan.cases.items() if case.holdout or request.keep == "unless_worse"}
        return Gate(
            self._cached, self._attempt, usual if request.max_runs is None else min(usual, request.max_runs), veto_only
        )

    def estimate(self, gate: Gate) -> tuple[Estimate, str]:
        expected, words = gate.screen.runs, f"{count(gate.screen.runs, 'agent run')} if no case moves"
        doubt = ""
        if self._proposed.request.keep == "if_better" and self.can_improve:
            needed = gate_run.runs_to_confirm_one_fix(self._cached, self._attempt, usual_budget(len(self._cases)))
            expected, words = min(needed, gate.budget), f"{words}, about {needed} to confirm that it fixes one"
            doubt = f" That limit is too low to confirm a fix: allow {needed}." if needed > gate.budget else ""
        elif self._proposed.request.keep == "if_better":
            doubt = " Every case that could show a gain passes already, so consider unless_worse."
        estimate = estimate_cost(expected, gate.budget, self._policy.parallelism, self._engine.spec, self._store)
        if judges := sum(judge_runs(self._plan.cases[key]) for key in self._cases):
            estimate = estimate.replace(judge_runs=math.ceil(expected * judges / len(self._cases)))
            doubt += f" Model judges add about {count(estimate.judge_runs, 'run')}."
        return estimate, f"Trying the edit on {self._engine.spec.name} takes {words}, and at most {gate.budget}.{doubt}"

    def run(self, gate: Gate) -> tuple[EditRecord, Schedule]:
        """The edit goes on record first, so that it counts against later ones however this ends."""
        proposed, plan = self._proposed, self._plan
        self._harness.prepare(proposed.progress)
        record = new_record(self._suite, replace(self._harness, design=self._design), plan, [])
        for notice in record.notices:
            proposed.progress.note(notice)
        edit = proposed.record("skill", basis=self.basis)
        run = self._store.new_run(record.replace(kind="gate", edit_id=edit.id, trials=(), repeats=gate.budget + 1))
        edit = proposed.history.save(edit.replace(run_id=run.id))
        executor = self._harness.executor(self._suite, self._grader)
        schedule = Schedule(run, plan, self._policy, executor, self._grader, proposed.progress)
        anyio.run(schedule.run, gate_run.rounds(gate, plan, run, schedule.records))
        return edit, schedule

    def shown_error(self, record: TrialRecord) -> str:
        assert record.broken
        return record.broken.shown(held_out=self._plan.cases[record.trial.case_id].holdout)

    def all_held_out(self, case_ids: Sequence[str]) -> bool:
        return bool(case_ids) and all(self._plan.cases[key].holdout for key in case_ids)

    def skill_has_changed(self) -> bool:
        return skill_digest_of(self._suite) != self._plan.skill_digest

    @cached_property
    def _cached(self) -> dict[str, list[Outcome]]:
        if not self._engine.access.reusable:
            return {case_id: [] for case_id in self._cases}
        return anyio.run(gate_run.cached_outcomes, self._cases, self._unedited, self._store, self._grader)

    @cached_property
    def _attempt(self) -> int:
        attempt = 1
        for edit in self._proposed.history.edits():
            if edit.kind == "skill":
                attempt = 1 if edit.in_force else attempt + bool(edit.run_id and not edit.lost)
        return attempt
