"""What a prompt gives away: the skill's name, or the answer."""

import re
from collections.abc import Sequence
from pathlib import Path

from evalcore.checks.check import Check

_WORD = "A-Za-z0-9"


def names_skill(prompt: str, name: str) -> bool:
    """A name that is an ordinary word, such as "pdf", counts only where it is used as a skill's name."""
    exact = re.escape(name)
    spaced = "[-_ ]".join(map(re.escape, re.split("[-_ ]", name)))
    start, end = rf"(?<![{_WORD}_./-])", rf"(?![{_WORD}_/-]|\.[{_WORD}])"
    mark = "[`'\"*]*"
    forms = [
        rf"(?<![^\s`(])[$/]{exact}{end}",
        rf"{start}{spaced}{mark} ?(skill(?![a-z])|技能|スキル)",
        rf"\bskill(:| called| named)? {mark}{exact}{end}",
        rf"\b(use|using|invoke|load) {mark}{exact}{mark}( to\b|[,:]|\.?$|\. )",
        rf"skills/{exact}/",
    ]
    if re.search("[-_]", name):
        forms.append(f"{start}{exact}{end}")
    return re.search("|".join(forms), prompt, re.IGNORECASE | re.MULTILINE) is not None


def answer_in_prompt(prompt: str, checks: Sequence[Check], root: Path) -> list[str]:
    """The texts that the answer must have, if the prompt has them all. It is normal for an answer to repeat some."""
    found = []
    for check in checks:
        for options in [] if check.guard else check.required_texts(prompt, root):
            given = [text for text in options if _occurs(text, prompt)]
            if not given:
                return []
            found.append(given[0])
    return list(dict.fromkeys(found))


def _occurs(wanted: str, prompt: str) -> bool:
    if not wanted or wanted not in prompt:
        return False
    # "4" is not given away by "42", nor "no" by "note".
    before, after = (re.match(f"[{_WORD}]", edge) for edge in (wanted[0], wanted[-1]))
    whole = f"{f'(?<![{_WORD}])' if before else ''}{re.escape(wanted)}{f'(?![{_WORD}])' if after else ''}"
    return re.search(whole, prompt) is not None
