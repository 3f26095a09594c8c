"""What can be told of a library for nothing. It executes nothing of the skills, and writes nothing beside them."""

import filecmp
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, get_args

from evalcore import engines
from evalcore.engines.credentials import PLACEHOLDER_KEY
from evalcore.engines.installed import INSTALLED, installed_skills
from evalcore.errors import SkilltrialError
from evalcore.probe.trial import STUB_MODEL
from evalcore.records.library import AgentList, Clash, Duplicate, LibraryResult, LibrarySkill, Overlap
from evalcore.records.listing import Listed
from evalcore.runs.harness import Harness, set_up
from evalcore.runs.listing import Listing, empty_suite, listing_of, remedy_for
from evalcore.runs.options import RunOptions
from evalcore.skill.claude_code import BUILT_IN_COMMANDS
from evalcore.skill.discovery import find_skills
from evalcore.skill.document import read_skill
from evalcore.skill.overlap import overlapping
from evalcore.skill.plugin import plugin_name_of
from evalcore.skill.sections import tokens_of_characters
from evalcore.suite.engine_file import SkillEntry
from evalcore.suite.model import InPlugin, SuiteSkill
from evalcore.suite.skill_files import files_of_folder
from evalcore.wording import count, listing, printable

_MOST_OVERLAPS, _MOST_SHARED_WORDS, _MOST_ADVICE = 20, 8, 5


class Library(NamedTuple):
    """`by_engine` has what each agent would be given, which differs only with the source `installed`."""

    skills: Sequence[SuiteSkill]
    by_engine: Mapping[str, Sequence[SuiteSkill]]
    warnings: Sequence[str]


class _Answer(NamedTuple):
    agent: AgentList
    listed: Mapping[Path, Listed]
    commands: Sequence[str]


def name_of(installed: SuiteSkill) -> str:
    return printable(f"{installed.plugin.name}:{installed.skill.name}" if installed.plugin else installed.skill.name)


def read_library(sources: Sequence[str], options: RunOptions) -> Library:
    """Raises SkilltrialError if a source does not exist, or no skill is found."""
    problems: list[str] = []
    read: dict[str, SuiteSkill] = {}

    def skills_at(places: Iterable[tuple[Path, str | None]]) -> Iterator[SuiteSkill]:
        for folder, plugin in places:
            try:
                if (real := os.path.realpath(folder)) not in read:
                    read[real] = _as_installed(folder, plugin)
                yield read[real]
            except SkilltrialError as error:
                problems.append(str(error))

    folders = find_skills([each for each in sources if each != INSTALLED], problems=problems)
    named = list(skills_at((folder, plugin_name_of(folder)) for folder in folders))
    by_engine, outdated = {}, list[str]()
    for engine in _engines(options) or ["claude_code", "codex"]:
        own = list(named)
        if INSTALLED in sources:
            installed = installed_skills(engine, [Path.cwd()])
            problems += installed.problems
            own += _without_copies_of(named, list(skills_at(installed.skills)), outdated)
        by_engine[engine] = list({each.skill.folder: each for each in own}.values())
    if not read:
        advice = "Give a skill's folder, a folder of skills or a plugin."
        raise SkilltrialError(" ".join([f"No skill was found in: {listing(sources)}.", *problems, advice]))
    warnings = [printable(f"Some skills are left out. {problem}") for problem in dict.fromkeys(problems)]
    warnings += map(printable, dict.fromkeys(outdated))
    skills = {each.skill.folder: each for own in by_engine.values() for each in own}
    return Library(sorted(skills.values(), key=name_of), by_engine, warnings)


def _without_copies_of(
    named: Sequence[SuiteSkill], installed: Sequence[SuiteSkill], warnings: list[str]
) -> list[SuiteSkill]:
    """A skill that is named by its path takes the place of its installed copy, as it does in a run."""
    others = list(installed)
    for skill in named:
        if (copy := _installed_copy(skill, others)) and copy not in named:
            others.remove(copy)
            if not _same_files(skill, copy):
                warnings.append(
                    f"{skill.skill.folder} is checked in place of its installed copy, {copy.skill.folder}, "
                    "which differs from it. Your agent loads that copy until you update it."
                )
    return others


def _installed_copy(skill: SuiteSkill, installed: Sequence[SuiteSkill]) -> SuiteSkill | None:
    """The one that installing `skill` would replace. If it is installed itself, a namesake is a real duplicate."""
    if any(each.skill.folder == skill.skill.folder for each in installed):
        return None
    name = skill.skill.install_name.casefold()
    namesakes = (each for each in installed if each.skill.install_name.casefold() == name)
    # A plugin's skill may be installed without its plugin, and then only its files tell that it is the same.
    return next((each for each in namesakes if each.plugin == skill.plugin or _same_files(skill, each)), None)


def _same_files(first: SuiteSkill, second: SuiteSkill) -> bool:
    """Files that cannot be read count as different."""
    with suppress(OSError, SkilltrialError):
        ours, theirs = (files_of_folder(each.skill.folder).files for each in (first, second))
        return ours.keys() == theirs.keys() and all(filecmp.cmp(ours[at], theirs[at], shallow=False) for at in ours)
    return False


def survey(library: Library, options: RunOptions) -> LibraryResult:
    warnings, answers, asked = list(library.warnings), list[_Answer](), _engines(options)
    with ThreadPoolExecutor() as threads:
        pending = {engine: threads.submit(_ask, engine, library, options) for engine in asked}
        descriptions = {name_of(each): each.skill.description for each in reversed(library.skills)}
        together = [set(map(name_of, own)) for own in library.by_engine.values()]
        pairs = overlapping(descriptions, _MOST_OVERLAPS, lambda *two: any(own.issuperset(two) for own in together))
        for engine, answer in pending.items():
            try:
                answers.append(answer.result())
            except SkilltrialError as error:
                warnings.append(f"What {engine} lists is unknown. {error}")
    if not asked:
        warnings.append("No agent is installed, so what reaches a model is unknown. Install Claude Code or Codex.")
    result = LibraryResult(
        state="finished",
        agents=tuple(each.agent for each in answers),
        duplicates=tuple(dict.fromkeys(each for own in library.by_engine.values() for each in _duplicates(own))),
        clashes=tuple(_clashes(library, answers)),
        overlaps=tuple(
            Overlap(skills=(pair.first, pair.second), score=pair.score, words=pair.words[:_MOST_SHARED_WORDS])
            for pair in pairs
        ),
        skills=tuple(
            LibrarySkill(
                name=name_of(skill),
                path=printable(str(skill.skill.folder)),
                listed={each.agent.engine: each.listed.get(skill.skill.folder, "absent") for each in answers},
            )
            for skill in library.skills
        ),
        total=len(library.skills),
        warnings=tuple(warnings),
    )
    return result.replace(conclusion=_conclusion(result))


def _engines(options: RunOptions) -> list[str]:
    if options.all_engines:
        return [engines.choose_engine(name) for name in options.all_engines]
    entries = engines.ENGINES.values()
    return [entry.name for entry in entries if entry.takes_endpoint and shutil.which(entry.program or "")]


def _as_installed(folder: Path, plugin: str | None) -> SuiteSkill:
    skill, entry = read_skill(folder), SkillEntry.model_construct(path=str(folder))
    return SuiteSkill(skill, entry, tested=False, plugin=InPlugin(plugin) if plugin else None)


def _by_name(skills: Iterable[SuiteSkill], *, with_plugins: bool = True) -> list[list[SuiteSkill]]:
    """Some disks do not tell letter case apart."""
    groups = defaultdict(list)
    for each in skills:
        groups[(each.plugin and with_plugins and each.plugin.name) or "", each.skill.install_name.casefold()].append(
            each
        )
    return list(groups.values())


def _duplicates(skills: Iterable[SuiteSkill]) -> Iterator[Duplicate]:
    for group in _by_name(skills):
        if len(group) > 1:
            yield Duplicate(name=name_of(group[0]), paths=tuple(printable(str(each.skill.folder)) for each in group))


def _clashes(library: Library, answers: Sequence[_Answer]) -> Iterator[Clash]:
    commands = {each.agent.engine: set(each.commands) for each in answers}
    commands["claude_code"] = commands.get("claude_code", set()) | BUILT_IN_COMMANDS
    clashing: dict[str, dict[str, None]] = defaultdict(dict)
    for engine, skills in library.by_engine.items():
        for each in skills:
            for name in {each.skill.install_name, each.skill.folder.name} & commands.get(engine, set()):
                if not each.plugin:
                    clashing[name][engine] = None
    return (Clash(name=name, engines=tuple(own)) for name, own in sorted(clashing.items()))


def _ask(engine: str, library: Library, options: RunOptions) -> _Answer:
    harness, skills = _harness(engine, options), library.by_engine[engine]
    groups = _by_name(skills, with_plugins=harness.engine.capabilities.takes_plugins)
    installed = [first for first, *_ in groups]
    found = listing_of(harness, empty_suite(engine), installed)
    counts = Counter(each.listed for each in found.entries) + Counter({"absent": len(skills) - len(installed)})
    advice = _advice(found, harness, [other for _, *others in groups for other in others])
    own_names = set(map(name_of, skills))
    if elsewhere := dict.fromkeys(name for name in map(name_of, library.skills) if name not in own_names):
        advice.append(f"{listing(elsewhere, 3)}: Installed only for another agent.")
    agent = AgentList(
        engine=engine,
        version=harness.engine.spec.version,
        model=found.model,
        characters=found.characters,
        tokens=tokens_of_characters(found.characters),
        counts={listed: counts[listed] for listed in get_args(Listed)},
        advice=tuple(advice),
    )
    listed = {each.skill.folder: each.listed for each in found.entries}
    return _Answer(agent, listed, harness.traits.commands if harness.traits else ())


def _harness(engine: str, options: RunOptions) -> Harness:
    """The list's room depends on the model, so it is the user's own where that is known. No account is used."""
    suite, entry = empty_suite(engine), engines.entry_of(engine)
    own = RunOptions(runtime="none", model=options.model, engine_kwargs=options.engine_kwargs)
    stub = replace(own, provider=entry.vendor or "openai", base_url="http://127.0.0.1/v1", api_key=PLACEHOLDER_KEY)
    for each in (own, stub):
        with suppress(SkilltrialError):
            return set_up(suite, each)
    return set_up(suite, replace(stub, model=options.model or STUB_MODEL))


def _advice(found: Listing, harness: Harness, left_out: Sequence[SuiteSkill]) -> list[str]:
    names = defaultdict(list)
    for entry in found.entries:
        if entry.listed != "full":
            names[remedy_for(entry, found, harness, in_suite=False)].append(entry.skill.name)
    if left_out:
        names["Another skill has this name, and was installed in its place."] += map(name_of, left_out)
    widest_first = sorted(names.items(), key=lambda each: -len(each[1]))[:_MOST_ADVICE]
    return [printable(f"{listing(own, 3)}: {remedy}") for remedy, own in widest_first]


def _conclusion(result: LibraryResult) -> str:
    shown = [
        f"{each.engine} shows its model {each.counts['full']:,} of {count(sum(each.counts.values()), 'description')} "
        f"in full, and its list adds about {count(each.tokens, 'token')} to every request."
        for each in result.agents
    ]
    found = {
        ("name is", "names are", "used by more than one skill"): result.duplicates,
        ("skill is", "skills are", "named like a built-in command"): result.clashes,
        ("pair of skills is", "pairs of skills are", "listed as having similar descriptions"): result.overlaps,
    }
    rest = " ".join(
        f"{len(own):,} {one if len(own) == 1 else several} {what}."
        for (one, several, what), own in found.items()
        if own
    )
    return "\n".join([*shown, rest or "No names collide, and no descriptions are much alike."])
