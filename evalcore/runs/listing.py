"""Asks an agent, by the probe, which descriptions it shows its model when some skills are installed together."""

import math
import os
import posixpath
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from evalcore.errors import SkilltrialError
from evalcore.probe.skill_list import SkillList, how_listed, skill_list_in
from evalcore.probe.trial import Probe
from evalcore.records.evidence import Evidence
from evalcore.records.listing import LONGEST_SAFE_DESCRIPTION, Listed, SkillListing
from evalcore.records.obstacle import Obstacle
from evalcore.records.tree import Node
from evalcore.records.trial import SkillSpec, Task, TrialSpec
from evalcore.redaction import Redactor
from evalcore.runs.harness import Harness
from evalcore.runs.inputs import Inputs
from evalcore.runs.plan import Arm, versions_in
from evalcore.skill import claude_code, codex
from evalcore.skill.document import Skill
from evalcore.skill.lint import read_as_agents
from evalcore.skill.source import Cause, Rejected, TooLarge, read_start
from evalcore.store.blobs import Blobs
from evalcore.suite.entry_file import EntryFile
from evalcore.suite.model import Suite, SuiteSkill
from evalcore.wording import count, quote

if TYPE_CHECKING:
    from evalcore.trial.run_trial import Attempt, Executor

# All that an agent reads to list a skill. Any other file could be a plugin's manifest, a hook or a server.
_LISTED_FILES = ("SKILL.md", "agents/openai.yaml")
_BUDGET_VARIABLE = "SLASH_COMMAND_TOOL_CHAR_BUDGET"


class Entry(NamedTuple):
    skill: Skill
    listed: Listed
    shown: str


class Listing(NamedTuple):
    """`entries` are in the order of the skills. `characters` is the size of the whole list, as it was sent."""

    entries: Sequence[Entry]
    characters: int
    model: str | None

    @property
    def characters_needed(self) -> int:
        """With room for every description, rounded up."""
        missing = sum(max(len(each.skill.description) - len(each.shown), 0) + 2 for each in self.entries)
        return math.ceil((self.characters + missing) * 1.1 / 1000) * 1000


class _ListedFiles(Inputs):
    def _skill_tree(self, installed: SuiteSkill) -> str:
        tree = {}
        for name in _LISTED_FILES:
            with suppress(OSError):
                tree[name] = Node("file", 0o644, self._blobs.put(read_start(installed.skill.folder / name)))
        return self._blobs.put_tree(tree)


# The runs of a library all install the same skills, and would each ask again.
_latest: dict[str, tuple[SkillList, str | None]] = {}


def empty_suite(engine: str) -> Suite:
    """For asking an agent something where there is no suite."""
    written = {"environment": {"type": "auto"}, "engine": {"name": engine}, "cases": {"files": []}}
    settings = EntryFile.model_validate({"schema_version": "v1alpha1", **written})
    return Suite(Path.cwd(), Path(os.devnull), settings, skills=(), cases=(), answer_files=frozenset())


def listing_of(harness: Harness, suite: Suite, skills: Sequence[SuiteSkill]) -> Listing:
    """Nothing of a skill is executed. Raises SkilltrialError if the agent cannot be asked, or its list not be read."""
    if not (probe := harness.probe):
        raise SkilltrialError(f"{harness.engine.spec.name} cannot be given a stub in place of its model.")
    can = harness.engine.capabilities
    with tempfile.TemporaryDirectory() as folder:
        blobs = Blobs(Path(folder, "blobs"))
        inputs = _ListedFiles(suite, blobs, Redactor())
        specs = [inputs.skill(each, can.skill_folders[0], takes_plugins=can.takes_plugins) for each in skills]
        names = [_names_of(spec) for spec in specs]
        descriptions = {name: each.skill.description for each, own in zip(skills, names, strict=True) for name in own}
        task = Task(prompt="Hello.", env=suite.settings.environment.env)
        # Plugins are listed in the order in which they are given.
        installed = sorted((each.target, each.tree) for each in specs), [each.plugin for each in specs if each.plugin]
        key = repr((probe.engine.spec, probe.environment, task, installed))
        if not (answer := _latest.get(key)):
            answer = _ask(harness, probe, task, specs, descriptions, blobs)
            _latest.clear()
            _latest[key] = answer
    found, model = answer
    entries = []
    for each, own in zip(skills, names, strict=True):
        shown = next((found.shown[name] for name in own if name in found.shown), None)
        entries.append(Entry(each.skill, how_listed(each.skill.description, shown), shown or ""))
    return Listing(entries, found.characters, model)


def _names_of(spec: SkillSpec) -> list[str]:
    """An agent goes by the folder's name or by the frontmatter's."""
    prefix = f"{spec.plugin}:" if spec.plugin else ""
    return [prefix + name for name in (posixpath.basename(spec.target), spec.bare_name)]


def _ask(
    harness: Harness,
    probe: Probe,
    task: Task,
    specs: Sequence[SkillSpec],
    descriptions: Mapping[str, str],
    blobs: Blobs,
) -> tuple[SkillList, str | None]:
    # A trial ends before its first request if a skill that is not conditional is missing from the list.
    result = probe.run(task, [spec.replace(conditional=True) for spec in specs], blobs)
    if not result.requests:
        broken = result.evidence.broken
        raise SkilltrialError(broken.message if broken else "The agent sent its model no request.")
    found = skill_list_in(result, descriptions)
    # That no skill was listed is believed only of a version whose list is known to be readable.
    if not (found or harness.traits):
        raise SkilltrialError("No list of skills was found in the agent's request. Try another version of the agent.")
    return found or SkillList({}, 0), result.evidence.model


def tested_listings(suite: Suite, harness: Harness, arms: Sequence[Arm]) -> Iterator[SkillListing]:
    """If the agent cannot be asked, nothing is claimed: the run's own trials will say what is wrong with it."""
    for arm in arms:
        skills = [each for each in _skills_of(arm, suite) if not each.is_plugin]
        if not any(each.tested for each in skills):
            continue
        try:
            listing = listing_of(harness, suite, skills)
        except SkilltrialError:
            return
        for each, entry in zip(skills, listing.entries, strict=True):
            found = SkillListing(arm=arm.name, skill=each.skill.name, listed=entry.listed)
            if each.tested and entry.listed == "full":
                yield found
            elif each.tested and not (entry.listed == "absent" and _is_kept_out(each)):
                remedy = remedy_for(entry, listing, harness, in_suite=True)
                yield found.replace(evidence=_evidence(entry, listing, harness.engine.spec.name), remedy=remedy)


def _skills_of(arm: Arm, suite: Suite) -> Iterator[SuiteSkill]:
    if not arm.version:
        return
    for each, version in versions_in(arm, suite):
        yield replace(version, tested=each.tested)


def noting_unlisted(executor: "Executor", listings: Sequence[SkillListing]) -> "Executor":
    """Puts the probe's finding into the evidence of each trial that did not choose the skill."""

    async def execute(spec: TrialSpec, attempt: "Attempt") -> Evidence:
        evidence = await executor(spec, attempt)
        found = next((each for each in listings if each.arm == spec.arm and each.warning), None)
        if not found or evidence.broken or evidence.triggered is not False:
            return evidence
        obstacle = Obstacle(cause="not_listed", evidence=found.evidence, remedy=found.remedy)
        return evidence.replace(obstacles=(*evidence.obstacles, obstacle))

    return execute


def _is_kept_out(installed: SuiteSkill) -> bool:
    """By its author's choice, or by a target in a subproject, whose skills are listed only later."""
    return installed.skill.conditional or bool(installed.entry.target)


def _evidence(entry: Entry, listing: Listing, engine: str) -> str:
    name, total = entry.skill.name, len(listing.entries)
    length = f"{len(entry.shown):,} of the {len(entry.skill.description):,} characters"
    what = {
        "absent": f"does not list {name} for its model",
        "name_only": f"shows its model the name {name} without the description",
        "cut": f"shows its model only {length} in the description of {name}, up to {quote(entry.shown[-40:])}",
    }[entry.listed]
    whole = Counter(each.listed for each in listing.entries)["full"]
    among = f" Of the {count(total, 'skill')} installed, it shows {whole:,} in full." if total > 1 else ""
    return f"{engine} {what}.{among}"


def remedy_for(entry: Entry, listing: Listing, harness: Harness, *, in_suite: bool) -> str:
    """For a skill that is not listed in full. `in_suite` words it for a run, and not for daily use alone."""
    engine, skill = harness.engine.spec.name, entry.skill
    if cause := _own_problem(skill, engine):
        # Whoever keeps a skill from the model usually means to.
        return cause.text if skill.conditional and not in_suite else f"{cause.text} {cause.fix}"
    if entry.listed == "name_only" and not harness.shows_descriptions:
        how = f" {harness.how_to_show_descriptions}" if in_suite else ""
        return f"This agent shows no description at all, so a skill's name has to say when to use it.{how}"
    if entry.listed == "cut" and len(entry.shown) >= LONGEST_SAFE_DESCRIPTION - len("..."):
        return f"Shorten the description to {LONGEST_SAFE_DESCRIPTION:,} characters, with the words that matter first."
    fewer = "The list of skills is too long. Install fewer skills, or shorten the longest descriptions."
    if engine != "claude_code":
        return fewer
    setting = f'{_BUDGET_VARIABLE}: "{listing.characters_needed}"'
    where = "under environment.env in the suite, and " if in_suite else ""
    return f"{fewer} Or make room: set {setting} {where}under env in Claude Code's settings.json."


def _own_problem(skill: Skill, engine: str) -> Cause | None:
    try:
        readings = read_as_agents(Path(os.path.realpath(skill.folder)))
    except (Rejected, TooLarge) as error:
        return error.cause
    reading = readings.get({"claude_code": claude_code.NAME, "codex": codex.NAME}.get(engine, ""))
    faults = (fault for fault in (reading.faults if reading else ()) if fault.fatal or fault.effect.verb == "hide")
    return next((fault.cause for fault in faults), None)
