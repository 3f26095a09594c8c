"""A run's answer in plain words."""

from collections.abc import Mapping

from evalcore.records.summary import ArmSummary, Holdout, Lift
from evalcore.records.trial import Arm
from evalcore.runs.triggering import in_words, triggering
from evalcore.store.results import Results
from evalcore.wording import count


def conclude(
    results: Results,
    arms: Mapping[str, ArmSummary],
    lift: Lift | None,
    over_sentence: Lift | None,
    holdout: Holdout | None,
) -> str:
    if results.run.state == "planned":
        return "Nothing was run."
    if results.run.kind == "gate":
        return f"These trials tried {results.run.edit_id}. They were chosen on the way, so they give no lift."
    if holdout and not results.run.cases:
        return _held_out(holdout)
    tested = arms["with_skill"]
    graded = tested.passed + tested.failed
    with_what = "With the skill" if results.run.skill_digest else "With no skill installed"
    sentences = [
        f"{with_what}, {tested.passed} of {count(graded, 'graded trial')} passed."
        if graded
        else f"{with_what}, no trial was graded."
    ]
    if found := triggering(results):
        sentences.append(in_words(found))
    comparable = not all(case.trigger_only for case in results.run.cases)
    if comparable and "without_skill" in arms:
        sentences.append(against_no_skill(results, lift))
    if comparable and "one_sentence" in arms:
        verdicts = (
            "It beats its one sentence",
            "Its one sentence does better",
            "No clear difference from one sentence",
        )
        sentences.append(_compare(results, "one_sentence", over_sentence, verdicts))
    if comparable and len(arms) == 1 and results.run.skill_digest and graded:
        sentences.append("To learn whether that beats having no skill, add --baseline.")
    return " ".join([*sentences, *([_held_out(holdout)] if holdout else [])])


def against_no_skill(results: Results, lift: Lift | None) -> str:
    verdicts = ("The skill helps", "The skill does harm", "No clear difference from having no skill")
    return _compare(results, "without_skill", lift, verdicts)


def _held_out(holdout: Holdout) -> str:
    tested = holdout.arms["with_skill"]
    score = "" if tested.score is None else f", score {tested.score:.2f}"
    lift = f", lift {figures(holdout.lift)}" if holdout.lift else ""
    broke = f", {tested.errors} broke" if tested.errors else ""
    passed = f"{tested.passed} of {count(tested.passed + tested.failed, 'trial')} passed with the skill"
    return f"In {count(holdout.cases, 'held-out case')}, counted apart: {passed}{broke}{score}{lift}."


def figures(lift: Lift) -> str:
    return f"{lift.value:+.2f}, 95% interval {lift.low:+.2f} to {lift.high:+.2f}"


def _compare(results: Results, control: Arm, lift: Lift | None, verdicts: tuple[str, str, str]) -> str:
    if leak := results.leak(control):
        return f"The lift over {control} is withheld, because the skill could reach that arm: {leak}."
    if lost := results.lost(control):
        return f"The lift over {control} is withheld, because {lost}, which is over a fifth."
    if lift is None:
        return f"There is no lift over {control}, because no case was graded in both arms."
    better, worse, unclear = verdicts
    verdict = better if lift.low > 0 else worse if lift.high < 0 else unclear
    return f"{verdict}: lift {figures(lift)}, over {count(lift.cases, 'case')}."
