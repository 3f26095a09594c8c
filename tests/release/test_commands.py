"""The commands and their flags, and the ways to start a program."""

import sys
from importlib import metadata

import click
import pytest

import evalcore
from evalcore.cli import skilltrial
from tests.release.pins import Demands, hold
from tests.support.suites import cli


def commands_in(command, name):
    yield name, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for inner in command.list_commands(context):
            yield from commands_in(command.get_command(context, inner), f"{name} {inner}")


def promises_of(parameter):
    about = parameter.to_info_dict()
    kind, default = about["type"], about["default"]
    is_switch = about.get("is_flag") or about.get("count")
    promises = {"switch" if is_switch else "value"}
    if about["multiple"] or about.get("count") or about["nargs"] == -1:
        promises.add("repeatable")
    # A flag that becomes repeatable has its default in a tuple.
    defaults = default if isinstance(default, tuple | list) else [] if default is None else [default]
    promises.add(f"default {', '.join(map(repr, defaults))}" if defaults else "no default")
    if "choices" in kind:
        return promises | {f"choice {choice}" for choice in kind["choices"]}
    return promises if is_switch else promises | {f"any {kind['name']}"}


def facts_of(command, context_settings):
    parameters = command.get_params(click.Context(command, **context_settings))
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    # An argument's name is only shown in the help.
    names = {each: [f"argument {number}"] for number, each in enumerate(arguments, 1)}
    names |= {each: [*each.opts, *each.secondary_opts] for each in parameters if each not in arguments}
    return {
        "required": Demands(names[each][0] for each in parameters if each.required),
        **{name: promises_of(each) for each, spellings in names.items() for name in spellings},
    }


def test_commands_and_flags():
    settings = skilltrial.context_settings
    hold("commands", {name: facts_of(command, settings) for name, command in commands_in(skilltrial, "skilltrial")})


def test_the_installed_commands_keep_their_entry_points():
    scripts = metadata.distribution("skilltrial").entry_points.select(group="console_scripts")
    hold("entry_points", {script.name: script.value for script in scripts})


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (["-m", "evalcore"], "skilltrial"),
        (["-c", "from evalcore.cli import main; main()"], "skilltrial"),
        (["-m", "skilltrial_mcp"], "skilltrial-mcp"),
        (["-c", "from skilltrial_mcp import main; main()"], "skilltrial-mcp"),
    ],
)
def test_a_program_starts(start, name):
    ran = cli("--version", command=[sys.executable, *start])
    assert (ran.code, ran.out) == (0, f"{name} {evalcore.__version__}\n")


def test_the_schemas_are_written_by_their_module(tmp_path):
    assert cli(tmp_path, command=[sys.executable, "-m", "evalcore.suite.schema"]).code == 0
    assert {"case.json", "eval.json"} <= {file.name for file in tmp_path.iterdir()}


def test_a_server_that_was_started_before_an_upgrade_can_still_start_a_worker(tmp_path):
    """Such a server runs this command line, and reads the worker's id from the file."""
    pid_file = tmp_path / "pid"
    command = ["bash", "-c", '"$@" 2> /dev/null < /dev/null', "bash", sys.executable, "-P", "-m", "evalcore.jobs"]
    assert cli(tmp_path / "job-1", pid_file, command=command).code == 0
    assert pid_file.read_text().isdigit()
