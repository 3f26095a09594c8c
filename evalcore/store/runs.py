"""The store's folders: one `iteration-N` for each run, and the blobs that they share."""

import fcntl
import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from evalcore.advice import Advice, Argument, Message
from evalcore.errors import SkilltrialError
from evalcore.records.grade import TrialRecord
from evalcore.records.run import FORMAT_VERSION, RunKind, RunRecord
from evalcore.records.trial import Trial, TrialSpec
from evalcore.store.atomic import write_atomically
from evalcore.store.blobs import Blobs
from evalcore.store.checksum import read_checked, write_record
from evalcore.wording import listing

BLOBS = ".blobs"
_RUN_FILE = "run.json"
_TRIAL_FILE = "trial.json"
_LOCK_FILE = ".lock"
_STARTS_FILE = ".agents-started"
_CLAIM_TRIES = 20
_CLEANED_FILE = "cleaned.txt"
_RUN_NAME = re.compile(r"iteration-([0-9]+)")


class RunFolder:
    def __init__(self, path: Path, record: RunRecord) -> None:
        self.path = path
        self.record = record
        self._held = False

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        file = path / _RUN_FILE
        try:
            data = json.loads(read_checked(file))
            if data["format_version"] > FORMAT_VERSION:
                raise SkilltrialError(f"{path} was written by a newer skilltrial. Upgrade to open it.")
            return cls(path, RunRecord.model_validate(data))
        except FileNotFoundError as error:
            raise SkilltrialError(f"{path} has no {_RUN_FILE}. Name an iteration folder of skilltrial's.") from error
        except (ValueError, LookupError, TypeError) as error:
            raise SkilltrialError(f"{file} is damaged. Restore it, or move {path.name} out of the store.") from error

    @property
    def id(self) -> str:
        return self.path.name

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Held by the process that works on the run. The system lets go of it when that is killed."""
        if self._held:
            yield
            return
        with (self.path / _LOCK_FILE).open("w") as file:
            # Whoever asks `is_live` holds the lock for a moment.
            for _ in range(_CLAIM_TRIES):
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.05)
            else:
                raise self.busy()
            self._held = True
            try:
                yield
            finally:
                self._held = False

    def busy(self) -> SkilltrialError:
        return SkilltrialError(f"{self.id} is still going in another process. Wait for it, or stop it and resume.")

    def count_agent(self) -> None:
        """A byte for each, written before it starts, so that a kill cannot hide what was paid for."""
        with (self.path / _STARTS_FILE).open("ab") as file:
            file.write(b".")

    @property
    def agents_started(self) -> int:
        file = self.path / _STARTS_FILE
        return file.stat().st_size if file.exists() else 0

    @property
    def is_live(self) -> bool:
        try:
            with (self.path / _LOCK_FILE).open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @property
    def is_cleaned(self) -> bool:
        return (self.path / _CLEANED_FILE).exists()

    def mark_cleaned(self) -> None:
        """An empty file is mark enough, and fits on most disks that have no room left."""
        mark = self.path / _CLEANED_FILE
        mark.touch()
        with suppress(OSError):
            write_atomically(mark, "skilltrial clean removed this run's evidence. Its figures stay.\n")

    def require_evidence(self) -> None:
        if self.is_cleaned:
            engine = self.record.engine
            model = engine.model if self.record.other_model else None
            raise SkilltrialError(
                f"The evidence of {self.id} was cleaned, and only its figures are left, for report, history and "
                "compare. Name a later run, or make one: ",
                Message.keeping(Message(Advice("run")), engine=engine.name, model=model),
            )

    def save(self, record: RunRecord) -> None:
        write_record(self.path / _RUN_FILE, record)
        self.record = record

    def trial_folder(self, trial: Trial) -> Path:
        folder = self.path / trial.case_id / trial.arm
        return folder if self.record.repeats == 1 and not trial.confirming else folder / f"run-{trial.repeat}"

    def save_trial(self, record: TrialRecord) -> None:
        write_record(self.trial_folder(record.trial) / _TRIAL_FILE, record)

    def load_trial(self, trial: Trial) -> TrialRecord | None:
        """None if the run did not get that far."""
        file = self.trial_folder(trial) / _TRIAL_FILE
        try:
            record = TrialRecord.model_validate_json(read_checked(file))
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise SkilltrialError(f"{file} is damaged. Restore it, or delete it to leave that trial out.") from error
        return record if "obstacles" in record.evidence.model_fields_set else self._with_obstacles(record)

    def _with_obstacles(self, record: TrialRecord) -> TrialRecord:
        """For a trial that was stored before they were looked for. Its evidence may have been cleaned since."""
        from evalcore.store.obstacles import with_obstacles

        blobs = Blobs(self.path.parent / BLOBS)
        with suppress(SkilltrialError, OSError, ValueError):
            spec = TrialSpec.model_validate_json(blobs.get(record.trial.spec))
            return record.replace(evidence=with_obstacles(record.evidence, spec, blobs))
        return record

    def count_stored_trials(self) -> int:
        return sum((self.trial_folder(trial) / _TRIAL_FILE).is_file() for trial in self.record.trials)

    def load_trials(self) -> list[TrialRecord]:
        return [record for trial in self.record.trials if (record := self.load_trial(trial))]


class Store:
    """A `hidden` store keeps itself out of git. A `guest` is the skill in question, where others may have runs too.

    `damage` names the files that searches have passed over. A command whose answer rests on a search warns of them.
    """

    def __init__(self, root: Path, *, hidden: bool = True, guest: Path | None = None) -> None:
        self.root, self._hidden, self.guest = root, hidden, guest
        self.blobs = Blobs(root / BLOBS)
        self.damage: list[str] = []

    @classmethod
    def of_skill(cls, skill: Path, output_dir: str | Path | None = None) -> "Store":
        beside = skill.parent / f"{skill.name}-workspace"
        root = Path(output_dir).expanduser().absolute() if output_dir else beside
        shared = root.resolve() != beside.resolve() and (skill / "SKILL.md").is_file()
        return cls(root, guest=skill if shared else None)

    @property
    def pending_edit_file(self) -> Path:
        """It exists while a patch's files are being written."""
        return self.root / "history/pending.json"

    def create(self) -> None:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            # A folder that holds other things is the user's, and git must go on seeing those.
            if not any(self.root.iterdir()):
                self.mark(self.root)
            self.mark(self.blobs.folder)
        except OSError as error:
            raise SkilltrialError(
                f"Results cannot be written to {self.root}: {error.strerror}. Choose a folder with ",
                Argument("output_dir"),
                ".",
            ) from error

    def mark(self, folder: Path) -> None:
        """Tells git what to do with one of the store's folders. A blob must stay byte for byte."""
        write_atomically(folder / ".gitignore", "*\n" if self._hidden else "*.lock\n")
        if not self._hidden:
            write_atomically(folder / ".gitattributes", "* -text\n")

    def new_folder(self, record: RunRecord) -> RunFolder:
        """Nobody takes it for a run until its record is saved."""
        number = max(self._numbered(), default=0) + 1
        while True:
            run = RunFolder(self.root / f"iteration-{number}", record)
            try:
                run.path.mkdir()
                break
            except FileExistsError:
                number += 1
        self.mark(run.path)
        return run

    def open_run(self, run_id: str) -> RunFolder:
        """`run_id` is the folder's name, or only its number."""
        paths = {path.name: path for path in self.run_paths()}
        path = paths.get(run_id) or paths.get(f"iteration-{run_id}")
        if path is None:
            raise SkilltrialError(f'There is no run "{run_id}". The latest are: {listing(paths, 5) or "none"}.')
        return RunFolder.open(path)

    def run_paths(self) -> Iterator[Path]:
        """Newest first. Iterations that other tools wrote are passed over."""
        return (path for _, path in sorted(self._numbered().items(), reverse=True) if (path / _RUN_FILE).is_file())

    def readable_runs(self) -> Iterator[RunFolder]:
        """Newest first, for searches that a damaged old run is no reason to refuse."""
        for path in self.run_paths():
            with self.passing_over_damage():
                yield RunFolder.open(path)

    @contextmanager
    def passing_over_damage(self) -> Iterator[None]:
        try:
            yield
        except SkilltrialError as error:
            if error.message not in self.damage:
                self.damage.append(error.message)

    def runs(
        self, *kinds: RunKind, suite: str | None = None, skill_name: str | None = None, skip_damaged: bool = False
    ) -> Iterator[RunFolder]:
        """This skill's runs of these kinds, newest first.

        `suite` is an entry file's path from the skill's folder. `skill_name` recognises a skill that has been moved.
        """
        for run in self.readable_runs() if skip_damaged else map(RunFolder.open, self.run_paths()):
            record = run.record
            is_own = self.guest is None or record.is_of(self.guest, skill_name)
            if is_own and record.kind in kinds and suite in (None, record.suite):
                yield run

    def current_runs(
        self, *, suite: str | None = None, skill_name: str | None = None, skip_damaged: bool = False
    ) -> Iterator[RunFolder]:
        """Runs and regrades, newest first, without the regrades that would hide trials."""
        runs = self.runs("run", "regrade", suite=suite, skill_name=skill_name, skip_damaged=skip_damaged)
        return (run for run in runs if not self._hides_trials(run))

    def partial_regrade_of(self, run: RunFolder) -> RunFolder | None:
        """The run's latest regrade, if `current_runs` leaves that out."""
        later = takewhile(lambda each: each.id != run.id, self.readable_runs())
        regrade = next((each for each in later if each.record.regrade_of == run.id), None)
        return regrade if regrade and self._hides_trials(regrade) else None

    def _hides_trials(self, run: RunFolder) -> bool:
        """A regrade does if it did not get to its end, or if agents have done more since it was made."""
        record = run.record
        if record.kind != "regrade":
            return False
        sources = self.runs("run", suite=record.suite, skill_name=record.skill_name, skip_damaged=True)
        if record.state == "finished":
            source = next((each for each in sources if each.id == record.regrade_of), None)
            resumed_at = source.record.resumed_at if source else None
            return resumed_at is not None and resumed_at > record.started_at
        # The regrade of a run that stopped early may stand for that run alone, and only while it has all its trials.
        latest = next(sources, None)
        if record.stop_cause != "partial_source" or latest is None or latest.id != record.regrade_of:
            return True
        went_on = latest.is_live or (latest.record.resumed_at or record.started_at) > record.started_at
        return went_on or latest.count_stored_trials() > len(record.trials)

    def _numbered(self) -> dict[int, Path]:
        found = ((_RUN_NAME.fullmatch(path.name), path) for path in self.root.glob("iteration-*"))
        return {int(match[1]): path for match, path in found if match}


Named = TypeVar("Named", bound=str | Path)


def without_stores(paths: Sequence[Named]) -> list[Named]:
    """From the second time on, `skills/*` also names the stores that the first left beside the skills."""
    folders = [Path(os.path.abspath(str(path))) for path in paths]
    stores = {Store.of_skill(folder).root for folder in folders}
    return [
        path
        for path, folder in zip(paths, folders, strict=True)
        if folder not in stores or (folder / "SKILL.md").exists()
    ]
