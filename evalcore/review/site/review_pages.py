"""Writes one review's pages and files into a folder of its own."""

from pathlib import Path
from typing import Any

from evalcore.records.trial import CONTROL_ARMS
from evalcore.reports.html.pages import render
from evalcore.review.assessment import missed_in_words
from evalcore.review.site import runs
from evalcore.review.site.access_seen import AccessSeen
from evalcore.review.site.entries import Entry
from evalcore.review.site.privacy import PathMask, without_paths
from evalcore.store.atomic import write_atomically
from evalcore.store.evidence import StoredEvidence
from evalcore.store.results import Results


class ReviewPages:
    def __init__(self, entry: Entry) -> None:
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
        self._mask = PathMask([*self.folders, *workspaces], workspaces)

    def write(self, folder: Path, context: dict[str, Any], *, pro: bool) -> None:
        review = self.entry.review
        context = {**context, "entry": self.entry, "root": "../../", "here": None}
        main = self._results.get("top") or self._results.get("other")
        raw = {tier: runs.raw_runs(tier, results) for tier, results in self._results.items() if pro}
        withheld = review.figures.withheld or ""
        page = render(
            "site_review.html",
            **context,
            assessment=review.assessment.replace(withheld, without_paths(withheld)),
            missed=missed_in_words(review.figures),
            changes=review.changes if pro else self.entry.public_changes,
            tasks=runs.task_results(main, self._blobs, folder) if main else [],
            seen=self._access_seen(),
            evaluations=raw,
        )
        write_atomically(folder / "index.html", self._mask(page))
        for tier, listed in raw.items():
            for run in listed:
                self._write_run(folder, run, {**context, "tier": tier})

    def _write_run(self, folder: Path, run: runs.RawRun, context: dict[str, Any]) -> None:
        made = runs.made_in(run.record, self._blobs, folder)
        talk = runs.whole_transcript(run.record, self._blobs, self.entry.review.subject.name)
        page = render("site_run.html", **context, run=run, made=made, talk=talk)
        write_atomically(folder / run.page, self._mask(page))
        runs.write_archive(folder / run.archive, run.record, self._blobs, self._mask)

    def _access_seen(self) -> AccessSeen:
        seen = [
            (record.trial.arm in CONTROL_ARMS, StoredEvidence(record.evidence, self._blobs).observation)
            for record in self._records
        ]
        return AccessSeen.of([run for control, run in seen if not control], [run for control, run in seen if control])
