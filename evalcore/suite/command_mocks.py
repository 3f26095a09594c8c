"""Reads the `command_mocks` section of an entry file or a case."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evalcore.parsing.fields import ExistingFile, Pattern, Text, compile_pattern
from evalcore.parsing.section import Section, Source
from evalcore.parsing.yaml_source import Scalar

# The agents and the stand-ins themselves are started through these.
_NEEDED = ("bash", "sh", "zsh", "env", "node", "bwrap", "socat", "claude", "codex", "opencode", "qodercli", "qwen")
# The shell answers these itself, and never looks at PATH.
_BUILT_IN = ("cd", "echo", "false", "kill", "printf", "pwd", "read", "test", "time", "true", "type", "wait")
_ABOUT_GIT = (
    "Agents also call git by themselves, and some of those calls may be counted as the model's. "
    "Prefer context.git, with a bare repository from a set-up step as the remote."
)


def _program_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+@-]{0,99}", name):
        raise ValueError(f'"{name}" is not a program\'s name. Give it without a path or arguments, as in gh.')
    if name in _NEEDED:
        raise ValueError(f"{name} cannot be mocked, since agents need the real one. Mock the program that it starts.")
    if name in _BUILT_IN:
        raise ValueError(f"{name} is built into the shell, which would never call its mock. Remove it.")
    return name


def _words(args: Any) -> Any:
    try:
        return shlex.split(args) if isinstance(args, str) else args
    except ValueError:
        raise ValueError("a quote is not closed. Close it, or write the arguments as a list.") from None


Arguments = Annotated[list[str], BeforeValidator(_words, json_schema_input_type=list[str] | str)]


class ResponseEntry(Section, frozen=True):
    """Without `args` and `args_regex`, it answers every call."""

    args: Arguments | None = None
    args_regex: Pattern | None = None
    stdout: str = ""
    fixture: ExistingFile | None = None
    stderr: str = ""
    exit_code: Annotated[int, Field(ge=0, le=255)] = 0

    @model_validator(mode="before")
    @classmethod
    def _no_arguments(cls, data: Any) -> Any:
        """A blank value counts as unset elsewhere, which here would answer every call."""
        if isinstance(data, dict) and isinstance(args := data.get("args"), Scalar) and not args and not args.plain:
            data["args"] = []
        return data

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if self.args is not None and self.args_regex:
            raise ValueError('give either "args" or "args_regex". Remove one.')
        if self.stdout and self.fixture:
            raise ValueError('give either "stdout" or "fixture". Remove one.')
        return self

    def hides(self, later: "ResponseEntry") -> bool:
        """Whether this one is sure to answer every call that the later one could."""
        if self.args is not None:
            return self.args == later.args
        if self.args_regex in (None, later.args_regex):
            return True
        return later.args is not None and bool(compile_pattern(self.args_regex).search(" ".join(later.args)))


class CommandMockEntry(Section, frozen=True):
    misplaced = dict.fromkeys(ResponseEntry.model_fields, "responses")

    name: Annotated[Text, AfterValidator(_program_name)]
    responses: list[ResponseEntry] = []


def report_mocks(source: Source, mocks: Sequence[CommandMockEntry]) -> None:
    for index, mock in enumerate(mocks):
        where = ("command_mocks", index)
        if any(mock.name == earlier.name for earlier in mocks[:index]):
            source.report("error", where, f'"{mock.name}" is mocked twice. Put all its responses into one list.')
        if mock.name == "git":
            source.report("warning", where, _ABOUT_GIT)
        for number, response in enumerate(mock.responses):
            for doubt in _doubts(mock.name, response, mock.responses[:number]):
                source.report("warning", (*where, "responses", number), doubt)


def _doubts(name: str, response: ResponseEntry, earlier: Sequence[ResponseEntry]) -> Iterator[str]:
    if any(each.hides(response) for each in earlier):
        yield f"This response of {name} is never given, since an earlier one matches first. Move it up, or remove it."
    if (response.args or [""])[0] == name or (response.args_regex or "").removeprefix("^").startswith(f"{name} "):
        yield f'A response is matched against the arguments alone. Remove "{name}" from its start.'


def joined_mocks(
    of_case: Sequence[CommandMockEntry], of_suite: Sequence[CommandMockEntry]
) -> tuple[CommandMockEntry, ...]:
    """One for each name. A case's responses are tried before the suite's."""
    joined: dict[str, CommandMockEntry] = {}
    for mock in (*of_case, *of_suite):
        first = joined.get(mock.name)
        joined[mock.name] = first.replace(responses=[*first.responses, *mock.responses]) if first else mock
    return tuple(joined.values())
