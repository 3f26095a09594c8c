"""The command line. `main` prepares the interpreter first, so nothing here may import a library."""

from typing import TYPE_CHECKING

from evalcore.cli.fast_start import speed_up_start
from evalcore.text import use_utf8_file_names

if TYPE_CHECKING:
    from click import Group


def main() -> None:
    use_utf8_file_names()
    speed_up_start()
    from evalcore.cli.group import run_command_line

    run_command_line()


def __getattr__(name: str) -> "Group":
    """`skilltrial` is the click group, for a program that runs a command in its own process."""
    if name != "skilltrial":
        raise AttributeError(name)
    from evalcore.cli.group import skilltrial

    return skilltrial
