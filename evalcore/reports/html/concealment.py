"""Keeps held-out cases out of a page, down to their ids."""

import re
from collections.abc import Collection

from evalcore.store.results import Results
from evalcore.wording import count

_MASK = "a held-out case"


def hold_out(results: Results, case_ids: Collection[str]) -> Results:
    """The run as if these cases had been held out in it, which is how a case that was held out since must look."""
    run = results.run
    since = [case.id for case in run.cases if case.id in case_ids and not case.holdout]
    if not since:
        return results
    cases = tuple(case.replace(holdout=True) if case.id in since else case for case in run.cases)
    # What was said of them at the time may quote their checks.
    kept = [warning for warning in run.warnings if not _mention(since).search(warning)]
    note = (
        f"{count(len(since), 'case')} became held out after this run. They are counted apart here, "
        "so the figures differ from those in result.json."
    )
    return Results(results.folder, run.replace(cases=cases, warnings=(note, *kept)), results.stored)


def without_ids(text: str, case_ids: Collection[str]) -> str:
    return _mention(case_ids).sub(_MASK, text) if case_ids else text


def conceal_change(change: str, case_ids: Collection[str]) -> str:
    """A line of the record of checks, which quotes those of a case that was not yet held out."""
    if change.startswith(tuple(f"{case_id}: " for case_id in case_ids)):
        return "A held-out case changed."
    return without_ids(change, case_ids)


def _mention(case_ids: Collection[str]) -> re.Pattern[str]:
    """An id where our own sentences put one: in a list, in quotes or in a path. An id may be an everyday word."""
    ids = "|".join(map(re.escape, sorted(case_ids, key=len, reverse=True)))
    return re.compile(rf'(?:(?<=[:,.] )|(?<=["/]))(?:{ids})(?=[,:"/]|\.(?!\d)| and \d| \(|$)')
