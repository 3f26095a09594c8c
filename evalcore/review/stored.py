"""Finds a stored review by whatever names it, and adds a model's assessment to it."""

from pathlib import Path
from typing import NamedTuple

from evalcore.advice import Advice, Argument
from evalcore.errors import SkilltrialError
from evalcore.records.review import Review, ReviewResult
from evalcore.review.compose import result_of
from evalcore.review.git import Address, is_git_url
from evalcore.review.source import store_for
from evalcore.store.reviews import REVIEW_FILE, ReviewFolder, find_reviews
from evalcore.store.runs import Store
from evalcore.wording import listing, printable

LONGEST_ASSESSMENT = 2000
A_DRAFT_AGAIN = "The review was published, and is a draft again until you publish it."


def find_review(
    skill: str | Path, output_dir: str | Path | None = None, path: str | None = None
) -> ReviewFolder | None:
    """`skill` is a review's folder or file, or the reviewed skill's folder or git URL. `path` goes with a URL."""
    url = Address.parse(str(skill)).url if is_git_url(str(skill)) else None
    given = Path(skill).expanduser().absolute() if url is None else None
    if given and (own := given.parent if given.name == REVIEW_FILE else given).joinpath(REVIEW_FILE).is_file():
        return ReviewFolder(own)
    base = Path(output_dir).expanduser().absolute() if output_dir else store_for(str(skill)).root / "reviews"
    found = find_reviews(base)
    if url or output_dir:
        found = [each for each in found if _is_of(each.load(), url, path, given)]
    if len(found) > 1:
        folders = printable(listing(str(each.path) for each in found))
        raise SkilltrialError(f"That skill or repository has several reviews. Give the folder of one: {folders}.")
    return next(iter(found), None)


def _is_of(review: Review, url: str | None, path: str | None, folder: Path | None) -> bool:
    source = review.subject.source
    if url:
        return source.url == url and (path is None or source.path == path.strip("/"))
    return folder is not None and source.folder is not None and Path(source.folder).resolve() == folder.resolve()


class ReviewRun(NamedTuple):
    """The run that a review's verdict rests on."""

    store: Store
    run_id: str


def review_to_read(skill: str | Path | None, output_dir: str | Path | None) -> ReviewRun | None:
    """None where a skill's own runs are meant."""
    if skill is None:
        return None
    from_git = is_git_url(str(skill))
    if not from_git and any(
        (Store(Path(output_dir).expanduser()) if output_dir else store_for(str(skill))).run_paths()
    ):
        return None
    folder = _required(skill, output_dir) if from_git else find_review(skill, output_dir)
    return ReviewRun(folder.store, _main_run(folder.load())) if folder else None


def add_assessment(skill: str | Path, text: str, output_dir: str | None, path: str | None) -> ReviewResult:
    """Nothing is composed anew, so no figure can change. An empty text removes the assessment."""
    text = printable(text.strip())
    if len(text) > LONGEST_ASSESSMENT:
        raise SkilltrialError(
            Argument("model_assessment"), f" has {len(text):,} characters. Shorten it to {LONGEST_ASSESSMENT:,}."
        )
    folder = _required(skill, output_dir, path)
    with folder.claimed():
        stored = folder.load()
        _main_run(stored)
        review = stored.replace(subject=stored.subject.replace(model_assessment=text or None))
        if review != stored:
            review = review.replace(status="draft", published_at=None, seal=None)
            folder.save(review)
    return result_of(review, folder).replace(warnings=() if review.status == stored.status else (A_DRAFT_AGAIN,))


def _required(skill: str | Path, output_dir: str | Path | None, path: str | None = None) -> ReviewFolder:
    if folder := find_review(skill, output_dir, path):
        return folder
    raise SkilltrialError(
        "No review of that skill was found. Give the folder that its review returned as `dir`, or make one with ",
        Advice("review"),
        ".",
    )


def _main_run(review: Review) -> str:
    if review.main is None:
        raise SkilltrialError(f"The review of {review.subject.name} has no trials. {review.figures.withheld}")
    return review.main.run_id
