"""Composes a review from its subject and its stored runs. Only notes and waivers are the reviewer's words."""

from collections.abc import Iterable
from datetime import UTC, datetime

from evalcore.records.grade import TrialRecord
from evalcore.records.observation import Observation
from evalcore.records.review import REVIEW_FORMAT_VERSION, Evaluation, Review, ReviewResult, Subject
from evalcore.records.safety import Scan
from evalcore.records.trial import CONTROL_ARMS
from evalcore.review.assessment import assess, tier_rows
from evalcore.review.changes import changes_since
from evalcore.review.figures import figures_of, without_runs
from evalcore.safety.observed import observed_findings
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.results import Results
from evalcore.store.reviews import ReviewFolder, run_digests
from evalcore.store.runs import RunFolder, Store
from evalcore.version import VERSION
from evalcore.wording import printable


def compose(subject: Subject, store: Store) -> Review:
    runs = {tier: store.open_run(run_id) for tier, run_id in subject.runs.items()}
    results = {tier: Results.of(run) for tier, run in runs.items()}
    # What this version of the skill was once seen to do is not undone by running it again.
    tested = {subject.installed, *(run.record.skill_digest for run in runs.values())}
    witnesses = [
        run for run in store.readable_runs() if run.record.skill_digest in tested and not run.record.regrade_of
    ]
    safety = safety_of(subject, [record for run in witnesses for record in run.load_trials()], store.blobs)
    evaluations = {tier: _evaluation(runs[tier], results[tier], subject, safety) for tier in runs}
    if main := evaluations.get("top") or evaluations.get("other"):
        figures = main.figures
    else:
        why = "The skill is Unsafe, so it was not run." if safety.badge == "unsafe" else "The skill has not been run."
        figures = without_runs(subject.deductions, safety.badge, why)
    return Review(
        format_version=REVIEW_FORMAT_VERSION,
        skilltrial_version=VERSION,
        reviewed_at=datetime.now(UTC),
        subject=subject,
        safety=safety,
        figures=figures,
        evaluations=evaluations,
        tiers=tier_rows(evaluations),
        assessment=assess(figures, subject, safety),
        changes=tuple(changes_since(subject, safety, store)),
    )


def safety_of(subject: Subject, records: Iterable[TrialRecord], blobs: Blobs) -> Scan:
    """The scan, with what the skill's runs did beyond the controls'."""
    tested: list[Observation] = []
    controls: list[Observation] = []
    for record in records:
        if observation := StoredEvidence(record.evidence, blobs).observation:
            (controls if record.trial.arm in CONTROL_ARMS else tested).append(observation)
    seen = observed_findings(tested, controls, subject.scan)
    return Scan.of((*subject.scan.findings, *seen), subject.scan.uninspected).waiving(subject.waivers)


def _evaluation(run: RunFolder, results: Results, subject: Subject, safety: Scan) -> Evaluation:
    engine = run.record.engine
    return Evaluation(
        run_id=run.id,
        engine=engine.name,
        engine_version=engine.version,
        model=engine.model or next((record.evidence.model for record in results.trials if record.evidence.model), None),
        environment=run.record.environment,
        tested_at=min((record.evidence.recorded_at for record in results.stored), default=run.record.started_at),
        figures=figures_of(results, subject.deductions, safety.badge),
        digests=run_digests(run),
    )


def result_of(review: Review, folder: ReviewFolder) -> ReviewResult:
    subject, figures = review.subject, review.figures
    return ReviewResult(
        state="finished",
        run_id=review.main.run_id if review.main else None,
        dir=printable(str(folder.path)),
        skill=subject.name,
        commit=subject.source.commit,
        verdict=figures.verdict,
        total=figures.total,
        dimensions=figures.dimensions,
        lift=figures.lift,
        lift_over_sentence=figures.lift_over_sentence,
        missed=figures.missed,
        badge=review.safety.badge,
        status=review.status,
        assessment=review.assessment,
        notes=subject.notes,
        tiers=review.tiers,
        findings=review.safety.findings,
        deductions=subject.deductions,
        changes=review.changes,
    )
