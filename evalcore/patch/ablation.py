"""Decides which sections of a skill its cases need, and which trials that takes. See docs/reference/editing.md.

All of it follows from the trials on record, so a resumed ablation needs no state of its own. The sections share the
whole skill's trials. Each section's test stays valid, since it chooses a bet before it looks at that bet's pair.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from evalcore.patch.gate import Guard
from evalcore.patch.gate_run import outcome_of
from evalcore.patch.rule import FAIL, PASS, Outcome, Step
from evalcore.records.ablation import SectionVerdict
from evalcore.records.grade import TrialRecord
from evalcore.records.run import CaseRecord

WHOLE = "with_skill"
# One unlucky trial must not take a case out, and with it the only use of a section.
_CHANCES_TO_PASS = 2
_MOST_BROKEN = 2
_MOST_PAIRS = 15
MOST_REPEATS = _CHANCES_TO_PASS + _MOST_PAIRS + _MOST_BROKEN

# A case and an arm.
Cell = tuple[str, str]


class SectionGuard(Guard):
    """The gate's guard, taken a case at a time, so that it can stop at the first case that needs the section."""

    @property
    def first_step(self) -> Step:
        return Step([], [])

    def _later_steps(self) -> Iterator[Step]:
        pairs = 0
        for case in self.candidate:
            yield Step([], [case])
            for bet in self._bets_downwards():
                if (pairs := pairs + 1) > _MOST_PAIRS:
                    return
                yield bet
            if self.harm_shown:
                return


@dataclass(frozen=True)
class SectionTest:
    """Where one section stands. It waits for the trials in `wanted`, and `lost` has the cases that kept breaking."""

    guard: SectionGuard
    wanted: Sequence[Cell]
    lost: Sequence[str]

    @property
    def never_passed(self) -> list[str]:
        """A fall also stops showing when the whole skill fails as well, which does not clear the section."""
        return [case for case, runs in self.guard.candidate.items() if not any(run.passed for run in runs)]

    @property
    def verdict(self) -> SectionVerdict:
        if self.guard.harm_shown:
            return "needed"
        in_doubt = self.wanted or self.lost or self.guard.falling or self.never_passed or not self.guard.candidate
        return "undecided" if in_doubt else "not_needed_by_cases"


class Ablation:
    """`arms` has one arm for each section. Both they and the `cases` are in the order in which they are tried."""

    def __init__(self, cases: Iterable[CaseRecord], arms: Sequence[str], at_once: int) -> None:
        self.cases: Mapping[str, CaseRecord] = {case.id: case for case in cases}
        self._arms, self._at_once = arms, at_once
        self._trials: dict[Cell, dict[int, Outcome | None]] = defaultdict(dict)

    def record(self, records: Iterable[TrialRecord]) -> None:
        for each in records:
            if each.outcome and (case := self.cases.get(each.trial.case_id)):
                self._trials[case.id, each.trial.arm][each.trial.repeat] = outcome_of(each.outcome, each.evidence, case)

    def choose_round(self, records: Sequence[TrialRecord]) -> list[Cell]:
        """Only as many sections are open as trials run at a time, so that a limit leaves some of them decided."""
        self.record(records)
        if unsettled := self.unsettled:
            return [(case, WHOLE) for case in unsettled]
        wanted: dict[Cell, None] = {}
        for arm in self._arms:
            if len(wanted) < self._at_once:
                wanted |= dict.fromkeys(self.test_of(arm).wanted)
        return list(wanted)

    @property
    def passing(self) -> dict[str, list[Outcome]]:
        """The cases that pass with the whole skill, each with its runs up to the first pass. No bet is on those."""
        found = {}
        for case in self.cases:
            runs = self._graded((case, WHOLE))[:_CHANCES_TO_PASS]
            if passes := [index for index, run in enumerate(runs) if run.passed]:
                found[case] = runs[: passes[0] + 1]
        return found

    @property
    def failing(self) -> list[str]:
        passing = self.passing
        others = (case for case in self.cases if case not in passing)
        return [case for case in others if len(self._graded((case, WHOLE))) >= _CHANCES_TO_PASS]

    @property
    def unknown(self) -> list[str]:
        """The cases of which it is not known whether they pass with the whole skill."""
        known = {*self.passing, *self.failing}
        return [case for case in self.cases if case not in known]

    @property
    def unsettled(self) -> list[str]:
        return [case for case in self.unknown if not self._keeps_breaking((case, WHOLE))]

    def test_of(self, arm: str) -> SectionTest:
        """Plays the trials on record to the guard, as far as they reach."""
        passing, unsettled = self.passing, self.unsettled
        guard, lost = SectionGuard(passing), [case for case in self.unknown if case not in unsettled]
        unused = {(case, arm): self._graded((case, arm)) for case in passing}
        unused |= {(case, WHOLE): self._graded((case, WHOLE))[len(runs) :] for case, runs in passing.items()}
        for step in guard.steps():
            [case] = step.candidate
            cells = [(case, WHOLE), (case, arm)] if step.incumbent else [(case, arm)]
            missing = [cell for cell in cells if not unused[cell]]
            if any(map(self._keeps_breaking, missing)):
                lost += [] if case in lost else [case]
                guard.record(step, [None] * len(step.incumbent), [None])
            elif missing:
                return SectionTest(guard, missing, lost)
            else:
                *whole, without = (unused[cell].pop(0) for cell in cells)
                guard.record(step, whole, [without])
        return SectionTest(guard, [(case, WHOLE) for case in unsettled], lost)

    def first_looks(self) -> list[int]:
        """For each section that is still open, how many cases have yet to be run without it."""
        cases = [*self.passing, *self.unsettled]
        still_open = (arm for arm in self._arms if self.test_of(arm).wanted)
        return [sum(not self._graded((case, arm)) for case in cases) for arm in still_open]

    def largest_runs(self) -> int:
        """If every case is flaky, and trials break wherever they may."""
        cases, sections = len(self.cases), len(self.first_looks())
        whole = cases * (_CHANCES_TO_PASS + _MOST_BROKEN) + min(cases, sections) * _MOST_PAIRS
        return whole + sections * (cases * (1 + _MOST_BROKEN) + _MOST_PAIRS) if sections else 0

    def _graded(self, cell: Cell) -> list[Outcome]:
        trials = self._trials[cell]
        return [outcome for repeat in sorted(trials) if (outcome := trials[repeat])]

    def _keeps_breaking(self, cell: Cell) -> bool:
        return sum(outcome is None for outcome in self._trials[cell].values()) >= _MOST_BROKEN


def pairs_to_confirm_a_fall() -> int:
    """After the first look, for a case that always passes with the section and never without."""
    guard = SectionGuard({"case": [PASS]})
    for step in guard.steps():
        guard.record(step, [PASS] * len(step.incumbent), [FAIL])
    return len(guard.candidate["case"]) - 1
