"""The folder that a site is written to. A list kept in it says which of its files are the site's."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from evalcore.errors import SkilltrialError
from evalcore.records.base import Record
from evalcore.records.review import ReviewVerdict, Status
from evalcore.records.safety import Badge
from evalcore.store.atomic import write_atomically
from evalcore.wording import listing

Edition = Literal["public", "pro"]
MANIFEST = ".skilltrial-site.json"


class ListedReview(Record, frozen=True):
    """`page` starts at the site's folder."""

    skill: str
    page: str
    status: Status
    category: str
    verdict: ReviewVerdict | None
    total: float | None
    badge: Badge


class SiteProblem(Record, frozen=True):
    """Why the review in `dir` is left out, or shown only as a draft."""

    dir: str
    message: str


class SiteResult(Record, frozen=True):
    """`drafts_left_out` are folders."""

    dir: str
    index: str
    edition: Edition
    reviews: tuple[ListedReview, ...]
    drafts_left_out: tuple[str, ...]
    problems: tuple[SiteProblem, ...]


class _Manifest(Record, frozen=True):
    edition: Edition
    files: tuple[str, ...]


class SiteFolder:
    def __init__(self, path: Path, edition: Edition) -> None:
        self.path, self.edition = path.resolve(), edition

    def check(self, reviews: Iterable[Path]) -> None:
        """Refuses a place where serving one thing would serve another."""
        if self.path.exists() and not self.path.is_dir():
            raise SkilltrialError(f"{self.path} is a file. Give --out a folder.")
        for review in map(Path.resolve, reviews):
            if review.is_relative_to(self.path) or self.path.is_relative_to(review):
                raise SkilltrialError(
                    f"{self.path} overlaps the review in {review}, and a review's runs must not be served. "
                    "Give --out a folder of its own."
                )
        for file in (*(above / MANIFEST for above in self.path.parents), *self.path.rglob(MANIFEST)):
            if file.is_file() and (other := _read(file).edition) != self.edition:
                raise SkilltrialError(
                    f"{file.parent} holds the {other} edition, and editions never share a folder. "
                    f"Give the {self.edition} edition a separate folder, or delete that one."
                )

    def replace_with(self, built: Path) -> None:
        """Takes in the files of `built`, and removes those of an earlier build. Nothing changes if it refuses."""
        manifest = self.path / MANIFEST
        old = set(_read(manifest).files) if manifest.is_file() else set()
        new = {file.relative_to(built).as_posix() for file in built.rglob("*") if file.is_file()}
        if foreign := sorted(name for name in old | new if self._is_foreign(name, old)):
            raise SkilltrialError(
                f"{self.path} has files in the way that are not the site's: {listing(foreign, 4)}. "
                "Move them, or give --out another folder."
            )
        # Both lists first, so that the next build can clear up after one that was interrupted.
        self._record(old | new)
        for name in old - new:
            self._remove(name)
        for name in sorted(new):
            target = self.path / name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.move(built / name, target)
        self._record(new)

    def _is_foreign(self, name: str, own: set[str]) -> bool:
        file = self.path / name
        if file.resolve() != file or not file.is_relative_to(self.path):
            return True
        blocked = any(above.is_file() for above in file.parents)
        return blocked or file.is_dir() or (file.exists() and name not in own)

    def _remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)
        for folder in Path(name).parents[:-1]:
            with suppress(OSError):
                (self.path / folder).rmdir()

    def _record(self, files: set[str]) -> None:
        manifest = _Manifest(edition=self.edition, files=tuple(sorted(files)))
        write_atomically(self.path / MANIFEST, manifest.model_dump_json(indent=2))


def _read(file: Path) -> _Manifest:
    try:
        return _Manifest.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise SkilltrialError(
            f"{file} is damaged, so the site's files cannot be told from yours. Restore it, or delete the site."
        ) from error
