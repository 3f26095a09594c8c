"""benchmark.md: the terminal's report, for a pull request or a job summary."""

import re

from evalcore.advice import Message
from evalcore.records.summary import Summary
from evalcore.reports import previous, tables
from evalcore.store.results import Results
from evalcore.wording import printable, with_arm

# An underscore between two letters is no emphasis, and the arms' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# The place for a backslash in what would begin a list or a rule.
_BLOCK_START = re.compile(r"^(?=[-+] |--)|^\d+(?=[.)](?: |$))")


def render(results: Results, summary: Summary) -> str:
    rows = [tables.headings(summary), *tables.case_rows(results), *tables.total_rows(results, summary)]
    blocks = [f"# {escape(tables.title(results, summary))}"]
    if summary.reason:
        blocks.append(f"**Stopped early.** {escape(summary.reason)}")
    blocks += [
        escape(Message(summary.conclusion)),
        table(previous.with_change_column(rows, summary)),
        f"Spent: {escape(tables.spending(summary))}.",
    ]
    if summary.previous and summary.previous.diff:
        blocks += [f"## {escape(previous.diff_heading(summary))}", fenced(summary.previous.diff, "diff")]
    if failures := list(tables.failures(results)):
        blocks.append("## Failures with the skill")
    for failure in failures:
        blocks += [f"### {escape(failure.heading)}", bullets([f"{label}: {said}" for label, said in failure.points])]
    if summary.errors:
        blocks += ["## Errors, left out of every score", bullets(tables.errors(summary))]
    for arm, sentences in (summary.observed or {}).items():
        blocks += [f"## Observed {with_arm(arm)}", bullets(list(sentences))]
    if summary.warnings:
        blocks += ["## Notes", bullets(list(summary.warnings))]
    return "\n\n".join(blocks) + "\n"


def table(rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(map(escape, row))} |" for row in rows]
    return "\n".join([lines[0], f"|{' --- |' * len(rows[0])}", *lines[1:]])


def fenced(text: str, language: str) -> str:
    """No run of backticks in the text can close it."""
    fence = "`" * (1 + max([2, *map(len, re.findall("`+", text))]))
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def bullets(items: list[str]) -> str:
    return "\n".join(f"- {escape(item)}" for item in items)


def escape(text: str) -> str:
    line = _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))
    return _BLOCK_START.sub(r"\g<0>\\", line, count=1)
