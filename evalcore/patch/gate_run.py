"""Sets a skill against its edited copy, in a run whose rounds the gate chooses."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

from evalcore.advice import Advice, Argument, Either, Message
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
from evalcore.patch.gate_estimate import runs_if_nothing_changes, runs_to_confirm_a_fix, runs_without_chance
from evalcore.patch.neighbours import about_vetoes, with_veto_cases
from evalcore.patch.no_worse import NoWorse
from evalcore.patch.removed_text import removed_from
from evalcore.patch.rule import Outcome, Rule, Step, mean_score
from evalcore.records.broken import Broken
from evalcore.records.evidence import Evidence
from evalcore.records.grade import Grade, TrialRecord
from evalcore.records.patch import EditRecord, Tally, TriedCase
from evalcore.records.run import CaseRecord
from evalcore.records.summary import Estimate
from evalcore.records.trial import TrialSpec
from evalcore.runs.check_changes import differences, in_words, notice_changes
from evalcore.runs.estimate import by_earlier_runs, estimate_cost
from evalcore.runs.input_changes import Frozen, Outline, changed_skills
from evalcore.runs.inputs import skill_digest_of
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
from evalcore.store.results import Results, obstacle_behind
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.model import Suite
from evalcore.suite.skill_files import notes_on_skills
from evalcore.trial.clock import run_awake
from evalcore.trial.grade import Grader
from evalcore.wording import count, listing, quote, shorten, suggest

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
                max_cost=request.max_cost,
            ),
            self._store,
            Limits(Budget(request.max_runs, request.max_tokens, request.max_cost)),
            arms=[Arm(_INCUMBENT, suite), Arm(_CANDIDATE, edited)],
            progress=proposed.progress,
            warnings=[*(str(each) for each in findings if each.file == str(entry)), *map(str, notes_on_skills(suite))],
        )
        setup = self._among_others(setup)
        suite = setup.suite
        arms = [Arm(_INCUMBENT, suite), Arm(_CANDIDATE, edited, edited=edited_neighbours(suite, proposed))]
        self._setup = setup = replace(setup, arms=arms)
        self._edited = edited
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
            self.warnings.append(
                f"Left out, for having no checks or needing tools that the engine lacks: {listing(left_out)}."
            )
        own = {key: case for key, case in self._plan.cases.items() if not case.neighbour}
        self._own_cases = [key for key in self._cases if key in own]
        self._targets = self._checked_targets(own)
        if not request.dry_run:
            self.warnings += notice_changes(suite, own, proposed.history)

    def _checked_targets(self, own: Mapping[str, CaseRecord]) -> tuple[str, ...]:
        request = self._proposed.request
        if request.targets and request.keep != "if_better":
            keep = Argument("keep", request.keep)
            self.warnings.append(Message("The targets are ignored, since ", keep, " looks for no gain."))
            return ()
        for target in request.targets:
            if target not in own:
                offer = suggest(target, [key for key, case in own.items() if not case.holdout])
                raise SkilltrialError(f"The target {quote(target, 100)} is not a case of this skill. {offer}")
            if own[target].holdout:
                problem = "is held out, so it can count against an edit but never for one"
            elif target in self._cases:
                continue
            elif own[target].trigger_only and target not in self._plan.unrunnable:
                problem = "only tests triggering, which an edit below the frontmatter cannot change"
            else:
                problem = "has no checks, or needs tools that the engine lacks"
            raise SkilltrialError(f'The target "{target}" {problem}. Name another case, or none.')
        return tuple(dict.fromkeys(request.targets))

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
            return Message("Every case is held out, and those can only count against an edit. ", _PROPOSE, ".")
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
        return bool(self._improvable(self._own_cases))

    def _improvable(self, cases: Sequence[str]) -> list[str]:
        visible = {key: self._cached[key] for key in cases if not self._plan.cases[key].holdout}
        return [key for key, runs in visible.items() if not (runs and all(run.passed for run in runs))]

    def rule(self) -> Rule:
        return self._rule(self._cached, self._proposed.request.max_runs)

    def _rule(self, cached: Mapping[str, Sequence[Outcome]], max_runs: int | None) -> Rule:
        if self._proposed.request.keep == "unless_worse":
            return Guard(cached, max_runs)
        if self._proposed.request.keep == "if_no_worse":
            return NoWorse(cached, max_runs)
        veto_only = {key for key, case in self._plan.cases.items() if case.holdout or case.neighbour}
        return Gate(cached, self._attempt, max_runs, veto_only, self._targets)

    def estimate(self, rule: Rule) -> tuple[Estimate, str]:
        """What a verdict takes, also where a limit would end the trials before it."""
        expected, words, doubt = self._expected_runs()
        fits = expected <= rule.budget
        if unknown := sum(not outcomes for outcomes in self._cached.values()):
            steady = f" No trial is stored for {count(unknown, 'case')}, so expect more runs if results vary."
            doubt = Message(steady, doubt)
        if vetoes := len(self._cases) - len(self._own_cases):
            doubt = Message(
                f" That includes {count(vetoes, 'trigger case')} of other skills, which the edit must not break.", doubt
            )
        estimate = estimate_cost(expected, rule.budget, self._setup.policy.parallelism, self._engine.spec, self._store)
        if judges := sum(judge_runs(self._plan.cases[key]) for key in self._cases):
            estimate = estimate.replace(judge_runs=math.ceil(expected * judges / len(self._cases)))
            doubt = Message(f" Model judges add about {count(estimate.judge_runs, 'run')}.", doubt)
        estimate = estimate.replace(models=models_used(self._setup, self._plan))
        usage = by_earlier_runs(estimate, for_runs=True)
        cost = Message(
            f"Trying the edit on {self._engine.spec.name} takes {words}",
            f", and at most {rule.budget}." if fits else ".",
            f" {usage}" if usage else "",
            doubt,
            *(Message(" ", each) for each in self.low_limits(estimate)),
            *(() if fits else self._cheaper_ways(rule.budget)),
        )
        # A real run shows the engine's notices as it starts.
        notices = self._engine.access.notices if self._proposed.request.dry_run else ()
        paying = [describe_models(estimate.models), *notices, *notices_of_judges(self._setup, self._plan)]
        return estimate, Message.joined(" ", [cost, *paying])

    def _expected_runs(self) -> tuple[int, str, str]:
        """The runs that would probably be enough without a limit, the same in words, and advice."""
        new_rule, targets = partial(self._rule, self._cached, None), self._targets
        usual, unchanged = runs_if_nothing_changes(new_rule, self._cached, targets)
        words = f"about {count(unchanged, 'agent run')} if it changes nothing"
        if self._proposed.request.keep != "if_better":
            return unchanged, words, ""
        improvable = self._improvable(targets or self._own_cases)
        if not improvable and targets:
            return unchanged, words, " Every stored trial of the targets passed, so they are unlikely to show a gain."
        if not improvable:
            rule = "if_no_worse" if removed_from(self._proposed.patch) else "unless_worse"
            passing = " Every case that could show a gain passes already. To keep the edit if it breaks nothing, use "
            return unchanged, words, Message(passing, Argument("keep", rule), ".")
        fixing = runs_to_confirm_a_fix(
            new_rule, self._cached, [improvable] if targets else [[key] for key in improvable]
        )
        fixed = listing(improvable) if targets else "one case"
        words = f"about {count(usual, 'agent run')} if it changes nothing"
        words += f", about {fixing} to confirm that it fixes {fixed}"
        aim = Message(
            " If the edit does not help, you find out sooner by naming the case that it should fix, as in ",
            Either(f"--target {improvable[0]}", f'targets ["{improvable[0]}"]'),
            ".",
        )
        return max(unchanged, fixing), words, "" if targets or len(self._cases) == 1 else aim

    def low_limits(self, estimate: Estimate) -> Iterator[str]:
        request = self._proposed.request
        for name, limit, use in (
            ("max_runs", request.max_runs, estimate.expected_runs),
            ("max_tokens", request.max_tokens, estimate.tokens or 0),
            ("max_cost", request.max_cost, math.ceil((estimate.cost_usd or 0) * 100) / 100),
        ):
            if limit is not None and limit < use:
                yield Message(Argument(name), f" is {limit}, which may be too low for a verdict: allow {use}.")

    def _cheaper_ways(self, budget: int) -> Iterator[str]:
        keep = self._proposed.request.keep
        fixed = self._improvable(self._targets) or self._improvable(self._own_cases)[:1]
        if keep == "if_better" and fixed:
            least = runs_without_chance(self._rule(self._cached, None), self._cached, fixed)
            if least <= budget:
                yield f" If the fix works every time and no other case varies, {least} are enough."
        if len(self._cases) > len(self._own_cases):
            yield Message(" Each skill that you leave out of ", Argument("among"), " saves the runs of its cases.")
        _, guarding = runs_if_nothing_changes(partial(Guard, self._cached), self._cached, self._targets)
        if keep != "unless_worse" and guarding <= budget:
            yield Message(
                " With ",
                Argument("keep", "unless_worse"),
                f" it takes about {guarding}, but that only looks for a case that breaks outright, and proves no gain.",
            )

    def tried_cases(self, results: Results) -> tuple[TriedCase, ...]:
        """From the run and not from the rule, which never hears of a round that was cut short.

        A held-out case is left out, since its counts would show which edits suit it.
        """

        def graded(key: str, arm: str) -> list[Outcome]:
            records = results.overall.cell(key, arm)
            found = (outcome_of(each.outcome, each.evidence, self._plan.cases[key]) for each in records)
            return [outcome for outcome in found if outcome]

        tried = {record.trial.case_id for record in results.stored}
        return tuple(
            TriedCase(
                case_id=key,
                before=_tally([*self._cached[key], *graded(key, _INCUMBENT)]),
                after=_tally(graded(key, _CANDIDATE)),
            )
            for key in self._cases
            if key in tried and not self._plan.cases[key].holdout
        )

    def failures_where_lower(self, results: Results, cases: Sequence[TriedCase]) -> tuple[list[str], list[str]]:
        """The ids of the edit's failed trials in cases that scored lower, and of those that it cannot have caused."""
        lower = [case.case_id for case in cases if (case.after.score or 0) < (case.before.score or 0)]
        failed = [each for key in lower for each in results.overall.cell(key, _CANDIDATE) if each.status == "FAIL"]
        unloaded = [
            each.trial.id
            for each in failed
            if each.evidence.triggered is False and self._plan.cases[each.trial.case_id].should_trigger is not False
        ]
        same_description = not changes_frontmatter(self._proposed.patch, self._suite)
        return [each.trial.id for each in failed], unloaded if same_description else []

    def execute(self, rule: Rule) -> tuple[EditRecord, RunOutcome]:
        """The edit goes on record first, so that it counts against later ones however this ends."""
        setup, progress = self._setup, self._proposed.progress
        setup.harness.prepare(progress)
        for notice in setup.harness.notices:
            progress.note(notice)
        digest = skill_digest_of(self._edited)
        edit = self._proposed.record("skill", basis=self.basis, targets=self._targets, skill_digest=digest)
        on_record = _LinksEditToRun(edit, self._proposed.history)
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
                found[case.id].append(outcome_of(each.outcome, each.evidence, case))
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


def outcome_of(graded: Grade | Broken | None, evidence: Evidence, case: CaseRecord) -> Outcome | None:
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
        if outcome := outcome_of(
            graded or await grader.outcome(evidence, case, unedited.specs[trial.spec]), evidence, case
        ):
            cached[case.id].append(outcome)
    # An old timeout could hide what the edit breaks, and the other runs without it would flatter the skill as it is.
    # So could a missing program, which the machine may have by now.
    return {
        case_id: [] if any(run.timed_out or run.obstacle == "missing_dependency" for run in runs) else runs
        for case_id, runs in cached.items()
    }


def _tally(runs: Sequence[Outcome]) -> Tally:
    score = round(mean_score(runs), 3) if runs else None
    return Tally(passed=sum(run.passed for run in runs), trials=len(runs), score=score)
