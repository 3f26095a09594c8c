from pathlib import Path

import pytest

from evalcore.records.evidence import Usage
from evalcore.records.review import Deduction, Dimensions, Figures
from evalcore.records.summary import Lift
from evalcore.review import formulas
from evalcore.review.assessment import missed_in_words, points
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
    assert [points(value) for value in (21.96, 22, 5 * 0.7, 5 * (0.7 - 0.5))] == ["21.9", "22.0", "3.5", "1.0"]


@pytest.mark.parametrize(("lift", "shown"), [(5 / 12, "+0.42"), (-5 / 6, "-0.83"), (0.999, "+0.99")])
def test_a_missed_lift_is_shown_like_any_lift(lift, shown):
    figures = Figures(dimensions=Dimensions(), missed=("lift",), lift=Lift(value=lift, low=-5, high=5, cases=3))
    assert missed_in_words(figures) == [f"a lift of 1 (it has {shown})"]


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
