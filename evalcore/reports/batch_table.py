"""Several runs in one table."""

from collections.abc import Callable

from rich.text import Text

from evalcore.records.batch import Batch
from evalcore.records.summary import Rate, Spent, Summary
from evalcore.reports import tables
from evalcore.reports.terminal import empty_table, open_console
from evalcore.runs.batch import labels
from evalcore.wording import count, listing, printable

_NOTHING = "-"


def print_batch(batch: Batch) -> None:
    console = open_console()
    skills = list(dict.fromkeys(run.skill for run in batch.runs))
    headings, *body = _batch_rows(batch)
    table = empty_table(headings)
    for row in body:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(Text(printable(f"\n{listing(skills, 5)}: all {len(batch.runs)} runs\n"), "bold"))
    console.print(table)
    where = {c: c.engine if c.skill == batch.skill else f"{c.engine}, in {c.skill}" for c in batch.flaky}
    lines = [f"Flaky on {where[c]}: {c.case_id} ({c.passed} passed, {c.failed} failed)" for c in batch.flaky]
    # One skill's runs have been shown in full above the table.
    if len(skills) > 1:
        lines += [f"{count(group.count, 'error')} ({group.cause}) of {group.message}" for group in batch.errors]
    lines += [f"Stopped early. {batch.reason}"] if batch.reason else []
    lines += [batch.conclusion, f"Spent in all: {tables.spending(batch)}."]
    console.print(Text(printable("\n".join(["", *lines]))), soft_wrap=True)


def _batch_rows(batch: Batch) -> list[list[str]]:
    """The headings, then a row for each run. A column in which no run has anything is left out."""
    columns: dict[str, Callable[[Summary], str]] = {
        "Run": _run_name,
        "Score": _score,
        "Passed": _passed,
        "Lift (95% interval)": _lift,
        "Recall": lambda run: _rate(run.triggering.recall if run.triggering else None),
        "False triggers": lambda run: _rate(run.triggering.false_trigger_rate if run.triggering else None),
        "Errors": lambda run: str(sum(group.count for group in run.errors)) if run.run_id else _NOTHING,
        "Tokens": lambda run: _tokens(run.spent) if run.run_id else _NOTHING,
    }
    filled = [[heading, *map(show, batch.runs)] for heading, show in columns.items()]
    shown = [
        ["Skill" if len({run.skill for run in batch.runs}) > 1 else "Engine", *labels(batch.runs)],
        *(column for column in filled if set(column[1:]) != {_NOTHING}),
    ]
    return [list(row) for row in zip(*shown, strict=True)]


def _run_name(run: Summary) -> str:
    if run.run_id is None:
        return "not run"
    return f"{run.run_id} (stopped)" if run.state == "stopped" else run.run_id


def _score(run: Summary) -> str:
    score = run.arms["with_skill"].score
    return _NOTHING if score is None else f"{score:.2f}"


def _passed(run: Summary) -> str:
    arm = run.arms["with_skill"]
    return f"{arm.passed}/{graded}" if (graded := arm.passed + arm.failed) else _NOTHING


def _lift(run: Summary) -> str:
    return f"{run.lift.value:+.2f} ({run.lift.low:+.2f} to {run.lift.high:+.2f})" if run.lift else _NOTHING


def _tokens(spent: Spent) -> str:
    if spent.tokens is not None:
        return f"{spent.tokens:,}"
    return f"at least {spent.known_tokens:,}" if spent.known_tokens else tables.UNKNOWN


def _rate(rate: Rate | None) -> str:
    return f"{rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%})" if rate else _NOTHING
