"""The page of several runs: skills, engines or models side by side, each with a link to its own report."""

import os
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from evalcore.advice import Message
from evalcore.records.batch import Batch
from evalcore.records.summary import ArmCounts, Summary
from evalcore.reports import tables
from evalcore.reports.html import pages
from evalcore.runs.batch import labels
from evalcore.wording import dollars


class _Run(NamedTuple):
    label: str
    summary: Summary
    link: str | None


class _CaseTable(NamedTuple):
    """One skill's cases. Each has a cell for each of `runs`, None where it did not run."""

    skill: str
    runs: list[_Run]
    cases: dict[str, list[ArmCounts | None]]


def render(batch: Batch, folder: Path) -> str:
    names = labels(batch.runs, batch.models)
    runs = [
        _Run(f"{name}, {run.run_id}" if names.count(name) > 1 and run.run_id else name, run, link_to(run.page, folder))
        for name, run in zip(names, batch.runs, strict=True)
    ]
    skills = {run.skill: [each for each in runs if each.summary.skill == run.skill] for run in batch.runs}
    return pages.render(
        "batch.html",
        batch=batch,
        runs=runs,
        skills=list(skills),
        sentences=Message(batch.conclusion).splitlines(),
        case_tables=[_case_table(skill, own) for skill, own in skills.items() if len(own) > 1],
        spending=tables.spending(batch),
        dollars=partial(dollars, beside=[run.arms["with_skill"].mean_cost_usd for run in batch.runs]),
    )


def link_to(page: str | None, folder: Path) -> str | None:
    """Relative, so that it holds when the stores are moved or uploaded together."""
    return quote(os.path.relpath(page, folder), errors="surrogateescape") if page else None


def _case_table(skill: str, runs: list[_Run]) -> _CaseTable:
    counts = [{case.case_id: case.arms.get("with_skill") for case in run.summary.cases} for run in runs]
    return _CaseTable(skill, runs, {key: [own.get(key) for own in counts] for each in counts for key in each})
