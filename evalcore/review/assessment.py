"""A review in words, composed from its figures."""

from collections.abc import Iterator, Mapping

from evalcore.records.obstacle import HEADINGS
from evalcore.records.review import Criterion, Evaluation, Figures, Review, Subject, Tier, TierRow
from evalcore.records.safety import Permission, Scan
from evalcore.records.summary import Lift
from evalcore.records.trial import Arm
from evalcore.review import formulas
from evalcore.wording import count, listing, printable, shorten

NOISE_NOTE = f"With only {formulas.REPEATS} runs per task, a lift under about {formulas.NOISE:g} point may be chance."
NOT_TESTED = "not tested"
_BY_NAME_ALONE = (
    "The agent showed its model the skill's name but not its description, so triggering was tested by name alone."
)
_NEVER_LOADED = "The agent never loaded it, so its instructions had no part in these results."
# As in "2 runs ... broke".
IN_ARM: Mapping[Arm, str] = {
    "with_skill": "with the skill",
    "without_skill": "without the skill",
    "one_sentence": "with the pasted sentence",
}
_CRITERIA: Mapping[Criterion, str] = {"total": "its total", "quality": "its output quality", "lift": "its lift"}
_CAUSES: dict[Permission | None, str] = {
    "network": "using the network",
    "read_outside": "reading outside the project",
    "write_outside": "writing outside the project",
    "credentials": "using credentials",
    "install_software": "installing software",
    "privilege": "higher privileges",
    "persistence": "changes that outlast the task",
    "hooks": "commands that run unasked",
    "destructive": "destructive commands",
}
_OBSTACLES = {
    "not_loaded": "an agent would not load it",
    "broken_link": "it has a broken link",
    "absolute_path": "it has a path of its author's machine",
    "undeclared_program": "it runs a program without saying that it needs it",
}


def points(value: float) -> str:
    """A score as it is shown everywhere."""
    return f"{formulas.rounded(value):.2f}"


def shown_lift(lift: Lift) -> Lift:
    return lift.replace(**{key: formulas.rounded(getattr(lift, key)) for key in ("value", "low", "high")})


def lift_in_words(lift: Lift) -> str:
    shown = shown_lift(lift)
    return f"{shown.value:+.2f} (likely between {shown.low:+.2f} and {shown.high:+.2f})"


def assess(figures: Figures, subject: Subject, safety: Scan, evaluations: Mapping[Tier, Evaluation]) -> str:
    """In paragraphs. The first is the answer, with all that must be said beside it."""
    verdict = ", with ".join(filter(None, (verdict_name(figures, safety), _total(figures))))
    answer = " ".join([f"{verdict}.", *reasons(figures), *caveats(figures, subject, evaluations)])
    return "\n\n".join([answer, *details(figures, subject, safety)])


def assessment_of(review: Review) -> str:
    """In today's words, whichever release stored it."""
    return assess(review.figures, review.subject, review.safety, review.evaluations)


def verdict_name(figures: Figures, safety: Scan | None = None) -> str:
    if figures.verdict:
        return formulas.VERDICT_NAMES[figures.verdict]
    return "Do not install it" if safety and safety.badge == "unsafe" else "No verdict"


def reasons(figures: Figures) -> list[str]:
    """The rule that decided against Recommended, and why there is no verdict or no total."""
    withheld = [figures.withheld] if figures.withheld else []
    if not (figures.verdict and figures.missed and figures.lift):
        return withheld
    quality, lift = figures.dimensions.quality or 0.0, figures.lift.value
    total = formulas.BEST_TOTAL if figures.total is None else figures.total
    shown: dict[Criterion, str] = {
        "total": points(formulas.shown_total(figures.total, figures.dimensions) or 0),
        "quality": f"{points(quality)} of {formulas.BEST:g}",
        "lift": f"{formulas.rounded(lift):+.2f}",
    }
    if figures.verdict == "situational":
        short = (
            f"{_CRITERIA[name]} is {shown[name]} and would need to be {formulas.RECOMMENDED_FROM[name]:g}"
            for name in figures.missed
        )
        return [f"It falls short of Recommended because {', and '.join(short)}.", *withheld]
    limits = {name: f"under {least:g}" for name, least in formulas.NOT_RECOMMENDED_UNDER.items()}
    limits["lift"] = f"{formulas.HARMFUL_LIFT:g} or worse"
    rules = (
        f"{_CRITERIA[name]} is {shown[name]}, which is {limits[name]}"
        for name in formulas.disqualifying(total, quality, lift)
    )
    return [f"The reason is that {', and '.join(rules)}.", *withheld]


def caveats(
    figures: Figures, subject: Subject, evaluations: Mapping[Tier, Evaluation], *, public: bool = False
) -> list[str]:
    """What belongs beside the verdict, and has no part in it. A catalogue's `public` edition shows no check."""
    tier: Tier = "top" if "top" in evaluations else "other"
    if tier not in evaluations:
        return []
    found = [
        _NEVER_LOADED if figures.dimensions.trigger == 0 else None,
        does_harm(figures, public=public),
        too_hard(figures),
        sentence_does_as_well(figures, subject.one_sentence),
        *(_doubts(figures.lift) if figures.lift else ()),
        _BY_NAME_ALONE if tier in subject.by_name_alone else None,
        outside_the_tiers(evaluations[tier].engine) if tier == "other" else None,
    ]
    return [each for each in found if each]


def outside_the_tiers(engine: str) -> str:
    return (
        f"The verdict holds for {engine} only. It belongs to no tier, which matters only if you publish it: "
        "catalogues rank skills by their results on Codex."
    )


def does_harm(figures: Figures, *, public: bool) -> str | None:
    if not figures.broken_checks:
        return None
    tasks = len(figures.broken_checks)
    where = f"all {tasks}" if tasks == formulas.TASKS else f"{tasks} of the {formulas.TASKS}"
    said = f"In {where} tasks, every run with the skill failed a check that every run without it passed."
    expected = dict.fromkeys(each for own in figures.broken_checks.values() for each in own)
    return said if public else f"{said} Expected: {listing((printable(shorten(each, 200)) for each in expected), 3)}."


def too_hard(figures: Figures) -> str | None:
    """Where even the pasted rule gets the agent nowhere, a low quality may be the model's and not the skill's."""
    least, means = formulas.NOT_RECOMMENDED_UNDER["quality"], [figures.means.get(arm) for arm in formulas.ARMS]
    if not figures.verdict or any(mean is None or formulas.rounded(mean) >= least for mean in means):
        return None
    return (
        f"Runs scored under {least:g} without the skill and with the pasted sentence too, "
        "so the tasks may be too hard for this model."
    )


def sentence_does_as_well(figures: Figures, text: str = "") -> str | None:
    """Also where the skill is ahead by no more than chance would explain. `text` is the sentence."""
    over = figures.lift_over_sentence
    if over is None or over.low > 0 or formulas.rounded(over.value) >= formulas.NOISE:
        return None
    tested, control, sentence = (formulas.rounded(figures.means[arm] or 0) for arm in formulas.ARMS)
    how = "better than" if sentence > tested else "about as well as" if tested > sentence else "as well as"
    doubt = ", though that may be chance" if sentence > tested and over.high >= 0 else ""
    said = f"One pasted sentence did {how} the skill{doubt}: it scored {sentence:.2f}, and the skill {tested:.2f}."
    if over.rests_on:
        return f"{said} The time limit or the test's set-up may have decided that."
    if sentence <= control:
        return f"{said} Neither did better than the agent alone."
    shown = f": \u201c{printable(shorten(text.strip(), 400))}\u201d" if text else "."
    return f"{said} For tasks like these, you could paste the sentence instead{shown}"


def details(figures: Figures, subject: Subject, safety: Scan) -> list[str]:
    """The paragraphs after the answer."""
    measured = (_worth(figures), _upkeep(figures, subject)) if figures.verdict else ()
    return [*filter(None, map(" ".join, measured)), safety_in_words(safety)]


def tier_rows(evaluations: Mapping[Tier, Evaluation]) -> tuple[TierRow, ...]:
    top, other = evaluations.get("top"), evaluations.get("other")
    rows = [_row("Top tier: Codex", top)]
    if top and top.figures.verdict == "recommended" and not (other and other.engine == "claude_code"):
        rows.append(TierRow(name="Claude Code", result="not tested, but the verdict on Codex covers it", tested=False))
    rows.append(_row("Second tier: a cheaper model", evaluations.get("second")))
    return (*rows, _row("Outside the tiers", other)) if other else tuple(rows)


def _row(name: str, evaluation: Evaluation | None) -> TierRow:
    if evaluation is None:
        return TierRow(name=name, result=NOT_TESTED, tested=False)
    figures, agent = evaluation.figures, ", ".join(filter(None, (evaluation.engine, evaluation.model)))
    outcome = ", ".join(filter(None, (verdict_name(figures), _total(figures))))
    return TierRow(name=name, result=f"{outcome} ({agent})", tested=True)


def _total(figures: Figures) -> str | None:
    total = formulas.shown_total(figures.total, figures.dimensions)
    return None if total is None else f"{points(total)} of {formulas.BEST_TOTAL:g}"


def _doubts(lift: Lift) -> Iterator[str]:
    if lift.rests_on_timeouts:
        yield "Runs that ran out of time scored 0, so the time limit may have decided this lift and the verdict."
    for cause in lift.rests_on_obstacles:
        yield f"{HEADINGS[cause]} in some runs, so the surroundings may have decided this lift and the verdict."


def _worth(figures: Figures) -> Iterator[str]:
    assert figures.lift
    tested, control, sentence = (points(figures.means[arm] or 0) for arm in formulas.ARMS)
    yield f"Runs scored {tested} of {formulas.BEST:g} with the skill and {control} without."
    yield f"That difference, the lift, is {lift_in_words(figures.lift)}."
    if figures.lift.low <= 0 <= figures.lift.high and formulas.rounded(figures.lift.value):
        yield f"With only {formulas.REPEATS} runs per task, it may be chance."
    if (over := figures.lift_over_sentence) is None:
        yield "Too many runs with the pasted sentence broke to compare the skill with it."
    elif not sentence_does_as_well(figures):
        sure = "" if over.low > 0 else ", though that may be chance"
        yield f"The skill did better than pasting its rule as one sentence, which scored {sentence}{sure}."


def _upkeep(figures: Figures, subject: Subject) -> Iterator[str]:
    if trigger := figures.dimensions.trigger:
        yield f"The agent loaded it in {trigger / formulas.BEST:.0%} of its runs."
    if figures.dimensions.cost is not None:
        tokens, time = figures.token_ratio, figures.time_ratio
        yield f"With it, runs took {tokens:.1f} times the tokens and {time:.1f} times as long."
    if subject.deductions:
        kinds = dict.fromkeys(_OBSTACLES[deduction.kind] for deduction in subject.deductions)
        yield f"It has {count(len(subject.deductions), 'problem')} with installation: {'; '.join(kinds)}."


def safety_in_words(safety: Scan) -> str:
    counted = [finding for finding in safety.findings if finding.level == safety.badge and not finding.waived]
    if safety.badge == "unsafe":
        return f"Safety: Unsafe. {counted[0].message}"
    if safety.badge == "safe":
        return f"Safety: Safe. {safety.note}"
    causes = [_CAUSES.get(finding.permission) or finding.kind.replace("_", " ") for finding in counted]
    causes += ["code that could not be inspected"] if any(each.is_code for each in safety.uninspected) else []
    return f"Safety: Caution, for {listing(dict.fromkeys(causes))}."
