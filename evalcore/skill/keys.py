"""Finds keys of the frontmatter that no agent reads, though they were plainly meant as one that it does."""

import re
from collections.abc import Iterator

from evalcore.parsing.yaml_tree import Node
from evalcore.skill.source import Cause
from evalcore.wording import nearest, quote

# A misspelt description is reported as a missing one.
_SETTINGS = (
    *("allowed-tools", "disallowed-tools", "disable-model-invocation", "user-invocable", "argument-hint"),
    *("when_to_use", "arguments", "paths", "model", "effort", "context", "agent", "background", "hooks", "shell"),
)
_OTHER_NAMES = {"tools": "allowed-tools", "globs": "paths", "disableinvocation": "disable-model-invocation"}
# Short keys that look alike, such as `agents` and `models`, are usually the author's own.
_SHORTEST_TO_GUESS = 9
_OF_CODEX = "allowimplicitinvocation"


def idle_keys(root: Node) -> Iterator[Cause]:
    written = {key.text for key, _ in root.pairs()}
    for key, _ in root.pairs():
        if _letters(key.text) == _OF_CODEX:
            fix = "Codex reads it in agents/openai.yaml, as policy: {allow_implicit_invocation: ...}."
            yield Cause(key.line, f"The key {quote(key.text)} does not belong in SKILL.md.", fix)
        elif (meant := _meant(key.text)) and meant not in written:
            yield Cause(key.line, f"The key {quote(key.text)} is unknown.", f'Did you mean "{meant}"?')
    metadata = root.get("metadata")
    for key, _ in metadata.pairs() if metadata and metadata.kind == "mapping" else ():
        if (meant := _meant(key.text)) in ("disable-model-invocation", "user-invocable") and meant not in written:
            fix = f'Move it to the top level of the frontmatter, as "{meant}".'
            yield Cause(key.line, f"The key {quote(key.text)} stands under metadata.", fix)


def _meant(key: str) -> str | None:
    letters, known = _letters(key), {_letters(each): each for each in _SETTINGS}
    if exact := known.get(letters) or _OTHER_NAMES.get(letters):
        return exact
    is_usual = len(letters) < _SHORTEST_TO_GUESS or key in ("description", "compatibility")
    return None if is_usual else known.get(nearest(letters, known, cutoff=0.85) or "")


def _letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key).lower()
