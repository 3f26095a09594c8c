"""A review for the terminal."""

import shlex
import textwrap
from collections.abc import Iterable

from evalcore.advice import Message
from evalcore.cli.output import say, short_path
from evalcore.commands.review import outcome_of
from evalcore.records.review import ReviewBatch, ReviewResult
from evalcore.records.untrusted import as_block
from evalcore.reports.comparison_text import aligned
from evalcore.review import formulas
from evalcore.review.assessment import NOISE_NOTE, lift_in_words, points
from evalcore.wording import count, quote

_WIDTH = 110
_MOST_LISTED = 10


def print_review(result: ReviewResult) -> None:
    if isinstance(result, ReviewBatch):
        _print_batch(result)
        return
    recorded = bool(result.dir) and result.state != "running"
    if recorded or result.next_step:
        commit = f" at {result.commit[:12]}" if result.commit else ""
        say(f"\nReview of {result.skill}{commit}{f' ({result.status})' if recorded else ''}")
    _print_paragraphs(result.assessment, result.reason)
    if recorded and result.lift:
        _print_dimensions(result)
    if result.model_assessment:
        _print_paragraphs(f"Written by a model, and no part of the verdict: {result.model_assessment}")
    # With a single evaluation, the rows would only repeat the verdict.
    if sum(row.tested for row in result.tiers) > 1:
        _print_list("Tiers", (f"{row.name}: {row.result}" for row in result.tiers))
    _print_list("Safety findings", _findings(result))
    _print_list("Installation", (f"{each.file}:{each.line}: {each.message}" for each in result.deductions))
    _print_list("Changed afterwards", result.changes)
    _print_list("The reviewer's notes", result.notes)
    _print_list("Warnings", result.warnings)
    if result.skill_text:
        say(f"\nIts SKILL.md:\n{as_block(result.skill_text)}")
    if result.state == "planned":
        _print_paragraphs(Message(result.next_step or "This was a dry run, so nothing was spent."))
    elif recorded:
        _print_ways_on(result)


def _print_paragraphs(*texts: str | None) -> None:
    for paragraph in (each for text in texts if text for each in text.split("\n\n")):
        say(f"\n{textwrap.fill(paragraph, _WIDTH, break_on_hyphens=False, break_long_words=False)}")


def _print_ways_on(result: ReviewResult) -> None:
    folder = short_path(result.dir or "")
    say(f"\nSpent: {result.spent.in_words(result.agent_runs)}. The record: {folder}/review.json")
    if result.suite:
        say(f"The tasks are kept in {short_path(result.suite)}")
    if result.state == "stopped" and result.badge != "unsafe":
        say("To go on without paying for these runs again, repeat the command with --resume.")
    elif result.verdict:
        if first := next(iter(result.trials), None):
            say(f"To read a run: skilltrial trial {shlex.join([folder, first])}")
        if result.status == "draft":
            say(f"To list it in a catalogue: skilltrial publish {shlex.quote(folder)}")


def _print_batch(batch: ReviewBatch) -> None:
    rows = [["Skill", "Verdict", "Total", "Lift", "Safety"]]
    for each in batch.reviews:
        lift = lift_in_words(each.lift) if each.lift else "-"
        rows.append([each.skill or "", outcome_of(each), _total(each), lift, each.badge or "-"])
    say("\n".join(["", *aligned(rows)]))
    for each in batch.reviews:
        _print_list(f"About {each.skill}", each.caveats)
    _print_list("Unfinished", (f"{each.skill}: {each.reason}" for each in batch.reviews if each.reason))
    undecided = (each for each in batch.reviews if each.state == "finished" and not each.verdict)
    _print_list("Finished without a verdict", (f"{each.skill}: {each.assessment}" for each in undecided))
    if batch.estimate:
        say(f"\n{batch.assessment} A dry run: it would take {count(batch.estimate.expected_runs, 'agent run')}.")
    else:
        say(f"\n{batch.assessment} {NOISE_NOTE} Spent: {batch.spent.in_words(batch.agent_runs)}.")


def _print_dimensions(result: ReviewResult) -> None:
    say()
    for name, value in result.dimensions:
        say(f"  {formulas.DIMENSION_NAMES[name]:<30}{_points(value):>5} of {formulas.BEST:g}")
    if result.total is not None:
        say(f"  {'Total':<30}{_total(result):>5} of {formulas.BEST_TOTAL:g}")


def _points(value: float | None) -> str:
    return "-" if value is None else points(value)


def _total(result: ReviewResult) -> str:
    return _points(formulas.shown_total(result.total, result.dimensions))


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
