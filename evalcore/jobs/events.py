"""Carries progress from a worker to whoever follows it, as one line of JSON for each call, with its checksum."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalcore.events import Progress
from evalcore.store.checksum import checksum
from evalcore.wording import count


class EventWriter(Progress):
    def __init__(self, file: Path) -> None:
        self._file = file
        self._percent: dict[str, int] = {}

    def note(self, message: str) -> None:
        self._write("note", message=message)

    def advance(self, task: str, done: int, total: int, *, in_bytes: bool = False) -> None:
        percent = 100 * done // max(total, 1)
        if not in_bytes or self._percent.get(task) != percent:
            self._percent[task] = percent
            self._write("advance", task=task, done=done, total=total, in_bytes=in_bytes)

    def run_started(self, run_id: str, folder: str) -> None:
        self._write("run_started", run_id=run_id, folder=folder)

    def trial_started(self, trial_id: str) -> None:
        self._write("trial_started", trial_id=trial_id)

    def trial_ended(self, trial_id: str, status: str, done: int, total: int) -> None:
        self._write("trial_ended", trial_id=trial_id, status=status, done=done, total=total)

    def _write(self, call: str, **arguments: Any) -> None:
        # Progress that cannot be shown is no reason to give up trials that cost money.
        with suppress(OSError), self._file.open("a") as file:
            file.write(json.dumps([call, arguments, _checksum(call, arguments)]) + "\n")


def _checksum(call: str, arguments: dict[str, Any]) -> str:
    return checksum(json.dumps([call, arguments]).encode())


def _read(line: bytes) -> tuple[str, dict[str, Any]] | None:
    """None if it is damaged. The first release wrote no checksum."""
    try:
        call, arguments, *stored = json.loads(line)
    except (ValueError, TypeError):
        return None
    is_sound = stored == [_checksum(call, arguments)] if stored else hasattr(Progress, str(call))
    return (call, arguments) if is_sound else None


class EventReader:
    """Remembers how far the job has come."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._offset = 0
        self._latest: dict[str, Any] | None = None
        self._is_damaged = False
        self.agents_started = 0
        self.run: dict[str, str] = {}

    def relay(self, progress: Progress) -> None:
        """Pass on what has been written since the last call."""
        with suppress(FileNotFoundError), self._file.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if (event := _read(line)) is None:
                    self._is_damaged = True
                    continue
                call, arguments = event
                self.agents_started += call == "trial_started"
                self._latest = arguments if call == "advance" else self._latest
                if call == "run_started":
                    self.run = {"run_id": arguments["run_id"], "dir": arguments["folder"]}
                getattr(progress, call)(**arguments)

    def skip_to_now(self, progress: Progress) -> None:
        self.relay(Progress())
        if self._latest:
            progress.advance(**self._latest)

    @property
    def position(self) -> str:
        if self._is_damaged:
            return f"{self._file} is damaged, so more agent runs may have started than are counted here."
        match self._latest:
            case {"in_bytes": True, "task": task, "done": done, "total": total}:
                return f"{task}: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB."
            case {"task": task, "done": done, "total": total}:
                return f"{task}: {done} of {total} done, and {count(self.agents_started, 'agent run')} started."
        return "No trial has started."
