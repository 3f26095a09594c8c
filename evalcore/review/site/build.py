"""Writes a whole site into an empty folder."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from evalcore.errors import SkilltrialError
from evalcore.records.safety import NO_GUARANTEE
from evalcore.reports.html.pages import render
from evalcore.review import formulas
from evalcore.review.assessment import NOISE_NOTE, points, shown_lift
from evalcore.review.site.catalogue import CatalogueEntry, Categories, with_slugs
from evalcore.review.site.output import Edition, ListedReview, SiteProblem
from evalcore.review.site.privacy import PathMask, without_paths
from evalcore.review.site.review_pages import RESULT_RULE, ReviewPages
from evalcore.store.atomic import write_atomically
from evalcore.store.reviews import ReviewFolder
from evalcore.wording import shorten

_VOCABULARY = {
    "formulas": formulas,
    "points": points,
    "shown_lift": shown_lift,
    "without_paths": without_paths,
    "noise_note": NOISE_NOTE,
    "no_guarantee": NO_GUARANTEE,
    "result_rule": RESULT_RULE,
    "arm_names": {"with_skill": "With the skill", "without_skill": "Without it", "one_sentence": "With one sentence"},
    "dimension_hints": {
        "quality": "The average score with the skill.",
        "lift": f"How much better runs scored with the skill. A lift of {formulas.BEST / formulas.LIFT_FACTOR:+g} "
        "earns full points.",
        "trigger": "How often the agent chose the skill by itself.",
        "portability": "Whether it should work on another machine.",
        "cost": "Fewer points if it needs many more tokens or much more time.",
        "safety": "Follows from the safety badge.",
    },
    "tier_names": {"top": "Top tier", "second": "Second tier", "other": "Outside the tiers"},
    "permission_names": {
        "network": "Uses the network",
        "read_outside": "Reads outside the project",
        "write_outside": "Writes outside the project",
        "credentials": "Uses credentials",
        "install_software": "Installs software",
        "privilege": "Asks for higher privileges",
        "persistence": "Makes changes that outlast the task",
        "hooks": "Sets hooks",
        "destructive": "Runs destructive commands",
    },
}


class SiteBuilder:
    def __init__(self, folder: Path, edition: Edition, *, drafts: bool) -> None:
        self._folder, self._pro, self._drafts = folder, edition == "pro", drafts
        self._context: dict[str, Any] = {**_VOCABULARY, "pro": self._pro, "preview": drafts}
        self.listed: list[ListedReview] = []
        self.drafts_left_out: list[str] = []
        self.problems: list[SiteProblem] = []

    def build(self, folders: Iterable[ReviewFolder]) -> None:
        entries = sorted(self._entries(folders), key=lambda entry: entry.rank)
        categories = Categories(entry.review.subject.category for entry in entries)
        written = list(self._write_reviews(entries, categories))
        entries = [pages.entry for pages in written]
        used = [categories.of(entry.review.subject.category) for entry in entries]
        counts = [(each, number) for each in categories.all() if (number := sum(map(each.holds, used)))]
        mask = PathMask(folder for pages in written for folder in pages.folders)
        context = {**self._context, "root": "", "entries": entries, "categories": categories, "category_counts": counts}
        for name in ("index.html", "methodology.html"):
            write_atomically(self._folder / name, mask(render(f"site_{name}", **context, here=name)))
        self.listed = [_listed(entry, str(category)) for entry, category in zip(entries, used, strict=True)]

    def _entries(self, folders: Iterable[ReviewFolder]) -> Iterator[CatalogueEntry]:
        for slug, folder in with_slugs(folders):
            with self._noting_damage(slug, folder):
                entry = CatalogueEntry.load(slug, folder)
                if entry.obstacles:
                    fate = "shown as a draft" if self._drafts else "left out"
                    causes = " ".join(entry.obstacles)
                    self._note(folder, f"It calls itself published, but is {fate}. {causes} Restore or publish it.")
                if self._drafts or not entry.draft:
                    yield entry
                elif not entry.obstacles:
                    self.drafts_left_out.append(str(folder.path))

    def _write_reviews(self, entries: list[CatalogueEntry], categories: Categories) -> Iterator[ReviewPages]:
        for entry in entries:
            with self._noting_damage(entry.slug, entry.folder):
                pages = ReviewPages(entry)
                context = {**self._context, "category": categories.of(entry.review.subject.category)}
                pages.write(self._folder / "reviews" / entry.slug, context, pro=self._pro)
                yield pages

    @contextmanager
    def _noting_damage(self, slug: str, folder: ReviewFolder) -> Iterator[None]:
        try:
            yield
        except (SkilltrialError, ValueError, TypeError, UndefinedError, PermissionError) as error:
            shutil.rmtree(self._folder / "reviews" / slug, ignore_errors=True)
            cause = str(error)
            if not isinstance(error, SkilltrialError):
                cause = f"Its files cannot be read ({shorten(cause, 200)}). Restore them."
            self._note(folder, f"It is left out. {cause}")

    def _note(self, folder: ReviewFolder, message: str) -> None:
        self.problems.append(SiteProblem(dir=str(folder.path), message=message))


def _listed(entry: CatalogueEntry, category: str) -> ListedReview:
    review = entry.review
    return ListedReview(
        skill=review.subject.name,
        page=f"reviews/{entry.slug}/index.html",
        status="draft" if entry.draft else "published",
        category=category,
        verdict=review.figures.verdict,
        total=review.figures.total,
        badge=review.safety.badge,
    )
