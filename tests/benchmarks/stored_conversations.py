"""`usage` on a gigabyte of conversations, multiplied from one that is held with each real CLI."""

import random
import re
from itertools import count

from tests.benchmarks.measuring import SKILLTRIAL, Row, cost_of
from tests.support.agents import skill_text, write_files
from tests.support.conversations import Chat
from tests.support.model_server import LoadSkill, ScriptedModel, Shell

ENGINES = {"claude_code": ".claude/projects", "codex": ".codex/sessions"}
TURNS_PER_FILE = 30
_UUID_START = re.compile(r"\b[0-9a-f]{8}(?=-[0-9a-f]{4}-[0-9a-f]{4}-)")
_ID, _PROMPT = "NEW UUID", "PROMPT OF THE USER"


def held_conversation(engine, home, project, skill):
    """Its file, the text up to the end of its first turn, and the text of its second turn."""
    with ScriptedModel() as model:
        chat = Chat(engine, model, home, project)
        installed = chat.install(skill)
        chat.say("Hello")
        [file] = (home / ENGINES[engine]).rglob("*.jsonl")
        start = file.read_text()
        work = [Shell(f"seq {lines}") for lines in (1, 10, 100, 1000)]
        chat.say(_PROMPT, LoadSkill(skill.name), Shell(f"sh {installed}/scripts/greet.sh"), *work)
    return file, start, file.read_text().removeprefix(start)


def multiply(file, start, turn, size):
    """A quarter goes into one file. Gives the number of turns."""
    chance, numbers, turns = random.Random(0), count(), 0
    vocabulary = ["greets", "people", *(f"word{number}" for number in range(5000))]

    def renewed(text):
        text = text.replace(_ID, f"{next(numbers):08x}")
        return text.replace(_PROMPT, " ".join(chance.sample(vocabulary, 40)))

    file.unlink()
    start, turn = (_UUID_START.sub(_ID, text) for text in (start, turn))
    repeats = size // 4 // len(turn)
    while size > 0:
        with file.with_stem(f"{file.stem}-{turns}").open("w") as copy:
            size -= copy.write(renewed(start)) + sum(copy.write(renewed(turn)) for _ in range(repeats))
        turns, repeats = turns + repeats + 1, TURNS_PER_FILE - 1
    return turns


def rows(folder, quick):
    size, home, project, skill = 10**8 if quick else 10**9, folder / "home", folder / "project", folder / "greeter"
    write_files(skill, {"SKILL.md": skill_text(), "scripts/greet.sh": "echo Hello"})
    turns = sum(multiply(*held_conversation(engine, home, project, skill), size // 2) for engine in ENGINES)
    cost = cost_of("env", f"HOME={home}", SKILLTRIAL, "usage", skill, "--project", project, "--json")
    assert cost.json["prompts_read"] == turns
    yield Row(f"`usage` on {size / 10**9:g} GB of conversations ({turns:,} prompts), CPU", cost.cpu, "{:.1f} s", 30)
    yield Row("The same, wall time", cost.wall, "{:.1f} s")
    yield Row("The same, peak memory", cost.megabytes, "{:.0f} MB", 200)
