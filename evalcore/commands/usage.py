"""`usage`: what the user's own stored conversations say about a skill. It starts nothing and writes nothing."""

import dataclasses
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from evalcore.advice import Advice, Argument, Either, Message
from evalcore.errors import SkilltrialError
from evalcore.records.usage import LoadedCounts, OfferedCounts, SkippedCounts, UsagePage, UsagePrompt
from evalcore.reports.paging import clip, page_of
from evalcore.suite.locate import locate
from evalcore.usage.collector import holds_home
from evalcore.usage.conversations import conversation_folders, read_conversations
from evalcore.usage.scope import chosen_project
from evalcore.usage.signals import read_subject
from evalcore.usage.survey import MOST_PER_SIGNAL, SIGNALS, Survey
from evalcore.usage.turns import Skipped
from evalcore.wording import count

_OTHER_PROJECTS = Message(
    "Name the folder in which the agent was started with ",
    Argument("project"),
    ", or read every project with ",
    Argument("all_projects"),
    ".",
)


def read_usage(
    skill: str | Path | None, project: str | Path | None = None, all_projects: bool = False, offset: int = 0
) -> UsagePage:
    """`project` is the folder in which the conversations were held, and by default the current one."""
    folder, subject, skipped = chosen_project(project, all_projects), read_subject(locate(skill)), Skipped()
    survey = Survey(subject, read_conversations(folder, skipped, script_names=subject.files.keys()))
    # The conversations of a project outlive its folder.
    if folder and not survey.conversations and not folder.is_dir():
        raise SkilltrialError(f"There is no folder {folder}, and no conversation was held there. ", _OTHER_PROJECTS)
    prompts = survey.prompts
    offered: Counter[str] = Counter()
    for (_, listed), number in survey.offered.items():
        offered[listed] += number
    whole = UsagePage(
        skill=clip(subject.name, 200),
        project=folder and clip(str(folder), 1000),
        conversations=survey.conversations,
        prompts_read=offered.total(),
        offered=OfferedCounts(**offered),
        loaded=LoadedCounts(**survey.loaded),
        signals={signal: survey.signals[signal] for signal in SIGNALS},
        skipped=SkippedCounts(**dataclasses.asdict(skipped)),
        prompts=(),
        total=len(prompts),
        next_offset=None,
        warnings=tuple(_warnings(survey, folder, prompts)),
        next_step=_next_step(survey, subject.folder, folder, prompts),
    )
    return page_of(prompts, offset, lambda shown, end: whole.replace(prompts=shown, next_offset=end))


def _warnings(survey: Survey, project: Path | None, prompts: Sequence[UsagePrompt]) -> Iterator[str]:
    if project and holds_home(project, Path.home()):
        # Without prompts, the next step says where else to look.
        elsewhere = Message(" ", _OTHER_PROJECTS) if prompts else ""
        yield Message("This folder holds all your projects, so only its own conversations count.", elsewhere)
    if number := survey.offered["codex", "name_only"]:
        yield (
            f"For {count(number, 'prompt')}, Codex showed its model only the skill's name, so the description played "
            "no part. To have it show descriptions, set omit_skill_descriptions = false under [features] in its "
            'config.toml, and for trials skill_descriptions: "true" in engine.kwargs.'
        )
    if number := survey.offered["claude_code", "name_only"]:
        yield Message(
            f"For {count(number, 'prompt')}, Claude Code showed its model only the skill's name, so the description "
            "played no part. Its list of skills may be full, which ",
            Advice("library"),
            " can tell.",
        )
    if any(each.offered == "absent" and not each.loaded for each in prompts):
        yield (
            "For some listed prompts the skill was not offered, as when it is not installed or can only be called by "
            "hand. They can still make good cases, but they show no fault in the description."
        )
    if MOST_PER_SIGNAL in Counter(each.signal for each in prompts).values():
        yield f"Only the {MOST_PER_SIGNAL} most telling prompts of each kind are listed."


def _next_step(survey: Survey, skill: Path, project: Path | None, prompts: Sequence[UsagePrompt]) -> str:
    if not survey.conversations:
        places = " or ".join(clip(str(folder), 500) for folder in conversation_folders().values())
        if project:
            return Message(f"No conversation of this project was found in {places}. ", _OTHER_PROJECTS)
        return f"No conversation was found in {places}. If yours lie elsewhere, set CLAUDE_CONFIG_DIR or CODEX_HOME."
    if not prompts:
        return Message(
            "No prompt loaded the skill, or resembles its name, its description or its cases. If some should have, "
            "its description may lack the words that people use: add a case with a real prompt, and look again.",
            Message(" To read other projects too, give ", Argument("all_projects"), ".") if project else "",
        )
    return Message(
        "These prompts are only hints, so judge for each whether the skill should have loaded. To make one "
        "a trigger case, ",
        _proposal(skill, project),
        ". That only shows the case. The prompts are private, so add ",
        Argument("write"),
        " only if the person who typed the prompt agrees.",
    )


def _proposal(skill: Path, project: Path | None) -> Either:
    """The prompt is looked up again, so the call has to name the same conversations."""
    words = ["skilltrial", "propose-case", os.path.relpath(skill), "--from-usage", "ID"]
    arguments = 'from_usage ["ID"]'
    if project is None:
        words, arguments = [*words, "--all-projects"], f"{arguments} and all_projects"
    elif project != Path.cwd():
        words, arguments = [*words, "--project", str(project)], f"{arguments} and the same project"
    return Either(f"run {clip(shlex.join(words), 2000)}", f"call propose_case with {arguments}")
