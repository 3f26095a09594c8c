"""The report that ends a run, and the table of several runs."""

from collections.abc import Callable, Collection, Iterable

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from evalcore.advice import Message
from evalcore.records.batch import Batch
from evalcore.records.summary import Lift, Rate, Spent, Summary
from evalcore.reports import previous, tables
from evalcore.runs.batch import labels
from evalcore.runs.conclusion import conclude
from evalcore.store.results import Results
from evalcore.wording import count, dollars, listing, printable, shorten, with_arm

_MOST_FAILURES = 10
_MOST_LINES_OF_A_DIFF = 30
_DIFF_STYLES = {"file": "bold", "added": "green", "removed": "red", "context": "dim"}
_WIDTH_OF_A_LOG = 200
_COLOURS = {r"^(\d+)/\1 passed|^PASS": "green", r"^0/\d+ passed|^FAIL": "red", r"ERROR|UNGRADED|timeouts?": "yellow"}
_NOTHING = "-"


def print_report(
    results: Results, summary: Summary, already_said: Collection[str] = (), *, show_holdout: bool = False
) -> None:
    shown = results.reveal_held_out() if show_holdout else results
    console = open_console()
    in_log = not console.is_terminal
    console.print(_text(f"\n{tables.title(results, summary)}\n", "bold"), soft_wrap=True)
    console.print(_table(results, summary))
    _print_diff(console, summary)
    _print_failures(console, list(tables.failures(shown)))
    errors = tables.errors(summary)
    errors += [
        f"{each.trial.id}: {each.broken.message}" for each in shown.only(results.hidden_ids).trials if each.broken
    ]
    _print_list(console, "Errors, left out of every score", errors)
    for arm, sentences in (summary.observed or {}).items():
        _print_list(console, f"Observed {with_arm(arm)}", list(sentences))
    _print_list(console, "Notes", [warning for warning in summary.warnings if warning not in already_said])
    console.print()
    if summary.reason:
        console.print(_text(f"Stopped early. {summary.reason}", "bold yellow"), soft_wrap=in_log)
    answer, *details = conclude(results, summary).sentences
    console.print(_text(Message(answer), "bold"), soft_wrap=in_log)
    for detail in details:
        console.print(_text(Message(detail)), soft_wrap=in_log)
    console.print()
    console.print(_text(f"Spent: {tables.spending(summary)}.\nResults: {summary.dir}"), soft_wrap=True)


def open_console() -> Console:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_LOG
    return console


def empty_table(headings: Iterable[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(_text(heading), overflow="fold")
    return table


def _table(results: Results, summary: Summary) -> Table:
    headings, *rows = previous.with_change_column([tables.headings(summary), *tables.case_rows(results)], summary)
    table = empty_table(headings)
    for case_id, *cells in rows:
        table.add_row(_text(case_id), *map(_coloured, cells))
    table.add_row()
    for row in tables.total_rows(results, summary):
        table.add_row(*row)
    return table


def _print_diff(console: Console, summary: Summary) -> None:
    if lines := previous.diff_lines(summary):
        console.print(_text(f"\n{previous.diff_heading(summary)}", "bold"))
    for kind, line in lines[:_MOST_LINES_OF_A_DIFF]:
        console.print(_text(f"  {shorten(line, 600)}", _DIFF_STYLES[kind]), soft_wrap=True)
    if len(lines) > _MOST_LINES_OF_A_DIFF:
        console.print("  ... The diff goes on in benchmark.md.")


def _print_failures(console: Console, failures: list[tables.FailedCase]) -> None:
    if failures:
        console.print(_text("\nFailures with the skill", "bold"))
    for failure in failures[:_MOST_FAILURES]:
        console.print(_text(f"  {failure.heading}", "red"))
        points = [(f"{label}:", shorten(said, 600)) for label, said in failure.points]
        _print_hanging(console, points, indent=4)
    if len(failures) > _MOST_FAILURES:
        console.print(f"  ... and {count(len(failures) - _MOST_FAILURES, 'more case')}: see benchmark.md.")


def _print_list(console: Console, heading: str, items: list[str]) -> None:
    if items:
        console.print(_text(f"\n{heading}", "bold"))
        _print_hanging(console, [("-", item) for item in items], indent=2)


def _print_hanging(console: Console, rows: Iterable[tuple[str, str]], indent: int) -> None:
    if not console.is_terminal:
        # A log is searched by line, so nothing is wrapped there.
        for label, said in rows:
            console.print(
                _text(f"{' ' * indent}{label} {said}".replace("\n", f"\n{' ' * (indent + 2)}")), soft_wrap=True
            )
        return
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, said in rows:
        grid.add_row(_text(label, "dim"), _text(said))
    console.print(Padding.indent(grid, indent))


def _coloured(cell: str) -> Text:
    text = Text(cell)
    for pattern, colour in _COLOURS.items():
        text.highlight_regex(pattern, colour)
    return text


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def print_batch(batch: Batch) -> None:
    console = open_console()
    skills = list(dict.fromkeys(run.skill for run in batch.runs))
    headings, *body = _batch_rows(batch)
    table = empty_table(headings)
    for row in body:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(Text(printable(f"\n{listing(skills, 5)}: all {len(batch.runs)} runs\n"), "bold"))
    console.print(table)
    agents = {c: f"{c.model} ({c.engine})" if batch.models and c.model else c.engine for c in batch.flaky}
    where = {c: agent if c.skill == batch.skill else f"{agent}, in {c.skill}" for c, agent in agents.items()}
    lines = [f"Flaky on {where[c]}: {c.case_id} ({c.passed} passed, {c.failed} failed)" for c in batch.flaky]
    # One skill's runs have been shown in full above the table.
    if len(skills) > 1:
        lines += [f"{count(group.count, 'error')} ({group.cause}) of {group.message}" for group in batch.errors]
    lines += [f"Stopped early. {batch.reason}"] if batch.reason else []
    lines += [Message(batch.conclusion), f"Spent in all: {tables.spending(batch)}."]
    console.print(Text(printable("\n".join(["", *lines]))), soft_wrap=True)


def _batch_rows(batch: Batch) -> list[list[str]]:
    """The headings, then a row for each run. A column in which no run has anything is left out."""
    columns: dict[str, Callable[[Summary], str]] = {
        "Engine": lambda run: run.engine if batch.models and run.engine != batch.engine else _NOTHING,
        "Run": _run_name,
        "Score": _score,
        "Passed": _passed,
        "Without the skill": lambda run: _score(run, "without_skill") if batch.models else _NOTHING,
        "Lift (95% interval)": lambda run: _lift(run.lift),
        "Over the earlier version": lambda run: _lift(run.lift_over_previous),
        "Broken": lambda run: listing(run.broken, 3) or _NOTHING,
        "Loaded when it should": lambda run: _rate(run.triggering.recall if run.triggering else None),
        "Loaded when it should not": lambda run: _rate(run.triggering.false_trigger_rate if run.triggering else None),
        "Errors": lambda run: str(sum(group.count for group in run.errors)) if run.run_id else _NOTHING,
    }
    if batch.models:
        # Totals would not compare models, since they include judges and leave out reused trials.
        columns["Tokens per trial"] = lambda run: _per_trial(run, run.arms["with_skill"].mean_tokens, "{:,.0f}".format)
        costs = [run.arms["with_skill"].mean_cost_usd for run in batch.runs]
        columns["Cost per trial"] = lambda run: _per_trial(
            run, run.arms["with_skill"].mean_cost_usd, lambda cost: dollars(cost, costs)
        )
    else:
        columns["Tokens"] = lambda run: _tokens(run.spent) if run.run_id else _NOTHING
    first = "Skill" if len({run.skill for run in batch.runs}) > 1 else "Model" if batch.models else "Engine"
    filled = [[heading, *map(show, batch.runs)] for heading, show in columns.items()]
    shown = [
        [first, *labels(batch.runs, batch.models)],
        *(column for column in filled if set(column[1:]) != {_NOTHING}),
    ]
    return [list(row) for row in zip(*shown, strict=True)]


def _run_name(run: Summary) -> str:
    if run.run_id is None:
        return "not run"
    return f"{run.run_id} (stopped)" if run.state == "stopped" else run.run_id


def _score(run: Summary, arm: str = "with_skill") -> str:
    score = run.arms[arm].score if arm in run.arms else None
    return _NOTHING if score is None else f"{score:.2f}"


def _passed(run: Summary) -> str:
    arm = run.arms["with_skill"]
    return f"{arm.passed}/{graded}" if (graded := arm.passed + arm.failed) else _NOTHING


def _lift(lift: Lift | None) -> str:
    if not lift:
        return _NOTHING
    return f"{lift.value:+.2f} ({lift.low:+.2f} to {lift.high:+.2f})" + (f", {lift.remark}" if lift.remark else "")


def _per_trial(run: Summary, mean: float | None, show: Callable[[float], str]) -> str:
    return show(mean) if mean is not None else tables.UNKNOWN if run.run_id else _NOTHING


def _tokens(spent: Spent) -> str:
    if spent.tokens is not None:
        return f"{spent.tokens:,}"
    return f"at least {spent.known_tokens:,}" if spent.known_tokens else tables.UNKNOWN


def _rate(rate: Rate | None) -> str:
    return f"{rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%})" if rate else _NOTHING
