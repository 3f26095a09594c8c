"""Sets each case against the earlier version, and confirms a fall with further pairs. See docs/reference/scores.md.

A case is picked for further pairs because it fell, so its planned trials have no say in the verdict, and the further
pairs have none in any score.
"""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal

from evalcore.records.grade import TrialRecord
from evalcore.records.previous import Fall, RegressionCheck
from evalcore.records.run import RunRecord
from evalcore.records.trial import PREVIOUS, Trial
from evalcore.store.results import CaseResults, Results

ARMS = (PREVIOUS, "with_skill")
# A fall is confirmed once today's version has lost this many more pairs than it has won.
LEAD_TO_CONFIRM = 4
MOST_PAIRS = 6
# With those that are dropped because a trial broke.
MOST_TRIED_PAIRS = 8
_PAIRS_TO_DISMISS = 2
_SLACK = 1e-9
_SUSPICIOUS_FALL = 0.3
_CHANGED_PASS_RATE = 0.5
_Ids = tuple[str, ...]


def fixed_improved_and_broken(results: CaseResults, check: RegressionCheck | None) -> tuple[_Ids, _Ids, _Ids]:
    """The cases whose share of passes rose, or fell, by a half or more. Further pairs have the last word.

    One that rose is fixed only if it now passes every trial.
    """
    if results.run.leak:
        return (), (), ()
    verdicts = {fall.case_id: fall.verdict for fall in check.falls} if check else {}
    fixed, improved, broken = list[str](), list[str](), list[str]()
    for case in results.cases:
        before, after = (_graded(results.cell(case.id, arm)) for arm in ARMS)
        change = _pass_rate(after) - _pass_rate(before) if before and after else 0
        verdict = verdicts.get(case.id, "undecided")
        if verdict == "confirmed" or (verdict == "undecided" and change <= _SLACK - _CHANGED_PASS_RATE):
            broken.append(case.id)
        elif change >= _CHANGED_PASS_RATE - _SLACK:
            (fixed if _pass_rate(after) == 1 else improved).append(case.id)
    return tuple(fixed), tuple(improved), tuple(broken)


def regression_check(results: Results) -> RegressionCheck | None:
    if not results.run.fail_on_regression or results.run.state == "planned":
        return None
    falls = [_fall(results, case_id) for case_id in _suspects(results.overall)]
    shown = (fall.replace(case_id=None) if fall.case_id in results.hidden_ids else fall for fall in falls)
    # With the skill installed outside the trials, both arms may have had the same one.
    compared = not (results.run.leak and PREVIOUS in results.run.arms)
    return RegressionCheck(
        passed=compared and all(fall.verdict == "not_confirmed" for fall in falls), falls=tuple(shown)
    )


def confirming_round(results: Results) -> list[Trial]:
    """One more pair for each case whose fall is still open. The two versions take turns to go first."""
    run, trials = results.run, []
    for case_id in _suspects(results.overall):
        if "skill_not_offered" in _causes(results.overall.cell(case_id, "with_skill")):
            # Every further trial would break in the same way.
            continue
        own = [trial for trial in run.trials if trial.case_id == case_id and trial.arm in ARMS]
        repeat = max(trial.repeat for trial in own) + 1
        if _fall(results, case_id).verdict == "undecided" and repeat <= run.repeats + MOST_TRIED_PAIRS:
            by_arm = {trial.arm: trial for trial in own}
            trials += [by_arm[arm].replace(repeat=repeat, confirming=True) for arm in ARMS[:: 1 if repeat % 2 else -1]]
    return trials


def most_further_runs(run: RunRecord) -> int:
    return len(ARMS) * MOST_TRIED_PAIRS * len(run.cases) - sum(trial.confirming for trial in run.trials)


def runs_to_decide(run: RunRecord, check: RegressionCheck) -> int:
    """For the same run from its start, if each case that is still open does worse in every further pair."""
    pairs = 0
    for fall in check.falls:
        pairs += fall.pairs + (LEAD_TO_CONFIRM - fall.worse + fall.better if fall.verdict == "undecided" else 0)
    return sum(not trial.confirming for trial in run.trials) + len(ARMS) * pairs


def _suspects(results: CaseResults) -> Iterator[str]:
    """The cases that fell, and those that could not be compared because all of a version's trials broke."""
    if PREVIOUS not in results.run.arms or results.run.leak:
        return
    for case in results.cases:
        cells = [results.cell(case.id, arm) for arm in ARMS]
        before, after = map(_graded, cells)
        if before and after:
            if fmean(_gain(old, new) for old in before for new in after) <= _SLACK - _SUSPICIOUS_FALL:
                yield case.id
        # Nothing can fall from a version that the agent will not even load.
        elif _causes(cells[0]) - {"needs_tools", "skill_not_offered"} or _causes(cells[1]) - {"needs_tools"}:
            yield case.id


def _causes(records: Sequence[TrialRecord]) -> set[str]:
    return {record.broken.cause for record in records if record.broken}


def _fall(results: CaseResults, case_id: str) -> Fall:
    further = _graded([each for each in results.confirming if each.trial.case_id == case_id])
    before, after = ({each.trial.repeat: each for each in further if each.trial.arm == arm} for arm in ARMS)
    gains = [_gain(before[repeat], after[repeat]) for repeat in before.keys() & after.keys()]
    worse, better = sum(gain < -_SLACK for gain in gains), sum(gain > _SLACK for gain in gains)
    return Fall(
        case_id=case_id, verdict=verdict_after(len(gains), worse - better), pairs=len(gains), worse=worse, better=better
    )


def verdict_after(pairs: int, lead: int) -> Literal["confirmed", "not_confirmed", "undecided"]:
    """`lead` is how many more of these pairs today's version has lost than won."""
    if lead >= LEAD_TO_CONFIRM:
        return "confirmed"
    out_of_reach = lead + MOST_PAIRS - pairs < LEAD_TO_CONFIRM
    return "not_confirmed" if out_of_reach or (pairs >= _PAIRS_TO_DISMISS and lead <= 0) else "undecided"


def _gain(old: TrialRecord, new: TrialRecord) -> float:
    """From -1 to 1. As in the gate, a quarter of the score weighs as much as a change between PASS and FAIL."""
    if old.status != new.status:
        return 1 if new.status == "PASS" else -1
    return max(-1, min(1, 4 * ((new.score or 0) - (old.score or 0))))


def _graded(records: Sequence[TrialRecord]) -> list[TrialRecord]:
    return [record for record in records if record.status in ("PASS", "FAIL")]


def _pass_rate(records: Sequence[TrialRecord]) -> float:
    return fmean(record.status == "PASS" for record in records)
