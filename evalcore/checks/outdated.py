"""Tells the stored grades that today's checks would not give, although the case is the same."""

from evalcore.checks.check import Rule
from evalcore.checks.grading import checks_of
from evalcore.documents.reading import format_of, is_binary
from evalcore.records.grade import GRADING_METHOD, TrialRecord
from evalcore.records.run import CaseRecord
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.text import UTF16_MARKS


def rests_on_raw_bytes(record: TrialRecord, case: CaseRecord, blobs: Blobs) -> bool:
    """The first method read every file as UTF-8, be it a document, a picture or text from Windows."""
    if record.grading_method >= GRADING_METHOD or not record.grade:
        return False
    from evalcore.checks.material import documents_for
    from evalcore.checks.rules.files import select_files

    checks, evidence = checks_of(case), StoredEvidence(record.evidence, blobs)
    if any(documents_for(check.judge.material, evidence) for check in checks if check.judge):
        return True
    patterns = [path for check in checks if isinstance(check, Rule) for path in check.paths]
    return any(
        format_of(path) or not _is_utf8_text(blobs.get(node.content))
        for pattern in patterns
        for path, node in select_files(pattern, evidence.files, evidence).items()
        if node.content
    )


def _is_utf8_text(content: bytes) -> bool:
    return b"\0" not in content and not content.startswith(UTF16_MARKS) and not is_binary(content)
