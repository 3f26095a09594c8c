"""What a custom engine answers: the reply that it makes, and the files that it returns."""

import base64
import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt, ValidationError, field_validator, model_validator

from evalcore.engines.custom import files
from evalcore.engines.custom.call import Call, Failed, Skipped
from evalcore.engines.protocol import Reply, Turn
from evalcore.engines.skill_reads import calls_with_results, read_by_shell, read_from_file
from evalcore.records.evidence import ToolCall, ToolResult, TranscriptEntry, Usage
from evalcore.redaction import MASK, Redactor
from evalcore.wording import quote

_SHAPE = 'Return one JSON object, such as {"exit_code": 0, "final_message": "Done."}, or set response_format: text.'
_ARTIFACTS = "artifacts"
_LARGEST_INLINE = 50 * 10**6
_UNREPORTED = "unreported"
_NOT_READ = re.compile(r"(?i)no such file|not found|not exist|ENOENT|denied|not permitted|^\W*error\b")


class _Lenient(BaseModel, defer_build=True, coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


def _as_text(content: Any) -> str:
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


class _Call(_Lenient):
    name: str
    id: str | None = None
    arguments: dict[str, Any] = {}

    @field_validator("arguments", mode="before")
    @classmethod
    def _decoded(cls, arguments: Any) -> Any:
        # OpenAI's protocol has them as JSON text, and agents pass that on.
        return json.loads(arguments or "{}") if isinstance(arguments, str) else arguments


class _Outcome(_Lenient):
    call_id: str | None = None
    status: str = "success"
    content: Any = ""


class _Message(_Lenient):
    role: Literal["user", "assistant", "tool_call", "tool_result", "error", "tool", "system"]
    content: Any = None
    turn: NonNegativeInt = 0
    tool_call: _Call | None = None
    tool_result: _Outcome | None = None


class Artifact(_Lenient):
    name: str = ""
    path: str | None = None
    url: str | None = None
    content: str | None = None
    content_base64: str | None = None


class Artifacts(_Lenient):
    workspace_diff: str = ""
    logs: str = ""
    generated_files: list[str] = []
    files: list[Artifact] = []


class Result(_Lenient):
    exit_code: int
    final_message: str = ""
    session_id: str = ""
    model: str = ""
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    stderr: str = ""
    transcript: list[_Message] = []
    skills_loaded: list[str] | None = None
    artifacts: Artifacts = Artifacts.model_construct()


def parse_result(text: str, response_format: str, redactor: Redactor) -> tuple[Result, bool]:
    """The result with secrets masked, and whether its final message had any."""
    text = text.removeprefix("\ufeff").strip()
    if not text:
        raise Failed("returned nothing. Check that it runs by itself, and where it writes its result.")
    try:
        data = {"exit_code": 0, "final_message": text} if response_format == "text" else json.loads(text)
        result = Result.model_validate(redactor.json(data))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the whole"
        raise Failed(f"returned a result that cannot be used ({place}: {problem['msg']}). {_SHAPE}") from error
    except (ValueError, RecursionError) as error:
        raise Failed(f"returned no JSON: {quote(redactor.text(text))}. {_SHAPE}") from error
    # It is opaque, and goes back only to the engine.
    result.session_id = str(data.get("session_id") or "")
    return result, MASK in result.final_message and MASK not in text


def reply_of(result: Result, call: Call) -> Reply:
    entries = _entries(result.transcript)
    if not any(entry.role == "user" for entry in entries):
        entries[:0] = [TranscriptEntry(role="user", content=prompt) for prompt in call.prompts]
    last_said = next((each.content for each in reversed(entries) if each.role == "assistant" and each.content), "")
    final, turn = result.final_message or last_said, max(entry.turn for entry in entries)
    if final and not last_said:
        entries.append(TranscriptEntry(role="assistant", content=final, turn=turn))
    entries = _with_loads(entries, call.turn, of_installed=result.skills_loaded is None)
    entries += [TranscriptEntry(role="tool_result", loads_skill=name, turn=turn) for name in result.skills_loaded or ()]
    return Reply(
        tuple(entries),
        final,
        Usage(input_tokens=result.input_tokens, output_tokens=result.output_tokens),
        model=result.model or None,
        session=result.session_id or None,
        tells_loads=result.skills_loaded is not None or any(entry.tool_call for entry in entries),
    )


def _entries(messages: list[_Message]) -> list[TranscriptEntry]:
    entries, asked = [], 0
    for message in messages:
        role, called, outcome = message.role, message.tool_call, message.tool_result
        if role == "system":
            continue
        asked += role == "user"
        turn = message.turn or asked or 1
        content = None if message.content is None else _as_text(message.content)
        if role in ("user", "assistant", "error"):
            entries.append(TranscriptEntry(role=role, content=content, turn=turn))
        # Whatever the role says: a call that no rule saw would pass "never called".
        if called:
            entries.append(TranscriptEntry(role="tool_call", tool_call=ToolCall(**called.model_dump()), turn=turn))
        elif role == "tool_call":
            raise Failed('returned a tool_call entry without "tool_call". Add it, with the name and the arguments.')
        if outcome or (role in ("tool", "tool_result") and not called):
            outcome = outcome or _Outcome(content=content)
            status: Literal["success", "error"] = "error" if outcome.status in ("error", "failed") else "success"
            answered = ToolResult(call_id=outcome.call_id, status=status, content=_as_text(outcome.content))
            entries.append(TranscriptEntry(role="tool_result", tool_result=answered, turn=turn))
    return entries


def _with_loads(entries: list[TranscriptEntry], turn: Turn, *, of_installed: bool) -> list[TranscriptEntry]:
    """Marks the calls that loaded a skill. One that this arm lacks is looked for whatever the engine says it loaded."""
    installed = replace(turn, skills=tuple(skill for skill in turn.skills if skill.tree and of_installed))
    absent = replace(turn, skills=tuple(skill for skill in turn.skills if not skill.tree))
    marked = list(entries)
    for index, call, result in calls_with_results(entries):
        if not result or result.status == "success":
            name = _loaded_by(call, installed) or _read_elsewhere(call, result, absent)
            marked[index] = entries[index].replace(loads_skill=name)
    return marked


def _loaded_by(call: ToolCall, turn: Turn) -> str | None:
    for text in _texts_in(call):
        if "skill" in call.name.lower() and any(skill.name == text for skill in turn.skills):
            return text
        if name := _read_by(text, _UNREPORTED, turn):
            return name
    return None


def _read_elsewhere(call: ToolCall, result: ToolResult | None, turn: Turn) -> str | None:
    """An agent may look in vain for a skill that is not installed, and an engine need not report that as an error."""
    output = result.content if result else ""
    if _NOT_READ.search(output.partition("\n")[0]):
        return None
    own_folders = (f"{turn.workspace}/", f"{turn.home}/")
    for text in _texts_in(call):
        # With no result to go by, only a path outside the trial shows that there was something to read.
        outside = re.search(r"""(^|[\s'"])/""", text) and not any(folder in text for folder in own_folders)
        if (output or outside) and (name := _read_by(text, output or _UNREPORTED, turn)):
            return name
    return None


def _read_by(path_or_command: str, output: str, turn: Turn) -> str | None:
    is_command = re.match(r"[\w-]+\s", path_or_command)
    as_file = None if is_command else read_from_file(turn, path_or_command, output)
    return as_file or read_by_shell(turn, path_or_command, output, succeeded=True)


def _texts_in(call: ToolCall) -> Iterator[str]:
    """A list may be of paths, or the words of one command."""
    for value in call.arguments.values():
        if isinstance(value, str):
            yield value
        elif isinstance(value, list) and all(isinstance(word, str) for word in value):
            yield shlex.join(value)
            yield from (value if all("/" in word for word in value) else ())


async def collect_artifacts(artifacts: Artifacts, call: Call, *, may_download: bool) -> list[str]:
    """Puts the returned files into the workspace, where checks and judges find them.

    Returns a note on each that was skipped. Notes give no names, which could come from a held-out case.
    """
    listed = {f"files[{index}]": file for index, file in enumerate(artifacts.files)}
    listed |= {f"generated_files[{index}]": Artifact(path=path) for index, path in enumerate(artifacts.generated_files)}
    if artifacts.workspace_diff:
        listed["workspace_diff"] = Artifact(name="workspace.diff", content=artifacts.workspace_diff)
    notes = []
    for label, artifact in listed.items():
        try:
            await _keep(artifact, call, may_download)
        except (Skipped, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            notes.append(f"The engine's artifacts.{label} was skipped: {why}.")
    return notes


async def _keep(artifact: Artifact, call: Call, may_download: bool) -> None:
    sources = [artifact.path, artifact.url, artifact.content, artifact.content_base64]
    # Some languages write every field, the unset ones as "". That alone is an empty file.
    if sum(map(bool, sources)) > 1 or all(source is None for source in sources):
        raise Skipped("it needs exactly one of path, url, content and content_base64")
    if artifact.path:
        if (path := call.inner(artifact.path)) is None:
            raise Skipped("its path leads outside the workspace")
        # It is recorded with the workspace, so it only has to be there.
        files.read(call.place.files, path, 0)
        return
    target = call.inner(posixpath.join(_ARTIFACTS, artifact.name))
    if not target or not target.startswith(f"{_ARTIFACTS}/"):
        raise Skipped('it needs a name that is a relative path without ".."')
    files.write(call.place.files, target, await _content(artifact, may_download))


async def _content(artifact: Artifact, may_download: bool) -> bytes:
    if artifact.url:
        if not may_download:
            raise Skipped("an isolated engine cannot have this machine fetch a url")
        from evalcore.engines.custom.http import download

        return await download(artifact.url)
    try:
        encoded = "".join((artifact.content_base64 or "").split())
        content = base64.b64decode(encoded, validate=True) or (artifact.content or "").encode()
    except ValueError as error:
        raise Skipped("its content_base64 is not base64") from error
    if len(content) > _LARGEST_INLINE:
        raise Skipped(f"it is over {_LARGEST_INLINE // 10**6} MB")
    return content
