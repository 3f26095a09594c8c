"""Progress on stderr: a live bar on a terminal, and plain lines in a log."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from evalcore.cli.output import say
from evalcore.events import Progress
from evalcore.wording import listing, printable

if TYPE_CHECKING:
    import rich.progress

_STEPS_IN_A_LOG = 10


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._bars = _live_bars() if sys.stderr.isatty() else None
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._logged: dict[str, int] = {}
        self._running: list[str] = []
        self.said: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    def note(self, message: str) -> None:
        self.said.add(message)
        # A closed pipe or terminal is no reason to give up trials that cost money.
        with suppress(OSError):
            if self._bars:
                self._bars.console.print(printable(message), markup=False, emoji=False, highlight=False)
            else:
                say(message, to_stderr=True)

    def advance(self, task: str, done: int, total: int, *, in_bytes: bool = False) -> None:
        amount = f"{done / 1e6:,.0f}/{total / 1e6:,.0f} MB" if in_bytes else f"{done}/{total}"
        if self._bars is None:
            step = _STEPS_IN_A_LOG * done // max(total, 1)
            if in_bytes and self._logged.get(task) != step:
                self._logged[task] = step
                self.note(f"{task}: {amount}")
            return
        if task not in self._tasks:
            self._bars.start()
            self._tasks[task] = self._bars.add_task(task, amount=amount, running="")
        self._bars.update(self._tasks[task], completed=done, total=total, amount=amount, visible=done < total)

    def trial_started(self, trial_id: str) -> None:
        self._show_running([*self._running, trial_id])

    def trial_ended(self, trial_id: str, status: str, done: int, total: int) -> None:
        self._show_running([each for each in self._running if each != trial_id])
        self.note(f"[{done:>{len(str(total))}}/{total}] {status:<5} {trial_id}")

    def _show_running(self, running: list[str]) -> None:
        self._running = list(dict.fromkeys(running))
        if self._bars and self._tasks:
            self._bars.update(list(self._tasks.values())[-1], running=printable(listing(self._running, 1)))


def _live_bars() -> "rich.progress.Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[amount]}"),
        TimeElapsedColumn(),
        TextColumn("{task.fields[running]}", style="dim", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
