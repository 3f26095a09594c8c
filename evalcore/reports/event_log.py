"""`--event-log`: skill-up's events, version 1, each written as it happens."""

import json
import re
import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.grade import TrialRecord
from evalcore.records.run import RunRecord, Stop
from evalcore.records.trial import CONTROL_ARMS, Trial
from evalcore.runs.listeners import Listener
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder
from evalcore.wording import quote

_KEY = re.compile(r"(?=.{,128}$)[a-z][a-z0-9_-]*(\.[a-z][a-z0-9_-]*)+")
_MOST_ATTRIBUTES = 32
_LONGEST_VALUE = 1024
# skill-up's statuses have none for a case without checks.
_TALLIES = {"passed": "PASS", "failed": "FAIL", "errored": "ERROR", "skipped": "UNGRADED"}


def check_attributes(attributes: Mapping[str, str]) -> None:
    if len(attributes) > _MOST_ATTRIBUTES:
        raise SkilltrialError(f"There are {len(attributes)} event attributes. Give at most {_MOST_ATTRIBUTES}.")
    for key, value in attributes.items():
        if not _KEY.fullmatch(key):
            raise SkilltrialError(f"{quote(key)} cannot name an event attribute. Write it like ci.build_id.")
        if not 0 < len(value) <= _LONGEST_VALUE:
            raise SkilltrialError(f"The event attribute {key} needs a value of 1 to {_LONGEST_VALUE:,} characters.")


class EventLog(Listener):
    """One log for all the `planned` runs. Without a call of `finish`, it ends as failed or cancelled."""

    def __init__(
        self, file: Path, attributes: Mapping[str, str], planned: Sequence[RunRecord], progress: Progress
    ) -> None:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._stream = file.open("wb", buffering=0)
        except OSError as error:
            raise SkilltrialError(f"{file} cannot be written: {error.strerror}. Give another --event-log.") from error
        self._attributes, self._progress = dict(attributes), progress
        self._id, self._sequence, self._began = str(uuid.uuid4()), 0, time.monotonic()
        self._total = sum(len(run.trials) for run in planned)
        self._tasks_before = 0
        self._statuses: Counter[str] = Counter()
        self._running: dict[str, float] = {}
        self._write(
            "run_started",
            engine=", ".join(dict.fromkeys(run.engine.name for run in planned)),
            skill_name=", ".join(dict.fromkeys(run.skill_name for run in planned)),
            task_total=self._total,
            iterations_total=len(planned),
        )
        self._write_progress("preparing")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not self._stream.closed:
            self._end("CANCELLED" if kind is KeyboardInterrupt else "ERROR")

    def run_started(self, run: RunFolder) -> None:
        self._run_id, self._iteration = run.id, int(run.id.rpartition("-")[2])
        self._run_began, self._statuses_before = time.monotonic(), self._statuses.copy()
        self._titles = {case.id: case.title for case in Results(None, run.record, []).overall.cases}
        self._indexes = {trial.id: index for index, trial in enumerate(run.record.trials, self._tasks_before + 1)}
        self._tasks_before += len(run.record.trials)
        self._write("iteration_started", iteration=self._iteration, engine=run.record.engine.name, dir=str(run.path))

    def trial_started(self, trial: Trial) -> None:
        if trial.id not in self._indexes:
            # A confirming trial was in no plan.
            self._total += 1
            self._tasks_before += 1
            self._indexes[trial.id] = self._tasks_before
        self._running[trial.id] = time.monotonic()
        self._write("case_started", **self._task(trial))
        self._write_progress("executing")

    def trial_graded(self, record: TrialRecord, done: int, total: int) -> None:
        self._statuses[record.status] += 1
        checks = record.grade.checks if record.grade else ()
        self._write(
            "case_completed",
            **self._task(record.trial),
            completed_tasks=self._statuses.total(),
            status="SKIP" if record.status == "UNGRADED" else record.status,
            duration_ms=_since(self._running.pop(record.trial.id)),
            **({"pass_rate": sum(check.passed for check in checks) / len(checks)} if checks else {}),
        )
        self._write_progress("executing")

    def run_ended(self, run: RunFolder) -> None:
        self._running.clear()
        if run.record.state == "finished":
            self._write(
                "iteration_completed",
                iteration=self._iteration,
                invocation_completed_tasks=self._statuses.total(),
                **_tally(self._statuses - self._statuses_before),
                duration_ms=_since(self._run_began),
            )

    def finish(self, stops: Sequence[Stop | None]) -> None:
        """`stops` has what stopped each run, if anything."""
        causes = {stop.cause for stop in stops if stop}
        self._end("CANCELLED" if "interrupted" in causes else "ERROR" if causes else "COMPLETED")

    def _end(self, status: str) -> None:
        self._running.clear()
        self._write_progress("finalizing")
        done, took = self._statuses.total(), _since(self._began)
        self._write("run_finished", status=status, completed_tasks=done, **_tally(self._statuses), duration_ms=took)
        self._stream.close()

    def _task(self, trial: Trial) -> dict[str, Any]:
        return {
            "task_id": f"{self._run_id}/{trial.id}",
            "iteration": self._iteration,
            "case_id": trial.case_id,
            "configuration": "without_skill" if trial.arm in CONTROL_ARMS else "with_skill",
            "arm": trial.arm,
            "task_index": self._indexes[trial.id],
            "task_total": self._total,
            "title": self._titles[trial.case_id],
        }

    def _write_progress(self, phase: str) -> None:
        self._write(
            "run_progress",
            phase=phase,
            task_total=self._total,
            completed_tasks=self._statuses.total(),
            running_tasks=len(self._running),
            **_tally(self._statuses),
            elapsed_ms=_since(self._began),
        )

    def _write(self, event: str, **payload: Any) -> None:
        if self._stream.closed:
            return
        self._sequence += 1
        line = {
            "protocol_version": 1,
            "event_version": 1,
            "sequence_number": self._sequence,
            "invocation_id": self._id,
            "time": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
            "event": event,
            "payload": payload,
            **({"attributes": self._attributes} if self._attributes else {}),
            **({"last_event": True} if event == "run_finished" else {}),
        }
        try:
            self._stream.write(f"{json.dumps(line)}\n".encode())
        except OSError as error:
            # A full disk is no reason to give up trials that cost money.
            self._stream.close()
            self._progress.note(f"The event log ends here, incomplete: {error.strerror}.")


def _tally(statuses: Counter[str]) -> dict[str, int]:
    return {key: statuses[status] for key, status in _TALLIES.items()}


def _since(moment: float) -> int:
    return round(1000 * (time.monotonic() - moment))
