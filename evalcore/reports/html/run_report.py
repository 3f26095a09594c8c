"""report.html: a run's answer and all that it rests on, in one file that opens offline."""

from collections.abc import Collection
from datetime import UTC, datetime

from evalcore.records.summary import Summary
from evalcore.reports import tables
from evalcore.reports.html import pages
from evalcore.reports.html.concealment import hold_out, without_ids
from evalcore.reports.html.run_grid import FILTERS, rows_of
from evalcore.reports.html.run_history import past_of
from evalcore.reports.html.run_trials import views_of
from evalcore.runs.conclusion import against_no_skill
from evalcore.runs.summary import summarise
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store

_ARM_NAMES = {
    "with_skill": "With the skill",
    "without_skill": "No skill",
    "one_sentence": "One sentence",
    "candidate": "With the edit",
}


def render(results: Results, summary: Summary, *, held_out: Collection[str] = (), show_holdout: bool = False) -> str:
    """`held_out` names the cases that are held out today, which need not have been so in the run."""
    assert results.folder, "Only a stored run has a report."
    run, store = RunFolder(results.folder, results.run), Store(results.folder.parent)
    hidden = set() if show_holdout else {*held_out, *(case.id for case in results.held_out.run.cases)}
    if (concealed := hold_out(results, hidden)) is not results:
        results, summary = concealed, summarise(concealed)
    shown = results if show_holdout else results.visible
    rows = rows_of(shown)
    counts = {tag: sum(tag in row.tags for row in rows) for tag in FILTERS}
    return pages.render(
        "run_report.html",
        results=results,
        run=results.run,
        summary=summary,
        answer=_answer(results, summary),
        # An engine's error may quote the case.
        errors=summary.errors if shown is results else summarise(shown).errors,
        show_holdout=show_holdout,
        arm_names=_ARM_NAMES | ({} if results.run.skill_digest else {"with_skill": "No skill installed"}),
        rows=rows,
        filters=[(tag, FILTERS[tag], number) for tag, number in counts.items() if number or tag in ("failed", "error")],
        views=views_of(shown.trials, run, store.blobs),
        costs=_costs(summary),
        spending=tables.spending(summary),
        loaded=tables.loaded(summary.arms["with_skill"]),
        past=past_of(results, summary, store, hidden),
        told=lambda text: without_ids(text, hidden),
        duration=tables.duration,
        when=_when,
    )


def _answer(results: Results, summary: Summary) -> tuple[str, str]:
    """The conclusion's most telling sentence, and its others."""
    verdict = against_no_skill(results.visible, summary.lift)
    if verdict in summary.conclusion:
        return verdict, summary.conclusion.replace(f" {verdict}", "")
    first, stop, rest = summary.conclusion.partition(". ")
    return first + stop.strip(), rest


def _costs(summary: Summary) -> list[tuple[str, list[tuple[float | None, str]]]]:
    tokens = [arm.mean_tokens for arm in summary.arms.values()]
    return [
        ("Tokens a trial", [(each, tables.UNKNOWN if each is None else f"{each:,.0f}") for each in tokens]),
        ("Time a trial", [(arm.mean_seconds, tables.duration(arm.mean_seconds)) for arm in summary.arms.values()]),
    ]


def _when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
