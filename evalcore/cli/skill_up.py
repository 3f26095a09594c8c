"""What skill-up's command line has around its commands: `--config`, and the parts that are only named here."""

import os
from pathlib import Path

import click

from evalcore.cli.output import say
from evalcore.errors import SkilltrialError

# Only these read the files unasked. A command that looks at a stranger's skill must not be among them.
_NEED_KEYS = ("run", "regrade", "apply-patch", "ablate", "doctor")
_ABOUT_CONFIG = "A user configuration of skill-up's, over the usual ones."
_NO_CONFIG_WRITER = "skilltrial init writes a suite. Write the user configuration by hand; it is read as in skill-up."
_LINTS_ANYWAY = "skilltrial validate PATH always checks SKILL.md and the files that it cites."
_UNSUPPORTED = {
    "init": (("--local", "--print", "--force", "--config"), _NO_CONFIG_WRITER),
    "validate": (("--skill", "--uncited", "--strict"), _LINTS_ANYWAY),
}


def config_option() -> click.Option:
    """The one that stands before the subcommand."""
    return click.Option(["--config"], metavar="FILE", expose_value=False, callback=_remember, help=_ABOUT_CONFIG)


def equip(command: click.Command) -> click.Command:
    """Adds skill-up's flags to a subcommand that does not have them yet."""
    for flag in _UNSUPPORTED.get(command.name or "", ((), ""))[0]:
        _add(command, click.Option([flag], is_flag=True, hidden=True, expose_value=False, callback=_refuse))
    if command is not _debug:
        hidden = command.name not in _NEED_KEYS
        config = click.Option(
            ["--config"], metavar="FILE", hidden=hidden, expose_value=False, callback=_load, help=_ABOUT_CONFIG
        )
        _add(command, config)
    return command


def _add(command: click.Command, option: click.Option) -> None:
    if all(option.opts[0] not in each.opts for each in command.params):
        command.params.append(option)


def _remember(context: click.Context, _option: click.Parameter, file: str | None) -> None:
    context.meta["config"] = file


def _load(context: click.Context, _option: click.Parameter, file: str | None) -> None:
    file = file or context.meta.get("config")
    if file or context.command.name in _NEED_KEYS or context.params.get("run"):
        from evalcore.cli.user_config import read_user_config

        config = read_user_config(file, Path.cwd(), os.environ)
        for note in config.notes:
            say(note, to_stderr=True)
        os.environ.update(config.variables)


def _refuse(context: click.Context, option: click.Parameter, given: bool) -> None:
    if given:
        name = context.command.name or ""
        raise SkilltrialError(f"skill-up's `{name} {option.opts[0]}` is not supported. {_UNSUPPORTED[name][1]}")


@click.command("debug", hidden=True, context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def _debug() -> None:
    raise SkilltrialError(
        "skill-up's `debug` is not supported. To try checks without an agent, use skilltrial regrade. "
        "To write a run in another format, use skilltrial report."
    )
