"""What a model judge is shown of a trial, by its `context` settings, without what would tell it the arm."""

import difflib
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from evalcore.documents.model import NoText
from evalcore.documents.reading import format_of, read_document
from evalcore.engines import ENGINES, entry_of
from evalcore.records.check import Attachment, Delivery, Material
from evalcore.records.evidence import ToolCall, TranscriptEntry
from evalcore.records.tree import Node, Tree, look_up
from evalcore.records.trial import SkillSpec, TrialSpec
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import TRANSCRIPT, StoredEvidence
from evalcore.text import decode, decode_start, encode
from evalcore.wording import count

_LARGEST_DIFFED = 2**19
_MOST_DOCUMENTS = 20
_BETWEEN_COMMANDS = re.compile(r"&&|;|\n")


@dataclass(frozen=True)
class Piece:
    """`inline` is what goes into the prompt, and `file` its name if it is also given as a file."""

    title: str
    inline: str | None = None
    file: str | None = None
    content: bytes = b""


def pieces_of(
    wanted: Material, evidence: StoredEvidence, task: str, transcript: Sequence[TranscriptEntry], *, reads_files: bool
) -> list[Piece]:
    def piece(title: str, file: str, content: bytes, delivery: Delivery) -> Piece:
        fits = len(content) <= wanted.max_bytes
        if reads_files and (delivery == "file_ref" or (delivery == "include" and not fits)):
            return Piece(title, None, file, content)
        text = decode_start(content, wanted.max_bytes)
        return Piece(title if fits else f"{title}, cut to its first {wanted.max_bytes} bytes", text)

    entries = list(transcript[-wanted.transcript_max_turns :])
    conversation = TRANSCRIPT.dump_json(entries, indent=2, exclude_none=True).decode() if entries else ""
    part = f" (its last {len(entries)} entries)" if len(entries) < len(transcript) else ""
    diff = "" if wanted.workspace_diff == "omit" else _diff(evidence, wanted.workspace_diff_max_lines)
    made = "\n".join(path for path, node in _changed(evidence).items() if node.kind != "deleted")
    calls = "\n".join(f"{call.command}  # exit code {call.exit_code}" for call in evidence.record.mock_calls)
    listed: Delivery = "file_ref" if wanted.generated_files == "index" else wanted.generated_files
    # A judge with tools could read any other file by itself.
    unpacked: Delivery = "file_ref" if reads_files and wanted.workspace_diff == "omit" else wanted.workspace_diff
    documents = "" if unpacked == "omit" else _text_of_documents(evidence)
    texts: list[tuple[str, str, str, Delivery]] = [
        ("The user's request", "request.txt", task, "include"),
        ("The agent's final message", "final_message.txt", evidence.record.final_message, wanted.final_message),
        (f"The transcript{part}", "transcript.json", conversation, wanted.transcript),
        ("Calls of mocked commands, by the agent or its scripts", "calls.txt", calls, wanted.transcript),
        ("The agent's changes to the workspace", "workspace.diff", diff, wanted.workspace_diff),
        ("The text of the documents that the agent made or changed", "documents.txt", documents, unpacked),
        ("The files that the agent made or changed", "generated_files.txt", made, listed),
    ]
    pieces = [
        piece(title, file, encode(text), delivery)
        for title, file, text, delivery in texts
        if text and delivery != "omit"
    ]
    if not evidence.record.final_message and wanted.final_message != "omit":
        pieces.append(Piece("The agent gave no final message"))
    for number, attachment in enumerate(wanted.attachments, 1):
        origin = "from the suite's author" if attachment.content else "from the workspace"
        title = f"Attachment {origin}, {attachment.label or attachment.path}"
        # The number also keeps an attached AGENTS.md from being taken for the judge's own.
        file = f"attachments/{number}-{posixpath.basename(attachment.path)}"
        digest = _digest_of(attachment, evidence)
        if digest is None:
            pieces.append(Piece(f"{title}: no such file"))
            continue
        content, is_document = evidence.blobs.get(digest), format_of(attachment.path) is not None
        if reads_files:
            pieces.append(piece(title, file, content, "file_ref"))
        if is_document or not reads_files:
            text = encode(_text_for_judge(attachment.path, content))
            pieces.append(piece(f"{title}, as text" if is_document else title, f"{file}.txt", text, "file_ref"))
    return pieces


def documents_for(wanted: Material, evidence: StoredEvidence) -> list[str]:
    """The paths of the documents whose text a judge may be given. None is read."""
    return [*_changed_documents(evidence), *(each.path for each in wanted.attachments if format_of(each.path))]


def _changed_documents(evidence: StoredEvidence) -> dict[str, str]:
    """Their digests, by their paths. Those nearest to the top come first, since an installed package has some too."""
    files = {path: node.content for path, node in _changed(evidence).items() if node.kind == "file" and node.content}
    return {path: files[path] for path in sorted(filter(format_of, files), key=lambda path: path.count("/"))}


def _text_of_documents(evidence: StoredEvidence) -> str:
    documents = list(_changed_documents(evidence).items())
    texts = [
        f"==> {path} <==\n{_text_for_judge(path, evidence.blobs.get(digest))}"
        for path, digest in documents[:_MOST_DOCUMENTS]
    ]
    left_out = len(documents) - len(texts)
    return "\n\n".join([*texts, f"[{count(left_out, 'more document')} left out]"] if left_out else texts)


def _text_for_judge(path: str, content: bytes) -> str:
    try:
        document = read_document(path, content)
    except NoText as error:
        return f"[This file {error}.]"
    return f"[{document.note}]\n{document.labelled_text}" if document.format else document.text


def _digest_of(attachment: Attachment, evidence: StoredEvidence) -> str | None:
    workspace = evidence.record.workspace
    node = look_up(evidence.files, attachment.path, workspace.path) if workspace else None
    return attachment.content or (node.content if node else None)


def _changed(evidence: StoredEvidence) -> Tree:
    changes = sorted(evidence.changes.items())
    return {path: node for path, node in changes if node.kind != "folder" and ".git" not in path.split("/")}


def _diff(evidence: StoredEvidence, most_lines: int) -> str:
    workspace = evidence.record.workspace
    start = evidence.blobs.get_tree(workspace.start) if workspace else {}
    documents_read = list(_changed_documents(evidence))[:_MOST_DOCUMENTS]
    lines = [
        line
        for path, node in _changed(evidence).items()
        for line in _file_diff(path, start.get(path), node, evidence, documents_read)
    ]
    if 0 < most_lines < len(lines):
        lines[most_lines:] = [f"[{len(lines) - most_lines} more lines are left out]"]
    return "\n".join(lines)


def _file_diff(
    path: str, old: Node | None, new: Node, evidence: StoredEvidence, documents_read: Sequence[str]
) -> Iterator[str]:
    verb = "deleted" if new.kind == "deleted" else "changed" if old else "added"
    # All the text of a new document is given already.
    if format_of(path) and not (old and path in documents_read):
        yield f"{path} was {verb}; it is a document"
        return
    before, after = _lines_of(path, old, evidence), _lines_of(path, new, evidence)
    if before is None or after is None:
        yield f"{path} was {verb}; it is binary or too large to show"
    elif before == after:
        yield f"{path} was {verb}; no line differs"
    else:
        names = (f"a/{path}" if old else "/dev/null", "/dev/null" if new.kind == "deleted" else f"b/{path}")
        yield from difflib.unified_diff(before, after, *names, lineterm="")


def _lines_of(path: str, node: Node | None, evidence: StoredEvidence) -> list[str] | None:
    if node is None or node.kind in ("deleted", "folder"):
        return []
    if node.kind == "link":
        return [f"link to {node.content}"]
    if node.content is None:
        return None
    if not format_of(path) and evidence.blobs.path(node.content).stat().st_size > _LARGEST_DIFFED:
        return None
    try:
        text = read_document(path, evidence.blobs.get(node.content)).labelled_text
    except NoText:
        return None
    return text.splitlines() if len(text) <= _LARGEST_DIFFED else None


def blinded(
    transcript: Sequence[TranscriptEntry], spec: TrialSpec, blobs: Blobs, *, keep_loading: bool
) -> list[TranscriptEntry]:
    """Takes out what would tell a judge the arm, and leaves in the agent's work."""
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
        self._names |= {f"{skill.plugin}:{name}" for name in self._names if skill.plugin}
        self._place = re.compile(rf"{re.escape(skill.target)}(?![\w-])")
        digest = blobs.get_tree(skill.tree)["SKILL.md"].content if skill.tree and not skill.is_plugin else None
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


class Quarantined(NamedTuple):
    """`renamed` has the new paths of the outermost files and folders that were given the `suffix`."""

    tree: Tree
    suffix: str
    renamed: list[str]


def quarantine(tree: Tree, engine: str, skill_folders: Iterable[str]) -> Quarantined:
    obeyed = _obeyed(engine, skill_folders)
    suffix = ".as-data"
    while any(suffix in path for path in tree):
        suffix += "_"
    moved = {
        "/".join(part + suffix if part.lower() in obeyed else part for part in path.split("/")): node
        for path, node in tree.items()
    }
    return Quarantined(
        moved, suffix, sorted(path for path in moved if path.endswith(suffix) and path.count(suffix) == 1)
    )


def _obeyed(engine: str, skill_folders: Iterable[str]) -> set[str]:
    """Agents read each other's files, and a custom engine may wrap any of them, so every engine's files count."""
    paths = [
        *(path for entry in ENGINES.values() for path in entry.instruction_files),
        *entry_of(engine).settings_files,
        *skill_folders,
        ".skill-up",  # The judge's own material is put there.
    ]
    return {path.partition("/")[0].lower() for path in paths}
