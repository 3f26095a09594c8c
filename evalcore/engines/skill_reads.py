"""Tells whether a file read or a shell command showed the model a skill's SKILL.md."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from evalcore.engines.protocol import Turn
from evalcore.records.evidence import ToolCall, ToolResult, TranscriptEntry
from evalcore.records.trial import SkillSpec

_SHELLS = {"sh", "bash", "zsh", "dash"}
_PRINTERS = {"cat", "sed", "head", "tail", "nl", "less", "more", "bat", "awk"}
_OPERATORS = "();&|\n"


def folder_name(skill: SkillSpec) -> str:
    return PurePosixPath(skill.target).name


def read_from_file(turn: Turn, path: str, content: str) -> str | None:
    """The name of the skill that a successful read of this file loaded."""
    if posixpath.basename(path) != "SKILL.md":
        return None
    file = posixpath.join(turn.workspace, path)
    return next((s.name for s in _by_path(turn, [file]) if _is_file_of(s, file, turn) or _shows(s, content)), None)


def read_by_shell(turn: Turn, command: str, output: str, *, succeeded: bool) -> str | None:
    """The name of the skill that this command printed.

    The frontmatter in the output settles it, as neither the exit code of a list of commands nor the unreported
    working directory can. For a read that skips the frontmatter, the path decides.
    """
    if "SKILL.md" not in command or not output.strip():
        return None
    commands = list(simple_commands(command))
    files = list(printed_files(commands, str(turn.workspace)))
    for skill in _by_path(turn, files):
        if _shows(skill, output) and not _only_searches(commands):
            return skill.name
        # A skill that is not installed may be missing, and a later command may hide that failure.
        certain = succeeded and (skill.tree is not None or len(commands) == 1)
        if certain and any(_is_file_of(skill, file, turn) for file in files):
            return skill.name
    return None


def _by_path(turn: Turn, files: Sequence[str]) -> list[SkillSpec]:
    """Those installed at one of these files come first, since another plugin's skill may have the same frontmatter."""
    skills = (skill for skill in turn.skills if not skill.is_plugin)
    return sorted(skills, key=lambda skill: not (skill.tree and any(_is_file_of(skill, f, turn) for f in files)))


def shown_by_any_tool(skill: SkillSpec, transcript: Sequence[TranscriptEntry]) -> bool:
    """Whether some tool returned the skill's frontmatter, as a search, a script or an MCP server may.

    Other files have such a header too, so the call or its result must also name SKILL.md or the skill's folder.
    """
    place = re.compile(rf"SKILL\.md|/({re.escape(skill.name)}|{re.escape(folder_name(skill))})(?![\w.-])")
    for _, call, result in calls_with_results(transcript):
        # A tool may answer in JSON, where line ends are escaped.
        output = re.sub(r"(\\r)?\\n", "\n", result.content).replace('\\"', '"') if result else ""
        if _has_frontmatter(skill, output) and place.search(json.dumps(call.arguments, ensure_ascii=False) + output):
            return True
    return False


def calls_with_results(transcript: Sequence[TranscriptEntry]) -> list[tuple[int, ToolCall, ToolResult | None]]:
    """Each call, after its index in the transcript. Where ids are missing, results are taken in the calls' order."""
    waiting: dict[int, ToolCall] = {}
    results: dict[int, ToolResult] = {}
    for index, entry in enumerate(transcript):
        if entry.tool_call:
            waiting[index] = entry.tool_call
        if result := entry.tool_result:
            fitting = (
                at for at, call in waiting.items() if not (call.id and result.call_id) or call.id == result.call_id
            )
            if (answered := next(fitting, None)) is not None:
                results[answered] = result
                del waiting[answered]
    return [(index, each.tool_call, results.get(index)) for index, each in enumerate(transcript) if each.tool_call]


def _has_frontmatter(skill: SkillSpec, output: str) -> bool:
    # A line may begin with its number, or with its file's name as grep prints it.
    name = re.compile(rf"(?<![\w\"'])name:\s*['\"]?{re.escape(skill.bare_name)}['\"]?\s*$", re.MULTILINE)
    blocks = re.split(r"(?m)---[ \t\r]*$", output)[1:-1]
    return any("description:" in block and name.search(block) for block in blocks)


def _shows(skill: SkillSpec, output: str) -> bool:
    # Line numbers may come first.
    name = re.escape(skill.bare_name)
    return bool(re.search(rf"^(\s*\d+\W\s*)?name:\s*['\"]?{name}['\"]?\s*$", output, re.MULTILINE))


def _only_searches(commands: list[list[str]]) -> bool:
    return {words[0] for words in commands if any("SKILL.md" in word for word in words)} <= {"grep", "rg", "echo"}


def _is_file_of(skill: SkillSpec, file: str, turn: Turn) -> bool:
    file = posixpath.normpath(file)
    if skill.tree is None:
        return PurePosixPath(file).parts[-2:] == (skill.name, "SKILL.md")
    installed = str((turn.home if skill.plugin else turn.workspace) / skill.target / "SKILL.md")
    return installed == file or (file.endswith("/SKILL.md") and fnmatchcase(installed, file))


def printed_files(commands: list[list[str]], folder: str) -> Iterator[str]:
    for (program, *arguments), following in zip(commands, [*commands[1:], []], strict=False):
        if program == "cd" and arguments:
            folder = posixpath.join(folder, arguments[-1])
            continue
        counted = following[:1] == ["wc"] and all(word.startswith("-") for word in following[1:])
        diverted = counted or any(word.startswith((">", "-i")) for word in arguments)
        if posixpath.basename(program) in _PRINTERS and not diverted:
            yield from (posixpath.join(folder, argument) for argument in arguments)


def simple_commands(script: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word.strip(_OPERATORS):
                commands[-1].append(word)
            else:
                commands.append([])
    except ValueError:
        pass  # An unpaired quote, as in a here-document. What came before it still counts.
    for words in filter(None, commands):
        if len(words) == 3 and posixpath.basename(words[0]) in _SHELLS and words[1] in ("-c", "-lc"):
            yield from simple_commands(words[2])
        else:
            yield words


def skill_called(turn: Turn, name: str) -> str | None:
    """The turn's skill that has this name, or a folder of this name."""
    return next((skill.name for skill in turn.skills if name in (skill.name, folder_name(skill))), None)
