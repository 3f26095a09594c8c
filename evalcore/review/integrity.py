"""Whether a review is what its runs say, and fit to be published."""

import hashlib
import json
from collections.abc import Iterator

from evalcore.advice import Message
from evalcore.errors import SkilltrialError
from evalcore.records.review import Evaluation, Review
from evalcore.store.evidence import StoredEvidence
from evalcore.store.reviews import ReviewFolder, run_digests
from evalcore.store.runs import Store
from evalcore.wording import listing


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
    edited = [] if review.seal == seal_of(review) else ["Its file was edited after it was published, or never was."]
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
    if run.record.environment == "none" or isolation.network or not isolation.observe:
        yield f"{run.id} was not isolated and observed."
    digests = {
        digest for record in run.load_trials() for digest in StoredEvidence(record.evidence, store.blobs).digests()
    }
    for digest in sorted(digests):
        with store.blobs.path(digest).open("rb") as blob:
            if hashlib.file_digest(blob, "sha256").hexdigest() != digest:
                yield f"In {run.id}, the evidence {digest[:12]} does not match its digest."
