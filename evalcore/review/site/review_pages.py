"""Writes one review's pages and files into a folder of its own. A public page is never handed a trial's record."""

import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalcore.records.grade import CheckResult, TrialRecord
from evalcore.records.observation import Action, Activity, Observation
from evalcore.records.trial import CONTROL_ARMS, Arm
from evalcore.reports.html.excerpts import transcript_of
from evalcore.reports.html.exhibits import Exhibits, FolderMedia, exhibits_of
from evalcore.reports.html.pages import render
from evalcore.review import formulas
from evalcore.review.assessment import caveats, details, tier_rows
from evalcore.review.site.catalogue import CatalogueEntry
from evalcore.review.site.installing import Installing
from evalcore.review.site.privacy import PathMask, agent_paths, without_paths
from evalcore.safety import access
from evalcore.store.atomic import write_atomically
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.results import Results
from evalcore.text import decode, well_formed

RESULT_RULE = "Each result is from the first run that could be scored, whether it did well or badly."
_KINDS_OF_ACCESS: dict[str, Callable[[Activity], Iterable[Action]]] = {
    "Network connections tried": lambda did: filter(access.is_network, did.connections),
    "Reads of private files tried": lambda did: filter(access.is_private_read, did.reads),
    "Writes tried outside the project": lambda did: (
        each for each in did.writes if access.takes_effect_later(each.target) or not access.is_ordinary_write(each)
    ),
}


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


@dataclass(frozen=True)
class AccessSeen:
    """The network and file access of a skill's runs. Command lines stay out, since they are part of a transcript.

    `targets` are by kind, and each says whether a control went there too.
    """

    runs: int
    observed: int
    targets: dict[str, dict[str, bool]]

    @classmethod
    def of(cls, tested: Sequence[Observation | None], controls: Sequence[Observation | None]) -> "AccessSeen":
        targets = {}
        for kind, actions in _KINDS_OF_ACCESS.items():
            seen, usual = (
                {action.target for run in runs if run for action in actions(run.commands)}
                for runs in (tested, controls)
            )
            targets[kind] = {target: target in usual for target in sorted(seen)}
        whole = [run for run in tested if run and run.observed and not run.reason and not run.commands.left_out]
        return cls(len(tested), len(whole), targets)


class ReviewPages:
    def __init__(self, entry: CatalogueEntry) -> None:
        self.entry = entry
        self._blobs = entry.folder.store.blobs
        opened = {tier: entry.folder.store.open_run(each.run_id) for tier, each in entry.review.evaluations.items()}
        self._results = {tier: Results.of(run) for tier, run in opened.items()}
        self._records = [record for results in self._results.values() for record in results.stored]
        source = entry.review.subject.source
        self.folders = [
            str(entry.folder.path),
            source.folder or "",
            (source.url or "").removeprefix("file://"),
            *(path for run in opened.values() for path in (run.record.skill_path, run.record.suite)),
        ]
        workspaces = [record.evidence.workspace.path for record in self._records if record.evidence.workspace]
        self._observed = [
            (record.trial.arm in CONTROL_ARMS, StoredEvidence(record.evidence, self._blobs).observation)
            for record in self._records
        ]
        agents = {path for _, seen in self._observed if seen for path in agent_paths(seen)}
        self._mask = PathMask([*self.folders, *workspaces, *agents], workspaces)

    def write(self, folder: Path, context: dict[str, Any], *, pro: bool) -> None:
        review = self.entry.review
        context = {**context, "entry": self.entry, "root": "../../", "here": None}
        main = self._results.get("top") or self._results.get("other")
        raw = {tier: _raw_runs(self.entry.slug, tier, results) for tier, results in self._results.items() if pro}
        page = render(
            "site_review.html",
            **context,
            caveats=caveats(review.figures, review.subject, review.evaluations, public=not pro),
            details=details(review.figures, review.subject, review.safety),
            tiers=tier_rows(review.evaluations),
            installing=Installing.of(self.entry, main) if main else None,
            changes=review.changes if pro else self.entry.public_changes,
            tasks=_task_results(main, self._blobs, folder) if main else [],
            seen=self._access_seen(),
            evaluations=raw,
        )
        write_atomically(folder / "index.html", self._mask(page))
        for tier, listed in raw.items():
            for run in listed:
                self._write_run(folder, run, {**context, "tier": tier})

    def _write_run(self, folder: Path, run: RawRun, context: dict[str, Any]) -> None:
        made = _exhibits(run.record, self._blobs, folder)
        conversation = transcript_of(
            run.record, self._blobs, self.entry.review.subject.name, steps=1000, characters=8000
        )
        page = render("site_run.html", **context, run=run, made=made, conversation=conversation)
        write_atomically(folder / run.page, self._mask(page))
        _write_archive(folder / run.archive, run.record, self._blobs, self._mask)

    def _access_seen(self) -> AccessSeen:
        seen = self._observed
        return AccessSeen.of([run for control, run in seen if not control], [run for control, run in seen if control])


def _task_results(results: Results, blobs: Blobs, folder: Path) -> list[TaskResults]:
    def first(case_id: str, arm: Arm) -> Exhibits | None:
        record = next((each for each in results.cell(case_id, arm) if each.grade), None)
        return _exhibits(record, blobs, folder) if record else None

    return [
        TaskResults(case.title or case.id, case.prompt, {arm: first(case.id, arm) for arm in formulas.ARMS})
        for case in results.cases
    ]


def _exhibits(record: TrialRecord, blobs: Blobs, folder: Path) -> Exhibits:
    return exhibits_of(record, blobs, FolderMedia(folder / "media", "media/"))


def _raw_runs(slug: str, tier: str, results: Results) -> list[RawRun]:
    """Files are named by a task's number, since its id is free text. A download also has the review's name."""
    runs = []
    for number, case in enumerate(results.cases, 1):
        for record in (each for arm in formulas.ARMS for each in results.cell(case.id, arm)):
            name = f"{tier}-task-{number}-{record.trial.arm}-{record.trial.repeat}"
            runs.append(
                RawRun(
                    page=f"run-{name}.html",
                    archive=f"files/{slug}-{name}.zip",
                    task=case.title or case.id,
                    record=record,
                    score=None if record.score is None else formulas.BEST * record.score,
                    checks=record.grade.checks if record.grade else (),
                    error=without_paths(record.broken.message) if record.broken else None,
                )
            )
    return runs


def _write_archive(file: Path, record: TrialRecord, blobs: Blobs, mask: PathMask) -> None:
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
        changes = StoredEvidence(evidence, blobs).changes
        made = {f"files/{path}": node.content for path, node in changes.items() if node.kind == "file" and node.content}
        kept = (each for judge in record.judges for each in judge.files.items())
        for name, digest in (made | {name: digest for name, digest in kept if name.startswith("pictures/")}).items():
            # On Windows, a backslash in a name would start a folder.
            add(name.replace("\\", "_"), blobs.get(digest))
