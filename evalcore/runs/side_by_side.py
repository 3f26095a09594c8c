"""Works on several skills at once, each in a thread, under one limit on the trials and with one count of them."""

import math
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from evalcore.events import Progress
from evalcore.store.runs import Store
from evalcore.trial.rate_limiter import RateLimiter, stop_signals

Answer = TypeVar("Answer")
Named = TypeVar("Named", bound=str | Path)


def without_stores(paths: Sequence[Named]) -> list[Named]:
    """From the second time on, `skills/*` also names the stores that the first left beside the skills."""
    folders = [Path(os.path.abspath(str(path))) for path in paths]
    stores = {Store.of_skill(folder).root for folder in folders}
    return [
        path
        for path, folder in zip(paths, folders, strict=True)
        if folder not in stores or (folder / "SKILL.md").exists()
    ]


def side_by_side(
    work: Sequence[tuple[str, Callable[[Progress], Answer]]],
    rate_limiter: RateLimiter,
    *,
    at_once: int,
    trials: int,
    progress: Progress,
) -> list[Answer]:
    """`work` has each skill's label and what to do, which must heed `pace.interrupted`. `trials` is their total."""
    # One skill more than would fill the slots, so that they stay full while a skill's last trials end.
    threads = math.ceil(at_once * len(work) / max(trials, len(work))) + 1
    tally = _Tally(progress, trials)
    with _interrupting(rate_limiter), ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(task, _Labelled(label, tally)) for label, task in work]
        try:
            return [future.result() for future in futures]
        except BaseException:
            rate_limiter.interrupted.set()
            raise


@contextmanager
def _interrupting(rate_limiter: RateLimiter) -> Iterator[None]:
    heeded = stop_signals() if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, lambda *_: rate_limiter.interrupted.set()) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Tally:
    def __init__(self, progress: Progress, total: int) -> None:
        self.progress, self.total, self.done = progress, total, 0
        self.lock = threading.Lock()
        progress.advance("Trials", 0, total)


class _Labelled(Progress):
    def __init__(self, label: str, tally: _Tally) -> None:
        self._label, self._tally = label, tally

    def note(self, message: str) -> None:
        with self._tally.lock:
            self._tally.progress.note(f"{self._label}: {message}")

    def trial_started(self, trial_id: str) -> None:
        with self._tally.lock:
            self._tally.progress.trial_started(f"{self._label}: {trial_id}")

    def trial_ended(self, trial_id: str, status: str, done: int, total: int) -> None:
        tally = self._tally
        with tally.lock:
            tally.done += 1
            tally.progress.trial_ended(f"{self._label}: {trial_id}", status, tally.done, tally.total)
            tally.progress.advance("Trials", tally.done, tally.total)
