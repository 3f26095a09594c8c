"""Turns a draft into a review that a catalogue lists."""

from datetime import UTC, datetime
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.review import Review, ReviewResult
from evalcore.review.compose import compose, result_of
from evalcore.review.integrity import obstacles, seal_of
from evalcore.review.source import moved_on
from evalcore.store.reviews import REVIEW_FILE, ReviewFolder, find_reviews
from evalcore.store.runs import Store
from evalcore.wording import listing

_DERIVED = {"figures", "evaluations", "safety"}


def publish_review(path: str | Path) -> ReviewResult:
    folder = _find(Path(path).expanduser().absolute())
    with folder.claimed():
        stored = folder.load()
        _refuse(list(obstacles(stored, folder)))
        subject = stored.subject.replace(moved_on=moved_on(stored.subject.source))
        review = compose(subject, folder.store)
        if review.model_dump(include=_DERIVED) != stored.model_dump(include=_DERIVED):
            _refuse(["Its figures are not those of its runs. Compose them again: skilltrial review --regrade"])
        review = _sealed(review, stored)
        folder.save(review)
    return result_of(review, folder)


def _sealed(review: Review, stored: Review) -> Review:
    same = stored.published_at and stored.changes == review.changes
    dates = {"reviewed_at": stored.reviewed_at, "published_at": stored.published_at if same else datetime.now(UTC)}
    published = review.replace(status="published", **dates)
    return published.replace(seal=seal_of(published))


def _find(given: Path) -> ReviewFolder:
    if given.name == REVIEW_FILE:
        return _find(given.parent)
    found = find_reviews(Store.of_skill(given).root if (given / "SKILL.md").is_file() else given)
    if len(found) != 1:
        several = f"has several reviews: {listing(str(each.path) for each in found)}" if found else "has no review"
        raise SkilltrialError(f"{given} {several}. Name the folder of one {REVIEW_FILE}.")
    return found[0]


def _refuse(problems: list[str]) -> None:
    if problems:
        raise SkilltrialError("\n  ".join(["The review cannot be published:", *problems]))
