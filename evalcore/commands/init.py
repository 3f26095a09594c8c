"""`init`: give a skill, or a whole plugin, its first suite."""

import re
from pathlib import Path

from evalcore.engines import ENGINES, choose_engine
from evalcore.errors import SkilltrialError
from evalcore.records.base import Record
from evalcore.skill.document import read_skill
from evalcore.suite.locate import locate

_ENTRY = """\
schema_version: v1alpha1

environment:
  type: auto  # The strongest isolation that works here: sandbox, docker, confined or none.

engine:
  name: {engine}  # One of: {engines}.

cases:
  files:
    - evals/cases/*.yaml  # Paths start at the skill's folder.
  parallelism: 4  # Trials at a time.
  repeats: 1  # More repeats narrow the interval, and each costs agent runs.
  defaults:
    timeout_seconds: 300

benchmark:
  enabled: true  # Also run every case without the skill, to measure the lift.
"""

_CASE = """\
# One case a file. Copy this file for each further case.
title: A typical request

input:
  # Write what a user would really ask. Do not name the skill or give the answer away.
  prompt: |
    TODO: a request that this skill should help with.

# Files that the agent starts with.
# context:
#   files:
#     notes.txt: Some text.

expect:
  # Check for what the skill adds: something that an agent without it would get wrong.
  must_contain:
    - "TODO: text that a right answer has"
  # file_contains:
  #   - {path: result.txt, content: Some text.}
"""


class InitResult(Record, frozen=True):
    skill: str
    engine: str
    created: tuple[str, ...]


def init(skill: str | Path | None = None, engine: str | None = None) -> InitResult:
    """Never overwrites a file. `engine` defaults to the first agent that is installed."""
    location = locate(skill)
    if location.entry:
        raise SkilltrialError(f"{location.entry} exists already. Add cases to it, or move it away to start again.")
    if not location.is_plugin:
        read_skill(location.root)
    name = choose_engine(engine)
    evals = location.root / "evals"
    files = {evals / "eval.yaml": entry_text(name)}
    if not any(evals.glob("cases/*.yaml")):
        files[evals / "cases/first-case.yaml"] = _CASE
    if location.is_plugin:
        files = {path: re.sub(r"\b(the|this) skill\b", r"\1 plugin", text) for path, text in files.items()}
    (evals / "cases").mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
    return InitResult(skill=str(location.root), engine=name, created=tuple(map(str, files)))


def entry_text(engine: str) -> str:
    return _ENTRY.format(engine=engine, engines=", ".join(sorted(ENGINES)))
