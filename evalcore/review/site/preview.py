"""A review's own page: a catalogue that lists only this review, so that its links work as they will in a real one."""

import shutil
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.reports.page import REVIEW_SITE
from evalcore.review.site.build import SiteBuilder
from evalcore.store.atomic import write_atomically
from evalcore.store.reviews import ReviewFolder


def write_preview(folder: ReviewFolder) -> Path:
    site = folder.path / REVIEW_SITE
    shutil.rmtree(site, ignore_errors=True)
    # A review is meant to be committed, and this can be made from it again.
    write_atomically(site / ".gitignore", "*\n")
    # It is for the reviewer, who needs each run's checks.
    builder = SiteBuilder(site, "pro", drafts=True)
    builder.build([folder])
    if not builder.listed:
        raise SkilltrialError(" ".join(problem.message for problem in builder.problems))
    return site / builder.listed[0].page
