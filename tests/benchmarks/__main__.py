"""Measures speed and memory against their goals: make bench [ARGS='PART ...']. See docs/reference/limits.md."""

import argparse
import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

from tests.support import AGENT_BIN

PARTS = {
    "agent": "agent_overhead",
    "start": "start_up",
    "scale": "many_trials",
    "store": "many_runs",
    "sandbox": "sandbox_overhead",
    "report": "report_opening",
    "library": "whole_library",
    "usage": "stored_conversations",
}


def leave_the_user_out(home):
    """No key or setting reaches an agent. Python may keep bytecode, as it does for an installed package."""
    kept = {name: os.environ[name] for name in ("LANG", "TMPDIR", "PLAYWRIGHT_BROWSERS_PATH") if name in os.environ}
    path = f"{AGENT_BIN}{os.pathsep}{os.environ['PATH']}"
    os.environ.clear()
    os.environ.update(kept, HOME=home, PATH=path)


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}. Default: all.")
    parser.add_argument("--quick", action="store_true", help="Fewer trials and rounds, for use while tuning.")
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(PARTS):
        parser.error(f"There is no part {', '.join(sorted(unknown))}. Choose from: {', '.join(PARTS)}.")
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f} at the start.\n")
    print("| Measure | Goal, at most | Figure | Result |\n| --- | --- | --- | --- |", flush=True)
    missed = 0
    with tempfile.TemporaryDirectory() as home:
        leave_the_user_out(home)
        for part in asked.parts or PARTS:
            with tempfile.TemporaryDirectory() as folder:
                for row in importlib.import_module(f"tests.benchmarks.{PARTS[part]}").rows(Path(folder), asked.quick):
                    print(row, flush=True)
                    missed += row.missed
    if missed:
        sys.exit(f"\nGoals missed: {missed}.")


if __name__ == "__main__":
    main()
