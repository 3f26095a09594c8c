"""The kinds of value in a suite that need more checking than their type gives."""

import os
import posixpath
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo

from evalcore.parsing.section import source_of
from evalcore.text import decode

Weight = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_STEP = re.compile(
    r"""\.(?P<key>[^\s.\[\]*?$@()][^\s.\[\]*()]*|[$@]\w+)|\[(?P<index>-?\d+)\]|\[(?P<quoted>'[^']*'|"[^"]*")\]"""
)


@cache
def compile_pattern(pattern: str) -> Any:
    """Patterns are RE2, as in skill-up, so no answer can make a check run for ever."""
    import re2

    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("this is blank. Fill it in or remove it; text that starts with # needs quotes.")
    return text


def _pattern(pattern: str) -> str:
    import re2

    if "\b" in pattern:
        raise ValueError("inside double quotes, \\b is a backspace and no word boundary. Use single quotes.")
    try:
        compile_pattern(pattern)
    except re2.error as error:
        reason = decode(error.args[0])
        raise ValueError(
            f'"{pattern}" is not a valid regular expression ({reason}). '
            "Escape literal symbols with \\; RE2 has no look-around and no back-references. "
            "For those, output_matches and file_matches also take JavaScript's patterns, written as {js: '...'}."
        ) from error
    return pattern


def _selective(pattern: str) -> str:
    # Without an assertion about what follows, a match of the empty text is a match at the start of every text.
    if compile_pattern(pattern).search("") and not any(mark in pattern for mark in ("$", r"\z", r"\B")):
        raise ValueError(f'"{pattern}" matches every text, even an empty one. Make some part of it required.')
    return pattern


def _json_path(path: str) -> str:
    steps_of(path)
    return path


def _inside(path: str) -> str:
    if posixpath.isabs(path) or posixpath.normpath(path).split("/")[0] == ".." or "\0" in path:
        raise ValueError(f'"{path}" leads outside. Give a relative path without "..".')
    return path


def _glob(pattern: str) -> str:
    if "\\" in pattern:
        raise ValueError(f'"{pattern}" has a backslash. Separate folders with /.')
    if pattern.count("[") > pattern.count("]") or pattern.count("{") > pattern.count("}"):
        raise ValueError(f'"{pattern}" has a bracket that is not closed. Close it.')
    return pattern.removeprefix("./")


def _git_name(name: str) -> str:
    if name.startswith("-") or len(name.split()) != 1:
        raise ValueError(f'git refuses "{name}". Use a name without spaces that does not start with -.')
    return name


def missing_path(root: Path, path: str, kind: str, exists: Callable[[Path], bool]) -> str | None:
    """Why a path cannot be used, or None if it can. `root` is the skill's folder, or a reviewer's suite's own."""
    if "\n" in path:
        return f"this must be the path of a {kind}, not its text. Save the text in the skill, and give that path."
    if exists(root / path):
        return None
    likely = [
        other for other in (f"evals/{path}", f"evals/fixtures/{path}", path.replace("\\", "/")) if exists(root / other)
    ]
    fix = f'Write "{likely[0]}"' if likely else "Create it or correct the path"
    return f'there is no {kind} "{path}". {fix}: paths start at {root}.'


def _existing(kind: str, exists: Callable[[Path], bool]) -> AfterValidator:
    def check(path: str, info: ValidationInfo) -> str:
        root = source_of(info).root
        if root and (problem := missing_path(root, path, kind, exists)):
            raise ValueError(problem)
        return path

    return AfterValidator(check)


Text = Annotated[str, AfterValidator(_not_blank)]
Pattern = Annotated[Text, AfterValidator(_pattern)]
SelectivePattern = Annotated[Pattern, AfterValidator(_selective)]
JsonPath = Annotated[Text, AfterValidator(_json_path)]
InnerPath = Annotated[Text, AfterValidator(_inside)]
Glob = Annotated[InnerPath, AfterValidator(_glob)]
GitName = Annotated[Text, AfterValidator(_git_name)]
ExistingFile = Annotated[Text, _existing("file", os.path.isfile)]
ExistingFolder = Annotated[Text, _existing("folder", os.path.isdir)]


def steps_of(path: str) -> list[str | int]:
    """Keys and indexes, from the top. The leading `$` may be left out. Raises ValueError."""
    rest = path[1:] if path[:2] in ("$", "$.", "$[") else path if path[:1] in ".[" else f".{path}"
    steps: list[str | int] = []
    while rest:
        step = _STEP.match(rest)
        if step is None:
            raise ValueError(
                f'"{path}" does not name one value. Write it like $.items[0].price or $["unit price"], '
                "without wildcards, filters or slices."
            )
        steps.append(int(step["index"]) if step["index"] else step["key"] or step["quoted"][1:-1])
        rest = rest[step.end() :]
    return steps
