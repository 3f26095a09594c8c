"""Reads Claude Code's transcripts: projects/SLUG/SESSION.jsonl, with its subagents in SESSION/subagents/.

Records are taken in the order of the file, not along the live branch: a prompt that was rewound was still typed.
"""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from evalcore.engines.json_lines import Event, text_of
from evalcore.text import well_formed
from evalcore.usage.collector import Collector, Reading, typed_text
from evalcore.usage.lines import entries_in, first_record, records_in, string_in, time_of
from evalcore.usage.turns import Conversation, Skipped

# Types that are known to say nothing about a turn.
_BOOKKEEPING = re.compile(
    r"system|progress|summary|tag|mode|queue-operation|last-prompt|tools-used|call-started|declined-call"
    r"|content-replacement|fork-context-ref|bridge-session|speculation-accept"
    r"|(api-request|file-history|agent|marble-origami)(-.*)?|.*-(title|link|latch|state|mode|snapshot)"
)
# A longer slug is cut, and gets a hash.
_LONGEST_SLUG = 200
_COMMAND = re.compile(r"<command-name>/?(.*?)</command-name>(?:.*?<command-args>(.*)</command-args>)?", re.S)
_BARE_COMMAND = re.compile(r"/([\w:.-]+)(?:\s|\Z)")
_ENTRY = re.compile(r"- (.+?)(?: \([^()]*\))?(?::(?: (.*))?)?")
_SKILL_TEXT = "Base directory for this skill:"
_REJECTED = "The user doesn't want to proceed"


def read(folder: Path, reading: Reading) -> Iterator[Conversation]:
    for file, project in _transcripts(folder, reading):
        subagents = [_Transcript(each, reading, is_subagent=True) for each in _subagent_files(file)]
        own = _Transcript(file, reading, forked={each.forked_by for each in subagents if each.forked_by}).collector
        own.add_work_of(task for each in subagents for task in each.collector.turns)
        if own.turns:
            yield Conversation("claude_code", file.stem, well_formed(project), own.turns)


def _transcripts(folder: Path, reading: Reading) -> list[tuple[Path, str]]:
    """Each with its working folder, and an original before its forks. Several folders can have one slug."""
    slug = _slug(reading.project) if reading.project else ""
    found = []
    for project in entries_in(folder / "projects", reading.skipped):
        entries = entries_in(project, reading.skipped) if project.name.lower().startswith(slug) else []
        for file in (each for each in entries if each.suffix == ".jsonl" and os.path.isfile(each)):
            first = first_record(file, lambda record: bool(string_in(record, "cwd")), reading.skipped)
            if first and reading.wants(first["cwd"]):
                # A fork's copies keep their times, but the bookkeeping ahead of them is its own.
                begun = string_in(first_record(file, lambda record: "timestamp" in record, Skipped()), "timestamp")
                found.append((begun, "forkedFrom" in first, not _subagent_files(file), file, first["cwd"]))
    return [(file, project) for *_, file, project in sorted(found)]


def _slug(project: Path) -> str:
    # JavaScript sees two characters in one that is beyond the basic plane.
    dashed = re.sub(r"[^A-Za-z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", str(project))
    return dashed[:_LONGEST_SLUG].lower()


def _subagent_files(file: Path) -> list[Path]:
    return sorted(filter(os.path.isfile, file.with_suffix("").glob("subagents/**/agent-*.jsonl")))


class _Transcript:
    """`forked` has the ids of the prompts during which a skill with `context: fork` started a subagent."""

    def __init__(
        self, file: Path, reading: Reading, *, is_subagent: bool = False, forked: Collection[str] = ()
    ) -> None:
        self.collector = Collector(reading)
        self.forked_by = ""
        self._reading, self._is_subagent, self._forked = reading, is_subagent, forked
        self._calls: dict[str, tuple[str, str, str]] = {}
        self._command: tuple[str, str, Event] | None = None
        self._is_local = False
        for record in records_in(file, reading.skipped):
            self._on_record(record)

    def _on_record(self, record: Event) -> None:
        kind, message = record["type"], record.get("message")
        content = message.get("content") if isinstance(message, dict) else None
        if kind in ("user", "assistant") and isinstance(content, str | list):
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            (self._on_user if kind == "user" else self._on_assistant)(record, blocks)
        elif kind == "attachment" and isinstance(attachment := record.get("attachment"), dict):
            if not record.get("isSidechain"):
                self._on_attachment(record, attachment)
        elif not _BOOKKEEPING.fullmatch(kind):
            self._reading.skipped.unknown_records += 1

    def _on_attachment(self, record: Event, attachment: Event) -> None:
        collector = self.collector
        match attachment.get("type"), attachment:
            case "skill_listing", {"content": str(content)}:
                listed = _skills_in(content, attachment.get("names"))
                if attachment.get("isInitial", True):
                    collector.offered = listed
                elif collector.offered is not None:
                    collector.offered = {**collector.offered, **listed}
                # The list follows the prompt that it was sent with. After /compact, it is for the next prompt.
                if not self._is_local:
                    collector.current.offered = collector.offered
            case "invoked_skills", {"skills": list(skills)}:
                collector.loaded |= {name for skill in skills if (name := string_in(skill, "name"))}
            case "queued_command", {"prompt": str() | list() as prompt}:
                is_typed = _is_from_user(attachment) and attachment.get("commandMode", "prompt") == "prompt"
                if is_typed and (text := typed_text([prompt] if isinstance(prompt, str) else _texts(prompt))):
                    self._begin(text, record)

    def _on_assistant(self, record: Event, blocks: list[object]) -> None:
        self._command = None
        for block in blocks:
            if string_in(block, "type") == "tool_use" and isinstance(block, dict):
                tool, arguments = string_in(block, "name"), block.get("input")
                argument = string_in(arguments, {"Skill": "skill", "Bash": "command"}.get(tool, "file_path"))
                if argument and (tool == "Skill" or self._reading.cares_about(argument)):
                    self._calls[string_in(block, "id")] = (tool, argument, string_in(record, "cwd"))

    def _on_user(self, record: Event, blocks: list[object]) -> None:
        if results := [each for each in blocks if isinstance(each, dict) and each.get("type") == "tool_result"]:
            for result in results:
                self._on_result(record, result)
        elif self._is_subagent:
            self._on_task(record, _texts(blocks))
        elif not (record.get("isSidechain") or record.get("isCompactSummary")):
            command, self._command = self._command, None
            if record.get("isMeta"):
                self._on_added_text(record, "".join(_texts(blocks)[:1]), command)
            elif _is_from_user(record):
                self._on_message(record, blocks)

    def _on_task(self, record: Event, texts: list[str]) -> None:
        is_first = not self.collector.turns
        if is_first and any(text.startswith(_SKILL_TEXT) for text in texts):
            self.forked_by = string_in(record, "promptId")
        if is_first or not record.get("isMeta"):
            self.collector.begin("", time_of(record), keep=True)

    def _on_added_text(self, record: Event, text: str, command: tuple[str, str, Event] | None) -> None:
        """A skill that is called by hand looks like a built-in command, until its text follows."""
        if text.startswith("<local-command-caveat>"):
            self._is_local = True
        elif command and not record.get("sourceToolUseID"):
            name, prompt, typed = command
            self._begin(prompt, typed)
            self.collector.load(name, by_hand=True)

    def _on_message(self, record: Event, blocks: list[object]) -> None:
        texts = _texts(blocks)
        text = typed_text(texts)
        if text.startswith("[Request interrupted by user"):
            self.collector.current.interrupted = True
        elif text.startswith(("<command-name>", "<command-message>")):
            if found := _COMMAND.search(text):
                self._command = (found[1], f"/{found[1]} {found[2] or ''}".strip(), record)
        elif (found := _BARE_COMMAND.match(text)) and self._is_command(record, found[1]):
            if string_in(record, "promptId") in self._forked:
                self._begin(text, record)
                self.collector.load(found[1], by_hand=True)
        elif text or any(string_in(block, "type") in ("image", "document") for block in blocks):
            self._begin(text, record)
        elif any(each.startswith("<bash-input>") for each in texts):
            self.collector.end()

    def _is_command(self, record: Event, name: str) -> bool:
        """A prompt too may start with a slash, as in "/tmp is full". Only prompts have a permission mode."""
        return "permissionMode" not in record and (self._is_local or name == "compact")

    def _on_result(self, record: Event, result: Event) -> None:
        tool, argument, folder = self._calls.pop(string_in(result, "tool_use_id"), ("", "", ""))
        failed = bool(result.get("is_error"))
        if failed and text_of(result.get("content")).startswith(_REJECTED):
            self.collector.current.interrupted = True
        elif tool == "Bash" and not record.get("toolDenialKind"):
            output = text_of(result.get("content")).removeprefix("(Bash completed with no output)")
            self.collector.ran(argument, folder, output, succeeded=not failed)
        elif tool == "Skill" and not failed:
            self.collector.load(string_in(record.get("toolUseResult"), "commandName") or argument.strip().lstrip("/"))
        elif tool == "Read" and not failed:
            self.collector.read(os.path.join(folder, argument))
        elif tool in ("Edit", "MultiEdit", "Write"):
            self.collector.edited(os.path.join(folder, argument))

    def _begin(self, prompt: str, record: Event) -> None:
        self._is_local = False
        self.collector.begin(prompt, time_of(record), keep=not self._reading.is_copy(string_in(record, "uuid")))


def _is_from_user(record: Event) -> bool:
    """Notifications, schedules and other agents also speak as the user."""
    origin = string_in(record.get("origin"), "kind")
    return origin in ("", "human") and record.get("promptSource") != "system" and not record.get("isMeta")


def _texts(blocks: list[object]) -> list[str]:
    return [string_in(block, "text") for block in blocks if string_in(block, "type") == "text"]


def _skills_in(listing: str, names: object) -> dict[str, str]:
    """A description may have several lines, and bullets of its own."""
    known = set(map(str, names)) if isinstance(names, list) else None
    shown: dict[str, str] = {}
    last = None
    for line in well_formed(listing).split("\n"):
        if (entry := _ENTRY.fullmatch(line)) and (known is None or entry[1] in known):
            last = entry[1]
            shown[last] = entry[2] or ""
        elif last and shown[last]:
            shown[last] += f"\n{line}"
    return shown
