"""The rule behind `if_no_worse`: several runs of every case, more where one sags. See docs/reference/editing.md."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from evalcore.patch.rule import TOLERANCE, Outcome, Outcomes, Rule, Step, mean_score
from evalcore.records.patch import Verdict
from evalcore.wording import listing

_SAGS_BY = 0.2
_LARGEST_MEAN_FALL = 0.05
# A case is broken once it has this many runs on each side, and its mean score is this much lower.
_BROKEN_AT = ((15, _SAGS_BY), (5, 0.8))
# Trials cost money, so a case whose runs keep breaking is given up.
_MOST_ERRORS = 5


class NoWorse(Rule):
    """A cut is not aimed at a failure, so the incumbent's stored runs are no biased sample here, and they count."""

    def __init__(self, cached: Mapping[str, Sequence[Outcome]], max_runs: int | None = None) -> None:
        super().__init__(cached, max(100, 12 * len(cached)), max_runs)
        self.repeats = max(3, math.ceil(25 / max(len(cached), 1)))
        self._errors: Counter[str] = Counter()

    @property
    def first_step(self) -> Step:
        return self._missing_runs()

    def _later_steps(self) -> Iterator[Step]:
        while not (self.broken or self._given_up):
            if (missing := self._missing_runs()).runs:
                yield missing
            elif sagging := self._sagging:
                case = max(sagging, key=self._fall)
                behind = len(self.candidate[case]) + 1 - len(self.incumbent[case])
                yield Step([case] * behind, [case])
            else:
                return

    def record(self, step: Step, incumbent: Outcomes, candidate: Outcomes) -> None:
        super().record(step, incumbent, candidate)
        runs = zip((*step.incumbent, *step.candidate), (*incumbent, *candidate), strict=True)
        self._errors.update(case for case, outcome in runs if outcome is None)

    @property
    def broken(self) -> Sequence[str]:
        return list(filter(self._is_broken, self._sagging))

    @property
    def verdict(self) -> Verdict:
        if self.broken:
            return "worse"
        if self._given_up:
            return "unverified"
        if not self.finished:
            return "unfinished"
        before, after = self._means
        return "worse" if before - after > _LARGEST_MEAN_FALL + TOLERANCE else "no_clear_difference"

    def findings(self, agent_runs: int) -> list[str]:
        if self.broken:
            return [f"The edit is worse: it breaks {listing(self.broken)}."]
        if self._given_up:
            return [f"The edit is unverified: too many runs of {listing(self._given_up)} broke."]
        if not self.finished:
            sagging = [f"It looked worse in {listing(self._sagging)}, but that may be chance."] if self._sagging else []
            return [self.no_verdict(agent_runs), *sagging]
        before, after = self._means
        scores = f"The mean score is {after:.2f} with the edit and {before:.2f} without it"
        lower = [case for case in self.candidate if self._fall(case) > TOLERANCE]
        if self.verdict == "worse":
            return [
                "The edit was not shown to be safe.",
                f"{scores}, and a fall of more than {_LARGEST_MEAN_FALL} is refused.",
                f"It scored lower in {listing(lower)}. No single case was shown to break, so this may be chance:",
                "in simulations with cases that fail now and then, about 15% of harmless cuts were refused.",
            ]
        slipped = [f"It scored a little lower in {listing(lower)}, but that may be chance."] if lower else []
        return [f"The edit was not found to be worse. {scores}.", *slipped, *self._what_could_slip_through()]

    def _what_could_slip_through(self) -> Iterator[str]:
        fewest = min(map(len, self.candidate.values()))
        yield (
            f"Small harm could have gone unseen: if the edit made a case fail {1 - 0.2 ** (1 / fewest):.0%} of the "
            f"time, {fewest} runs would miss that one time in five. "
            f"A fall of up to {_LARGEST_MEAN_FALL} in the mean score is accepted."
        )
        if failing := [case for case, runs in self.incumbent.items() if not any(run.score for run in runs)]:
            yield f"No harm could show in {listing(failing)}, where the skill scored 0 before the edit."

    def _missing_runs(self) -> Step:
        """One run of the skill as it is will do for a case, unless the edit fails it or seems to lower it."""
        incumbent, candidate, sagging = [], [], self._sagging
        for case, runs in self.candidate.items():
            wanted = self.repeats if case in sagging or not all(run.passed for run in runs) else 1
            incumbent += [case] * (wanted - len(self.incumbent[case]))
            candidate += [case] * (self.repeats - len(runs))
        return Step(incumbent, candidate)

    @property
    def _sagging(self) -> list[str]:
        return [case for case in self.candidate if self.is_compared(case) and self._fall(case) >= _SAGS_BY - TOLERANCE]

    @property
    def _given_up(self) -> list[str]:
        """The cases that need more runs, and have had too many break."""
        if not (unlucky := [case for case, errors in self._errors.items() if errors >= _MOST_ERRORS]):
            return []
        missing = self._missing_runs()
        return [case for case in unlucky if case in (*missing.incumbent, *missing.candidate, *self._sagging)]

    def _is_broken(self, case: str) -> bool:
        runs = min(len(self.incumbent[case]), len(self.candidate[case]))
        return any(runs >= enough and self._fall(case) >= fall - TOLERANCE for enough, fall in _BROKEN_AT)

    def _fall(self, case: str) -> float:
        return mean_score(self.incumbent[case]) - mean_score(self.candidate[case])

    @property
    def _means(self) -> tuple[float, float]:
        return fmean(map(mean_score, self.incumbent.values())), fmean(map(mean_score, self.candidate.values()))
