"""The command `scan`."""

from typing import TYPE_CHECKING

import click

from evalcore.cli.output import json_option, key_values, print_json, say
from evalcore.wording import count

if TYPE_CHECKING:
    from evalcore.commands.scan import ScanPage
    from evalcore.records.safety import SafetyFinding

_MOST_LISTED = 30


@click.command()
@click.argument("skill")
@click.option("--path", metavar="DIR", help="The skill's folder in a git repository.")
@click.option("--revision", metavar="REV", help="A branch, tag or commit of that repository.")
@click.option("--waive", "waivers", multiple=True, metavar="ID=REASON", callback=key_values, help="Waive a finding.")
@json_option
def scan(skill: str, path: str | None, revision: str | None, waivers: dict[str, str], as_json: bool) -> int:
    """Read a skill for what it may do, and call it Safe, Caution or Unsafe.

    SKILL is a folder or a git URL. Nothing is executed. Exits with 1 for Unsafe. Safe is no guarantee.
    """
    from evalcore.commands.scan import scan_skill

    result = scan_skill(skill, path=path, revision=revision, waivers=waivers)
    (print_json if as_json else _print_scan)(result)
    return int(result.badge == "unsafe")


def _print_scan(result: "ScanPage") -> None:
    commit = f" at {result.commit[:12]}" if result.commit else ""
    waived = sum(bool(finding.waived) for finding in result.findings)
    tally = count(result.total, "finding") + (f", {waived} waived" if waived else "")
    _line(0, f"{result.skill}{commit}: {result.badge.capitalize()} ({tally})")
    if result.permissions:
        _line(0, f"Permissions: {', '.join(name.replace('_', ' ') for name in result.permissions)}")
    for finding in result.findings[:_MOST_LISTED]:
        _print_finding(finding)
    _print_rest(result.total)
    if result.uninspected:
        say("\nNot inspected")
        for each in sorted(result.uninspected, key=lambda each: not each.is_code)[:_MOST_LISTED]:
            _line(2, f"{each.file}{' (may run)' if each.is_code else ''}: {each.reason}")
        _print_rest(len(result.uninspected))
    say(f"\n{result.note}")


def _print_finding(finding: "SafetyFinding") -> None:
    place = ":".join(str(part) for part in (finding.file, finding.line) if part)
    say()
    _line(0, f"{'Waived' if finding.waived else finding.level.capitalize()}: {place} [{finding.id}]")
    _line(2, finding.message)
    if finding.quote:
        _line(2, f"> {finding.quote}")
    if finding.waived:
        _line(2, f"Reason: {finding.waived}")


def _print_rest(total: int) -> None:
    if total > _MOST_LISTED:
        say(f"\n... and {total - _MOST_LISTED:,} more: add --json.")


def _line(indent: int, text: str) -> None:
    """One line, so that a skill's text cannot pose as a line of the scan's."""
    say(" " * indent + " ".join(text.split()))


COMMANDS = (scan,)
