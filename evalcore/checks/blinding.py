"""Takes out of a transcript what would tell a judge the arm, and leaves in the agent's work."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from evalcore.records.transcript import ToolCall, TranscriptEntry
from evalcore.records.trial import SkillSpec, TrialSpec
from evalcore.store.blobs import Blobs
from evalcore.text import decode

_BETWEEN_COMMANDS = re.compile(r"&&|;|\n")


def blinded(
    transcript: Sequence[TranscriptEntry], spec: TrialSpec, blobs: Blobs, *, keep_loading: bool
) -> list[TranscriptEntry]:
    entries = [_without_sentence(entry, spec.sentence) for entry in transcript]
    for skill in spec.skills:
        if skill.tested and not keep_loading:
            entries = list(_Hider(skill, blobs).hide(entries))
    return _renumbered(entries)


def _without_sentence(entry: TranscriptEntry, sentence: str | None) -> TranscriptEntry:
    if entry.role != "user" or not entry.content:
        return entry
    content = entry.content.replace(f"\n\n{sentence}", "") if sentence else entry.content
    return entry.replace(content=content.rstrip())


class _Hider:
    def __init__(self, skill: SkillSpec, blobs: Blobs) -> None:
        self._skill = skill
        self._names = {skill.name, skill.target.rpartition("/")[2]}
        self._place = re.compile(rf"{re.escape(skill.target)}(?![\w-])")
        digest = blobs.get_tree(skill.tree)["SKILL.md"].content if skill.tree else None
        self._lines = set(decode(blobs.get(digest)).splitlines()) if digest else set()

    def hide(self, entries: Sequence[TranscriptEntry]) -> Iterator[TranscriptEntry]:
        dropped: set[str | None] = set()
        trimmed: set[str | None] = set()
        for entry, following in zip(entries, [*entries[1:], None], strict=False):
            loads = entry.loads_skill == self._skill.name
            shown: dict[str, object] = {"loads_skill": None} if loads else {}
            if call := entry.tool_call:
                if loads or self._seeks(call):
                    rest = self._other_work(call)
                    (trimmed if rest else dropped).add(call.id)
                    if not rest:
                        continue
                    call = rest
                arguments = {key: self._moved(value) for key, value in call.arguments.items()}
                shown["tool_call"] = call.replace(arguments=arguments)
            elif result := entry.tool_result:
                if loads or result.call_id in dropped:
                    dropped.discard(result.call_id)
                    continue
                lines = result.content.split("\n")
                lines = [line for line in lines if result.call_id not in trimmed or line not in self._lines]
                content = self._moved("\n".join(line for line in lines if not self._names_file(line)))
                shown["tool_result"] = result.replace(content=content)
            elif entry.role != "user" and (loads or self._announces(entry, following)):
                continue
            yield entry.replace(**shown)

    def _seeks(self, call: ToolCall) -> bool:
        """A load that failed, as in a control arm, tells as much as one that worked."""
        values = [value for value in call.arguments.values() if isinstance(value, str)]
        if call.name.lower() == "skill":
            return not self._names.isdisjoint(values)
        return any(self._names_file(value) and "\n" not in value for value in values)

    def _moved(self, value: Any) -> Any:
        """Running the skill's script is work that a criterion may ask about. Only where it lay is hidden."""
        return self._place.sub("tools", value) if isinstance(value, str) else value

    def _names_file(self, text: str) -> bool:
        return f"{self._skill.target}/SKILL.md" in text

    def _other_work(self, call: ToolCall) -> ToolCall | None:
        """What a shell command did besides reading the skill."""
        command = call.arguments.get("command")
        if not isinstance(command, str):
            return None
        with suppress(ValueError):
            if len(words := shlex.split(command)) == 3 and words[1] in ("-c", "-lc"):
                command = words[2]
        parts = [part.strip() for part in _BETWEEN_COMMANDS.split(command)]
        rest = [part for part in parts if part and "SKILL.md" not in part]
        if all(part.startswith("cd ") for part in rest):
            return None
        return call.replace(arguments={"command": "; ".join(rest)})

    def _announces(self, entry: TranscriptEntry, following: TranscriptEntry | None) -> bool:
        """A remark on the way, such as "I will use the greeter skill". An answer is never touched."""
        said = (entry.content or "").lower()
        on_the_way = entry.role == "assistant" and following is not None and following.role == "tool_call"
        return on_the_way and "skill" in said and any(name.lower() in said for name in self._names)


def _renumbered(entries: Sequence[TranscriptEntry]) -> list[TranscriptEntry]:
    """Some engines count their calls, and a gap would show where one was taken out."""
    ids: dict[str | None, str] = {}
    renumbered = []
    for number, entry in enumerate(entries, 1):
        if call := entry.tool_call:
            ids[call.id] = f"call-{number}"
            renumbered.append(entry.replace(tool_call=call.replace(id=ids[call.id])))
        elif result := entry.tool_result:
            known = result.replace(call_id=ids.get(result.call_id))
            renumbered.append(entry.replace(tool_result=known))
        else:
            renumbered.append(entry)
    return renumbered
