"""Those who follow a run as it goes: the caller's `Progress`, `--verbose` and the event log."""

from evalcore.events import Progress
from evalcore.records.grade import TrialRecord
from evalcore.records.trial import Trial
from evalcore.store.evidence import StoredEvidence
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.wording import count, printable, quote


class Listener:
    """Ignores everything. A subclass overrides what it wants to hear of."""

    def note(self, message: str) -> None:
        """Something the user should read while the run goes on."""

    def run_started(self, run: RunFolder) -> None:
        """Its folder exists, and no trial has begun."""

    def round_started(self, done: int, total: int) -> None:
        """`total` now includes this round's trials."""

    def trial_started(self, trial: Trial) -> None:
        """Once for a trial, however many attempts it takes, and also if its evidence is reused."""

    def attempt_started(self, trial: Trial) -> None:
        """An agent is about to be started."""

    def trial_graded(self, record: TrialRecord, done: int, total: int) -> None:
        """The record is stored."""

    def run_ended(self, run: RunFolder) -> None:
        """Its record says how."""


class ProgressListener(Listener):
    """Tells a front end how far the run is, by ids and counts alone."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def note(self, message: str) -> None:
        self._progress.note(message)

    def run_started(self, run: RunFolder) -> None:
        self._progress.run_started(run.id, printable(str(run.path)))

    def round_started(self, done: int, total: int) -> None:
        self._progress.advance("Trials", done, total)

    def attempt_started(self, trial: Trial) -> None:
        self._progress.trial_started(trial.id)

    def trial_graded(self, record: TrialRecord, done: int, total: int) -> None:
        self._progress.trial_ended(record.trial.id, record.status, done, total)
        self._progress.advance("Trials", done, total)


class VerboseListener(Listener):
    """`-v` tells each trial's checks, and `-vv` its transcript too. `Results` leaves out the held-out cases."""

    def __init__(self, progress: Progress, level: int) -> None:
        self._progress, self._level = progress, level

    def run_started(self, run: RunFolder) -> None:
        self._run = run.record
        self._blobs = Store(run.path.parent).blobs
        self._progress.note(f"{run.id}: {run.record.engine.name} {run.record.engine.version}, results in {run.path}")

    def trial_started(self, trial: Trial) -> None:
        self._progress.note(f"{trial.id} begins")

    def trial_graded(self, record: TrialRecord, done: int, total: int) -> None:
        for visible in Results(None, self._run, [record]).trials:
            self._describe(visible)

    def _describe(self, record: TrialRecord) -> None:
        evidence = record.evidence
        lines = [f"reused from {record.reused_from}"] if record.reused_from else []
        if evidence.usage.tokens is not None:
            lines.append(count(evidence.usage.tokens, "token"))
        for entry in StoredEvidence(evidence, self._blobs).transcript if self._level > 1 else ():
            said = entry.tool_call.model_dump_json() if entry.tool_call else entry.content
            lines.append(f"{entry.role}: {quote(said or '', 600)}")
        for check in record.grade.checks if record.grade else ():
            verdict = "skipped" if check.skipped else "passed" if check.passed else "failed"
            lines.append(f"{verdict} {check.name}: {check.evidence}")
        if record.broken:
            lines.append(f"{record.broken.cause}: {record.broken.message}")
        self._progress.note("\n".join(f"  {line}" for line in lines) or "  nothing was checked")
