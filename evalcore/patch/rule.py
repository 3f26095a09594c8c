"""What all rules for deciding on an edit share: the runs of both versions, taken step by step within a budget."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from evalcore.records.obstacle import ObstacleCause, in_order
from evalcore.records.patch import Verdict
from evalcore.wording import count

TOLERANCE = 1e-9
_MOVES_AT = 0.3


class Outcome(NamedTuple):
    passed: bool
    score: float
    timed_out: bool = False
    obstacle: ObstacleCause | None = None


PASS, FAIL = Outcome(True, 1.0), Outcome(False, 0.0)

# One for each case that a step names for a side, in the same order. A run that broke is None.
Outcomes = Sequence[Outcome | None]


@dataclass(frozen=True)
class Step:
    """The cases on which to run the skill as it is, and the edited one. A case that is named twice runs twice."""

    incumbent: Sequence[str]
    candidate: Sequence[str]

    @property
    def runs(self) -> int:
        return len(self.incumbent) + len(self.candidate)


def win(incumbent: Outcome, candidate: Outcome) -> float:
    if incumbent.passed != candidate.passed:
        return 1.0 if candidate.passed else -1.0
    return max(-1.0, min(1.0, 4 * (candidate.score - incumbent.score)))


def direction(incumbent: Sequence[Outcome], candidate: Sequence[Outcome]) -> int:
    """1 if a case looks better with the edit, -1 if it looks worse, and otherwise 0."""
    if not (incumbent and candidate):
        return 0
    gain = sum(win(before, after) for before in incumbent for after in candidate) / (len(incumbent) * len(candidate))
    return (gain >= _MOVES_AT - TOLERANCE) - (gain <= TOLERANCE - _MOVES_AT)


def mean_score(runs: Sequence[Outcome]) -> float:
    return fmean([run.score for run in runs])


class Rule(ABC):
    """Chooses which trials come next, and gives the verdict. It starts no agent itself.

    `cached` has every case, with the incumbent's stored runs. The rule spends `usual_budget` agent runs at most, or
    `max_runs` if that is lower. Carry out each of `steps`, and `record` it before taking the next.
    """

    def __init__(self, cached: Mapping[str, Sequence[Outcome]], usual_budget: int, max_runs: int | None = None) -> None:
        self.incumbent = {case: list(outcomes) for case, outcomes in cached.items()}
        self.candidate: dict[str, list[Outcome]] = {case: [] for case in cached}
        self.budget = usual_budget if max_runs is None else min(usual_budget, max_runs)
        self.is_capped = self.budget < usual_budget
        self.runs = 0
        self.finished = False
        self._tried: set[str] = set()

    @property
    @abstractmethod
    def first_step(self) -> Step:
        """What the rule runs before it has seen any grade."""

    @abstractmethod
    def _later_steps(self) -> Iterator[Step]:
        """Each is recorded before the generator goes on. An empty step is skipped."""

    @property
    @abstractmethod
    def verdict(self) -> Verdict: ...

    @property
    @abstractmethod
    def broken(self) -> Sequence[str]:
        """The cases that became worse, once harm is shown."""

    @property
    def fixed(self) -> Sequence[str]:
        """The cases that became better, once a gain is shown."""
        return ()

    @property
    def has_bet(self) -> bool:
        """Whether some of the chance of a false "better" was used."""
        return False

    @abstractmethod
    def findings(self, agent_runs: int) -> list[str]:
        """The verdict and what it rests on, in sentences."""

    def steps(self) -> Iterator[Step]:
        for step in self._wanted_steps():
            if self.runs + step.runs > self.budget:
                return
            if step.runs:
                yield step
        self.finished = True

    def _wanted_steps(self) -> Iterator[Step]:
        yield self.first_step
        yield from self._later_steps()

    def no_verdict(self, agent_runs: int) -> str:
        return f"There was no verdict after {count(agent_runs, 'agent run')}. The limit was {self.budget}."

    def record(self, step: Step, incumbent: Outcomes, candidate: Outcomes) -> None:
        self.runs += step.runs
        self._tried.update(step.candidate)
        for side, cases, outcomes in (
            (self.incumbent, step.incumbent, incumbent),
            (self.candidate, step.candidate, candidate),
        ):
            for case, outcome in zip(cases, outcomes, strict=True):
                if outcome:
                    side[case].append(outcome)

    @property
    def not_run(self) -> list[str]:
        """The cases on which the edit was not tried."""
        return [case for case in self.candidate if case not in self._tried]

    @property
    def uncompared(self) -> list[str]:
        """The cases that were tried, and still lack a graded run on one side."""
        return [case for case in self.candidate if case in self._tried and not self.is_compared(case)]

    def is_compared(self, case: str) -> bool:
        return bool(self.incumbent[case] and self.candidate[case])

    @property
    def time_limited(self) -> list[str]:
        """The cases in which one side never finished, or that would have moved otherwise had timeouts passed."""
        return self._resting_on(lambda run: run.timed_out)

    @property
    def obstructed(self) -> dict[str, ObstacleCause]:
        """The same for causes in the surroundings, with each case's first."""
        return {
            case: in_order(run.obstacle for run in (*self.incumbent[case], *self.candidate[case]))[0]
            for case in self._resting_on(lambda run: run.obstacle is not None)
        }

    def _resting_on(self, doubtful: Callable[[Outcome], bool]) -> list[str]:
        found = []
        for case in self.candidate:
            sides = self.incumbent[case], self.candidate[case]
            if all(sides) and any(doubtful(run) for side in sides for run in side):
                befores, afters = ([side, [PASS if doubtful(run) else run for run in side]] for side in sides)
                moves = {direction(before, after) for before in befores for after in afters}
                if len(moves) > 1 or any(all(map(doubtful, side)) for side in sides):
                    found.append(case)
        return found
