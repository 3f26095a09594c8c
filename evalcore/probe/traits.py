"""What one version of an agent does with a small sample skill: whether a trial works, and what its model is shown."""

import hashlib
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evalcore.engines.json_lines import parse_event
from evalcore.errors import SkilltrialError
from evalcore.probe.skill_list import how_listed, skill_list_in
from evalcore.probe.stub_model import ANSWER, LoadSkill, RunCommand, Step
from evalcore.probe.trial import TIME_LIMIT_SECONDS, Probe, ProbeResult
from evalcore.records.base import Record
from evalcore.records.evidence import Evidence
from evalcore.records.tree import Node
from evalcore.records.trial import SkillSpec, Task
from evalcore.store.atomic import write_atomically
from evalcore.store.blobs import Blobs
from evalcore.store.cache import cache_folder
from evalcore.store.evidence import TRANSCRIPT
from evalcore.text import decode
from evalcore.version import VERSION
from evalcore.wording import quote

_NAME = "sample-skill"
_DESCRIPTION = "Shows whether a description reaches the model."
_BODY = "These are the instructions of the sample skill."
_WRITTEN = "written.txt"


class AgentTraits(Record, frozen=True):
    """`own_skills` come with the agent, and this version cannot be told to leave them out.

    `commands` are its built-in slash commands, as far as it names them in a session without a terminal.
    """

    shows_descriptions: bool
    own_skills: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()


class Checkup(NamedTuple):
    """`problem` is why real trials would not work, with the fix. `traits` is None if the skill was never listed."""

    problem: str | None
    traits: AgentTraits | None


def check_agent(probe: Probe) -> Checkup:
    """Has the agent load a skill, write a file by a command, and answer."""
    load = LoadSkill(_NAME, f"{_target(probe)}/SKILL.md")
    with tempfile.TemporaryDirectory() as folder:
        blobs = Blobs(Path(folder, "blobs"))
        result = _sample_trial(probe, blobs, [load, RunCommand(f"echo done > {_WRITTEN}")])
        traits = _remembered(probe, _traits_in(result, blobs))
        return Checkup(_problem_in(result, blobs, listed=traits is not None), traits)


def traits_of(probe: Probe) -> AgentTraits | None:
    """Each version is asked once. None means that it could not be, which the run's own trials will explain."""
    with suppress(OSError, ValueError):
        return AgentTraits.model_validate_json(_cache_file(probe).read_bytes())
    with suppress(SkilltrialError), tempfile.TemporaryDirectory() as folder:
        blobs = Blobs(Path(folder, "blobs"))
        return _remembered(probe, _traits_in(_sample_trial(probe, blobs, ()), blobs))
    return None


def _sample_trial(probe: Probe, blobs: Blobs, steps: Sequence[Step]) -> ProbeResult:
    text = f"---\nname: {_NAME}\ndescription: {_DESCRIPTION}\n---\n{_BODY}\n"
    tree = blobs.put_tree({"SKILL.md": Node("file", 0o644, blobs.put(text.encode()))})
    skill = SkillSpec(name=_NAME, target=_target(probe), tree=tree, tested=True)
    return probe.run(Task(prompt="Hello."), [skill], blobs, steps)


def _target(probe: Probe) -> str:
    return f"{probe.engine.capabilities.skill_folders[0]}/{_NAME}"


def _traits_in(result: ProbeResult, blobs: Blobs) -> AgentTraits | None:
    if not (found := skill_list_in(result, {_NAME: _DESCRIPTION})):
        return None
    return AgentTraits(
        shows_descriptions=how_listed(_DESCRIPTION, found.shown[_NAME]) == "full",
        own_skills=tuple(name for name in found.shown if name != _NAME),
        commands=_commands_in(result.evidence, blobs),
    )


def _commands_in(evidence: Evidence, blobs: Blobs) -> tuple[str, ...]:
    for line in decode(blobs.get(evidence.stdout)).splitlines() if evidence.stdout else ():
        match parse_event(line):
            case {"subtype": "init", "slash_commands": list(names)}:
                return tuple(sorted(str(name) for name in names if name != _NAME))
    return ()


def _problem_in(result: ProbeResult, blobs: Blobs, *, listed: bool) -> str | None:
    evidence = result.evidence
    other_version = "Try another version of the agent."
    if evidence.broken:
        return evidence.broken.message
    if evidence.timed_out or evidence.final_message != ANSWER:
        return f"The agent did not pass on its model's answer within {TIME_LIMIT_SECONDS} s. {other_version}"
    if not (evidence.workspace and _WRITTEN in blobs.get_tree(evidence.workspace.changes)):
        return (
            f"The agent's commands cannot write a file in its workspace. {_last_output(evidence, blobs)}"
            "Choose another environment.type, or another version of the agent."
        )
    if not listed:
        return f"The agent did not show its model the skill that was installed. {other_version}"
    if _BODY not in result.requests[-1].text:
        return f"The agent could not load the skill that was installed. {other_version}"
    if not evidence.loaded:
        return f"The agent loaded a skill, and its events did not show that. {other_version}"
    return None


def _last_output(evidence: Evidence, blobs: Blobs) -> str:
    entries = TRANSCRIPT.validate_json(blobs.get(evidence.transcript)) if evidence.transcript else []
    failures = [entry.tool_result for entry in entries if entry.tool_result and entry.tool_result.status == "error"]
    return f"It got {quote(failures[-1].content, 400)}. " if failures else ""


def _remembered(probe: Probe, traits: AgentTraits | None) -> AgentTraits | None:
    if traits:
        # Without a cache that can be written, the agent is only asked again.
        with suppress(OSError):
            write_atomically(_cache_file(probe), traits.model_dump_json())
    return traits


def _cache_file(probe: Probe) -> Path:
    spec = probe.engine.spec
    key = hashlib.sha256(repr((VERSION, spec.version, spec.model, sorted(spec.settings.items()))).encode())
    return cache_folder(os.environ) / "probes" / f"{spec.name}-{key.hexdigest()[:16]}.json"
