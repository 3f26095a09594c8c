"""How often an ablation's verdicts are right, on made-up trials. docs/reference/editing.md quotes these figures."""

import random
from collections import Counter

import pytest

from evalcore.patch.ablation import MOST_REPEATS, WHOLE, Ablation
from evalcore.records.evidence import Evidence
from evalcore.records.grade import Grade, TrialRecord
from evalcore.records.run import CaseRecord
from evalcore.records.trial import Trial

CASES = [CaseRecord(id=name, title="", prompt="", task="", checks=()) for name in "abcde"]
GRADES = [Grade(status="FAIL", score=0, checks=()), Grade(status="PASS", score=1, checks=())]
EVIDENCE = Evidence.model_construct()
ABLATIONS = 1000


def verdict_of(chance, middle_case_without, rng):
    ablation, repeats, graded = Ablation(CASES, ["cut"], at_once=1), Counter(), []
    largest = ablation.largest_runs()
    while cells := ablation.choose_round(graded):
        repeats.update(cells)
        graded = [
            TrialRecord.model_construct(
                trial=Trial(case_id=case, arm=arm, repeat=repeats[case, arm], spec=""),
                evidence=EVIDENCE,
                outcome=GRADES[rng.random() < (middle_case_without if case == "c" and arm != WHOLE else chance)],
            )
            for case, arm in cells
        ]
    assert repeats.total() <= largest and max(repeats.values()) <= MOST_REPEATS
    return ablation.test_of("cut").verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chance", "without", "needed", "not_needed"),
    [(0.95, 0.95, 0, 100), (0.5, 0.5, 1, 84), (0.95, 0.05, 92, 7), (1, 0.6, 21, 75)],
)
def test_percent_of_each_verdict(chance, without, needed, not_needed):
    rng = random.Random(1)
    found = Counter(verdict_of(chance, without, rng) for _ in range(ABLATIONS))
    percents = [100 * found[verdict] / ABLATIONS for verdict in ("needed", "not_needed_by_cases")]
    assert percents == pytest.approx([needed, not_needed], abs=1)
