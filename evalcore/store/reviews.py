"""A review's folder: review.json, and a store of its own with the runs. It can be copied and committed whole."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.review import REVIEW_FORMAT_VERSION, Review, Source
from evalcore.store.atomic import write_atomically
from evalcore.store.checksum import ChecksumMismatch, read_checked, write_record
from evalcore.store.locks import locked
from evalcore.store.runs import RunFolder, Store

REVIEW_FILE = "review.json"


class ReviewFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = path / REVIEW_FILE
        self.store = Store(path, hidden=False)

    @classmethod
    def of_skill(cls, base: Path, name: str, source: Source) -> "ReviewFolder":
        """Two skills of one name get a folder each."""
        slug = re.sub(r"[^\w-]+", "-", name.casefold()).strip("-")[:60] or "skill"
        folders = (cls(base / (slug if number == 1 else f"{slug}-{number}")) for number in count(1))
        return next(folder for folder in folders if folder._may_hold(source))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        self.store.create()
        busy = SkilltrialError(f"A review is going on in {self.path}. Wait for it, or cancel it.")
        with locked(self.path / ".lock", if_busy=busy):
            yield

    def load(self, *, check: bool = True) -> Review:
        """Without `check`, it ignores the checksum. That is for a caller who can say better what is wrong."""
        try:
            data = json.loads(read_checked(self.file) if check else self.file.read_bytes())
            if data["format_version"] > REVIEW_FORMAT_VERSION:
                raise SkilltrialError(f"{self.file} was written by a newer skilltrial. Upgrade to open it.")
            return Review.model_validate(data)
        except FileNotFoundError as error:
            raise SkilltrialError(f"There is no review in {self.path}. Make one: skilltrial review") from error
        except ChecksumMismatch as error:
            raise SkilltrialError(
                f"{self.file} is damaged, or was edited. Restore it. "
                'To use it as it is, replace its first line with "{".'
            ) from error
        except (ValueError, LookupError, TypeError) as error:
            raise SkilltrialError(f"{self.file} is damaged. Restore it, or move its folder away.") from error

    def save(self, review: Review) -> None:
        """A published review that is replaced is kept beside the new one."""
        if self.file.exists() and (earlier := self.load()).published_at and earlier.seal != review.seal:
            kept = self.path / f"published-{earlier.published_at:%Y%m%dT%H%M%S}.json"
            write_atomically(kept, self.file.read_bytes())
        write_record(self.file, review)

    def _may_hold(self, source: Source) -> bool:
        if not self.file.exists():
            return not self.path.exists() or (self.path / ".lock").exists() or not any(self.path.iterdir())
        known = self.load().subject.source
        same_place = (known.url, known.path) == (source.url, source.path) and (
            known.url or known.folder == source.folder
        )
        return bool(same_place) or known.digest == source.digest


def find_reviews(folder: Path) -> list[ReviewFolder]:
    """At any depth. A file of that name among a review's evidence is no review."""
    if (folder / REVIEW_FILE).is_file():
        return [ReviewFolder(folder)]
    below = sorted(path for path in folder.glob("[!.]*") if path.is_dir() and not (path / "run.json").exists())
    return [
        review
        for path in below
        if not path.is_symlink() or (path / REVIEW_FILE).is_file()
        for review in find_reviews(path)
    ]


def run_digests(run: RunFolder) -> dict[str, str]:
    """Of the files from which all else follows: they name the rest of the evidence by its digests."""
    files = [run.path / "run.json", *(run.trial_folder(trial) / "trial.json" for trial in run.record.trials)]
    return {
        # Git may change the line ends of a committed review.
        file.relative_to(run.path).as_posix(): hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        for file in files
        if file.is_file()
    }
