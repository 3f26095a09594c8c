from pathlib import Path

import pytest

from evalcore.records.evidence import Usage
from evalcore.records.review import Deduction, Dimensions, Figures
from evalcore.records.summary import Lift
from evalcore.review import formulas
from evalcore.review.assessment import points, reasons, sentence_does_as_well
from evalcore.review.compose import figures_of
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder
from tests.support.shell_engine import GREET
from tests.support.suites import case, make_skill


@pytest.mark.parametrize(
    ("total", "quality", "lift", "verdict", "missed"),
    [
        (22, 3.5, 1, "recommended", ""),
        (21.999, 3.5, 1, "situational", "total"),
        (22, 3.499, 1, "situational", "quality"),
        (22, 3.5, 0.999, "situational", "lift"),
        (24, 4.5, 0.6, "situational", "lift"),
        (22, 5 * 0.7, 5 * (0.7 - 0.5), "recommended", ""),
        (14, 2.5, -0.999, "situational", "total quality lift"),
        (13.999, 3.5, 1, "not_recommended", "total"),
        (22, 2.499, 1, "not_recommended", "quality"),
        (22, 3.5, -1, "not_recommended", "lift"),
        (22, 3.5, 5 * (0.5 - 0.7), "not_recommended", "lift"),
    ],
)
def test_each_boundary_of_the_verdict(total, quality, lift, verdict, missed):
    assert formulas.decide(total, quality, lift) == (verdict, tuple(missed.split()))


def test_dimensions():
    assert [formulas.lift_points(lift) for lift in (-1, 0.6, 2, 5)] == [0, 1.5, 5, 5]
    assert [formulas.cost_points([ratio]) for ratio in (0, 1.25, 2.5, 5, 9)] == pytest.approx([5, 5, 2.5, 0, 0])
    assert formulas.cost_points([1, 2.5]) == pytest.approx(3.75)
    found = [Deduction(kind=kind, message="", file="", line=1) for kind in ["not_loaded", *["broken_link"] * 5]]
    assert [formulas.portability_points(found[:number]) for number in (0, 1, 2, 6)] == [5, 2.5, 2, 1]


def test_a_figure_is_never_shown_at_a_boundary_that_it_missed():
    assert [points(value) for value in (21.996, 22, 5 * 0.7, 5 * (0.7 - 0.5))] == ["21.99", "22.00", "3.50", "1.00"]


@pytest.mark.parametrize(
    ("total", "quality", "lift", "said"),
    [
        (25, 4, 5 / 12, "falls short of Recommended because its lift is +0.42 and would need to be 1."),
        (25, 4, 0.999, "its lift is +0.99 and"),
        (25, 4, -0.999, "its lift is -0.99 and"),
        (24.6, 5 / 3, 5 / 3, "reason is that its output quality is 1.67 of 5, which is under 2.5."),
        (13.999, 3, -1, "its total is 13.99, which is under 14, and its lift is -1.00, which is -1 or worse."),
    ],
)
def test_the_reason_names_the_rule_that_decided(total, quality, lift, said):
    verdict, missed = formulas.decide(total, quality, lift)
    dimensions = Dimensions(quality=quality, cost=total - quality)
    found = Lift(value=lift, low=-5, high=5, cases=3)
    (reason,) = reasons(Figures(verdict=verdict, total=total, dimensions=dimensions, missed=missed, lift=found))
    assert said in reason


def test_the_total_is_the_sum_of_what_is_shown_unless_that_would_cross_a_limit():
    thirds = Dimensions(quality=5 / 3, lift=25 / 6, trigger=25 / 6, portability=5, cost=14 / 3, safety=5)
    assert formulas.shown_total(sum(dict(thirds).values()), thirds) == 24.68
    under = Dimensions(quality=3.666, lift=3.666, trigger=4.666, cost=5, safety=5)
    over = Dimensions(quality=3.334, lift=4.334, trigger=4.334, cost=5, safety=5)
    assert (formulas.shown_total(21.998, under), formulas.shown_total(22.002, over)) == (21.99, 22)


@pytest.mark.parametrize(
    ("means", "low", "high", "said"),
    [
        ((5, 0, 5), -2, 2, "did as well as the skill: it scored 5.00, and the skill 5.00. For tasks like these"),
        ((4.5, 0, 4), -2, 2, "did about as well as"),
        ((1, 0, 5), -5, -1, "did better than the skill: it"),
        ((4.17, 0, 5), -2, 1, "did better than the skill, though that may be chance: it scored 5.00"),
        ((2, 2, 2), -2, 2, "Neither did better than the agent alone"),
        ((5, 0, 2.5), -0.1, 4, None),
        ((5, 0, 4.5), 0.1, 1, None),
    ],
)
def test_when_one_sentence_does_as_well(means, low, high, said):
    over = Lift(value=means[0] - means[2], low=low, high=high, cases=3)
    found = sentence_does_as_well(Figures(means=dict(zip(formulas.ARMS, means, strict=True)), lift_over_sentence=over))
    assert said in found if said else found is None


@pytest.mark.parametrize(("word", "verdict"), [("BYE", "not_recommended"), ("AHOY", None)])
def test_an_unknown_cost_withholds_only_a_verdict_that_depends_on_it(tmp_path, run_shell, word, verdict):
    cases = {name: case(f"{GREET} # {name}", expect={"must_contain": [word]}) for name in "abc"}
    summary = run_shell(make_skill(tmp_path, cases), baseline=True, one_sentence="# Greet.")
    known = Results.of(RunFolder.open(Path(summary.dir)))
    cut_off = {"usage": Usage(), "timed_out": True}
    records = [each.model_copy(update={"evidence": each.evidence.model_copy(update=cut_off)}) for each in known.trials]
    figures = figures_of(Results(None, known.run, records), (), "safe")
    assert (figures.verdict, figures.total, figures.missed) == (verdict, None, ("quality", "lift") if verdict else ())
    assert "3 runs ran out of time" in figures.withheld


def test_a_lift_that_open_questions_decided_is_marked(tmp_path, run_shell):
    cases = {name: case(f"[ -e .skills/greeter ] && echo 'Which one?' || echo AHOY # {name}") for name in "abc"}
    summary = run_shell(make_skill(tmp_path, cases), baseline=True, one_sentence="# Greet.")
    figures = figures_of(Results.of(RunFolder.open(Path(summary.dir))), (), "safe")
    assert figures.lift.rests_on_obstacles == ("asked_user",)
