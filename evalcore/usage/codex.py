"""Reads Codex's rollouts, in sessions/ and archived_sessions/. They are not in the format of `codex exec --json`.

A paginated rollout has an item for each prompt and command, and its fork only refers to it. A legacy one has commands
only as the model's calls, and its fork starts with a copy of it.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from evalcore.engines.json_lines import Event, count_in, parse_event, text_of
from evalcore.text import well_formed
from evalcore.usage.collector import Collector, Reading, typed_text
from evalcore.usage.lines import files_below, first_record, records_in, string_in, time_of
from evalcore.usage.turns import Conversation

# Types that are known to say nothing about a turn.
_BOOKKEEPING = {
    *("world_state", "token_usage_record", "dynamic_tools_updated", "security_risk_score", "realtime_item"),
    *("inter_agent_communication", "inter_agent_communication_metadata"),
}
_FILE_NAME = re.compile(r"rollout-.*\.jsonl(\.zst)?")
_ROOT = re.compile(r"^- `(r\d+)` = `(.*)`$", re.M)
_ENTRY = re.compile(r"^- (\S[^\n]*?):(?= )([^\n]*) \([a-z ]+: ([^\n]*)\)$", re.M)
_CALLED_SKILL = re.compile(r"<skill>\s*<name>(.*?)</name>")
# An editor puts its open files and the selection ahead of this.
_REQUEST = re.compile(r"\A\s*# .*^## My request(?: for Codex)?:", re.M | re.S)
# The model's own JavaScript may call the shell.
_COMMAND_IN_CODE = re.compile(r"""\b(cmd|command|workdir)["']?\s*:\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)""")
_HOST_SKILLS = "host_skills.instructions"


@dataclass
class _Rollout:
    """`base` is the id of the rollout that this one continues, from the record at `base_end` on."""

    file: Path
    thread: str
    project: str
    begun: str
    base: str
    base_end: int
    parent: str | None
    subagents: list["_Rollout"] = field(default_factory=list)

    @property
    def id(self) -> str:
        """A reverted thread goes on in a new rollout, whose id is added to the file's name."""
        _, reverted, own = self.file.name.partition(".")[0].partition("_")
        return own if reverted else self.thread


class _Context(NamedTuple):
    """What the model had of skills from one record on. `catalogues` has each source's list."""

    ordinal: int = 0
    catalogues: Mapping[str, Mapping[str, str]] = {}
    files: Mapping[str, str] = {}
    loaded: frozenset[str] = frozenset()


def read(folder: Path, reading: Reading) -> Iterator[Conversation]:
    rollouts = _rollouts(folder, reading)
    histories: dict[str, list[_Context]] = {rollout.base: [] for rollout in rollouts if rollout.base}
    for rollout in rollouts:
        inherited = [each for each in histories.get(rollout.base, ()) if each.ordinal < rollout.base_end]
        thread = _Thread(rollout, reading, inherited or [_Context()])
        if rollout.id in histories:
            histories[rollout.id] = thread.history
        for subagent in rollout.subagents:
            thread.collector.add_work_of(_Thread(subagent, reading, thread.history[-1:]).collector.turns)
        if thread.collector.turns:
            yield Conversation("codex", rollout.thread, well_formed(rollout.project), thread.collector.turns)


def _rollouts(folder: Path, reading: Reading) -> list[_Rollout]:
    """The user's own, oldest first. Of another project's file, only the first record is read."""
    files = (file for top in ("sessions", "archived_sessions") for file in files_below(folder / top, reading.skipped))
    found = filter(None, (_rollout_in(file, reading) for file in files if _FILE_NAME.fullmatch(file.name)))
    own, by_thread = [], dict[str, _Rollout]()
    for rollout in sorted(found, key=lambda each: (each.begun, each.file.name)):
        if rollout.parent is None:
            if reading.wants(rollout.project):
                own.append(rollout)
                by_thread[rollout.thread] = rollout
        elif root := by_thread.get(rollout.parent):
            root.subagents.append(rollout)
            by_thread[rollout.thread] = root
    return own


def _rollout_in(file: Path, reading: Reading) -> _Rollout | None:
    match first_record(file, lambda _: True, reading.skipped):
        case {"type": "session_meta", "payload": {"id": str(thread), "cwd": str(project)} as meta}:
            base = meta.get("history_base")
            base_id, base_end = string_in(base, "thread_id"), count_in(base, "end_ordinal_exclusive")
            return _Rollout(file, thread, project, string_in(meta, "timestamp"), base_id, base_end, _parent_of(meta))
        case dict():
            # Without its first record, nothing tells whose project it is.
            reading.skipped.unreadable_files += 1
    return None


def _parent_of(meta: Event) -> str | None:
    """None for the user's own thread. Codex's reviews and housekeeping get a parent that no thread is."""
    match meta.get("source"):
        case {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}:
            return parent
        case {"subagent": _} | {"internal": _}:
            return ""
    return None


class _Thread:
    def __init__(self, rollout: _Rollout, reading: Reading, history: list[_Context]) -> None:
        self.collector, self.history = Collector(reading), history
        self._reading, self._is_subagent = reading, rollout.parent is not None
        self._folder, self._origin = rollout.project, rollout.thread
        self._ordinal = self._prompts = 0
        self._turn_id = self._prompt_turn_id = ""
        self._is_copy = self._is_paginated = self._in_review = False
        self._roots: dict[str, str] = {}
        self._calls: dict[str, list[tuple[str, str]]] = {}
        self.collector.loaded = history[-1].loaded
        self._offer(history[-1].catalogues, history[-1].files)
        for record in records_in(rollout.file, reading.skipped):
            self._ordinal = count_in(record, "ordinal")
            self._on_record(record)
            if self.collector.loaded is not history[-1].loaded:
                history.append(history[-1]._replace(ordinal=self._ordinal, loaded=self.collector.loaded))

    def _on_record(self, record: Event) -> None:
        match record["type"], record.get("payload"):
            case "response_item", dict(item):
                self._on_response_item(item)
            case "event_msg", dict(event):
                self._on_event(event, record)
            case "turn_context", dict(context):
                self._folder = string_in(context, "cwd") or self._folder
            case "session_meta", dict(meta):
                # A copy of a thread starts with that thread's own record.
                self._origin = string_in(meta, "id")
                self._is_paginated |= meta.get("history_mode") == "paginated"
            case "compacted", dict(summary):
                self.collector.loaded = frozenset()
                kept = summary.get("replacement_history")
                for item in kept if isinstance(kept, list) else ():
                    if string_in(item, "role") == "developer":
                        self._on_added_texts(item)
            case kind, _ if kind not in _BOOKKEEPING:
                self._reading.skipped.unknown_records += 1

    def _on_event(self, event: Event, record: Event) -> None:
        match event.get("type"):
            case "item_completed" if isinstance(event.get("item"), dict):
                self._on_item(event["item"], record)
            case "task_started" | "turn_started":
                self._turn_id = string_in(event, "turn_id")
                self._is_copy = self._reading.is_copy(self._turn_id)
                if self._is_subagent:
                    self.collector.begin("", time_of(record), keep=not self._is_copy)
            case "user_message":
                self._on_prompt(
                    [string_in(event, "message")], bool(event.get("images") or event.get("local_images")), record
                )
            case "turn_aborted":
                self._in_review = False
                if event.get("reason") == "interrupted" and self._turn_id == self._prompt_turn_id:
                    self.collector.current.interrupted = True
            case "entered_review_mode" | "exited_review_mode" as stage:
                self._on_review(stage == "entered_review_mode")
            case "patch_apply_end":
                self._on_changes(event.get("changes"))

    def _on_item(self, item: Event, record: Event) -> None:
        match item.get("type"), item:
            case "UserMessage", {"content": list(parts)}:
                texts = [string_in(part, "text") for part in parts if string_in(part, "type") == "text"]
                self._on_prompt(texts, len(parts) > len(texts), record)
            case "CommandExecution", {"command": list(words)} if item.get("source") != "user_shell":
                if item.get("status") == "declined":
                    self.collector.current.interrupted = True
                elif self._reading.cares_about(command := _script_of(words)):
                    folder = _path_of(string_in(item, "cwd")) or self._folder
                    output = string_in(item, "aggregated_output")
                    self.collector.ran(command, folder, output, succeeded=item.get("exit_code") == 0)
            case "FileChange", _:
                self._on_changes(item.get("changes"))
            case "EnteredReviewMode" | "ExitedReviewMode" as stage, _:
                self._on_review(stage == "EnteredReviewMode")

    def _on_prompt(self, texts: list[str], has_attachment: bool, record: Event) -> None:
        text = typed_text(_REQUEST.sub("", text) for text in texts)
        if self._is_subagent or self._in_review or not (text or has_attachment):
            return
        self._prompts += 1
        self._prompt_turn_id = self._turn_id
        # The oldest rollouts have no ids for their turns.
        is_copy = (
            self._is_copy if self._turn_id else self._reading.is_copy(f"{self._origin} {self._prompts} {hash(text)}")
        )
        self.collector.begin(text, time_of(record), keep=not is_copy)

    def _on_review(self, begins: bool) -> None:
        """The prompt of /review is Codex's own, though it is stored as the user's."""
        self._in_review = begins
        self.collector.end()

    def _on_changes(self, changes: object) -> None:
        for path in changes if isinstance(changes, dict) else ():
            self.collector.edited(posixpath.join(self._folder, path))

    def _on_response_item(self, item: Event) -> None:
        match item.get("type"):
            case "message" if item.get("role") != "assistant":
                self._on_added_texts(item)
            case "function_call" | "custom_tool_call" if not self._is_paginated:
                if self._reading.cares_about(string_in(item, "arguments") or string_in(item, "input")):
                    self._calls[string_in(item, "call_id")] = _commands_of(item)
            case "function_call_output" | "custom_tool_call_output":
                for command, folder in self._calls.pop(string_in(item, "call_id"), ()):
                    output = text_of(item.get("output"))
                    # The exit code is not stored as such, so only the frontmatter shows that a skill was read.
                    output = string_in(parse_event(output), "output") or output
                    self.collector.ran(command, posixpath.join(self._folder, folder), output, succeeded=False)

    def _on_added_texts(self, message: Event) -> None:
        parts, notes = message.get("content"), message.get("internal_chat_message_metadata_passthrough")
        kinds = notes.get("content_item_kinds") if isinstance(notes, dict) else None
        for part, kind in zip_longest(*(each if isinstance(each, list) else () for each in (parts, kinds))):
            text = "" if kind == "user.text" else string_in(part, "text")
            if called := _CALLED_SKILL.match(text):
                self.collector.load(called[1], by_hand=True)
            elif text.startswith("<skills_instructions>"):
                self._on_catalogue(
                    well_formed(text), kind if str(kind).endswith("_skills.instructions") else _HOST_SKILLS
                )
            elif text.startswith("# AGENTS.md instructions") and "\n### Available skills\n" in text:
                self._on_catalogue(well_formed(text[text.rindex("\n### Available skills\n") :]), _HOST_SKILLS)

    def _on_catalogue(self, text: str, source: str) -> None:
        """It comes ahead of the prompt that it is sent with, and replaces its source's list or adds to it."""
        before = self.history[-1]
        self._roots.update(_ROOT.findall(text))
        adds = "\n### Added or updated skills" in text or "\nSome previously " in text
        shown, files = dict(before.catalogues.get(source, {}) if adds else {}), dict(before.files)
        for name, description, location in _ENTRY.findall(text):
            root, slash, rest = location.partition("/")
            shown[name] = description.strip()
            files[self._roots.get(root, root) + slash + rest] = name
        catalogues = {**before.catalogues, source: shown}
        if (catalogues, files) != (before.catalogues, before.files):
            self.history.append(_Context(self._ordinal, catalogues, files, self.collector.loaded))
            self._offer(catalogues, files)

    def _offer(self, catalogues: Mapping[str, Mapping[str, str]], files: Mapping[str, str]) -> None:
        offered = {name: text for catalogue in catalogues.values() for name, text in catalogue.items()}
        self.collector.offered, self.collector.skill_files = offered if catalogues else None, files


def _commands_of(call: Event) -> list[tuple[str, str]]:
    """Each with its working folder, if the call names one."""
    if call.get("name") == "exec":
        commands: list[tuple[str, str]] = []
        for key, literal in _COMMAND_IN_CODE.findall(string_in(call, "input")):
            if key != "workdir":
                commands.append((_string_of(literal), ""))
            elif commands:
                commands[-1] = (commands[-1][0], _string_of(literal))
        return commands
    match parse_event(string_in(call, "arguments")):
        case {"cmd": command, **rest} | {"command": command, **rest} if isinstance(command, str | list):
            return [(command if isinstance(command, str) else _script_of(command), string_in(rest, "workdir"))]
    return []


def _string_of(literal: str) -> str:
    try:
        return str(json.loads(literal))
    except ValueError:
        return literal[1:-1].replace("\\n", "\n").replace("\\'", "'")


def _script_of(words: list[object]) -> str:
    match words:
        case [_, "-c" | "-lc", str(script)]:
            return script
    return shlex.join(map(str, words))


def _path_of(location: str) -> str:
    return unquote(location.removeprefix("file://")) if location.startswith("file://") else location
