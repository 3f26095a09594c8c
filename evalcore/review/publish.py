"""Whether a review is what its runs say, and publishing one that is."""

import hashlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evalcore.advice import Message
from evalcore.errors import SkilltrialError
from evalcore.records.review import Evaluation, Review, ReviewResult
from evalcore.review.compose import compose, result_of
from evalcore.review.source import moved_on
from evalcore.sandboxes import ON_HOST
from evalcore.store.blobs import DamagedBlob
from evalcore.store.evidence import StoredEvidence
from evalcore.store.reviews import REVIEW_FILE, ReviewFolder, find_reviews, run_digests
from evalcore.store.runs import Store
from evalcore.wording import listing


def publish_review(path: str | Path) -> ReviewResult:
    folder = _find(Path(path).expanduser().absolute())
    with folder.claimed():
        stored, damage = folder.load(check=False), _damage(folder)
        if found := list(obstacles(stored, folder)):
            _refuse([*found, *damage])
        # A damaged file's address is not asked for its commits.
        subject = stored.subject if damage else stored.subject.replace(moved_on=moved_on(stored.subject.source))
        review = compose(subject, folder.store)
        if _derived(review) != _derived(stored):
            _refuse(["Its figures are not those of its runs. Compose them again: skilltrial review --regrade", *damage])
        _refuse(damage)
        review = _sealed(review, stored)
        folder.save(review)
    return result_of(review, folder)


def _derived(review: Review) -> dict[str, object]:
    """Without what only puts the figures into words, which earlier reviews lack or word otherwise."""
    lifts = {"lift": {"reading"}, "lift_over_sentence": {"reading"}}
    words = {"figures": {"withheld": True, "broken_checks": True, **lifts}}
    left_out: dict[str, Any] = {**words, "evaluations": {"__all__": words}}
    return review.model_dump(include={"figures", "evaluations", "safety"}, exclude=left_out)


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


def _damage(folder: ReviewFolder) -> list[str]:
    try:
        folder.load()
    except SkilltrialError as error:
        return [error.message]
    return []


def obstacles(review: Review, folder: ReviewFolder) -> Iterator[str]:
    if review.subject.sample:
        yield "It is marked as a sample (review.sample), and samples stay drafts."
    if not review.evaluations:
        yield " ".join(
            filter(None, ("It has no runs, and only a review with runs is listed.", review.figures.withheld))
        )
    elif review.figures.verdict is None and review.safety.badge != "unsafe":
        yield f"It has no verdict. {review.figures.withheld} Repeat the review, with --resume if it stopped."
    for evaluation in review.evaluations.values():
        try:
            yield from _in_run(evaluation, folder.store)
        except SkilltrialError as error:
            yield Message(f"{evaluation.run_id} cannot be read. ", error.message)


def seal_of(review: Review) -> str:
    """Shows a later edit of the file, and is no signature. Defaults are left out, so that new fields change nothing."""
    content = review.model_dump(mode="json", exclude={"seal"}, exclude_defaults=True)
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def published_obstacles(review: Review, folder: ReviewFolder) -> list[str]:
    """Why a review that calls itself published cannot be shown as such."""
    edited = (
        []
        if review.seal == seal_of(review)
        else [f"Its {REVIEW_FILE} has changed since it was published, or it never was."]
    )
    return [*edited, *obstacles(review, folder)]


def _in_run(evaluation: Evaluation, store: Store) -> Iterator[str]:
    run = store.open_run(evaluation.run_id)
    found = run_digests(run)
    if differing := [
        path for path in {**found, **evaluation.digests} if found.get(path) != evaluation.digests.get(path)
    ]:
        yield f"In {run.id}, these are missing or do not match their digests: {listing(differing, 3)}."
        return
    isolation = run.record.isolation
    if run.record.environment in ON_HOST or isolation.network or not isolation.observe:
        yield f"{run.id} was not isolated and observed."
    digests = {
        digest for record in run.load_trials() for digest in StoredEvidence(record.evidence, store.blobs).digests()
    }
    for digest in sorted(digests):
        try:
            store.blobs.path(digest)
        except DamagedBlob as error:
            yield f"{run.id} lacks some of its evidence. {error.note}"
