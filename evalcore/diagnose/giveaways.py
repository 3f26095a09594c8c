"""What a prompt gives away: the skill's name, or the answer."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evalcore.checks.check import Check
from evalcore.parsing.fields import compile_pattern
from evalcore.text import read_text

# A pattern that spells out one text. A loose one, such as \d+, matches a prompt without being its answer.
_LITERAL = re.compile(r"(\(\?[ims]+\))?([^\\.*+?\[\](){}|^$]|\\[\Wb])+")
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
        for options in [] if check.guard else _required(check, root):
            given = [text for option in options if (text := _occurrence(option, prompt, check))]
            if not given:
                return []
            found.append(given[0])
    return list(dict.fromkeys(found))


def _required(check: Check, root: Path) -> list[list[str]]:
    """The answer needs one text of each list."""
    every, some = [], []
    match check.kind:
        case "must_contain":
            every = check.value
        case "must_contain_any":
            some = check.value
        case "output_contains" | "output_matches":
            every, some = check.value.get("all", []), check.value.get("any", [])
        case "turn_response_contains":
            every, some = check.value.get("contains_all", []), check.value.get("contains_any", [])
        case "golden_file":
            with suppress(OSError):
                every = [read_text(root / check.value).strip()]
    return [[text] for text in every] + ([some] if some else [])


def _occurrence(wanted: str, prompt: str, check: Check) -> str | None:
    if check.kind == "output_matches":
        found = _LITERAL.fullmatch(wanted) and compile_pattern(wanted).search(prompt)
        wanted = found[0] if found else ""
    if not wanted or wanted not in prompt:
        return None
    # "4" is not given away by "42", nor "no" by "note".
    before, after = (re.match(f"[{_WORD}]", edge) for edge in (wanted[0], wanted[-1]))
    whole = f"{f'(?<![{_WORD}])' if before else ''}{re.escape(wanted)}{f'(?![{_WORD}])' if after else ''}"
    return wanted if re.search(whole, prompt) else None
