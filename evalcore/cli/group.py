"""The command `skilltrial` with all its subcommands. They import what they need when called, so `--help` is quick."""

import importlib
import io
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import click

from evalcore.cli.help import Overview
from evalcore.cli.output import fail, for_reader
from evalcore.cli.skill_up import config_option, equip
from evalcore.errors import SkilltrialError, explain
from evalcore.version import VERSION

_COMMANDS_BY_MODULE = {
    "authoring": ("init", "doctor", "validate", "list-cases", "import", "propose-case"),
    "running": ("run", "regrade", "report"),
    "library": ("library",),
    "reading": ("failures", "trial", "compare"),
    "improving": ("apply-patch", "undo-patch", "history"),
    "usage": ("usage",),
    "ablating": ("ablate",),
    "jobs": ("wait", "cancel", "clean"),
    "reviewing": ("review", "publish", "scan", "site"),
    "skill_up": ("debug",),
}


class _Context(click.Context):
    """Words an error while the command's arguments are still known, so that its advice can name them."""

    def invoke(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().invoke(*args, **kwargs)
        except SkilltrialError as error:
            error.args = (for_reader(error.message).as_worded(),)
            raise


class _Commands(Mapping[str, click.Command]):
    """Imports a subcommand's module when it is looked up."""

    _modules = {name: module for module, names in _COMMANDS_BY_MODULE.items() for name in names}

    def __getitem__(self, name: str) -> click.Command:
        defined = vars(importlib.import_module(f"evalcore.cli.{self._modules[name]}")).values()
        command = next(each for each in defined if isinstance(each, click.Command) and each.name == name)
        command.context_class = _Context
        return equip(command)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._modules)


@click.group(
    cls=Overview,
    commands=_Commands(),
    params=[config_option()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(VERSION, prog_name="skilltrial", message="%(prog)s %(version)s")
def skilltrial() -> None:
    """Run an Agent Skill's cases on real agents, with the skill and without, and learn how much it helps.

    Start with `skilltrial init SKILL`, where SKILL is the folder that holds SKILL.md. Write a case, then
    `skilltrial run SKILL`. Each command has its own --help.
    """


def run_command_line() -> None:
    """Ends the process with the subcommand's exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        sys.exit(skilltrial.main(prog_name="skilltrial", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        fail(error.format_message(), 2, shown=True)
    except click.Abort:
        fail("Interrupted.", 130)
    except (SkilltrialError, OSError) as error:
        fail(explain(error), 2)
