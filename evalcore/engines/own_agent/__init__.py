"""skilltrial's own agent, which the engines `local` and `chat_completions` share. They differ in its endpoint."""

import hashlib
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from evalcore.advice import Argument
from evalcore.engines.own_agent import prompts
from evalcore.engines.protocol import Capabilities, EngineRequest, Turn
from evalcore.errors import SkilltrialError
from evalcore.records.command import Command
from evalcore.skill.document import Skill, read_skill
from evalcore.text import read_text
from evalcore.wording import quote

SKILL_FOLDER = ".agents/skills"
# An observation leaves out what is under .cache.
_PROGRAM, _SESSION = ".cache/skilltrial-agent.py", ".cache/skilltrial-session.json"
_COMMAND_SECONDS = 120
WHERE_TOOLS_ARE = "Use the environment sandbox or docker, or write environment.type: none to trust it on this machine."


@dataclass(frozen=True)
class Limits:
    """What suits the endpoint's models. `output` is how many bytes of a command's output the model is shown."""

    steps: int
    output: int
    retries: int


_EMBEDDED = Limits(steps=20, output=2000, retries=0)
_ELSEWHERE = Limits(steps=50, output=16_000, retries=3)


class OwnAgent:
    """The `embedded` model takes a grammar, and streams no calls. A model gets tools only if it `takes_tools`."""

    def __init__(self, request: EngineRequest, model: str, *, embedded: bool, takes_tools: bool) -> None:
        self.model, self.embedded = model, embedded
        self._limits = _EMBEDDED if embedded else _ELSEWHERE
        self.max_steps = _max_steps(request, self._limits.steps)
        self.has_tools = takes_tools and (request.isolated or request.trusts_host)
        self._python = _python_for(request)
        withheld = (
            f"{model} gets no tools here, since a careless command would run on this machine with your own rights. "
            f"It can read a SKILL.md and answer, and nothing more. {WHERE_TOOLS_ARE}"
        )
        self.notices = (withheld,) if takes_tools and not self.has_tools else ()
        self.capabilities = Capabilities(
            skill_folders=(SKILL_FOLDER,),
            has_tools=self.has_tools,
            resumes=self.has_tools,
            takes_system_prompt=self.has_tools,
            most_at_once=1 if embedded else None,
            has_provider=not embedded,
        )

    @property
    def settings(self) -> dict[str, str]:
        """Its part of the engine's specification. Only one with tools has `max_steps`."""
        sources = b"".join(_source(name).encode() for name in ("__init__.py", "program.py", "prompts.py"))
        steps = {"max_steps": str(self.max_steps)} if self.has_tools else {}
        return {"agent": hashlib.sha256(sources).hexdigest()[:16], **steps}

    def command(self, turn: Turn) -> Command:
        assert turn.gateway, "This agent reaches its model through the gateway in every environment."
        # A later turn takes its skills from the session, and not from files that the agent may have changed.
        skills = {} if turn.session else _installed_skills(turn)
        job = {
            "url": turn.gateway.url,
            "token": turn.gateway.token,
            "model": self.model,
            "retries": self._limits.retries,
            "streams": not (self.embedded and self.has_tools),
            **(self._with_tools(turn, skills) if self.has_tools else self._without_tools(turn, skills)),
        }
        # -I keeps the workspace and the suite's variables off the import path.
        argv = (self._python, "-I", "-S", str(turn.home / _PROGRAM))
        return Command(argv, stdin=json.dumps(job), home_files={_PROGRAM: _source("program.py")})

    def _with_tools(self, turn: Turn, skills: dict[str, Skill]) -> dict[str, Any]:
        file = None if turn.session else _inside(turn, "AGENTS.md")
        return {
            "messages": [
                prompts.system_message(skills.values(), read_text(file) if file else None, turn.system_prompt)
            ],
            "prompt": turn.prompt,
            "tools": prompts.tools([skill.name for skill in skills.values()]),
            "skills": {skill.name: prompts.loaded_skill(skill, folder) for folder, skill in skills.items()},
            "reminders": {
                skill.name: prompts.reminder(
                    has_scripts=bool(turn.files and (turn.files / folder / "scripts").is_dir())
                )
                for folder, skill in skills.items()
                if self.embedded
            },
            "max_steps": self.max_steps,
            "output_limit": self._limits.output,
            "command_seconds": _COMMAND_SECONDS,
            "session": str(turn.home / _SESSION),
            "resumes": bool(turn.session),
            "keeps_session": turn.stores_session,
        }

    def _without_tools(self, turn: Turn, skills: dict[str, Skill]) -> dict[str, Any]:
        labels = prompts.choice_labels(list(skills.values()))
        request: dict[str, Any] = {"messages": prompts.choice_messages(labels, turn.prompt)}
        if self.embedded:
            # At worst a label takes a token for each byte, and one to end.
            longest = max(len(label.encode()) for label in labels) + 1
            request |= {"grammar": prompts.choice_grammar(labels), "max_tokens": longest}
        answers = {label: prompts.answer_messages(skill, turn.prompt) for label, skill in labels.items()}
        return {
            "messages": prompts.answer_messages(None, turn.prompt),
            "tools": [],
            "skills": [skill.name for skill in skills.values()],
            "choice": {"request": request, "answers": answers} if skills else None,
        }


def _source(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _max_steps(request: EngineRequest, usual: int) -> int:
    written = request.kwargs.get("max_steps", str(usual))
    if not re.fullmatch(r"[1-9][0-9]{0,5}", written.strip()):
        raise SkilltrialError(f"engine.kwargs.max_steps is {quote(written)}. Give a whole number from 1 up.")
    return int(written)


def _python_for(request: EngineRequest) -> str:
    if not (request.in_image and request.first_missing):
        # The sandbox shows this interpreter too, but not its virtual environment.
        return str(Path(getattr(sys, "_base_executable", sys.executable)).resolve())
    if request.first_missing(["python3"]):
        raise SkilltrialError(
            f"The engine {request.name} runs a Python program in the container, and the image has no python3. "
            "Install it there, or choose another environment with ",
            Argument("runtime"),
            ".",
        )
    return "python3"


def _installed_skills(turn: Turn) -> dict[str, Skill]:
    """By folder, in the order of their names. Of two skills with one name, the suite's own is taken."""

    def found() -> Iterator[tuple[str, Skill]]:
        listed = sorted((turn.files / SKILL_FOLDER).glob("*")) if turn.files else []
        for folder in [*(f"{SKILL_FOLDER}/{each.name}" for each in listed), *(each.target for each in turn.skills)]:
            if file := _inside(turn, f"{folder}/SKILL.md"):
                yield folder, read_skill(file.parent)

    by_name = {skill.name: (folder, skill) for folder, skill in found()}
    return dict(by_name[name] for name in sorted(by_name))


def _inside(turn: Turn, path: str) -> Path | None:
    """A file of the workspace. It is read from outside the sandbox, so a link that leads elsewhere does not count."""
    if turn.files is None or not (file := turn.files / path).is_file():
        return None
    return file if file.resolve().is_relative_to(turn.files.resolve()) else None
