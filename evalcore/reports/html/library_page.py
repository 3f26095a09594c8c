"""A library run's page: whether each prompt loaded the right skill, and which prompts did not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from evalcore.advice import Message
from evalcore.records.library import LibraryResult
from evalcore.records.run import CaseRecord
from evalcore.reports.html import pages
from evalcore.reports.html.batch_page import link_to
from evalcore.runs.summary import counts_for_triggering
from evalcore.store.results import Results
from evalcore.wording import count


class SkillRun(NamedTuple):
    """`name` is the skill's in the library."""

    name: str
    results: Results
    page: str | None


class _MixUp(NamedTuple):
    """A prompt on which `wrong` of the `trials` went wrong. `others` counts the skills that those loaded."""

    skill: str
    engine: str
    case: CaseRecord
    wrong: int
    trials: int
    others: Counter[str]
    link: str | None


def render(library: LibraryResult, runs: Sequence[SkillRun], folder: Path) -> str:
    mix_ups = [each for run in runs for each in _mix_ups(run, folder)]
    return pages.render(
        "library.html",
        library=library,
        headline=_headline(library, mix_ups),
        sentences=Message(library.conclusion).splitlines(),
        mix_ups=sorted(mix_ups, key=lambda each: -each.wrong / each.trials),
        links={str(run.results.folder): link_to(run.page, folder) for run in runs},
    )


def _mix_ups(run: SkillRun, folder: Path) -> Iterator[_MixUp]:
    for case in run.results.cases:
        should = bool(case.should_trigger)
        told = [
            each.evidence for each in run.results.cell(case.id, "with_skill") if counts_for_triggering(each, should)
        ]
        if wrong := [each for each in told if bool(each.triggered) != should]:
            others = Counter[str](skill for each in wrong for skill in each.other_skills_loaded)
            engine = run.results.run.engine.name
            yield _MixUp(run.name, engine, case, len(wrong), len(told), others, link_to(run.page, folder))


def _headline(library: LibraryResult, mix_ups: Sequence[_MixUp]) -> str:
    if mix_ups:
        prompts = {(each.skill, each.case.id) for each in mix_ups}
        return f"The agent loaded the wrong skill, or none, for {count(len(prompts), 'prompt')}."
    if not any(row.trials for row in library.confusion or ()):
        return "No trial could tell whether these skills trigger."
    return f"Every {'trial' if library.all_is_well else 'trial that could tell'} triggered as it should."
