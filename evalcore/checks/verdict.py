"""What one check concludes, or why it cannot."""

from collections.abc import Mapping
from typing import NamedTuple

from evalcore.documents.reading import format_of
from evalcore.records.broken import Broken
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import listing


class Verdict(NamedTuple):
    """`holds` is whether the condition is true; a failure rule passes when it is not. `fraction` is partial credit."""

    holds: bool
    found: str
    fraction: float | None = None


class CannotJudge(Exception):
    """The check has no answer, which makes the trial an ERROR. `files` are the judge's logs, by digest."""

    def __init__(self, broken: Broken, files: Mapping[str, str] | None = None) -> None:
        super().__init__(broken.message)
        self.broken, self.files = broken, dict(files or {})


class DamagedFile(Exception):
    """The agent left a document that does not open. That fails a rule on it, and a failure rule too."""


def judge_fault(message: str) -> CannotJudge:
    """For a judge that could not do its work, through no fault of the agent."""
    return CannotJudge(Broken(cause="judge", message=message))


def require_whole_workspace(evidence: StoredEvidence) -> None:
    if evidence.cut_files or not evidence.all_listed:
        raise evidence_cut(listing(evidence.cut_files, 3) or "the whole workspace")


def created_files(evidence: StoredEvidence) -> list[str]:
    """The sorted paths of the files and links that the workspace started without. Raises CannotJudge."""
    if not evidence.all_listed:
        raise evidence_cut("the full list of the workspace's files")
    changes = evidence.changes.items()
    return sorted(path for path, node in changes if node.kind in ("file", "link") and path not in evidence.start)


def evidence_cut(what: str) -> CannotJudge:
    message = f"A check needs {what}, which was unreadable or too large to keep. Have the case leave less behind."
    if format_of(what):
        message += " A document is not kept either if its text holds a secret, such as an API key."
    return CannotJudge(Broken(cause="evidence_cut", message=message))
