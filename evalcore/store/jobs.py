"""A job's folder, `<store>/jobs/job-N`: all that its worker and its callers share."""

import fcntl
import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import psutil

from evalcore.errors import SkilltrialError
from evalcore.records.base import Record
from evalcore.store.atomic import write_atomically
from evalcore.store.cache import cache_folder
from evalcore.store.checksum import read_checked, with_checksum, write_record
from evalcore.store.runs import Store

# Not SIGTERM, which would kill a worker between its last trial and its result.
CANCEL_SIGNAL = signal.SIGUSR1
_JOB_NAME = re.compile(r"job-([0-9]+)")
Stored = TypeVar("Stored", bound=Record)


class JobRecord(Record, frozen=True):
    """`blank` is the kind's result with what was known at the start. The request is not stored: it may hold a key."""

    kind: str
    blank: dict[str, Any]


class Outcome(Record, frozen=True):
    """A `result` or an `error`. An error is also kept as the parts of its `message`, so that its reader can word it.

    `missing` holds the variables of a MissingFromEnvironment.
    """

    result: dict[str, Any] | None = None
    error: str | None = None
    message: list[Any] = []
    missing: tuple[str, ...] = ()


class Job:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        self.events = path / "progress.jsonl"
        self.log = path / "worker.log"
        self._record = path / "job.json"
        self._outcome = path / "outcome.json"
        self._lock = path / "lock"
        self._pid = path / "pid"
        self._cancelled = path / "cancelled"

    @property
    def exists(self) -> bool:
        return self._record.is_file()

    @property
    def record(self) -> JobRecord:
        return _read(self._record, JobRecord)

    @property
    def outcome(self) -> Outcome | None:
        return _read(self._outcome, Outcome) if self._outcome.exists() else None

    @property
    def cancelled(self) -> bool:
        return self._cancelled.exists()

    @property
    def last_active(self) -> int:
        return max((file.stat().st_mtime_ns for file in (self.events, self._outcome) if file.exists()), default=0)

    @property
    def running(self) -> bool:
        """The system frees the lock however the worker ends, and unlike a process id it is never someone else's."""
        if self._outcome.exists():
            return False
        try:
            with self._lock.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def start(self, record: JobRecord, request: bytes) -> None:
        # -P keeps a file such as yaml.py in the current folder from being imported.
        command = [sys.executable, "-P", "-m", "evalcore.jobs", str(self.path), str(self._pid)]
        # The worker inherits the lock, so there is no moment at which a new job looks dead.
        with self._locked() as lock, self.log.open("wb") as log:
            self.events.touch()
            write_record(self._record, record)
            subprocess.run(
                command,
                input=request,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                check=False,
            )

    def finish(self, outcome: Outcome) -> None:
        # An error may quote a file name that is not UTF-8, which pydantic would refuse to write.
        write_atomically(self._outcome, with_checksum(json.dumps(outcome.model_dump(), ensure_ascii=False)))

    def cancel(self) -> None:
        if not self.running:
            return
        self._cancelled.touch()
        # Where no signal gets through, the worker sees the mark before its next trial.
        with suppress(psutil.Error, FileNotFoundError, ValueError):
            worker = psutil.Process(int(self._pid.read_text()))
            # An id that was written inside a container means another process here.
            if any(self._pid.samefile(word) for word in worker.cmdline()[-1:]):
                worker.send_signal(CANCEL_SIGNAL)

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        with self._lock.open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield lock


def new_job(store: Store) -> Job:
    store.create()
    folder = store.root / "jobs"
    write_atomically(folder / ".gitignore", "*\n")
    numbers = count(max(_numbered(store), default=0) + 1)
    while True:
        job = Job(folder / f"job-{next(numbers)}")
        with suppress(FileExistsError):
            job.path.mkdir()
            return job


def jobs_in(store: Store) -> list[Job]:
    """Newest first."""
    return [job for _, job in sorted(_numbered(store).items(), reverse=True) if job.exists]


def _numbered(store: Store) -> dict[int, Job]:
    found = ((_JOB_NAME.fullmatch(path.name), path) for path in store.root.glob("jobs/job-*"))
    return {int(match[1]): Job(path) for match, path in found if match}


def _read(file: Path, shape: type[Stored]) -> Stored:
    try:
        return shape.model_validate_json(read_checked(file))
    except ValueError as error:
        raise SkilltrialError(f"{file} is damaged. Delete its folder: the job's runs are kept elsewhere.") from error


def store_of_source(source: str, output_dir: str | Path | None = None) -> Store:
    """For a library's jobs and pages, by its first source. That may be `installed` or a glob, and so no folder."""
    if output_dir:
        return Store(Path(output_dir).expanduser().absolute())
    named = source if source == "installed" else os.path.abspath(os.path.expanduser(source))
    return Store(cache_folder(os.environ) / "libraries" / hashlib.sha256(os.fsencode(named)).hexdigest()[:16])
