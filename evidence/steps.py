"""Runs skilltrial's commands as named steps, and keeps each answer so that no finished step runs twice."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Answer = dict[str, Any]
_REFUSED = 2


class StepFailed(Exception):
    """A command was refused or stopped early. A bad result, such as a failed trial, is an answer like any other."""


class StepRefused(StepFailed):
    """The command started nothing."""


class Steps:
    """The steps of one measurement. Commands run in `folder`, and their answers lie in its `steps/`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._answers = folder / "steps"
        self._answers.mkdir(parents=True, exist_ok=True)

    def copy(self, source: Path, name: str, adapt: Callable[[Path], None] | None = None) -> None:
        """Copies a folder once, so that the edits which were kept are still there when the measurement goes on."""
        target, partial = self.folder / name, self.folder / f"{name}.partial"
        if not target.exists():
            shutil.copytree(source, partial, dirs_exist_ok=True)
            if adapt:
                adapt(partial)
            partial.rename(target)

    def take(self, name: str, *arguments: str, resumable: bool = False) -> Answer:
        """The command's JSON. If a `resumable` command was begun before, it gets --resume."""
        finished, begun = (self._answers / f"{name}.{suffix}" for suffix in ("json", "begun"))
        if not finished.exists():
            resume = ["--resume"] if resumable and begun.exists() else []
            begun.touch()
            cpu_before = _cpu_seconds()
            try:
                answer = self._ask(*arguments, *resume)
            except StepRefused:
                # --resume would now find the run of an earlier step.
                if not resume:
                    begun.unlink()
                raise
            record = {"command": arguments, "cpu_seconds": round(_cpu_seconds() - cpu_before, 1), "answer": answer}
            begun.write_text(json.dumps(record, indent=2), encoding="utf-8")
            begun.rename(finished)
        kept: Answer = json.loads(finished.read_text(encoding="utf-8"))["answer"]
        return kept

    def spending(self) -> str:
        records = [json.loads(path.read_text(encoding="utf-8")) for path in self._answers.glob("*.json")]
        runs = sum(record["answer"].get("agent_runs", {}).get("executed", 0) for record in records)
        minutes = sum(record["cpu_seconds"] for record in records) / 60
        return f"That took {runs} agent runs and {minutes:.0f} minutes of CPU time, not counting interrupted commands."

    def _ask(self, *arguments: str) -> Answer:
        command = " ".join(["skilltrial", *arguments])
        print(f"$ {command}", file=sys.stderr, flush=True)
        # Popen and not run, which on Ctrl-C would kill skilltrial while it is storing its trials.
        with subprocess.Popen(
            [sys.executable, "-m", "evalcore", *arguments, "--json"], cwd=self.folder, stdout=subprocess.PIPE
        ) as process:
            try:
                output, _ = process.communicate()
            except KeyboardInterrupt:
                process.communicate()
                raise
        if process.returncode == _REFUSED:
            raise StepRefused(f"`{command}` was refused.")
        if process.returncode not in (0, 1) or not output:
            raise StepFailed(f"`{command}` exited with {process.returncode}.")
        answer: Answer = json.loads(output)
        if answer.get("state") == "stopped":
            raise StepFailed(f"`{command}` stopped early. {answer['reason']}")
        return answer


def _cpu_seconds() -> float:
    """Of all commands that have ended, with the model's process."""
    times = os.times()
    return times.children_user + times.children_system
