"""Why a skill stayed out of the conversation, where its description is not to blame."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from evalcore.obstacles.denials import remedy_for_denial
from evalcore.obstacles.dependencies import misses_in
from evalcore.obstacles.trial_view import TrialView, command_name, steps_of
from evalcore.records.evidence import TranscriptEntry
from evalcore.records.obstacle import Obstacle
from evalcore.records.trial import SkillSpec
from evalcore.wording import shorten

# Claude Code runs each !`command` in a skill's body as it loads it, and gives up if one fails.
FAILED_COMMAND = re.compile(r"Shell command (permission check )?(failed|interrupted) for pattern")
# The agent guessed at a skill that was not on offer, so no description had a part in it.
_NOT_ON_OFFER = re.compile(r'Unknown skill|Skill "[^"]*" not found|disable-model-invocation')
_HIDES_BY_FRONTMATTER = ("claude_code", "qwen_code")
_CODEX_SETTINGS = "agents/openai.yaml"
_MAKE_A_COMMIT = (
    "add this under environment in the suite: "
    'setup_steps: [{run: "git init && git -c user.name=test -c user.email=test commit --allow-empty -m start"}].'
)


def has_triggered(transcript: Sequence[TranscriptEntry], skills: Sequence[SkillSpec]) -> bool:
    """Whether the agent has loaded one of these skills, or has tried to and failed."""
    names = {skill.name for skill in skills}
    return any(entry.loads_skill in names for entry in transcript) or failed_load(transcript, skills) is not None


def failed_load(transcript: Sequence[TranscriptEntry], skills: Sequence[SkillSpec]) -> str | None:
    """The error with which the loading of one of these skills failed, if it did."""
    names = {name for skill in skills for name in (skill.name, skill.bare_name, command_name(skill))}
    names |= {f"{skill.plugin}:{skill.bare_name}" for skill in skills if skill.plugin}
    for _, call, result in steps_of(transcript):
        name = str(call.arguments.get("skill") or call.arguments.get("name")).strip().removeprefix("/")
        failed = result.status == "error" and (
            FAILED_COMMAND.search(result.content) or not _NOT_ON_OFFER.search(result.content)
        )
        if call.name.lower() == "skill" and name in names and failed:
            return result.content
    for prompt, entry in pairwise(transcript):
        called = prompt.role == "user" and re.match(r"/(\S+)", prompt.content or "")
        if called and called[1] in names and entry.role == "error" and FAILED_COMMAND.search(entry.content or ""):
            return entry.content
    return None


def load_failed(trial: TrialView) -> Iterator[Obstacle]:
    if trial.evidence.loaded or not (error := failed_load(trial.transcript, trial.installed)):
        return
    name = None
    if "not a git repository" in error:
        remedy = (
            "The skill needs a git repository. Add git: {init: true} under context in the case. "
            f"That commits nothing. If the command needs a commit, {_MAKE_A_COMMIT}"
        )
    elif re.search(r"does not have any commits|(ambiguous argument|bad revision) 'HEAD'", error):
        remedy = f"The repository has no commit. To make one, {_MAKE_A_COMMIT}"
    elif miss := next(misses_in(error), None):
        remedy, name = miss.remedy(trial.spec.isolation.packages), miss.name
    elif denied := remedy_for_denial(error):
        remedy = denied
    elif FAILED_COMMAND.search(error):
        remedy = "Give the case what that command needs, with context.files, environment.setup_steps or command_mocks."
    else:
        remedy = "Fix what the error names. The description did its work, so leave that as it is."
    if FAILED_COMMAND.search(error):
        remedy += " If your users can meet this too, end the command in SKILL.md with || true."
    yield Obstacle(cause="load_failed", evidence=shorten(error.strip(), 500), remedy=remedy, name=name)


def manual_only(trial: TrialView) -> Iterator[Obstacle]:
    engine = trial.spec.engine.name
    for skill in trial.installed if trial.evidence.loaded is False else ():
        files = trial.files_of(skill)
        if engine in _HIDES_BY_FRONTMATTER and skill.conditional and "SKILL.md" in files:
            from evalcore.skill.frontmatter import is_on, sound_entries
            from evalcore.skill.source import split_source

            if is_on(
                sound_entries(split_source(trial.read(files["SKILL.md"])).block or ""), "disable-model-invocation"
            ):
                yield _only_by_name(f"/{command_name(skill)}", "SKILL.md", "disable-model-invocation: true")
        elif engine == "codex" and _CODEX_SETTINGS in files:
            from evalcore.skill.codex import forbids_implicit_invocation

            if forbids_implicit_invocation(trial.read(files[_CODEX_SETTINGS])):
                yield _only_by_name(f"${skill.name}", _CODEX_SETTINGS, "allow_implicit_invocation: false")


def _only_by_name(call: str, file: str, setting: str) -> Obstacle:
    return Obstacle(
        cause="manual_only",
        evidence=f"{file} has {setting}.",
        remedy=f"Start the case's prompt with {call}, as a user would. If the agent should choose the skill by itself, "
        f"remove {setting} from {file}.",
    )
