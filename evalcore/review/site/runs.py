"""What each edition shows of a review's runs. The public pages are never handed a trial's record."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from evalcore.records.grade import CheckResult, TrialRecord
from evalcore.records.trial import Arm
from evalcore.reports.html.exhibits import Exhibits, FolderMedia, exhibits_of
from evalcore.reports.html.transcripts import Transcript, transcript_of
from evalcore.review import formulas
from evalcore.review.site.privacy import PathMask, without_paths
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.results import Results
from evalcore.text import decode, well_formed

RESULT_RULE = "For each task and arm, the first run that was graded is shown, whatever it scored."


@dataclass(frozen=True)
class TaskResults:
    """An arm without a graded run has None."""

    title: str
    prompt: str
    made: dict[Arm, Exhibits | None]


@dataclass(frozen=True)
class RawRun:
    """For the pro edition. `score` runs from 0 to 5, and `archive` is relative to the review's page."""

    page: str
    archive: str
    task: str
    record: TrialRecord
    score: float | None
    checks: tuple[CheckResult, ...]
    error: str | None


def task_results(results: Results, blobs: Blobs, folder: Path) -> list[TaskResults]:
    def first(case_id: str, arm: Arm) -> Exhibits | None:
        record = next((each for each in results.cell(case_id, arm) if each.grade), None)
        return made_in(record, blobs, folder) if record else None

    return [
        TaskResults(case.title or case.id, case.prompt, {arm: first(case.id, arm) for arm in formulas.ARMS})
        for case in results.run.cases
    ]


def made_in(record: TrialRecord, blobs: Blobs, folder: Path) -> Exhibits:
    return exhibits_of(record, blobs, FolderMedia(folder / "media", "media/"))


def whole_transcript(record: TrialRecord, blobs: Blobs, skill: str) -> Transcript:
    return transcript_of(record, blobs, skill, steps=1000, characters=8000)


def raw_runs(tier: str, results: Results) -> list[RawRun]:
    """Files are named by a task's number, since its id is free text."""
    runs = []
    for number, case in enumerate(results.run.cases, 1):
        for record in (each for arm in formulas.ARMS for each in results.cell(case.id, arm)):
            name = f"{tier}-task-{number}-{record.trial.arm}-{record.trial.repeat}"
            runs.append(
                RawRun(
                    page=f"run-{name}.html",
                    archive=f"files/{name}.zip",
                    task=case.title or case.id,
                    record=record,
                    score=None if record.score is None else formulas.BEST * record.score,
                    checks=record.grade.checks if record.grade else (),
                    error=without_paths(record.broken.message) if record.broken else None,
                )
            )
    return runs


def write_archive(file: Path, record: TrialRecord, blobs: Blobs, mask: PathMask) -> None:
    """An archive, because a host would serve an agent's own HTML as a page of the site."""
    evidence = record.evidence
    logs = {
        "transcript.json": evidence.transcript,
        "stdout.txt": evidence.stdout,
        "stderr.txt": evidence.stderr,
        "observation.json": evidence.observation,
    }
    texts = {name: decode(blobs.get(digest)) for name, digest in logs.items() if digest}
    file.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(file, "w") as archive:

        def add(name: str, content: str | bytes) -> None:
            # Without a date, an unchanged run gives an unchanged file.
            entry = zipfile.ZipInfo(well_formed(name))
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)

        for name, text in {"trial.json": record.model_dump_json(indent=2), **texts}.items():
            add(name, mask(text))
        for path, node in StoredEvidence(evidence, blobs).changes.items():
            if node.kind == "file" and node.content:
                # On Windows, a backslash in a name would start a folder.
                add("files/" + path.replace("\\", "_"), blobs.get(node.content))
