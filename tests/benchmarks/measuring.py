"""What the benchmark's parts share: a row of the table, and the cost of a command."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

SKILLTRIAL = str(Path(sys.executable).with_name("skilltrial"))


@dataclass(frozen=True)
class Row:
    """`form` shows the figure and the goal, such as "{:.2f} s". A row without a goal is there for comparison."""

    measure: str
    figure: float
    form: str
    goal: float | None = None

    @property
    def missed(self):
        return self.goal is not None and self.figure > self.goal

    def __str__(self):
        goal, result = (
            ("", "") if self.goal is None else (self.form.format(self.goal), "missed" if self.missed else "met")
        )
        return f"| {self.measure} | {goal} | {self.form.format(self.figure)} | {result} |"


@dataclass(frozen=True)
class Cost:
    """`cpu` is that of the command and all below it, and `megabytes` the peak of the largest of them."""

    wall: float
    cpu: float
    megabytes: float
    output: str

    @property
    def json(self):
        return json.loads(self.output)


def cost_of(*argv):
    """Measured from a small process: a child's peak memory starts at its parent's."""
    meter = subprocess.run([sys.executable, __file__, *map(str, argv)], capture_output=True, text=True, input="")
    if meter.returncode:
        sys.exit(f"{' '.join(map(str, argv))} failed:\n{meter.stdout[-2000:]}{meter.stderr[-2000:]}")
    return Cost(**json.loads(meter.stdout))


def median_cpu(*argv):
    return statistics.median(cost_of(*argv).cpu for _ in range(5))


def _meter(argv):
    if sys.platform == "linux":
        from evalcore.sandboxes.host.guard import become_subreaper

        # The time of a process counts only once it is waited for, and bubblewrap leaves orphans.
        become_subreaper()
    started = time.perf_counter()
    done = subprocess.run(argv, stdout=subprocess.PIPE, text=True)
    wall = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stdout or done.returncode)
    try:
        while True:
            os.wait()
    except ChildProcessError:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(json.dumps(vars(Cost(wall, used.ru_utime + used.ru_stime, megabytes, done.stdout))))


if __name__ == "__main__":
    _meter(sys.argv[1:])
