"""The commands that spend nothing: init, doctor, validate, list-cases, import and propose-case."""

import os
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalcore.cli.output import all_projects_option, json_option, print_json, project_option, say, short_path
from evalcore.wording import and_list, count, quote, shorten

if TYPE_CHECKING:
    from evalcore.diagnose.skill_size import SkillSize
    from evalcore.records.finding import Finding

_MOST_FILES = 20
_show_holdout = click.option(
    "--show-holdout", is_flag=True, help="Show held-out cases too. For their author, not for an agent that edits."
)


@click.command()
@click.argument("skill", required=False)
@click.option("--engine", help="The engine to name in the suite. Default: the first that is installed.")
@json_option
def init(skill: str | None, engine: str | None, as_json: bool) -> None:
    """Give a skill a suite with one case to fill in."""
    from evalcore.commands.init import init

    scaffold = init(skill, engine)
    if as_json:
        print_json(scaffold)
        return
    for path in scaffold.created:
        say(f"Created {short_path(path)}")
    folder = shlex.quote(short_path(scaffold.skill))
    say(f"\nWrite a real request and its checks in evals/cases/. Then, to run it on {scaffold.engine}:")
    say(f"  skilltrial validate {folder}\n  skilltrial run {folder}")


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Say which engines, logins and environments work here, at no cost."""
    from evalcore.cli.progress import TerminalProgress
    from evalcore.commands.doctor import doctor

    with TerminalProgress() as progress:
        checkup = doctor(progress=progress)
    if as_json:
        print_json(checkup)
        return
    engines, places = ([each.name for each in parts if each.ready] for parts in (checkup.engines, checkup.sandboxes))
    say(f"You can run trials on {and_list(engines)}." if engines else "No engine is ready, so no trial can run yet.")
    if engines and places == ["none"]:
        say("No sandbox works here, so an agent would act with your own rights.")
    say()
    for heading, parts in (("Engines", checkup.engines), ("Environments", checkup.sandboxes)):
        say(heading)
        for part in parts:
            say(f"  {' '.join(filter(None, (part.name, part.version)))}: {'ready' if part.ready else 'NOT READY'}")
            for line in (part.detail, *part.notices):
                say(f"    {line}")
    say("No key or login was tried, so the provider may still refuse one that was found.")


@click.command()
@click.argument("path", nargs=-1)
@_show_holdout
@json_option
def validate(path: tuple[str, ...], show_holdout: bool, as_json: bool) -> int:
    """Find the problems in a skill and its cases, and count its tokens, at no cost.

    PATH may also be a plugin or a folder of skills.
    """
    from evalcore.commands.validate import validate

    result = validate(path, show_holdout=show_holdout)
    if as_json:
        print_json(result)
    else:
        counts = [
            count(len(found), noun) for noun, found in (("error", result.errors), ("warning", result.warnings)) if found
        ]
        cases = [count(result.cases, "case")] if result.cases is not None else []
        say(f"{'Valid' if result.valid else 'Not valid'}: {', '.join([*cases, *(counts or ['no problems'])])}.")
        _say_findings((*result.errors, *result.warnings))
        for each in result.skills:
            its_cases = "no suite" if each.suite is None else count(each.cases, "case") if each.cases else "its suite"
            say(f"  {short_path(each.path)}: {'valid' if each.valid else 'NOT VALID'}, with {its_cases}")
        if result.suite is None and result.valid and not result.skills:
            say("There is no evals/eval.yaml or evals.json, so only the skill was checked.")
            say(f"To add cases, run `skilltrial init {shlex.quote(path[0] if path else '.')}`.")
        if result.size and result.valid:
            _say_size(result.size)
    return 0 if result.valid else 1


def _say_size(size: "SkillSize") -> None:
    opened = {True: " (opened)", False: " (never opened)", None: ""}
    say(f"\n{'Tokens':>8}  Part")
    say(f"{size.total:>8,}  SKILL.md")
    say(f"{size.description:>8,}    The description")
    for section in size.sections:
        say(f"{section.tokens:>8,}    Line {section.line}: {shorten(section.heading, 80)}")
    for file in size.files[:_MOST_FILES]:
        tokens = "not text" if file.tokens is None else f"{file.tokens:,}"
        say(f"{tokens:>8}  {file.path}{opened[file.opened]}")
    if len(size.files) > _MOST_FILES:
        say(f"{'':>8}  and {count(len(size.files) - _MOST_FILES, 'more file')}, which --json lists")
    say(size.note)


@click.command("list-cases")
@click.argument("path", required=False)
@_show_holdout
@json_option
def list_cases(path: str | None, show_holdout: bool, as_json: bool) -> None:
    """List a suite's cases."""
    from evalcore.commands.validate import list_cases

    listed = list_cases(path, show_holdout=show_holdout)
    if as_json:
        print_json(listed)
        return
    for case in listed.cases:
        say(
            "  ".join(
                filter(None, (case.id, case.tag and f"[{case.tag}]", "(held out)" if case.holdout else "", case.title))
            )
        )
        if show_holdout or not case.holdout:
            say(f"    {shorten(' '.join(case.prompt.split()), 100)}")


@click.command("import")
@click.argument("file")
@click.option("--output", "-o", metavar="DIR", help="Where eval.yaml and cases/ go. Default: the skill's evals folder.")
@click.option("--engine", help="The engine to name in the suite. Default: the first that is installed.")
@json_option
def import_suite(file: str, output: str | None, engine: str | None, as_json: bool) -> None:
    """Write evals.json, a trigger set or plugin eval cases out as a YAML suite.

    To run either, no import is needed.
    """
    from evalcore.commands.import_suite import import_suite

    imported = import_suite(file, output, engine)
    if as_json:
        print_json(imported)
        return
    _say_findings(imported.warnings)
    suite = short_path(imported.suite)
    say(f"Imported {count(imported.cases, 'case')} into {suite}. Next: skilltrial validate {shlex.quote(suite)}")


@click.command("propose-case")
@click.argument("skill", required=False)
@click.option(
    "--case", "given", multiple=True, metavar="FILE|JSON|-",
    help="A case or a list of cases, as YAML or JSON. - is stdin. Repeatable.",
)  # fmt: skip
@click.option(
    "--from-usage", multiple=True, metavar="ID",
    help="Start a trigger case from a prompt that `usage` listed. --case then adds other keys. Repeatable.",
)  # fmt: skip
@project_option
@all_projects_option
@click.option("--write", is_flag=True, help="Add the cases to the suite. Without this, they are only checked.")
@click.option("--engine", help="The engine to name if a suite is created. Default: the first that is installed.")
@json_option
def propose_case(skill: str | None, given: tuple[str, ...], as_json: bool, **options: Any) -> int:
    """Check new cases, and with --write add them to the suite."""
    from evalcore.commands.propose_case import propose_case
    from evalcore.records.untrusted import as_block

    proposal = propose_case(skill, cases=[_case_source(each) for each in given], **options)
    if as_json:
        print_json(proposal)
        return 1 if proposal.errors else 0
    _say_findings((*proposal.errors, *proposal.warnings))
    if proposal.omitted:
        say(f"And {count(proposal.omitted, 'more finding')}.")
    if proposal.errors:
        say("Nothing was written. Fix the case and propose it again.")
        return 1
    if proposal.created_suite:
        say(f"Created {short_path(proposal.created_suite)}")
    for each in proposal.cases:
        case = f'"{each.case_id}" as {short_path(each.file)}'
        say(f"Added {case}" if proposal.written else f"The case is valid. --write would add {case}")
        if each.prompt:
            say(as_block(each.prompt))
    if unnamed := proposal.total - len(proposal.cases):
        say(f"{'Added' if proposal.written else '--write would add'} {count(unnamed, 'more case')}.")
    return 0


def _case_source(given: str) -> bytes:
    if given == "-":
        return sys.stdin.buffer.read()
    if os.path.exists(path := os.path.expanduser(given)):
        return Path(path).read_bytes()
    if given.lstrip().startswith(("{", "[")) or "\n" in given or ": " in given:
        return os.fsencode(given)
    raise click.BadParameter(f"There is no file {quote(given)}. Give a file, a JSON object or -.", param_hint="--case")


def _say_findings(findings: Iterable["Finding"]) -> None:
    for finding in findings:
        say(f"{short_path(finding.file)}:{finding.line}: {finding.severity}: {finding.message}")
