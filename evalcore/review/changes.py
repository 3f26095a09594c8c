"""What happened to a review after its first run, as its own store tells it."""

from collections.abc import Iterator

from evalcore import stats
from evalcore.records.review import Subject
from evalcore.records.safety import Scan
from evalcore.review import formulas
from evalcore.review.assessment import points
from evalcore.store.history import History
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.wording import count, listing, quote


def changes_since(subject: Subject, safety: Scan, store: Store) -> Iterator[str]:
    yield from subject.past
    for edit in History(store).edits():
        yield f"The tasks or their checks were changed on {edit.made_at:%Y-%m-%d}. {' '.join(edit.changes)}"
    runs = {path.name: Results.of(RunFolder.open(path)) for path in reversed(list(store.run_paths()))}
    counted = set(subject.runs.values())
    regraded = {runs[run_id].run.regrade_of for run_id in counted if run_id in runs}
    for run_id, results in runs.items():
        if (source := results.run.regrade_of) in runs:
            yield _regrade(run_id, results, runs[source or ""])
        elif run_id in counted | regraded:
            yield from _losses(run_id, results)
        else:
            yield _superseded(run_id, results, {runs[key].run.skill_digest for key in counted if key in runs})
    yield from (f"{run_id} was removed from the record." for run_id in _missing(runs))
    for finding in safety.findings:
        if finding.waived:
            yield f"The reviewer waived the {finding.level} finding {finding.id}: {quote(finding.waived, 400)}"
    if subject.moved_on:
        yield subject.moved_on


def _regrade(run_id: str, results: Results, source: Results) -> str:
    before = {record.trial.id: record.score for record in source.trials}
    pairs = [(before.get(record.trial.id), record.score) for record in results.trials]
    rose, fell = (
        sum(old is not None and new is not None and sign * (new - old) > 0 for old, new in pairs) for sign in (1, -1)
    )
    loosened = " So checks were loosened." if rose else ""
    moved = f"{count(rose, 'score')} rose and {fell} fell"
    # The mean of a run that stopped may be one trial's own score, which only the pro edition may show.
    earlier = f" Before that, {_means(source)}." if source.run.state == "finished" else ""
    return f"{run_id} regraded {results.run.regrade_of}: {moved}.{loosened}{earlier}"


def _losses(run_id: str, results: Results) -> Iterator[str]:
    graded = {record.trial.id for record in results.trials if record.grade}
    if lost := [trial.id for trial in results.run.trials if trial.id not in graded]:
        yield f"In {run_id}, {count(len(lost), 'run')} broke or did not complete: {listing(lost, 6)}."
    if repeated := [record.trial.id for record in results.trials if record.evidence.agent_runs > 1]:
        yield f"In {run_id}, {count(len(repeated), 'run')} had to be repeated: {listing(repeated, 6)}."


def _superseded(run_id: str, results: Results, tested: set[str | None]) -> str:
    run = results.run
    version = "" if run.skill_digest in tested else ", of another version of the skill"
    ending = "was repeated" if run.state == "finished" else "did not complete"
    agent = ", ".join(filter(None, (run.engine.name, run.engine.model)))
    return (
        f"{run_id} ({run.started_at:%Y-%m-%d}, {agent}{version}) {ending}, and does not count. "
        f"In it, {_means(results)}."
    )


def _means(results: Results) -> str:
    means = [stats.mean_score(results.scores(arm)) for arm in formulas.ARMS[:2]]
    tested, control = ("nothing" if mean is None else points(formulas.BEST * mean, 2) for mean in means)
    return f"runs scored {tested} with the skill and {control} without"


def _missing(runs: dict[str, Results]) -> list[str]:
    latest = max((int(run_id.rpartition("-")[2]) for run_id in runs), default=0)
    return [f"iteration-{number}" for number in range(1, latest) if f"iteration-{number}" not in runs]
