"""Decides whether an edit is better or worse, by betting on fresh pairs of runs. See docs/reference/editing.md."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from evalcore.patch.rule import TOLERANCE, Outcome, Outcomes, Rule, Step, direction, mean_score
from evalcore.records.patch import Verdict
from evalcore.wording import listing

_UP, _DOWN = 1, -1
_HARM_THRESHOLD = 20
_GIVES_UP_BELOW = 0.1


def usual_budget(cases: int) -> int:
    return max(60, 10 * cases)


def _value(run: Outcome) -> float:
    return run.score + run.passed


class _Odds(NamedTuple):
    """How likely a run of each version is to lie above `cut`, going by a case's runs so far."""

    cut: float
    before: float
    after: float

    @classmethod
    def of(cls, incumbent: Sequence[Outcome], candidate: Sequence[Outcome]) -> "_Odds":
        sides = [[_value(run) for run in side] for side in (incumbent, candidate)]
        cut = fmean([fmean(side) for side in sides])
        return cls(cut, *((sum(value > cut for value in side) + 0.5) / (len(side) + 1) for side in sides))

    @property
    def rise(self) -> float:
        return self.after - self.before

    def factor(self, before: Outcome, after: Outcome) -> float:
        """The likelihood ratio of a fresh pair. If both versions are alike, it averages 1 at most."""
        pooled, factor = (self.before + self.after) / 2, 1.0
        for chance, run in ((self.before, before), (self.after, after)):
            factor *= chance / pooled if _value(run) > self.cut else (1 - chance) / (1 - pooled)
        return factor


@dataclass(frozen=True)
class _Bet(Step):
    """A fresh pair on one case, with odds that were fixed before it ran."""

    way: int
    odds: _Odds


class Guard(Rule):
    """Looks at each case once, and bets on those that seem to have fallen until a fall is shown or none is left."""

    def __init__(self, cached: Mapping[str, Sequence[Outcome]], max_runs: int | None = None) -> None:
        super().__init__(cached, usual_budget(len(cached)), max_runs)
        self._stakes = {_UP: 1.0, _DOWN: 1.0}
        self._directions = dict.fromkeys(cached, 0)
        self._bet_on: set[str] = set()

    @property
    def first_step(self) -> Step:
        return self._missing_runs(self.candidate)

    def _later_steps(self) -> Iterator[Step]:
        return self._bets_downwards()

    def record(self, step: Step, incumbent: Outcomes, candidate: Outcomes) -> None:
        if isinstance(step, _Bet):
            (before,), (after,) = incumbent, candidate
            if not (before and after):
                incumbent = candidate = [None]
            elif step.way * step.odds.rise > 0:
                self._stakes[step.way] *= step.odds.factor(before, after)
                self._bet_on.update(step.candidate)
        super().record(step, incumbent, candidate)
        for case in {*step.incumbent, *step.candidate}:
            self._directions[case] = direction(self.incumbent[case], self.candidate[case])

    @property
    def has_bet(self) -> bool:
        return bool(self._bet_on)

    @property
    def harm_shown(self) -> bool:
        return self._stakes[_DOWN] >= _HARM_THRESHOLD - TOLERANCE

    @property
    def rising(self) -> list[str]:
        return [case for case, way in self._directions.items() if way == _UP]

    @property
    def falling(self) -> list[str]:
        return [case for case, way in self._directions.items() if way == _DOWN]

    @property
    def broken(self) -> Sequence[str]:
        return self.falling if self.harm_shown else ()

    @property
    def verdict(self) -> Verdict:
        if self.harm_shown:
            return "worse"
        if self.uncompared:
            return "unverified"
        return "no_clear_difference" if self.finished else "unfinished"

    def findings(self, agent_runs: int) -> list[str]:
        # Betting ends with the first proof, so other cases may have moved in one run only, and by chance.
        fixed, broken = ([case for case in moved if case in self._bet_on] for moved in (self.fixed, self.broken))
        breaks = listing(broken) or "cases that passed"
        sentences = [
            {
                "better": f"The edit is better: it improves {listing(fixed) or 'some cases'}, "
                "and no case was seen to break.",
                "worse": f"The edit is worse: it breaks {breaks}.",
                "trade_off": f"The edit is a trade-off: it breaks {breaks}, "
                f"and {f'improves {listing(fixed)}' if fixed else 'seems to improve others'}.",
                "no_clear_difference": self._without_a_difference(),
                "unfinished": self.no_verdict(agent_runs),
                "unverified": f"The edit is unverified: {listing(self.uncompared)} was not graded on both versions.",
            }[self.verdict]
        ]
        for way, moved, shown in (("better", self.rising, fixed), ("worse", self.falling, broken)):
            if unconfirmed := [case for case in moved if case not in shown]:
                sentences.append(f"It looked {way} in {listing(unconfirmed)}, but that may be chance.")
        if self.finished and (others := len(self.not_run)):
            cases = "The other case was" if others == 1 else f"The other {others} cases were"
            sentences.append(f"{cases} not run, so nothing is known of what the edit does there.")
        return sentences

    def _without_a_difference(self) -> str:
        once = sum(len(runs) == 1 for runs in self.candidate.values())
        which = "each case" if once == len(self.candidate) else f"{once} of the {len(self.candidate)} cases"
        extent = f" The edit ran only once on {which}, so a case that now fails some of the time may have passed."
        return f"No case was seen to break.{extent if once else ''} This did not test whether the edit helps."

    def _missing_runs(self, cases: Collection[str]) -> Step:
        return Step(*([case for case in cases if not side[case]] for side in (self.incumbent, self.candidate)))

    def _bets_downwards(self) -> Iterator[Step]:
        while self.falling and not self.harm_shown:
            yield self._best_bet(self.falling, _DOWN)

    def _best_bet(self, cases: Sequence[str], way: int) -> _Bet:
        odds = {case: _Odds.of(self.incumbent[case], self.candidate[case]) for case in cases}
        case = max(odds, key=lambda each: round(way * odds[each].rise, 9))
        return _Bet([case], [case], way, odds[case])


class Gate(Guard):
    """Proves a gain first, and only then pays for guarding the other cases.

    `attempt` counts edits since the last one kept. `targets` are the cases that the edit is meant to fix, and a case
    in `veto_only` can count only against it.
    """

    def __init__(
        self,
        cached: Mapping[str, Sequence[Outcome]],
        attempt: int = 1,
        max_runs: int | None = None,
        veto_only: Collection[str] = (),
        targets: Collection[str] = (),
    ) -> None:
        super().__init__(cached, max_runs)
        self._veto_only = veto_only
        self._targets = [case for case in cached if case in targets]
        self.threshold = 20 * attempt * (attempt + 1)

    @property
    def first_step(self) -> Step:
        return self._missing_runs(self._targets or self.candidate)

    def _later_steps(self) -> Iterator[Step]:
        if self._targets and not self._open_upwards:
            yield Step(self._missing_runs(self._targets).incumbent, self._targets)
        while self._open_upwards and self.up >= _GIVES_UP_BELOW and not self.gain_shown:
            yield self._best_bet(self._open_upwards, _UP)
        if self._targets and not self.gain_shown:
            return
        yield self._missing_runs(self.candidate)
        yield from self._bets_downwards()
        if self.gain_shown and not self.harm_shown:
            yield from self._second_look()
            yield from self._bets_downwards()

    @property
    def up(self) -> float:
        return self._stakes[_UP]

    @property
    def gain_shown(self) -> bool:
        return self.up >= self.threshold - TOLERANCE

    @property
    def fixed(self) -> Sequence[str]:
        return self.rising if self.gain_shown or self.verdict == "trade_off" else ()

    @property
    def verdict(self) -> Verdict:
        verdict = super().verdict
        if verdict == "worse" and (self.gain_shown or self._net() >= -TOLERANCE):
            return "trade_off"
        if verdict == "no_clear_difference" and self.gain_shown and self._net() > TOLERANCE:
            return "better"
        return verdict

    def _without_a_difference(self) -> str:
        if self.gain_shown:
            return "The edit improves some cases, but the mean score over all cases did not rise."
        return f"The edit makes no clear difference{f' in {listing(self._targets)}' if self._targets else ''}."

    @property
    def _open_upwards(self) -> list[str]:
        return [case for case in self.rising if case not in self._veto_only]

    def _second_look(self) -> Iterator[Step]:
        """One lucky run of the edit, or one unlucky run of the skill as it is, can hide a broken case."""
        # A case whose only run broke gets one more chance here.
        yield self._missing_runs(self.candidate)
        once = [case for case, runs in self.candidate.items() if len(runs) == 1 and self.incumbent[case]]
        passing = [case for case in once if mean_score(self.incumbent[case]) >= 0.5]
        failing = [case for case in once if case not in passing and not self.candidate[case][0].passed]
        # An outage must not spare the edit this look, so a run that broke is made again.
        while (
            step := Step(
                [case for case in failing if len(self.incumbent[case]) == 1],
                [case for case in passing if len(self.candidate[case]) == 1],
            )
        ).runs:
            yield step

    def _net(self) -> float:
        """The lift over all runs. What a case that may only veto has gained does not count."""
        differences = []
        for case in filter(self.is_compared, self.candidate):
            difference = mean_score(self.candidate[case]) - mean_score(self.incumbent[case])
            differences.append(min(difference, 0.0) if case in self._veto_only else difference)
        return fmean(differences) if differences else 0.0
