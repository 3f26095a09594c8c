"""`clean`: removes the evidence of old runs and keeps their figures."""

import uuid
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.base import Record
from evalcore.store.locks import alone_in
from evalcore.store.reviews import REVIEW_FILE
from evalcore.store.runs import RunFolder, Store
from evalcore.store.snapshot import remove
from evalcore.store.sweep import Sweep, modified_at


class Removed(Record, frozen=True):
    files: int
    bytes: int


class CleanResult(Record, frozen=True):
    """`cleaned_runs` lost their evidence now, and `kept_runs` still have theirs. `removed` is by kind of file.

    After a dry run, all of it is what would have happened.
    """

    dir: str
    dry_run: bool
    cleaned_runs: tuple[str, ...] = ()
    kept_runs: tuple[str, ...] = ()
    removed: dict[str, Removed] = {}
    freed_bytes: int = 0


def clean_store(
    store: Store, ended_jobs: Sequence[Path], *, older_than: float, keep: int, dry_run: bool
) -> CleanResult:
    if not (0 <= older_than <= 100_000 and keep >= 0):
        raise SkilltrialError("Give --older-than as 0 to 100,000 days, and --keep as 0 or more runs.")
    if (store.root / REVIEW_FILE).exists() or (store.root / ".lock").exists():
        raise SkilltrialError(f"{store.root} is a review, which rests on all its runs. Name a skill's own store.")
    if not store.blobs.folder.is_dir():
        raise SkilltrialError(f"There is no store in {store.root}. Give the skill's folder, or its --output-dir.")
    with alone_in(store):
        return _clean(store, ended_jobs, datetime.now(UTC) - timedelta(days=older_than), keep, dry_run)


def _clean(store: Store, ended_jobs: Sequence[Path], before: datetime, keep: int, dry_run: bool) -> CleanResult:
    runs = [RunFolder.open(path) for path in store.run_paths()]
    old = _old_runs([run for run in runs if not run.is_cleaned], before, keep)
    cleaned = [*old, *(run for run in runs if run.is_cleaned)]
    kept = [run for run in (*runs, *_renamed_runs(store, runs)) if run not in cleaned]
    sweep = Sweep(store, cleaned, kept)
    jobs = [job for job in ended_jobs if job.exists() and modified_at(job) < before]
    found = {
        "outputs": sweep.outputs(),
        "verdicts": sweep.verdicts(),
        "blobs": sweep.blobs(),
        "jobs": jobs,
        "temporary": sweep.temporary(),
    }
    removed = {kind: _measure(paths) for kind, paths in found.items()}
    if not dry_run:
        # Marks come first, so that no kill leaves a run that looks whole and is not.
        for run in old:
            run.mark_cleaned()
        found["jobs"] = [job.rename(job.with_name(f".{uuid.uuid4().hex}.tmp")) for job in jobs]
        for path in (path for paths in found.values() for path in paths):
            remove(path)
    return CleanResult(
        dir=str(store.root),
        dry_run=dry_run,
        cleaned_runs=tuple(run.id for run in old),
        kept_runs=tuple(run.id for run in kept),
        removed=removed,
        freed_bytes=sum(each.bytes for each in removed.values()),
    )


def _old_runs(newest_first: Sequence[RunFolder], before: datetime, keep: int) -> list[RunFolder]:
    """The edit gate's runs take no place among the latest. A regrade keeps the run that it was made from."""
    later: Counter[tuple[str, str]] = Counter()
    sources: set[str | None] = set()
    old = []
    for run in newest_first:
        record, suite = run.record, (run.record.skill_name, run.record.suite)
        later[suite] += record.kind != "gate"
        is_latest = record.kind != "gate" and later[suite] <= keep
        if is_latest or run.id in sources or run.is_live or run.path.is_symlink() or _ended_at(run) >= before:
            sources.add(record.regrade_of)
        else:
            old.append(run)
    return old


def _ended_at(run: RunFolder) -> datetime:
    if run.record.ended_at:
        return run.record.ended_at
    return max([run.record.started_at, *(record.evidence.recorded_at for record in run.load_trials())])


def _renamed_runs(store: Store, numbered: Sequence[RunFolder]) -> list[RunFolder]:
    """Whoever gives a run a name of its own means to keep it."""
    files = [file for file in store.root.glob("*/run.json") if b'"skilltrial_version"' in file.read_bytes()]
    return [RunFolder.open(path) for path in sorted({file.parent for file in files} - {run.path for run in numbered})]


def _measure(paths: Sequence[Path]) -> Removed:
    inside = [each for path in paths if path.is_dir() and not path.is_symlink() for each in path.rglob("*")]
    sizes = [path.lstat().st_size for path in (*paths, *inside) if not path.is_dir()]
    return Removed(files=len(sizes), bytes=sum(sizes))
