"""`clean`: removes the evidence of old runs and keeps their figures."""

import errno
import mmap
import re
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.base import Record
from evalcore.store.blobs import Blobs, DamagedBlob
from evalcore.store.history import History
from evalcore.store.locks import alone_in
from evalcore.store.reviews import REVIEW_FILE
from evalcore.store.runs import RunFolder, Store
from evalcore.store.snapshot import remove

_TEMPORARY = re.compile(r"\.[0-9a-f]{32}\.tmp")
_DIGEST = re.compile(r"[0-9a-f]{64}")
# Reports and jobs write without the store's lock, so a young temporary file may be in use.
_ABANDONED_AFTER = timedelta(hours=1)
_DIGEST_IN_TEXT = re.compile(rb"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")


class RemovedFiles(Record, frozen=True):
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
    removed: dict[str, RemovedFiles] = {}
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
    jobs = [job for job in ended_jobs if job.exists() and _modified_at(job) < before]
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
            _mark_cleaned(run, found["outputs"])
        for path in (path for kind, paths in found.items() if kind != "jobs" for path in paths):
            remove(path)
        # Jobs come last, since a new name can take room.
        for job in jobs:
            remove(job.rename(job.with_name(f".{uuid.uuid4().hex}.tmp")))
    return CleanResult(
        dir=str(store.root),
        dry_run=dry_run,
        cleaned_runs=tuple(run.id for run in old),
        kept_runs=tuple(run.id for run in kept),
        removed=removed,
        freed_bytes=sum(each.bytes for each in removed.values()),
    )


def _mark_cleaned(run: RunFolder, outputs: Sequence[Path]) -> None:
    """Where not even an empty file fits, the run's outputs make room. They are copies, so it stays whole without."""
    try:
        run.mark_cleaned()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        for folder in outputs:
            if folder.is_relative_to(run.path):
                remove(folder)
        run.mark_cleaned()


def _old_runs(newest_first: Sequence[RunFolder], before: datetime, keep: int) -> list[RunFolder]:
    """Gates and ablations take no place among the latest. A regrade keeps the run that it was made from."""
    later: Counter[tuple[str, str]] = Counter()
    sources: set[str | None] = set()
    old = []
    for run in newest_first:
        record, suite = run.record, (run.record.skill_name, run.record.suite)
        later[suite] += not record.chose_its_trials
        is_latest = not record.chose_its_trials and later[suite] <= keep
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


def _measure(paths: Sequence[Path]) -> RemovedFiles:
    inside = [each for path in paths if path.is_dir() and not path.is_symlink() for each in path.rglob("*")]
    sizes = [path.lstat().st_size for path in (*paths, *inside) if not path.is_dir()]
    return RemovedFiles(files=len(sizes), bytes=sum(sizes))


class Sweep:
    """Finds what nothing in a store needs, once some of its runs have given up their evidence. It removes nothing.

    Raises SkilltrialError if a record is damaged, since what that refers to is then unknown.
    """

    def __init__(self, store: Store, cleaned: Sequence[RunFolder], kept: Sequence[RunFolder]) -> None:
        self._store, self._cleaned, self._kept = store, cleaned, kept
        self._history = store.root / "history"
        History(store).edits()
        History(store).pending()
        # Writing a verdict comes after the evidence that it is about.
        times = [record.evidence.recorded_at for run in kept for record in run.load_trials()]
        self._oldest_evidence = min([*times, *(run.record.started_at for run in kept)], default=None)

    def outputs(self) -> list[Path]:
        folders = ((run, run.trial_folder(trial) / "outputs") for run in self._cleaned for trial in run.record.trials)
        return [path for run, path in folders if path.is_dir() and path.resolve().is_relative_to(run.path.resolve())]

    def verdicts(self) -> list[Path]:
        oldest = self._oldest_evidence
        return [file for file in self._all_verdicts() if oldest is None or _modified_at(file) < oldest]

    def blobs(self) -> list[Path]:
        needed = reachable(self._records(without=set(self.verdicts())), self._store.blobs)
        # A summary tells what was observed, so that is among a run's figures.
        observed = {record.evidence.observation for run in self._cleaned for record in run.load_trials()}
        by_digest = {file.parent.name + file.name: file for file in self._store.blobs.folder.glob("??/*")}
        return [by_digest[name] for name in by_digest.keys() - needed - observed if _DIGEST.fullmatch(name)]

    def temporary(self) -> list[Path]:
        root, before = self._store.root, datetime.now(UTC) - _ABANDONED_AFTER
        folders = [root, root / "jobs", self._history, self._store.blobs.folder, *self._store.blobs.folder.glob("*/")]
        folders += [folder for run in (*self._cleaned, *self._kept) for folder in _folders_of(run)]
        found = (path for folder in folders for path in folder.glob(".*.tmp") if _TEMPORARY.fullmatch(path.name))
        return [path for path in found if _is_older(path, before)]

    def _all_verdicts(self) -> list[Path]:
        return [file for file in self._store.blobs.folder.glob("verdicts/*.json") if _DIGEST.fullmatch(file.stem)]

    def _records(self, without: Collection[Path]) -> Iterator[Path]:
        yield from (file for file in self._all_verdicts() if file not in without)
        yield from self._history.rglob("*.json")
        for run in self._kept:
            yield from (file for folder in _folders_of(run) for file in folder.glob("*.json") if file.is_file())


def _folders_of(run: RunFolder) -> set[Path]:
    trials = {run.trial_folder(trial) for trial in run.record.trials}
    return {run.path, *trials, *(run.path / case.id for case in run.record.cases)}


def _is_older(path: Path, time: datetime) -> bool:
    try:
        return _modified_at(path) < time
    except FileNotFoundError:
        return False


def _modified_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.lstat().st_mtime, UTC)


def reachable(records: Iterable[Path], blobs: Blobs) -> set[str]:
    """The blobs that these JSON files lead to, also by way of other blobs: specifications, tasks and trees.

    It goes by the look of a digest and not by the fields of a record, so that a field added later cannot be missed.
    To take other text for a digest only keeps a blob longer.
    """
    found: set[str] = set()
    waiting = list(records)
    while waiting:
        new = _digests_in(waiting.pop()) - found
        found |= new
        try:
            waiting += [blobs.path(digest) for digest in new if blobs.has(digest)]
        except DamagedBlob as error:
            raise SkilltrialError(
                f"{error.file} is damaged, so it is unknown which other files it needs. Nothing was removed. "
                "Restore it from a backup, or delete it and clean again."
            ) from error
    return found


def _digests_in(path: Path) -> set[str]:
    with path.open("rb") as file:
        if not file.read(64).removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"[")):
            return set()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return {digest.decode() for digest in _DIGEST_IN_TEXT.findall(content)}
