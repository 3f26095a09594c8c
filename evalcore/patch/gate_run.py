"""Sets a skill against its edited copy, in a run whose rounds the gate chooses."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from evalcore.advice import Advice, Message
from evalcore.checks.grading import judge_runs
from evalcore.errors import SkilltrialError
from evalcore.patch.candidate import (
    WITH_KEEP_ALWAYS,
    Proposed,
    changes_frontmatter,
    edited_neighbours,
    in_copy,
    why_unseen,
)
from evalcore.patch.gate import Gate, Guard
from evalcore.patch.neighbours import about_vetoes, with_veto_cases
from evalcore.patch.rule import FAIL, PASS, Outcome, Rule, Step
from evalcore.records.broken import Broken
from evalcore.records.evidence import Evidence
from evalcore.records.grade import Grade, TrialRecord
from evalcore.records.patch import EditRecord
from evalcore.records.run import CaseRecord
from evalcore.records.summary import Estimate
from evalcore.records.trial import TrialSpec
from evalcore.runs.check_changes import differences, in_words, notice_changes
from evalcore.runs.estimate import estimate_cost
from evalcore.runs.input_changes import Frozen, Outline, changed_skills
from evalcore.runs.limits import Budget, Limits, RetryPolicy
from evalcore.runs.listeners import Listener
from evalcore.runs.load import load_runnable
from evalcore.runs.model_use import describe_models, models_used, notices_of_judges
from evalcore.runs.neighbours import among_neighbours
from evalcore.runs.options import RunOptions
from evalcore.runs.plan import Arm, Plan
from evalcore.runs.reuse import sound_trials
from evalcore.runs.run import Run, RunOutcome, new_record
from evalcore.runs.setup import RunSetup, set_up_run
from evalcore.store.blobs import Digests
from evalcore.store.history import History
from evalcore.store.results import obstacle_behind
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.model import Suite
from evalcore.suite.skill_files import notes_on_skills
from evalcore.trial.clock import run_awake
from evalcore.trial.grade import Grader
from evalcore.wording import count, listing, shorten

_INCUMBENT, _CANDIDATE = "with_skill", "candidate"
_PROPOSE = Advice("propose-case", verb="Call")


class GateRun:
    """It has the same cases, engine and settings as any run of the suite would have."""

    def __init__(self, proposed: Proposed) -> None:
        request, entry = proposed.request, proposed.location.entry
        if entry is None:
            raise SkilltrialError(
                "The skill has no cases to try the edit on. ", _PROPOSE, " first, or ", WITH_KEEP_ALWAYS, "."
            )
        self._proposed, self._store = proposed, proposed.history.store
        suite, findings = load_runnable(entry)
        edited = in_copy(load_runnable(proposed.copy / suite.relative_file)[0], proposed.root, proposed.copy)
        setup = set_up_run(
            suite,
            RunOptions(
                engine=request.engine,
                model=request.model,
                runtime=request.runtime,
                repeats=1,
                dry_run=request.dry_run,
                among=request.among,
            ),
            self._store,
            Limits(Budget(request.max_runs)),
            arms=[Arm(_INCUMBENT, suite), Arm(_CANDIDATE, edited)],
            progress=proposed.progress,
            warnings=[*(str(each) for each in findings if each.file == str(entry)), *map(str, notes_on_skills(suite))],
        )
        setup = self._among_others(setup)
        suite = setup.suite
        arms = [Arm(_INCUMBENT, suite), Arm(_CANDIDATE, edited, edited=edited_neighbours(suite, proposed))]
        self._setup = setup = replace(setup, arms=arms)
        self._suite, self._engine, self.warnings = (
            suite,
            setup.harness.engine,
            [*setup.warnings, *setup.listing_warnings],
        )
        self._plan = setup.plan(self._store.blobs if self._store.root.is_dir() else Digests())
        self._outline = Outline()
        self._unedited = self._plan_unedited(suite, self._outline)
        # Nothing but the frontmatter decides whether a skill is picked up.
        may_trigger_otherwise = changes_frontmatter(proposed.patch, suite)
        relevant = [case for case in self._plan.cases.values() if not case.trigger_only or may_trigger_otherwise]
        self._cases = [
            case.id for case in relevant if (case.checks or case.trigger_only) and case.id not in self._plan.unrunnable
        ]
        if left_out := [case.id for case in relevant if case.id not in self._cases]:
            self.warnings.append(f"Left out, for want of checks or of tools: {listing(left_out)}.")
        own = {key: case for key, case in self._plan.cases.items() if not case.neighbour}
        self._own_cases = [key for key in self._cases if key in own]
        if not request.dry_run:
            self.warnings += notice_changes(suite, own, proposed.history)

    def _among_others(self, setup: RunSetup) -> RunSetup:
        """With the other skills and, if the edit may change which skill is picked, with their trigger cases."""
        setup = among_neighbours(setup)
        if not changes_frontmatter(self._proposed.patch, setup.suite):
            return setup
        suite, warnings = with_veto_cases(setup.suite)
        return replace(setup, suite=suite, warnings=[*setup.warnings, *warnings, *about_vetoes(suite)])

    @cached_property
    def unseen(self) -> str | None:
        if not self._own_cases:
            return Message("The suite has no case on which this edit could show. ", _PROPOSE, ".")
        if self._proposed.request.keep == "if_better" and self.all_held_out(self._own_cases):
            return Message("Every case is held out, and those can only veto. ", _PROPOSE, ".")
        if self._plan.trials == self._unedited.trials:
            return "The suite does not install these files for the agent."
        return why_unseen(self._proposed, self._setup.harness, self._suite)

    @cached_property
    def basis(self) -> str:
        parts = [*self._plan.cases.values(), *self._plan.trials]
        described = (part.model_dump_json(exclude={"task_without_litter"}) for part in parts)
        return Digests().put("".join(described).encode())

    @property
    def reused(self) -> int:
        return sum(map(len, self._cached.values()))

    @property
    def can_improve(self) -> bool:
        visible = [self._cached[key] for key in self._own_cases if not self._plan.cases[key].holdout]
        return not all(runs and all(run.passed for run in runs) for runs in visible)

    def rule(self) -> Rule:
        return self._rule(self._cached, self._proposed.request.max_runs)

    def _rule(self, cached: Mapping[str, Sequence[Outcome]], max_runs: int | None) -> Rule:
        if self._proposed.request.keep == "unless_worse":
            return Guard(cached, max_runs)
        veto_only = {key for key, case in self._plan.cases.items() if case.holdout or case.neighbour}
        return Gate(cached, self._attempt, max_runs, veto_only)

    def estimate(self, rule: Rule) -> tuple[Estimate, str]:
        expected, words = rule.first_step.runs, f"{count(rule.first_step.runs, 'agent run')} if no case moves"
        doubt = ""
        if self._proposed.request.keep == "if_better" and self.can_improve:
            needed = _runs_to_confirm_one_fix(self._cached, self._attempt)
            expected, words = min(needed, rule.budget), f"{words}, about {needed} to confirm that it fixes one"
            doubt = f" That limit is too low to confirm a fix: allow {needed}." if needed > rule.budget else ""
        elif self._proposed.request.keep == "if_better":
            doubt = " Every case that could show a gain passes already, so consider unless_worse."
        if vetoes := len(self._cases) - len(self._own_cases):
            doubt += f" That includes {count(vetoes, 'trigger case')} of other skills, which can veto the edit."
        estimate = estimate_cost(expected, rule.budget, self._setup.policy.parallelism, self._engine.spec, self._store)
        if judges := sum(judge_runs(self._plan.cases[key]) for key in self._cases):
            estimate = estimate.replace(judge_runs=math.ceil(expected * judges / len(self._cases)))
            doubt += f" Model judges add about {count(estimate.judge_runs, 'run')}."
        estimate = estimate.replace(models=models_used(self._setup, self._plan))
        cost = f"Trying the edit on {self._engine.spec.name} takes {words}, and at most {rule.budget}.{doubt}"
        # A real run shows the engine's notices as it starts.
        notices = self._engine.access.notices if self._proposed.request.dry_run else ()
        paying = [describe_models(estimate.models), *notices, *notices_of_judges(self._setup, self._plan)]
        return estimate, " ".join([cost, *paying])

    def execute(self, rule: Rule) -> tuple[EditRecord, RunOutcome]:
        """The edit goes on record first, so that it counts against later ones however this ends."""
        setup, progress = self._setup, self._proposed.progress
        setup.harness.prepare(progress)
        for notice in setup.harness.notices:
            progress.note(notice)
        on_record = _LinksEditToRun(self._proposed.record("skill", basis=self.basis), self._proposed.history)
        record = new_record(setup, self._plan).replace(
            kind="gate", edit_id=on_record.edit.id, trials=(), repeats=rule.budget + 1
        )
        # A pair that broke is dropped, and the gate itself decides what to run again.
        policy = replace(setup.policy, retries=RetryPolicy(after_outages=False))
        run = replace(
            Run.of(setup, self._plan, record), policy=policy, choose_round=Rounds(rule, self._plan.cases).choose
        )
        outcome = run.execute_alone(progress, [on_record])
        return on_record.edit, outcome

    def all_held_out(self, case_ids: Sequence[str]) -> bool:
        return bool(case_ids) and all(self._plan.cases[key].holdout for key in case_ids)

    def changes_since(self) -> list[str]:
        """A sentence on each thing that the verdict rests on, and that is no longer as it was tried."""
        outline = Outline()
        try:
            suite = self._among_others(replace(self._setup, suite=load_runnable(self._suite.file)[0])).suite
            today = self._plan_unedited(suite, outline)
        except (SkilltrialError, OSError):
            return [Message("The skill or its suite can no longer be read. ", Advice("validate", verb="Call"), ".")]
        before, then, now = self._unedited, Frozen(self._outline), Frozen(outline)
        hidden = {case.id for plan in (before, today) for case in plan.cases.values() if case.holdout}
        changes = list(in_words(differences(before.cases, today.cases), hidden))
        changes = [f"The cases changed. {shorten(' '.join(changes), 600)}"] if changes else []
        old, new = (frozen.spec(plan.trials[0].spec) for frozen, plan in ((then, before), (now, today)))
        for helper, files in changed_skills(then, old, now, new):
            changes.append(f"The {f'helper skill {helper}' if helper else 'skill'} changed{files}.")
        if _surroundings(self._suite, old) != _surroundings(suite, new):
            changes.append("The suite's engine, environment or skills changed.")
        return changes

    def _plan_unedited(self, suite: Suite, outline: Outline) -> Plan:
        return replace(self._setup, suite=suite, arms=[Arm(_INCUMBENT, suite), Arm(_CANDIDATE, suite)]).plan(outline)

    @cached_property
    def _cached(self) -> dict[str, list[Outcome]]:
        if not self._engine.access.reusable:
            return {case_id: [] for case_id in self._cases}
        return run_awake(_cached_outcomes, self._cases, self._unedited, self._store, self._setup.grader)

    @cached_property
    def _attempt(self) -> int:
        attempt = 1
        for edit in self._proposed.history.edits():
            if edit.kind == "skill":
                attempt = 1 if edit.in_force else attempt + bool(edit.run_id and not edit.lost)
        return attempt


class Rounds:
    """Turns a rule's steps into rounds of trials, and their grades into its outcomes. `arms` names the two sides."""

    def __init__(
        self, rule: Rule, cases: Mapping[str, CaseRecord], arms: tuple[str, str] = (_INCUMBENT, _CANDIDATE)
    ) -> None:
        self._rule, self._cases, self._arms = rule, cases, arms
        self._steps = enumerate(rule.steps())
        self._step: Step | None = None

    def choose(self, last_round: Sequence[TrialRecord]) -> list[tuple[str, str]]:
        if step := self._step:
            before, after = self._arms
            self._rule.record(
                step,
                self._outcomes(last_round, before, step.incumbent),
                self._outcomes(last_round, after, step.candidate),
            )
        number, self._step = next(self._steps, (0, None))
        return list(self._trials_of(self._step, number)) if self._step else []

    def _trials_of(self, step: Step, number: int) -> Iterator[tuple[str, str]]:
        """The arms of a pair run side by side, and take turns to go first."""
        left = dict(zip(self._arms, (Counter(step.incumbent), Counter(step.candidate)), strict=True))
        for turn, case in enumerate([*step.candidate, *step.incumbent], number):
            for arm in self._arms[::-1] if turn % 2 else self._arms:
                if left[arm][case]:
                    left[arm][case] -= 1
                    yield case, arm

    def _outcomes(self, records: Sequence[TrialRecord], arm: str, cases: Sequence[str]) -> list[Outcome | None]:
        found: dict[str, list[Outcome | None]] = {case: [] for case in cases}
        for each in records:
            if each.trial.arm == arm:
                case = self._cases[each.trial.case_id]
                found[case.id].append(_outcome(each.outcome, each.evidence, case))
        return [found[case].pop(0) if found[case] else None for case in cases]


class _LinksEditToRun(Listener):
    def __init__(self, edit: EditRecord, history: History) -> None:
        self.edit, self._history = edit, history

    def run_started(self, run: RunFolder) -> None:
        self.edit = self._history.save(self.edit.replace(run_id=run.id))


def _surroundings(suite: Suite, spec: TrialSpec) -> object:
    """What decides a trial, and is part of neither a case's record nor a skill's files."""
    places = [(skill.target, skill.tested) for skill in spec.skills]
    return suite.settings.model_dump(include={"engine", "environment"}), places


def _outcome(graded: Grade | Broken | None, evidence: Evidence, case: CaseRecord) -> Outcome | None:
    if isinstance(graded, Grade) and graded.score is not None:
        passed = graded.status == "PASS"
        obstacle = obstacle_behind(graded, evidence, case)
        return Outcome(passed, graded.score, evidence.timed_out and not passed, obstacle.cause if obstacle else None)
    return None


async def _cached_outcomes(
    cases: Sequence[str], unedited: Plan, store: Store, grader: Grader
) -> dict[str, list[Outcome]]:
    """By today's checks. `unedited` has the skill as it is in both arms, since it may once have been a candidate."""
    wanted = {
        (trial.case_id, trial.spec)
        for trial in unedited.trials
        if trial.case_id in cases and unedited.specs[trial.spec].reusable
    }
    cached: dict[str, list[Outcome]] = {case_id: [] for case_id in cases}
    for run, record in sound_trials(store, {spec for _, spec in wanted}):
        trial = record.trial
        if (trial.case_id, trial.spec) not in wanted:
            continue
        case = unedited.cases[trial.case_id]
        same_checks = any(then.id == case.id and then.graded_like(case) for then in run.record.cases)
        graded = record.grade if same_checks else None
        evidence = record.evidence
        if outcome := _outcome(
            graded or await grader.outcome(evidence, case, unedited.specs[trial.spec]), evidence, case
        ):
            cached[case.id].append(outcome)
    # An old timeout could hide what the edit breaks, and the other runs without it would flatter the skill as it is.
    # So could a missing program, which the machine may have by now.
    return {
        case_id: [] if any(run.timed_out or run.obstacle == "missing_dependency" for run in runs) else runs
        for case_id, runs in cached.items()
    }


def _runs_to_confirm_one_fix(cached: Mapping[str, Sequence[Outcome]], attempt: int) -> int:
    """What the gate spends where nothing is flaky, and the edit mends one case."""
    before = {case: FAIL if case == next(iter(cached)) else PASS for case in cached}
    gate = Gate({case: [before[case]] * len(runs) for case, runs in cached.items()}, attempt)
    for step in gate.steps():
        gate.record(step, [before[case] for case in step.incumbent], [PASS] * len(step.candidate))
    return gate.runs
