"""Those who follow a run's trials with their records in hand, which `Progress` does not give."""

from evalcore.events import Progress
from evalcore.records.grade import TrialRecord
from evalcore.records.trial import Trial
from evalcore.store.evidence import StoredEvidence
from evalcore.store.runs import RunFolder, Store
from evalcore.wording import count, quote


class Listener:
    """Ignores everything."""

    def run_began(self, run: RunFolder) -> None:
        """Its folder exists, and no trial has begun."""

    def trial_began(self, trial: Trial) -> None:
        """Once for a trial, however many attempts it takes, and also if its evidence is reused."""

    def trial_graded(self, record: TrialRecord) -> None:
        """The record is stored."""

    def run_ended(self, run: RunFolder) -> None:
        """Its record says how."""


class Narrator(Listener):
    """`-v` tells each trial's checks, and `-vv` its transcript too. Of a held-out case it tells neither."""

    def __init__(self, progress: Progress, level: int) -> None:
        self._progress, self._level = progress, level

    def run_began(self, run: RunFolder) -> None:
        self._held_out = {case.id for case in run.record.cases if case.holdout}
        self._blobs = Store(run.path.parent).blobs
        self._progress.note(f"{run.id}: {run.record.engine.name} {run.record.engine.version}, results in {run.path}")

    def trial_began(self, trial: Trial) -> None:
        self._progress.note(f"{trial.id} begins")

    def trial_graded(self, record: TrialRecord) -> None:
        if record.trial.case_id in self._held_out:
            return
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
