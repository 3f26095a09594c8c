"""Decides whether an edit is better, by betting on fresh pairs of runs. docs/gate.md has the rules."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from evalcore.records.obstacle import ObstacleCause, in_order
from evalcore.records.patch import Verdict

_OPENS_AT = 0.3
_HARM_THRESHOLD = 20
_TOLERANCE = 1e-9


class Outcome(NamedTuple):
    passed: bool
    score: float
    timed_out: bool = False
    obstacle: ObstacleCause | None = None


_PASS = Outcome(True, 1.0)

# By case. A run that broke has no entry.
Outcomes = Mapping[str, Outcome]


@dataclass(frozen=True)
class Step:
    """The cases on which to run the skill as it is, and the edited one."""

    kind: Literal["screen", "round", "sweep"]
    incumbent: Sequence[str]
    candidate: Sequence[str]

    @property
    def runs(self) -> int:
        return len(self.incumbent) + len(self.candidate)


def usual_budget(cases: int) -> int:
    return max(60, 10 * cases)


def win(incumbent: Outcome, candidate: Outcome) -> float:
    if incumbent.passed != candidate.passed:
        return 1.0 if candidate.passed else -1.0
    return max(-1.0, min(1.0, 4 * (candidate.score - incumbent.score)))


def _direction(incumbent: Sequence[Outcome], candidate: Sequence[Outcome]) -> int:
    gain = fmean(win(before, after) for before in incumbent for after in candidate)
    return (gain >= _OPENS_AT - _TOLERANCE) - (gain <= _TOLERANCE - _OPENS_AT)


class Gate:
    """`cached` has every case, with the incumbent's earlier runs. `attempt` counts edits since the last one kept.

    A case in `veto_only` opens only downwards. Carry out each of `steps`, and `record` it before taking the next.
    """

    def __init__(
        self, cached: Mapping[str, Sequence[Outcome]], attempt: int, budget: int, veto_only: Collection[str] = ()
    ) -> None:
        self._incumbent = {case: list(outcomes) for case, outcomes in cached.items()}
        self._candidate: dict[str, list[Outcome]] = {case: [] for case in cached}
        self._wins = dict.fromkeys(cached, 0.0)
        self._veto_only = veto_only
        self.threshold = 20 * attempt * (attempt + 1)
        self.budget = budget
        self.up = self.down = 1.0
        self.runs = self.bets = 0
        self._dropped: list[str] = []
        self.finished = False

    def steps(self) -> Iterator[Step]:
        for step in self._wanted_steps():
            if self.runs + step.runs > self.budget:
                return
            yield step
        self.finished = True

    @property
    def screen(self) -> Step:
        return Step("screen", [case for case, runs in self._incumbent.items() if not runs], list(self._incumbent))

    def record(self, step: Step, incumbent: Outcomes, candidate: Outcomes) -> None:
        self.runs += step.runs
        self._dropped = []
        for case in step.candidate:
            before, after = incumbent.get(case), candidate.get(case)
            if step.kind != "screen" and not (before and after):
                self._dropped.append(case)
                continue
            if step.kind == "round" and before and after:
                self._bet(case, win(before, after))
            if before:
                self._incumbent[case].append(before)
                self._wins[case] += sum(win(before, each) for each in self._candidate[case])
            if after:
                self._candidate[case].append(after)
                self._wins[case] += sum(win(each, after) for each in self._incumbent[case])

    @property
    def is_capped(self) -> bool:
        return self.budget < usual_budget(len(self._wins))

    @property
    def gain_shown(self) -> bool:
        return self.up >= self.threshold - _TOLERANCE

    @property
    def harm_shown(self) -> bool:
        return self.down >= _HARM_THRESHOLD - _TOLERANCE

    @property
    def rising(self) -> list[str]:
        return [case for case in self._wins if self._gain(case) >= _OPENS_AT - _TOLERANCE]

    @property
    def falling(self) -> list[str]:
        return [case for case in self._wins if self._gain(case) <= _TOLERANCE - _OPENS_AT]

    @property
    def uncompared(self) -> list[str]:
        return [case for case in self._wins if not (self._incumbent[case] and self._candidate[case])]

    @property
    def time_limited(self) -> list[str]:
        """The cases in which one side never finished, or that would have moved otherwise had timeouts passed."""
        return self._resting_on(lambda run: run.timed_out)

    @property
    def obstructed(self) -> dict[str, ObstacleCause]:
        """The same for causes in the surroundings, with each case's first."""
        return {
            case: in_order(run.obstacle for run in (*self._incumbent[case], *self._candidate[case]))[0]
            for case in self._resting_on(lambda run: run.obstacle is not None)
        }

    def _resting_on(self, doubtful: Callable[[Outcome], bool]) -> list[str]:
        found = []
        for case in self._wins:
            sides = self._incumbent[case], self._candidate[case]
            if all(sides) and any(doubtful(run) for side in sides for run in side):
                befores, afters = ([side, [_PASS if doubtful(run) else run for run in side]] for side in sides)
                moves = {_direction(before, after) for before in befores for after in afters}
                if len(moves) > 1 or any(all(map(doubtful, side)) for side in sides):
                    found.append(case)
        return found

    @property
    def verdict(self) -> Verdict:
        if self.harm_shown:
            return "worse" if not self.gain_shown and self._net() < -_TOLERANCE else "trade_off"
        if self.uncompared and self.runs:
            return "unverified"
        if not self.finished:
            return "unfinished"
        return "better" if self.gain_shown and self._net() > _TOLERANCE else "no_clear_difference"

    def _wanted_steps(self) -> Iterator[Step]:
        yield self.screen
        yield from self._rounds()
        if self.gain_shown and not self.harm_shown:
            unswept = list(self._wins)
            while unswept:
                yield Step("sweep", unswept, unswept)
                # An outage must not spare the edit this second look. A case that never ran soundly decides already.
                unswept = [case for case in self._dropped if case not in self.uncompared]
            yield from self._rounds()

    def _rounds(self) -> Iterator[Step]:
        while True:
            upwards = [] if self.gain_shown else [case for case in self.rising if case not in self._veto_only]
            opened = upwards + ([] if self.harm_shown else self.falling)
            if not opened:
                return
            yield Step("round", opened, opened)

    def _gain(self, case: str) -> float:
        pairs = len(self._incumbent[case]) * len(self._candidate[case])
        return self._wins[case] / pairs if pairs else 0.0

    def _bet(self, case: str, won: float) -> None:
        gain, runs = self._gain(case), len(self._candidate[case])
        self.bets += 1
        factor = 1 + gain * runs / (runs + 1) * won
        if gain > 0:
            self.up *= factor
        else:
            self.down *= factor

    def _net(self) -> float:
        """The lift over all runs. What a case that may only veto has gained does not count."""
        differences = []
        for case in self._wins.keys() - self.uncompared:
            before, after = ([run.score for run in arm[case]] for arm in (self._incumbent, self._candidate))
            difference = fmean(after) - fmean(before)
            differences.append(min(difference, 0.0) if case in self._veto_only else difference)
        return fmean(differences) if differences else 0.0
