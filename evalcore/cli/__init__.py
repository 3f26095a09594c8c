"""The command line. `main` prepares the interpreter first, so nothing here may import a library."""

import os
import sys
from typing import TYPE_CHECKING

from evalcore.cli.fast_start import speed_up_start

if TYPE_CHECKING:
    from click import Group


def main() -> None:
    if sys.getfilesystemencoding() == "ascii":
        # In such a locale Python cannot name a file that has other letters, and only a new process can change that.
        os.execve(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]], {**os.environ, "PYTHONUTF8": "1"})
    speed_up_start()
    from evalcore.cli.group import run_command_line

    run_command_line()


def __getattr__(name: str) -> "Group":
    """`skilltrial` is the click group, for a program that runs a command in its own process."""
    if name != "skilltrial":
        raise AttributeError(name)
    from evalcore.cli.group import skilltrial

    return skilltrial
