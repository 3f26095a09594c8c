"""The command `skilltrial`. Commands import what they need when called, so that `--help` is quick."""

import io
import os
import sys

import click

from evalcore.cli import authoring, improving, jobs, reading, reviewing, running
from evalcore.cli.fast_start import speed_up_start
from evalcore.cli.help import Overview
from evalcore.cli.output import fail
from evalcore.cli.skill_up import equip
from evalcore.errors import SkilltrialError
from evalcore.version import VERSION


@click.group(cls=Overview, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, prog_name="skilltrial", message="%(prog)s %(version)s")
def skilltrial() -> None:
    """Run an Agent Skill's cases on real agents, with the skill and without, and learn how much it helps.

    Start with `skilltrial init SKILL`, where SKILL is the folder that holds SKILL.md. Write a case, then
    `skilltrial run SKILL`. Each command has its own --help.
    """


for _command in (
    *authoring.COMMANDS,
    *running.COMMANDS,
    *reading.COMMANDS,
    *improving.COMMANDS,
    *jobs.COMMANDS,
    *reviewing.COMMANDS,
):
    skilltrial.add_command(_command)
equip(skilltrial)


def main() -> None:
    if sys.getfilesystemencoding() == "ascii":
        # In such a locale Python cannot name a file that has other letters, and only a new process can change that.
        os.execve(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]], {**os.environ, "PYTHONUTF8": "1"})
    speed_up_start()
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
    except SkilltrialError as error:
        fail(error.message, 2)
    except OSError as error:
        fail(
            f"{error.strerror}: {error.filename or 'a file'}. Check the path, its permissions and the disk's space.", 2
        )
