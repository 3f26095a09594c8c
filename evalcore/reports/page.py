"""Every job ends with an HTML page, and its result names that as `page`.

A page is for whoever asked for the job, who may be the agent that edits the skill. So it is made from `Results`, and
has no more of a held-out case than the result itself.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from evalcore.advice import FromAgent, Message
from evalcore.store.atomic import write_atomically
from evalcore.wording import printable

# In a run's folder.
RUN_PAGE, BATCH_PAGE, ABLATION_PAGE = "report.html", "batch.html", "ablation.html"
# In a review's folder.
REVIEW_SITE = "page"


class Paged(Protocol):
    @property
    def warnings(self) -> tuple[str, ...]: ...

    def replace(self, **changes: Any) -> Self: ...


Result = TypeVar("Result", bound=Paged)


def with_page(result: Result, write: Callable[[], Path], way_on: str = "") -> Result:
    """`write` makes the page, and returns its path. If it fails, the result has a warning in its place."""
    # A page reads whatever the agents left, and no surprise in that may fail a job that has been paid for.
    try:
        file = write()
    except Exception as error:
        warning = Message(
            f"The page could not be written ({type(error).__name__}: ",
            FromAgent(str(error)),
            f"). The result is not affected. {way_on}".rstrip(),
        )
        return result.replace(page=None, warnings=(*result.warnings, printable(warning)))
    return result.replace(page=printable(str(file)))


def saved(file: Path, html: str) -> Path:
    write_atomically(file, html)
    return file


def edit_page(store: Path, edit_id: str) -> Path:
    return store / "history" / f"{edit_id}.html"


def latest_page(*folders: Path) -> Path | None:
    """The page that was written last in these stores or reviews, by whatever job."""
    of_review = f"{REVIEW_SITE}/reviews/*/index.html"
    patterns = (
        *(f"iteration-*/{name}" for name in (RUN_PAGE, BATCH_PAGE, ABLATION_PAGE, "comparison-*.html")),
        *("history/edit-*.html", "library-*.html", of_review, f"reviews/*/{of_review}"),
    )
    pages = (file for folder in folders for pattern in patterns for file in folder.glob(pattern))
    return max(pages, key=lambda file: file.stat().st_mtime_ns, default=None)
