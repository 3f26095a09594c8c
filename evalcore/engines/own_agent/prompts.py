"""What the model is told. A model on a CPU reads about 15 tokens a second, so every word here costs time.

Nothing in it differs between the trials of a case and arm, which lets a server reuse what it has read.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from evalcore.skill.document import Skill

Messages = list[dict[str, str]]

# The ways in which skills write their own folder, such as ${CLAUDE_SKILL_DIR}, {baseDir} and <skill-path>.
_OWN_FOLDER = re.compile(
    r"\$\{(CLAUDE_)?SKILL_DIR\}|\$(CLAUDE_)?SKILL_DIR\b|\{baseDir\}"
    r"|<(this[ _-])?skill('s)?[ _-](folder|dir|directory|path|root)>"
)


def system_message(skills: Iterable[Skill], *instructions: str | None) -> dict[str, str]:
    """`instructions` are the workspace's AGENTS.md and the case's system prompt."""
    parts = ["You are an agent in a project folder. Act by calling a function. When the task is done, reply briefly."]
    if menu := "\n".join(f"- {skill.name}: {_on_one_line(skill.description)}" for skill in skills):
        parts.append(f"If one of these skills fits the task, first call load_skill with its name.\nSkills:\n{menu}")
    return {"role": "system", "content": "\n\n".join([*parts, *(text.strip() for text in instructions if text)])}


def tools(skill_names: Sequence[str]) -> list[dict[str, object]]:
    text = {"type": "string"}
    return [
        _tool("bash", "Run a shell command.", {"command": text}),
        _tool("write_file", "Write a file.", {"file_path": text, "content": text}),
        *([_tool("load_skill", "Read a skill.", {"name": {**text, "enum": skill_names}})] if skill_names else []),
    ]


def loaded_skill(skill: Skill, folder: str) -> str:
    return f"Skill folder: {folder}\n\n{_OWN_FOLDER.sub(lambda _: folder, skill.body.strip())}"


def reminder(*, has_scripts: bool) -> str:
    """A small model is given its task again after a load, with this. It would else sum the skill up, and do nothing.

    SmolLM3 cannot weigh an "if": given one, it mostly describes a script's command and does not run it. Told outright
    to call bash, it does so even for a skill that has nothing to run.
    """
    if has_scripts:
        return "Follow the skill. Call bash to run any command."
    return "Follow the skill. If it needs a command or a file, call the function yourself."


def _tool(name: str, description: str, arguments: Mapping[str, object]) -> dict[str, object]:
    parameters = {"type": "object", "properties": arguments, "required": list(arguments)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def choice_labels(skills: Sequence[Skill]) -> dict[str, Skill | None]:
    """What a model without tools may reply when it chooses. The last label stands for no skill."""
    labels: dict[str, Skill | None] = {skill.name: skill for skill in skills}
    no_skill = "none"
    while no_skill in labels:
        no_skill += "_"
    return labels | {no_skill: None}


def choice_messages(labels: dict[str, Skill | None], prompt: str) -> Messages:
    *_, no_skill = labels
    menu = "\n".join(
        f"- {label}: {_on_one_line(skill.description) if skill else 'Anything else.'}"
        for label, skill in labels.items()
    )
    return [
        {"role": "system", "content": f"Pick the skill that fits the request, or {no_skill}.\nSkills:\n{menu}"},
        {"role": "user", "content": "Who wrote Hamlet?"},
        {"role": "assistant", "content": no_skill},
        {"role": "user", "content": prompt},
    ]


def choice_grammar(labels: Iterable[str]) -> str:
    return "root ::= " + " | ".join(json.dumps(label, ensure_ascii=False) for label in labels)


def answer_messages(skill: Skill | None, prompt: str) -> Messages:
    """A fresh conversation, so that the skill's body is all that differs between the arms."""
    return [
        {"role": "system", "content": "You are a helpful assistant. Be concise."},
        {"role": "user", "content": f"{skill.body.strip()}\n\n{prompt}" if skill else prompt},
    ]
