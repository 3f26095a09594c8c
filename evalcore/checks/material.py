"""What a model judge is given of a trial, by its `context` settings."""

import difflib
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evalcore.records.model_judge import Attachment, Delivery, Material
from evalcore.records.transcript import TranscriptEntry
from evalcore.records.tree import Node, Tree, look_up
from evalcore.store.evidence import TRANSCRIPT, StoredEvidence
from evalcore.text import decode, decode_start, encode

_LARGEST_DIFFED = 2**19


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
    listed: Delivery = "file_ref" if wanted.generated_files == "index" else wanted.generated_files
    texts: list[tuple[str, str, str, Delivery]] = [
        ("The user's request", "request.txt", task, "include"),
        ("The agent's final message", "final_message.txt", evidence.record.final_message, wanted.final_message),
        (f"The transcript{part}", "transcript.json", conversation, wanted.transcript),
        ("The agent's changes to the workspace", "workspace.diff", diff, wanted.workspace_diff),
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
        pieces.append(
            piece(title, file, evidence.blobs.get(digest), "file_ref") if digest else Piece(f"{title}: no such file")
        )
    return pieces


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
    lines = [
        line for path, node in _changed(evidence).items() for line in _file_diff(path, start.get(path), node, evidence)
    ]
    if 0 < most_lines < len(lines):
        lines[most_lines:] = [f"[{len(lines) - most_lines} more lines are left out]"]
    return "\n".join(lines)


def _file_diff(path: str, old: Node | None, new: Node, evidence: StoredEvidence) -> Iterator[str]:
    before, after = _lines_of(old, evidence), _lines_of(new, evidence)
    verb = "deleted" if new.kind == "deleted" else "changed" if old else "added"
    if before is None or after is None:
        yield f"{path} was {verb}; it is binary or too large to show"
    elif before == after:
        yield f"{path} was {verb}; no line differs"
    else:
        names = (f"a/{path}" if old else "/dev/null", "/dev/null" if new.kind == "deleted" else f"b/{path}")
        yield from difflib.unified_diff(before, after, *names, lineterm="")


def _lines_of(node: Node | None, evidence: StoredEvidence) -> list[str] | None:
    if node is None or node.kind in ("deleted", "folder"):
        return []
    if node.kind == "link":
        return [f"link to {node.content}"]
    if node.content is None or evidence.blobs.path(node.content).stat().st_size > _LARGEST_DIFFED:
        return None
    content = evidence.blobs.get(node.content)
    return None if b"\0" in content else decode(content).splitlines()
