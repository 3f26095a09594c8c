"""Loads a suite for a command that cannot go on with a faulty one."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from evalcore.advice import Either, Message
from evalcore.engines import choose_engine
from evalcore.errors import SkilltrialError
from evalcore.records.finding import Finding, findings_error
from evalcore.suite.held_out import conceal, held_out_files
from evalcore.suite.locate import locate
from evalcore.suite.model import Suite
from evalcore.suite.reader import read_suite
from evalcore.wording import suggest


def load_runnable(
    path: str | Path | None, include: Sequence[str] = (), exclude: Sequence[str] = ()
) -> tuple[Suite, list[Finding]]:
    """The suite with the selected cases, and its warnings."""
    seen: list[str] = []

    def wanted(case_id: str) -> bool:
        seen.append(case_id)
        return (not include or _any_matches(case_id, include)) and not _any_matches(case_id, exclude)

    location = locate(path)
    loaded = read_suite(location, wanted=wanted, engine=choose_engine(None))
    hidden = held_out_files(location) if loaded.findings or loaded.unsupported else {}
    if loaded.suite is None or loaded.unsupported:
        raise unrunnable(conceal([*loaded.errors, *loaded.unsupported], hidden))
    for pattern in include:
        if not any(_any_matches(case_id, [pattern]) for case_id in seen):
            raise SkilltrialError(f'No case matches "{pattern}". {suggest(pattern, seen)}')
    if not seen:
        raise SkilltrialError(f"{location.entry} has no cases. Add one.")
    if not loaded.suite.cases:
        raise SkilltrialError("Every case is excluded. Exclude fewer; skilltrial list-cases shows their ids.")
    return loaded.suite, conceal(loaded.findings, hidden)


def unrunnable(findings: Sequence[Finding]) -> SkilltrialError:
    return findings_error(
        Message("The suite cannot be run", Either(with_tools=". Fix these, then call validate")), findings
    )


def _any_matches(case_id: str, patterns: Sequence[str]) -> bool:
    return any(case_id == pattern or fnmatchcase(case_id, pattern) for pattern in patterns)
