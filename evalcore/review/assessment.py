"""A review in words, composed from its figures."""

from collections.abc import Iterator, Mapping
from math import floor

from evalcore.records.obstacle import HEADINGS
from evalcore.records.review import Criterion, Evaluation, Figures, Subject, Tier, TierRow
from evalcore.records.safety import Permission, Scan
from evalcore.review import formulas
from evalcore.runs.conclusion import figures as with_interval
from evalcore.wording import count, listing

NOISE_NOTE = f"At {formulas.REPEATS} runs a task, a lift under about {formulas.NOISE:g} point is noise."
NOT_TESTED = "not tested"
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


def points(value: float, decimals: int = 1) -> str:
    """Rounded down, so that a figure never seems to reach a boundary that it missed."""
    return f"{floor(value * 10**decimals + 1e-6) / 10**decimals:.{decimals}f}"


def assess(figures: Figures, subject: Subject, safety: Scan) -> str:
    if figures.verdict is None:
        return " ".join([f"No verdict. {figures.withheld}", _safety(safety)])
    total = _total(figures) or "no total"
    opening = " ".join(filter(None, (f"{formulas.VERDICT_NAMES[figures.verdict]}, with {total}.", figures.withheld)))
    missed = [f"It missed: {'; '.join(missed_in_words(figures))}."] if figures.missed else []
    return " ".join([opening, *missed, *_worth(figures), *_upkeep(figures, subject), _safety(safety)])


def missed_in_words(figures: Figures) -> list[str]:
    lift = figures.lift.value if figures.lift else 0
    shown: dict[Criterion, str] = {
        "total": points(figures.total or 0),
        "quality": points(figures.dimensions.quality or 0, 2),
        # As every lift is shown, unless that would round it up to what it missed.
        "lift": f"{min(lift, formulas.RECOMMENDED_FROM['lift'] - 0.01):+.2f}",
    }
    return [f"a {name} of {formulas.RECOMMENDED_FROM[name]:g} (it has {shown[name]})" for name in figures.missed]


def tier_rows(evaluations: Mapping[Tier, Evaluation]) -> tuple[TierRow, ...]:
    top, other = evaluations.get("top"), evaluations.get("other")
    rows = [_row("Top tier: Codex", top)]
    if top and top.figures.verdict == "recommended" and not (other and other.engine == "claude_code"):
        rows.append(
            TierRow(name="Claude Code", result="covered by the pass on Codex: by rule, not tested", tested=False)
        )
    rows.append(_row("Second tier: a cheaper model", evaluations.get("second")))
    return (*rows, _row("Outside the tiers", other)) if other else tuple(rows)


def _row(name: str, evaluation: Evaluation | None) -> TierRow:
    if evaluation is None:
        return TierRow(name=name, result=NOT_TESTED, tested=False)
    figures, agent = evaluation.figures, ", ".join(filter(None, (evaluation.engine, evaluation.model)))
    verdict = formulas.VERDICT_NAMES[figures.verdict] if figures.verdict else "No verdict"
    return TierRow(name=name, result=f"{', '.join(filter(None, (verdict, _total(figures))))} ({agent})", tested=True)


def _total(figures: Figures) -> str | None:
    return None if figures.total is None else f"{points(figures.total)} of {formulas.BEST_TOTAL:g}"


def _worth(figures: Figures) -> Iterator[str]:
    assert figures.lift
    tested, control, sentence = (points(figures.means[arm] or 0, 2) for arm in formulas.ARMS)
    yield f"Runs scored {tested} of {formulas.BEST:g} with the skill and {control} without."
    yield f"The lift is {with_interval(figures.lift)}."
    if figures.lift.rests_on_timeouts:
        yield "Runs that ran out of time scored 0, so the time limit may have decided this lift and the verdict."
    for cause in figures.lift.rests_on_obstacles:
        yield f"{HEADINGS[cause]} in some runs, so the surroundings may have decided this lift and the verdict."
    yield NOISE_NOTE
    if (over := figures.lift_over_sentence) is None:
        yield "Too many runs of the one sentence broke to compare the skill with it."
        return
    verdict = (
        "The skill beats"
        if over.low > 0
        else "The skill loses to"
        if over.high < 0
        else "There is no clear difference from"
    )
    yield f"{verdict} pasting its rule as one sentence, which scored {sentence}: {with_interval(over)}."


def _upkeep(figures: Figures, subject: Subject) -> Iterator[str]:
    if (trigger := figures.dimensions.trigger) is not None:
        yield f"The agent loaded it in {trigger / formulas.BEST:.0%} of its runs."
    if trigger == 0:
        yield "Its body therefore had no part in these results."
    if figures.dimensions.cost is not None:
        tokens, time = figures.token_ratio, figures.time_ratio
        yield f"It took {tokens:.2f} times the tokens and {time:.2f} times the time of no skill."
    if subject.deductions:
        kinds = dict.fromkeys(deduction.kind.replace("_", " ") for deduction in subject.deductions)
        yield f"The lint found {count(len(subject.deductions), 'obstacle')} to installing it: {listing(kinds)}."


def _safety(safety: Scan) -> str:
    counted = [finding for finding in safety.findings if finding.level == safety.badge and not finding.waived]
    if safety.badge == "unsafe":
        return f"Safety: Unsafe. {counted[0].message}"
    if safety.badge == "safe":
        return f"Safety: Safe. {safety.note}"
    causes = [_CAUSES.get(finding.permission) or finding.kind.replace("_", " ") for finding in counted]
    causes += ["code that could not be inspected"] if any(each.is_code for each in safety.uninspected) else []
    return f"Safety: Caution, for {listing(dict.fromkeys(causes))}."
