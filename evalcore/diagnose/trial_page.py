"""One stored trial a page at a time: its transcript, or a file that it left."""

import json
import posixpath
from collections.abc import Iterable, Sequence

from evalcore.advice import Advice, Argument, Message
from evalcore.diagnose.usual_model import latest_on_usual_model
from evalcore.documents.model import Binary, NoText
from evalcore.documents.reading import format_of, read_document
from evalcore.errors import SkilltrialError
from evalcore.observation.summary import describe
from evalcore.records.base import Record
from evalcore.records.evidence import TranscriptEntry
from evalcore.records.grade import Status, TrialRecord
from evalcore.records.tree import Tree, look_up
from evalcore.records.untrusted import Excerpt
from evalcore.reports.mock_calls import describe_calls
from evalcore.reports.paging import clip, page_of
from evalcore.store.evidence import StoredEvidence
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.held_out import held_out_today
from evalcore.suite.locate import Location
from evalcore.wording import count, listing, quote

_MOST_CHECKS = 4
_MOST_FILES = 20
_MOST_CALLS = 12
_LIST_FAILURES = Advice("failures", verb="Call")
_ID_HELP = Message("A trial's id is like iteration-1/CASE/with_skill/1. ", _LIST_FAILURES, " for them.")


class FailedCheck(Record, frozen=True):
    check: str
    evidence: Excerpt


class TrialPage(Record, frozen=True):
    """`text` is a part of the transcript, or of `file`. `total` and `next_offset` count its characters.

    Only the transcript's first page has `error`, and the first few `failed_checks` and `changed_files`.
    It has `observed` if the run was observed, and `mock_calls` if a mocked command was called.
    `note` describes a file that cannot be shown, or says what was left out.
    """

    trial_id: str
    status: Status
    score: float | None
    skill_loaded: bool | None
    timed_out: bool
    file: str | None
    text: Excerpt = ""
    total: int = 0
    next_offset: int | None = None
    error: Excerpt | None = None
    failed_checks: tuple[FailedCheck, ...] = ()
    changed_files: Excerpt | None = None
    observed: Excerpt | None = None
    mock_calls: Excerpt | None = None
    note: str | None = None


def trial_page(location: Location, store: Store, trial_id: str, offset: int, file: str | None) -> TrialPage:
    run, record = _find_trial(location, store, trial_id)
    evidence = StoredEvidence(record.evidence, store.blobs)
    page = TrialPage(
        trial_id=f"{run.id}/{record.trial.id}",
        status=record.status,
        score=record.score,
        skill_loaded=record.evidence.loaded,
        timed_out=record.evidence.timed_out,
        file=clip(file, 600) if file else None,
    )
    if file:
        text, note = _file_text(evidence, file)
        return _with_text(page.replace(note=note), text, offset)
    page = _with_overview(page, record, evidence) if offset == 0 else page
    return _with_text(page, transcript_text(evidence.transcript), offset)


def open_run(store: Store, run_id: str | None) -> RunFolder:
    """The named run, or the latest on the skill's usual model that is not the edit gate's."""
    paths = list(store.run_paths())
    if run_id and paths:
        return store.open_run(clip(str(run_id), 100))
    if latest := next(store.current_runs(), None):
        return latest_on_usual_model(store, latest)
    other = f"name another, such as {paths[0].name}" if paths else Message("give the run's ", Argument("output_dir"))
    missing = f"There is no run of this skill in {store.root}."
    raise SkilltrialError(missing, " Make one with ", Advice("run"), ", or ", other, ".")


def _find_trial(location: Location, store: Store, trial_id: str) -> tuple[RunFolder, TrialRecord]:
    parts = trial_id.strip().split("/")
    if len(parts) not in (3, 4):
        raise SkilltrialError(f"{quote(trial_id, 100)} is not a trial's id. ", _ID_HELP)
    run = open_run(store, parts[0] if len(parts) == 4 else None)
    run.require_evidence()
    if parts[-3] in held_out_today(run.record, location):
        raise SkilltrialError(
            f'"{parts[-3]}" is held out, so that no edit is fitted to it, and its trials are not shown. ',
            _LIST_FAILURES,
            " for the other cases.",
        )
    trial = next((each for each in run.record.trials if each.id == "/".join(parts[-3:])), None)
    if trial is None:
        of_case = listing((each.id for each in run.record.trials if each.case_id == parts[-3]), 6)
        known = f"That case has: {of_case}. " if of_case else ""
        raise SkilltrialError(f"{run.id} has no trial {quote('/'.join(parts[-3:]), 100)}. {known}", _ID_HELP)
    record = run.load_trial(trial)
    if record is None:
        raise SkilltrialError(f"{run.id} has not got as far as {trial.id}. Wait for the run, or run that case again.")
    return run, record


def _with_overview(page: TrialPage, record: TrialRecord, evidence: StoredEvidence) -> TrialPage:
    failed = [each for each in (record.grade.checks if record.grade else ()) if not (each.passed or each.skipped)]
    changes = changes_text(evidence.changes)
    notes = [] if record.outcome else ["The run was stopped before this trial was graded."]
    if len(failed) > _MOST_CHECKS:
        notes.append(f"{len(failed):,} checks failed, and the first {_MOST_CHECKS} are shown.")
    names = "\n".join(changes[:_MOST_FILES])
    if len(changes) > _MOST_FILES or clip(names, 1000) != names:
        notes.append(f'{count(len(changes), "file")} changed. To list them all, read the file ".".')
    return page.replace(
        error=clip(record.broken.message, 800) if record.broken else None,
        failed_checks=tuple(
            FailedCheck(check=clip(each.name, 200), evidence=clip(each.evidence, 300)) for each in failed[:_MOST_CHECKS]
        ),
        changed_files=clip(names, 1000) if changes else None,
        observed=clip("\n".join(describe([seen])), 1200) if (seen := evidence.observation) else None,
        mock_calls=clip("\n".join(describe_calls(record.evidence, _MOST_CALLS, 120)), 2000) or None,
        note=" ".join(notes) or None,
    )


def _file_text(evidence: StoredEvidence, file: str) -> tuple[str, str | None]:
    """The text to page through, and a note on it."""
    workspace = evidence.record.workspace
    if workspace is None:
        raise SkilltrialError("This trial broke before it had a workspace. Read it without a file to see why.")
    path = posixpath.normpath(file.removeprefix(f"{workspace.path}/"))
    node = None if path.startswith("/") else look_up(evidence.files, path, workspace.path)
    if node is None:
        raise SkilltrialError(f'The workspace has no file {quote(file, 100)}. To list its files, read the file ".".')
    if node.kind == "folder":
        kept = [f"unchanged {at}" for at, each in evidence.files.items() if _is_kept(at, each.kind, evidence)]
        lines = [line for line in (*changes_text(evidence.changes), *kept) if _is_in(line.partition(" ")[2], path)]
        return "\n".join(lines), f"This is a folder, with {count(len(lines), 'file')}."
    if node.content is None:
        secret = ", or its text held a secret" if format_of(path) else ""
        return "", f"This file was unreadable or too large to keep{secret}."
    content = evidence.blobs.get(node.content)
    try:
        document = read_document(path, content)
    except Binary:
        return "", f"This is a binary file of {count(len(content), 'byte')}, with the SHA-256 digest {node.content}."
    except NoText as error:
        # The reason may quote the file, so it goes where the agent's text is marked.
        return f"[This file {error}.]", "The text of this document cannot be shown."
    return document.labelled_text, document.note if document.format else None


def _is_kept(path: str, kind: str, evidence: StoredEvidence) -> bool:
    return kind != "folder" and path not in evidence.changes and ".git" not in path.split("/")


def _is_in(path: str, folder: str) -> bool:
    return folder == "." or path.startswith(f"{folder}/")


def _with_text(page: TrialPage, text: str, offset: int) -> TrialPage:
    def build(part: Sequence[str], next_offset: int | None) -> TrialPage:
        return page.replace(text=part, total=len(text), next_offset=next_offset)

    full = page_of(text, offset, build)
    if full.next_offset is None:
        return full
    # End with a line, or else a word, unless that would waste half of the page.
    middle = (offset + full.next_offset) // 2
    end = next((at + 1 for gap in "\n " if (at := text.rfind(gap, middle, full.next_offset)) >= 0), full.next_offset)
    return build(text[offset:end], end)


def transcript_text(entries: Iterable[TranscriptEntry]) -> str:
    return "\n\n".join(map(_entry_text, entries))


def changes_text(changes: Tree) -> list[str]:
    """A line for each changed file. Git's own files would bury the others."""
    kinds = {"file": "written", "link": "linked", "deleted": "deleted"}
    paths = sorted(changes, key=lambda path: (path.count("/"), path))
    return [
        f"{kinds[changes[path].kind]} {path}"
        for path in paths
        if changes[path].kind in kinds and ".git" not in path.split("/")
    ]


def _entry_text(entry: TranscriptEntry) -> str:
    heading: str = entry.role
    body = entry.content or ""
    if call := entry.tool_call:
        heading = f"call {call.name}"
        body = "\n".join(
            f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for key, value in call.arguments.items()
        )
    elif result := entry.tool_result:
        heading, body = "result, failed" if result.status == "error" else "result", result.content
    loads = f", loads the skill {entry.loads_skill}" if entry.loads_skill else ""
    return f"[{heading}{loads}]\n{body}".rstrip()
