"""What the terminal and Markdown reports both show, as plain text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from evalcore.records.grade import TRIGGER_CHECK, TrialRecord
from evalcore.records.obstacle import HEADINGS, in_order
from evalcore.records.run import CaseRecord
from evalcore.records.summary import Summary
from evalcore.records.trial import CONTROL_ARMS, PREVIOUS, Arm
from evalcore.runs.previous.tokens import like_tokens
from evalcore.store.results import CaseResults, Results
from evalcore.wording import count, in_environment, quote, with_arm

_NOT_COMPARED = (None, "not compared")
UNKNOWN = "unknown"


@dataclass(frozen=True)
class FailedCase:
    """The first failed trial of a case with the skill. `points` are pairs of a label and what stands after it."""

    record: TrialRecord
    heading: str
    points: list[tuple[str, str]]


def title(results: Results, summary: Summary) -> str:
    engine = results.run.engine
    model = f", {summary.model}" if summary.model else ""
    where = "" if results.run.environment == "none" else f", {in_environment(results.run.environment)}"
    regrade = f", a regrade of {results.run.regrade_of}" if results.run.regrade_of else ""
    return f"{summary.skill} on {engine.name} {engine.version}{model}{where} ({summary.run_id}{regrade})"


def headings(summary: Summary) -> list[str]:
    return ["Case", *(with_arm(arm).capitalize() for arm in summary.arms)]


def errors(summary: Summary) -> list[str]:
    return [f"{count(group.count, 'trial')} ({group.cause}): {group.message}" for group in summary.errors]


def case_rows(results: Results) -> list[list[str]]:
    run, held_out = results.run, results.held_out
    rows = [[case.id, *(_case_cell(results, case, arm) for arm in run.arms)] for case in results.cases]
    if held_out.cases:
        rows.append([f"({len(held_out.cases)} held out)", *(_cell(held_out.of_arm(arm)) for arm in run.arms)])
    return rows


def total_rows(results: Results, summary: Summary) -> list[list[str]]:
    score = ["Score (0 to 1)", *("-" if arm.score is None else f"{arm.score:.2f}" for arm in summary.arms.values())]
    costs = [[label, *(text for _, text in cells.values())] for label, cells in cost_rows(results, summary).items()]
    met = in_order(found.cause for found in map(results.obstacle, results.trials) if found)
    causes = [
        [f"Failed on {cause}", *(str(arm.obstacles.get(cause, 0)) for arm in summary.arms.values())] for cause in met
    ]
    return [score, *_loaded_row(results), *costs, *causes]


def cost_rows(results: CaseResults, summary: Summary) -> dict[str, dict[str, tuple[float | None, str]]]:
    """Each arm's figure and its text, by the row's label. Two versions are compared only on like trials."""
    tokens = {name: _tokens(arm.mean_tokens) for name, arm in summary.arms.items()}
    time = {name: (arm.mean_seconds, duration(arm.mean_seconds)) for name, arm in summary.arms.items()}
    rows = {"Tokens per trial": tokens}
    if PREVIOUS in summary.arms:
        like = {name: _tokens(mean) for name, mean in like_tokens(results).items()}
        is_plain = like and all(text == tokens[name][1] for name, (_, text) in like.items())
        if not is_plain and tokens[PREVIOUS][0] is not None:
            tokens[PREVIOUS] = _NOT_COMPARED
            if like:
                rows["Tokens when the skill loads"] = {name: like.get(name, (None, "-")) for name in summary.arms}
        # Such a trial is stopped once the skill loads, so the version that loads more often would look quicker.
        if all(case.trigger_only for case in results.cases):
            time[PREVIOUS] = _NOT_COMPARED
    return rows | {"Time per trial": time}


def _tokens(mean: float | None) -> tuple[float | None, str]:
    return mean, UNKNOWN if mean is None else f"{mean:,.0f}"


def failures(results: CaseResults) -> Iterator[FailedCase]:
    for case in results.cases:
        records = results.cell(case.id, "with_skill")
        if failed := [record for record in records if record.status == "FAIL"]:
            times = f" ({len(failed)} of {len(records)} trials; the first is shown)" if len(records) > 1 else ""
            points = failure_points(failed[0])
            if obstacle := results.obstacle(failed[0]):
                points.append(("cause", f"{HEADINGS[obstacle.cause]} ({obstacle.cause})"))
            yield FailedCase(failed[0], f"{case.id}{times}", points)


def failure_points(record: TrialRecord) -> list[tuple[str, str]]:
    evidence = record.evidence
    points = []
    if evidence.timed_out:
        points += [("expected", "an answer in time"), ("got", f"a timeout after {duration(evidence.seconds)}")]
    if evidence.declined:
        points += [("expected", "an answer"), ("got", evidence.declined.message)]
    for check in record.grade.checks if record.grade else ():
        if not check.passed and not check.skipped:
            points += [("expected", check.expected), ("got", check.evidence)]
    if evidence.halted and not points:
        points += [("expected", "no post-condition or mock to halt the trial"), ("got", evidence.halted)]
    points.append(("answer", quote(evidence.final_message, 300)))
    if (
        evidence.loaded is False
        and not evidence.declined
        and all(check.name != TRIGGER_CHECK for check in (record.grade.checks if record.grade else ()))
    ):
        points.append(("note", "the skill was not loaded"))
    return points


def spending(summary: Summary) -> str:
    runs, spent = summary.agent_runs, summary.spent
    parts = [count(runs.executed, "agent run") + (f" ({count(runs.reused, 'trial')} reused)" if runs.reused else "")]
    if spent.judge_runs:
        parts.append(count(spent.judge_runs, "model judge run"))
    if spent.tokens is not None:
        parts.append(count(spent.tokens, "token"))
    else:
        parts.append(f"at least {count(spent.known_tokens, 'token')}" if spent.known_tokens else f"tokens {UNKNOWN}")
    if spent.cost_usd:
        parts.append(f"${spent.cost_usd:.{2 if spent.cost_usd >= 0.1 else 4}f} by the agent's own estimate")
    elif spent.cost_in_words:
        parts.append(spent.cost_in_words)
    if spent.seconds is not None:
        parts.append(duration(spent.seconds))
    return ", ".join(parts)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    return f"{seconds:.1f} s" if seconds < 90 else f"{seconds / 60:.1f} min"


def _loaded_row(results: Results) -> Iterator[list[str]]:
    """Without the cases that should not load the skill, where a trial that does not is right."""
    wanted = results.only(case.id for case in results.cases if case.should_trigger is not False)
    if results.run.skill_digest and wanted.cases:
        label = "Skill loaded" if len(wanted.cases) == len(results.cases) else "Skill loaded where wanted"
        yield [label, *(_loaded(wanted.of_arm(arm)) for arm in results.run.arms)]


def _loaded(records: Sequence[TrialRecord]) -> str:
    loads = Counter(record.evidence.loaded for record in records if record.grade)
    known = loads[True] + loads[False]
    told = f"{loads[True]} of {known}"
    return told if not loads[None] else f"{told}, {loads[None]} {UNKNOWN}" if known else UNKNOWN


def _case_cell(results: Results, case: CaseRecord, arm: Arm) -> str:
    if case.trigger_only:
        return "-" if arm in CONTROL_ARMS else _cell(results.cell(case.id, arm), scored=False)
    return _cell(results.cell(case.id, arm))


def _cell(records: Sequence[TrialRecord], *, scored: bool = True) -> str:
    if not records:
        return "not run"
    statuses = Counter(record.status for record in records)
    scores = [record.score for record in records if record.score is not None]
    parts = []
    score = f" ({fmean(scores):.2f})" if scores and scored else ""
    if len(records) == 1:
        parts.append(records[0].status + score)
    else:
        parts += [f"{statuses['PASS']}/{len(scores)} passed{score}"] if scores else []
        parts += [f"{statuses[status]} {status}" for status in ("ERROR", "UNGRADED") if statuses[status]]
    if timeouts := sum(record.evidence.timed_out for record in records):
        parts.append(count(timeouts, "timeout"))
    return ", ".join(parts)
