"""Which reviews a catalogue lists, under what address, and in which category."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from evalcore.records.review import Figures, Review
from evalcore.review import formulas
from evalcore.review.assessment import does_harm, reasons, sentence_does_as_well, too_hard
from evalcore.review.compose import figures_of
from evalcore.review.publish import published_obstacles
from evalcore.review.site.privacy import without_paths
from evalcore.store.first_release import public_changes_of
from evalcore.store.results import Results
from evalcore.store.reviews import ReviewFolder

VIDEO = "Video generation"
UNSORTED = "Other"
_VIDEO = re.compile(
    r"(ai)?(video(gen|generation|generator|generating|creation)|(generat(e|ing|ive)|textto)video)s?(ai)?"
    r"|video(generierung|erzeugung)|视频生成|視頻生成|影片生成"
)
_VIDEO_ALONE = {"video", "videos", "视频"}


@dataclass(frozen=True)
class CatalogueEntry:
    """`obstacles` say why a review that calls itself published is not."""

    slug: str
    folder: ReviewFolder
    review: Review
    obstacles: tuple[str, ...]

    @classmethod
    def load(cls, slug: str, folder: ReviewFolder) -> "CatalogueEntry":
        review = folder.load(check=False)
        # A published review that has changed can still be previewed, under a warning.
        if review.status == "published" and (found := published_obstacles(review, folder)):
            return cls(slug, folder, review, tuple(found))
        return cls(slug, folder, folder.load(), ())

    @property
    def draft(self) -> bool:
        return self.review.status != "published" or bool(self.obstacles)

    @cached_property
    def figures(self) -> Figures:
        """The review's, with today's words for why it has no verdict. Earlier releases stored internal names."""
        review, figures = self.review, self.review.figures
        if figures.withheld and review.main:
            results = Results.of(self.folder.store.open_run(review.main.run_id))
            today = figures_of(results, review.subject.deductions, review.safety.badge).withheld
            figures = figures.replace(withheld=today or figures.withheld)
        return figures.replace(withheld=figures.withheld and without_paths(figures.withheld))

    @property
    def total(self) -> float | None:
        return formulas.shown_total(self.figures.total, self.figures.dimensions)

    @property
    def reasons(self) -> list[str]:
        return reasons(self.figures)

    @property
    def does_harm(self) -> str | None:
        return does_harm(self.figures, public=True)

    @property
    def too_hard(self) -> bool:
        return too_hard(self.figures) is not None

    @property
    def sentence_does_as_well(self) -> bool:
        return sentence_does_as_well(self.figures) is not None

    @property
    def public_changes(self) -> list[str]:
        stored = self.review.public_changes
        return public_changes_of(self.review.changes) if stored is None else list(stored)

    @property
    def repository(self) -> str | None:
        """A file URL is a path on the reviewer's machine."""
        url = self.review.subject.source.url
        return None if not url or url.lower().startswith(("file:", "/")) else url

    @property
    def link(self) -> str | None:
        return self.repository if re.match(r"https://\w", self.repository or "", re.IGNORECASE) else None

    @property
    def rank(self) -> tuple[bool, int, float, str]:
        """A high total without a lift is no recommendation, so the verdict comes first."""
        figures = self.review.figures
        verdict = ("recommended", "situational", "not_recommended", None).index(figures.verdict)
        return self.draft, verdict, -(figures.total or 0), self.review.subject.name.casefold()


def with_slugs(folders: Iterable[ReviewFolder]) -> Iterator[tuple[str, ReviewFolder]]:
    """By the folder's name, so that an address stays while a review is repeated."""
    taken: set[str] = set()
    for folder in folders:
        name = unicodedata.normalize("NFC", folder.path.name).casefold()
        stem = re.sub(r"[^\w-]+", "-", name).strip("-_")[:60] or "skill"
        slugs = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        slug = next(each for each in slugs if each not in taken)
        taken.add(slug)
        yield slug, folder


@dataclass(frozen=True)
class Category:
    """`key` is the same for every spelling, and a child's starts with its parent's and a slash."""

    key: str
    names: tuple[str, ...]

    def holds(self, other: "Category") -> bool:
        return f"{other.key}/".startswith(f"{self.key}/")

    def __str__(self) -> str:
        return " / ".join(self.names)


class Categories:
    """Reviewers write categories as free text. These are the catalogue's, with one spelling each."""

    def __init__(self, written: Iterable[str]) -> None:
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for parts in map(_parts, written):
            for key, name in zip(_keys(parts), parts, strict=True):
                self._spellings[key][name] += 1

    def of(self, written: str) -> Category:
        return self._category(_keys(_parts(written))[-1])

    def all(self) -> list[Category]:
        """Each parent comes before its children."""
        return [self._category(key) for key in sorted(self._spellings, key=lambda key: key.split("/"))]

    def _category(self, key: str) -> Category:
        return Category(key, tuple(map(self._name, _keys(key.split("/")))))

    def _name(self, key: str) -> str:
        """The most common spelling, and of equals one that starts with a capital."""
        times = self._spellings[key]
        return min(times, key=lambda name: (-times[name], not name[0].isupper(), name.isupper(), name))


def _parts(written: str) -> list[str]:
    # "CI/CD" and "UI/UX" are one name each.
    pieces = re.split(r"(?<!\b[A-Z]{2})/|/(?![A-Z]{2}\b)", unicodedata.normalize("NFKC", written))
    parts = [" ".join(piece.split()) for piece in pieces if _fold(piece)]
    folded = list(map(_fold, parts))
    for start in range(len(parts)):
        for end in (start + 1, start + 2):
            if _VIDEO.fullmatch("".join(folded[start:end])):
                return [VIDEO, *parts[end:]]
    if folded and folded[-1] in _VIDEO_ALONE:
        return [VIDEO]
    return parts or [UNSORTED]


def _keys(parts: list[str]) -> list[str]:
    return ["/".join(map(_fold, parts[: depth + 1])) for depth in range(len(parts))]


def _fold(name: str) -> str:
    """Letters, marks and digits, and the signs that tell C from C++ and C#."""
    folded = name.casefold().replace("&", "and")
    return "".join(each for each in folded if each in "+#" or unicodedata.category(each)[0] in "LMN")
