"""A review for the terminal."""

import shlex
import textwrap
from collections.abc import Iterable

from evalcore.cli.output import say, short_path
from evalcore.commands.review import outcome_of
from evalcore.records.review import ReviewBatch, ReviewResult
from evalcore.reports.comparison_text import aligned
from evalcore.review import formulas
from evalcore.review.assessment import NOISE_NOTE, points
from evalcore.runs.conclusion import figures
from evalcore.wording import count, quote

_WIDTH = 110
_MOST_LISTED = 10


def print_review(result: ReviewResult) -> None:
    if isinstance(result, ReviewBatch):
        _print_batch(result)
        return
    if result.dir and result.state != "running":
        commit = f" at {result.commit[:12]}" if result.commit else ""
        say(f"\nReview of {result.skill}{commit} ({result.status})\n")
        _print_dimensions(result)
    _print_list("Tiers", (f"{row.name}: {row.result}" for row in result.tiers))
    _print_list("Safety findings", _findings(result))
    _print_list("Installation", (f"{each.file}:{each.line}: {each.message}" for each in result.deductions))
    _print_list("Changed afterwards", result.changes)
    _print_list("The reviewer's notes", result.notes)
    _print_list("Warnings", result.warnings)
    for text in filter(None, (result.reason, result.assessment)):
        say(f"\n{textwrap.fill(text, _WIDTH, break_on_hyphens=False)}")
    if result.state == "planned":
        say("A dry run: nothing was spent.")
    elif result.dir and result.state != "running":
        folder = short_path(result.dir)
        say(f"\nSpent: {count(result.agent_runs.executed, 'agent run')}. The record: {folder}/review.json")
        if result.state == "stopped" and result.badge != "unsafe":
            say("To go on without paying for these runs again, repeat the command with --resume.")
        elif result.verdict:
            say(f"To list it in a catalogue: skilltrial publish {shlex.quote(folder)}")


def _print_batch(batch: ReviewBatch) -> None:
    rows = [["Skill", "Verdict", "Total", "Lift", "Safety"]]
    for each in batch.reviews:
        total, lift = "-" if each.total is None else points(each.total), figures(each.lift) if each.lift else "-"
        rows.append([each.skill or "", outcome_of(each), total, lift, each.badge or "-"])
    say("\n".join(["", *aligned(rows)]))
    _print_list("Unfinished", (f"{each.skill}: {each.reason}" for each in batch.reviews if each.reason))
    undecided = (each for each in batch.reviews if each.state == "finished" and not each.verdict)
    _print_list("Finished without a verdict", (f"{each.skill}: {each.assessment}" for each in undecided))
    if batch.estimate:
        say(f"\n{batch.assessment} A dry run: it would take {count(batch.estimate.expected_runs, 'agent run')}.")
    else:
        say(f"\n{batch.assessment} {NOISE_NOTE} Spent: {count(batch.agent_runs.executed, 'agent run')}.")


def _print_dimensions(result: ReviewResult) -> None:
    for name, value in result.dimensions:
        say(f"  {formulas.DIMENSION_NAMES[name]:<30}{'-' if value is None else points(value):>5} of {formulas.BEST:g}")
    if result.total is not None and result.lift:
        say(f"  {'Total':<30}{points(result.total):>5} of {formulas.BEST_TOTAL:g}; lift {figures(result.lift)}")


def _findings(result: ReviewResult) -> Iterable[str]:
    for finding in result.findings:
        place = f"{finding.file}:{finding.line}" if finding.file else "seen in a run"
        quoted = f" {quote(finding.quote, 120)}" if finding.quote else ""
        yield f"{'waived' if finding.waived else finding.level}, {place}: {finding.message}{quoted} [{finding.id}]"


def _print_list(heading: str, items: Iterable[str]) -> None:
    if listed := list(items):
        say(f"\n{heading}")
        for item in listed[:_MOST_LISTED]:
            say(f"  - {' '.join(item.split())}")
        if len(listed) > _MOST_LISTED:
            say(f"  ... and {len(listed) - _MOST_LISTED} more: add --json.")
