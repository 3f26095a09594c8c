"""`history`: a skill's runs, its edits kept and rejected, and the changes of its checks, newest first."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Literal

from evalcore.advice import Message
from evalcore.errors import SkilltrialError
from evalcore.records.base import Advising, Record, omitted_when
from evalcore.records.patch import EditRecord, Verdict, fell_on_mean_alone
from evalcore.records.summary import Lift, Summary
from evalcore.records.untrusted import Quoting, reported_name
from evalcore.reports.paging import clip, page_of
from evalcore.runs.summary import summarise
from evalcore.store.checksum import read_checked
from evalcore.store.history import History
from evalcore.store.jobs import jobs_in
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.locate import locate
from evalcore.wording import count, listing, shorten

_MOST_ON_A_PAGE = 20
_MOST_WARNINGS = 5
_LONGEST_SUMMARY = 400


class HistoryEvent(Record, frozen=True):
    """`status` is a run's state, or `kept`, `rejected`, `undone` or `undecided`. `score` is with the skill.

    A run has its `engine`, its `model` if that is known, and its `commit` if the skill was in git.
    `on_mean_alone` is set where an edit's `verdict` is `worse`, although no case was shown to break.
    """

    kind: Literal["run", "edit", "checks"]
    id: str
    time: datetime
    status: str
    summary: Advising
    agent_runs: int = 0
    score: float | None = None
    lift: Lift | None = None
    reason: str | None = None
    verdict: Verdict | None = None
    run_id: str | None = None
    engine: str | None = None
    model: Quoting | None = None
    commit: str | None = None
    uncommitted_changes: bool = False
    on_mean_alone: bool = omitted_when(False)


class HistoryPage(Record, frozen=True):
    """`running_jobs` can be followed with `wait`. `warnings` name the runs that are too damaged to be listed."""

    events: tuple[HistoryEvent, ...]
    total: int
    next_offset: int | None
    running_jobs: tuple[str, ...] = ()
    warnings: tuple[Advising, ...] = ()


class _Reported(Record, frozen=True):
    """What is needed of a run's result.json."""

    end_time: datetime
    summary: Summary


def history(
    skill: str | Path | None = None,
    offset: int = 0,
    *,
    output_dir: str | Path | None = None,
    running_jobs: Sequence[str] = (),
) -> HistoryPage:
    """It finds the skill's running jobs itself, and lists any `running_jobs` that it is given as well."""
    location = locate(skill)
    store = Store.of_skill(location.root, output_dir)
    if not store.root.is_dir():
        location.require_skill()
    running = tuple(dict.fromkeys([*running_jobs, *(job.id for job in jobs_in(store) if job.running)]))
    runs = store.runs("run", "regrade", "ablation", skip_damaged=True)
    items: list[RunFolder | EditRecord] = [*runs, *_edits(History(store))]
    items.sort(key=lambda item: item.made_at if isinstance(item, EditRecord) else item.record.started_at, reverse=True)

    @cache
    def event(index: int) -> HistoryEvent:
        item = items[index]
        return _edit_event(item, store) if isinstance(item, EditRecord) else _run_event(item)

    def build(indexes: Sequence[int], _: int | None) -> HistoryPage:
        end = offset + len(indexes)
        return HistoryPage(
            events=tuple(map(event, indexes)),
            total=len(items),
            next_offset=end if end < len(items) else None,
            running_jobs=running,
            warnings=tuple(store.damage[:_MOST_WARNINGS]),
        )

    return page_of(range(min(len(items), max(offset, 0) + _MOST_ON_A_PAGE)), offset, build)


def _edits(record: History) -> list[EditRecord]:
    """A patch that was cut off has its files in place, or the next command puts them there."""
    pending = record.pending()
    return [pending if pending and pending.id == edit.id else edit for edit in record.edits()]


def _run_event(run: RunFolder) -> HistoryEvent:
    summary = _stored_summary(run) or summarise(Results.of(run))
    regrade = f"A regrade of {run.record.regrade_of}. " if run.record.regrade_of else ""
    model = run.record.engine.model or (summary.model and reported_name(shorten(summary.model, 100)))
    what = Message(
        f"{count(len(run.record.cases), 'case')} on {summary.engine}",
        Message(" with ", model) if model else "",
        f", at commit {run.record.commit[:7]}" if run.record.commit else "",
        " with uncommitted changes" if run.record.uncommitted_changes else "",
    )
    return HistoryEvent(
        kind="run",
        id=run.id,
        time=run.record.started_at,
        status="running" if run.is_live else summary.state,
        summary=_opening(Message(regrade, what, ". ", summary.conclusion)),
        agent_runs=summary.agent_runs.executed,
        score=None if run.record.chose_its_trials else summary.arms["with_skill"].score,
        lift=summary.lift,
        engine=summary.engine,
        model=model,
        commit=run.record.commit,
        uncommitted_changes=run.record.uncommitted_changes,
    )


def _opening(text: Message) -> Message:
    """A conclusion has its answer first, so only its end is left out."""
    if len(text) <= _LONGEST_SUMMARY:
        return text
    return Message(text.cut(0, text.rfind(". ", 0, _LONGEST_SUMMARY) + 1 or _LONGEST_SUMMARY), " [...]")


def _stored_summary(run: RunFolder) -> Summary | None:
    """It spares reading every trial. A run that was killed has none, or one from before it was resumed."""
    try:
        reported = _Reported.model_validate_json(read_checked(run.path / "result.json"))
    except (OSError, ValueError):
        return None
    # A stored conclusion is plain text, in which the skills' names that the agent gave could not be marked,
    # nor the advice on a baseline, on a skill that was tested alone or on settling a lift be worded for its reader.
    triggering = reported.summary.triggering
    needs_wording = len(run.record.arms) == 1 or (
        triggering and (triggering.other_skills or triggering.neighbours == 0)
    )
    needs_wording = needs_wording or any(isinstance(each, Lift) and each.to_settle for _, each in reported.summary)
    return reported.summary if reported.end_time == run.record.ended_at and not needs_wording else None


def _agent_runs(edit: EditRecord, store: Store) -> int:
    """A gate that is under way, or was killed, has not put its count on record."""
    if edit.run_id and edit.verdict is None:
        with suppress(SkilltrialError):
            return store.open_run(edit.run_id).agents_started
    return edit.agent_runs


def _edit_event(edit: EditRecord, store: Store) -> HistoryEvent:
    named = {"Files": [change.path for change in edit.files], "Better in": edit.fixed, "Worse in": edit.broken}
    named["Timeouts may have decided"] = edit.time_limited
    named["The test setup may have decided"] = [f"{case} ({cause})" for case, cause in edit.obstructed.items()]
    named["Changed verdicts"] = [f"{flip.case_id}/{flip.arm} {flip.before} to {flip.after}" for flip in edit.flips]
    parts = [*edit.changes, *(f"{label}: {listing(names)}." for label, names in named.items() if names)]
    if on_mean_alone := fell_on_mean_alone(edit.verdict, edit.broken):
        parts.append("Only the mean score fell, and no case was shown to break, so this may be chance.")
    return HistoryEvent(
        kind="edit" if edit.kind == "skill" else "checks",
        id=edit.id,
        time=edit.made_at,
        status=edit.status,
        summary=clip(shorten(" ".join(parts), 700), 4200),
        agent_runs=_agent_runs(edit, store),
        reason=clip(shorten(edit.reason, 400), 2400),
        verdict=edit.verdict if edit.kind == "skill" else None,
        run_id=edit.run_id,
        on_mean_alone=on_mean_alone,
    )
