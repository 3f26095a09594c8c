"""A run's trials, arranged for the questions that summaries and reports ask. Held-out cases are hidden here.

Whoever reads a run through `Results` gets its visible cases. Of a held-out case there are only its id and its figures:
its title, prompt and checks, and its trials' answers and evidence, are taken out before any reader has the records.
The only way to them is `Results.reveal_held_out`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from evalcore import stats
from evalcore.records.broken import Broken, Cause
from evalcore.records.evidence import Evidence
from evalcore.records.grade import TRIGGER_CHECK, Grade, TrialRecord
from evalcore.records.obstacle import AGAINST_LOADING, Obstacle, ObstacleCause, in_order
from evalcore.records.run import CaseRecord, RunRecord
from evalcore.records.trial import Arm
from evalcore.store.runs import RunFolder
from evalcore.wording import count, with_arm

# The causes whose message can quote a case's prompt, checks or output.
_QUOTING: frozenset[Cause] = frozenset(
    {"engine", "rejected", "suspended", "setup", "judge", "conversation", "mcp", "evidence_cut"}
)
_SEE_HELD_OUT = "The case is held out. The user can see more: skilltrial report --show-holdout"


class CaseResults:
    """Some `cases` of a run, and their `trials` that have an outcome, in the order of case, arm and repeat.

    `run` and `stored` are about the whole run, and `stored` also has the trials that were stopped before an outcome,
    and the confirming ones.
    `hidden_ids` name the cases of which the reader may see only figures.
    """

    def __init__(
        self,
        folder: Path | None,
        run: RunRecord,
        stored: Sequence[TrialRecord],
        cases: Iterable[CaseRecord],
        hidden_ids: frozenset[str],
    ) -> None:
        self.folder = folder
        self.run = run
        self.stored = stored
        self.cases = tuple(cases)
        self.hidden_ids = hidden_ids
        self._by_id = {case.id: case for case in self.cases}
        self._cells: dict[tuple[str, Arm], list[TrialRecord]] = defaultdict(list)
        for record in sorted(stored, key=lambda each: each.trial.repeat):
            if record.outcome and record.trial.case_id in self._by_id and not record.trial.confirming:
                self._cells[record.trial.case_id, record.trial.arm].append(record)
        self.trials = [record for case in self.cases for arm in run.arms for record in self.cell(case.id, arm)]

    @property
    def confirming(self) -> list[TrialRecord]:
        """The further trials of the whole run that have an outcome."""
        return [record for record in self.stored if record.trial.confirming and record.outcome]

    def only(self, case_ids: Iterable[str]) -> "CaseResults":
        wanted = set(case_ids)
        return self._with_cases(case for case in self.cases if case.id in wanted)

    def cell(self, case_id: str, arm: Arm) -> Sequence[TrialRecord]:
        return self._cells.get((case_id, arm), ())

    def of_arm(self, arm: Arm) -> list[TrialRecord]:
        return [record for record in self.trials if record.trial.arm == arm]

    def statuses(self, arm: Arm, *, trigger_only: bool) -> Counter[str]:
        """Trials by status, either in the cases that only test triggering or in those that have a score."""
        cases = [case for case in self.cases if case.trigger_only == trigger_only]
        return Counter(record.status for case in cases for record in self.cell(case.id, arm))

    def scores(self, arm: Arm) -> list[list[float]]:
        """For each case, the scores of its graded trials. A trigger-only case has none."""
        return [[score or 0.0 for score in scores] for scores in self.timed_scores(arm)]

    def timed_scores(self, arm: Arm) -> list[list[float | None]]:
        """The same, with None in place of the 0 of each trial that ran out of time."""
        cells = [() if case.trigger_only else self.cell(case.id, arm) for case in self.cases]
        scored = [[record for record in cell if record.score is not None] for cell in cells]
        return [
            [None if each.evidence.timed_out and not each.score else each.score for each in cell] for cell in scored
        ]

    def obstacle(self, record: TrialRecord) -> Obstacle | None:
        """What in the surroundings may have made this trial fail."""
        return obstacle_behind(record.grade, record.evidence, self._by_id[record.trial.case_id])

    def obstructed_scores(self, arm: Arm) -> list[list[tuple[float, ObstacleCause | None]]]:
        """Like `scores`, each with the cause of its trial's obstacle."""
        cells = [() if case.trigger_only else self.cell(case.id, arm) for case in self.cases]
        return [
            [
                (each.score, found.cause if (found := self.obstacle(each)) else None)
                for each in cell
                if each.score is not None
            ]
            for cell in cells
        ]

    def deciding_obstacles(
        self,
        control: Arm,
        conclude: Callable[[Sequence[stats.Scores], Sequence[stats.Scores]], object] = stats.direction,
    ) -> tuple[ObstacleCause, ...]:
        """The causes in the surroundings that may have decided the lift over this arm."""
        arms = self.obstructed_scores(control), self.obstructed_scores("with_skill")
        return in_order(stats.rests_on_obstacles(*arms, conclude))

    def leak(self, arm: Arm) -> str | None:
        """How the tested skill could reach this control arm, if it could."""
        return self.run.leak or next((each.evidence.leak for each in self.of_arm(arm) if each.evidence.leak), None)

    def lost(self, control: Arm) -> str | None:
        """Which of the two compared arms lost over a fifth of its trials, so that the rest may mislead."""
        return self.lost_in("with_skill") or self.lost_in(control)

    def lost_in(self, arm: Arm) -> str | None:
        scored = {case.id for case in self.cases if not case.trigger_only}
        records = [record for record in self.of_arm(arm) if record.trial.case_id in scored]
        return too_many_lost([record.broken.cause if record.broken else None for record in records], with_arm(arm))

    def mask_ids(self, text: str) -> str:
        """Stored text, such as a warning, without the ids of hidden cases."""
        return mask_ids(text, self.hidden_ids)

    def _with_cases(self, cases: Iterable[CaseRecord]) -> "CaseResults":
        return CaseResults(self.folder, self.run, self.stored, cases, self.hidden_ids)


class Results(CaseResults):
    """A run as anyone may see it. `cases` and `trials` are the visible ones.

    `run` and `stored` have the held-out cases too, reduced to their figures, so neither is fit to be stored again.
    """

    def __init__(
        self, folder: Path | None, run: RunRecord, records: Iterable[TrialRecord], also_hidden: Collection[str] = ()
    ) -> None:
        self._whole_run, self._whole_records = run, list(records)
        held_out = {case.id for case in run.cases if case.holdout}
        super().__init__(
            folder,
            run.replace(cases=tuple(map(_case_as_shown, run.cases))) if held_out else run,
            [_only_figures(each) if each.trial.case_id in held_out else each for each in self._whole_records],
            (case for case in run.cases if not case.holdout),
            frozenset({*held_out, *also_hidden}),
        )

    @classmethod
    def of(cls, run: RunFolder) -> "Results":
        """A killed run could not record the agents that were cut off, so they are counted from its starts."""
        record, stored = run.record, run.load_trials()
        if record.state == "running":
            cut_off = run.agents_started - sum(each.evidence.agent_runs for each in stored if not each.reused_from)
            record = record.replace(stopped_agents=max(record.stopped_agents, cut_off))
        return cls(run.path, record, stored)

    @cached_property
    def held_out(self) -> CaseResults:
        """The figures of the held-out cases."""
        return self._with_cases(case for case in self.run.cases if case.holdout)

    @cached_property
    def overall(self) -> CaseResults:
        """The visible cases together with the figures of the held-out ones, for counts over the whole run."""
        return self._with_cases(self.run.cases)

    def hold_out(self, case_ids: Collection[str]) -> "Results":
        """The run as if these cases had been held out in it, which is how a case that was held out since must look."""
        run = self._whole_run
        if since := [case.id for case in self.cases if case.id in case_ids]:
            cases = tuple(case.replace(holdout=True) if case.id in since else case for case in run.cases)
            # What was said of them at the time may quote their checks.
            kept = [warning for warning in run.warnings if not _mention(since).search(warning)]
            note = (
                f"{count(len(since), 'case')} became held out after this run. They are counted apart here, "
                "so the figures differ from those in result.json."
            )
            run = run.replace(cases=cases, warnings=(note, *kept))
        return Results(self.folder, run, self._whole_records, {*self.hidden_ids, *case_ids})

    def reveal_held_out(self) -> CaseResults:
        """Every case in full. This is only for --show-holdout, and for the files that store a whole run."""
        run = self._whole_run
        return CaseResults(self.folder, run, self._whole_records, run.cases, frozenset())


def obstacle_behind(grade: Grade | None, evidence: Evidence, case: CaseRecord) -> Obstacle | None:
    """The obstacle that may explain a failure. One that has no bearing on what failed does not."""
    if not (evidence.obstacles and grade and grade.status == "FAIL"):
        return None
    # A held-out case's grade has lost its checks, so the score must tell too.
    only_loading_failed = case.trigger_only or (
        grade.score == 1 and all(check.passed for check in grade.checks if check.name != TRIGGER_CHECK)
    )
    relevant = {
        obstacle.cause: obstacle
        for obstacle in reversed(evidence.obstacles)
        if (case.should_trigger is not False if obstacle.cause in AGAINST_LOADING else not only_loading_failed)
    }
    return next((relevant[cause] for cause in in_order(relevant)), None)


def too_many_lost(causes: Sequence[str | None], where: str) -> str | None:
    """`causes` has None for each trial that did not break. A case that the engine can never run is no loss."""
    possible = [cause for cause in causes if cause != "needs_tools"]
    broken = sum(cause is not None for cause in possible)
    return f"{broken} of {count(len(possible), 'trial')} {where} broke" if broken * 5 > len(possible) else None


def _only_figures(record: TrialRecord) -> TrialRecord:
    """What stays is listed, and not what goes, so that a field which is added later starts out hidden."""
    evidence, grade = record.evidence, record.grade
    figures = Evidence(
        id=evidence.id,
        recorded_at=evidence.recorded_at,
        broken=_masked(evidence.broken),
        timed_out=evidence.timed_out,
        declined=evidence.declined and evidence.declined.replace(message=_held_out_message(evidence.declined.cause)),
        usage=evidence.usage,
        seconds=evidence.seconds,
        model=evidence.model,
        loaded=evidence.loaded,
        offered=evidence.offered,
        leak=evidence.leak,
        simulator_usage=evidence.simulator_usage,
        agent_runs=evidence.agent_runs,
        discarded=evidence.discarded,
        obstacles=tuple(Obstacle(cause=each.cause, evidence="", remedy=_SEE_HELD_OUT) for each in evidence.obstacles),
    )
    return TrialRecord(
        trial=record.trial,
        evidence=figures,
        outcome=Grade(status=grade.status, score=grade.score, checks=()) if grade else _masked(record.broken),
        reused_from=record.reused_from,
        judge_usage=record.judge_usage,
    )


def _masked(broken: Broken | None) -> Broken | None:
    if broken is None or broken.cause not in _QUOTING:
        return broken
    return broken.replace(message=_held_out_message(broken.cause))


def _held_out_message(cause: Cause) -> str:
    return f"A held-out case broke ({cause}). The user can see why: skilltrial report --show-holdout"


class _HeldOutCase(CaseRecord, frozen=True):
    """It has lost its checks, so it must be told whether it had any."""

    only_about_triggering: bool

    @property
    def trigger_only(self) -> bool:
        return self.only_about_triggering


def _case_as_shown(case: CaseRecord) -> CaseRecord:
    if not case.holdout:
        return case
    return _HeldOutCase(
        id=case.id,
        title="",
        prompt="",
        task="",
        checks=(),
        holdout=True,
        should_trigger=case.should_trigger,
        only_about_triggering=case.trigger_only,
    )


def mask_ids(text: str, case_ids: Collection[str]) -> str:
    return _mention(case_ids).sub("a held-out case", text) if case_ids else text


def _mention(case_ids: Collection[str]) -> re.Pattern[str]:
    """An id where stored sentences put one: in a list, in quotes or in a path. An id may be an everyday word."""
    ids = "|".join(map(re.escape, sorted(case_ids, key=len, reverse=True)))
    return re.compile(rf'(?:(?<=[:,.] )|(?<=["/]))(?:{ids})(?=[,:"/]|\.(?!\d)| and \d| \(|$)')
