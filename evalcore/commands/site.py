"""`site`: builds a catalogue from a folder of reviews."""

import tempfile
from pathlib import Path
from typing import get_args

from evalcore.errors import SkilltrialError
from evalcore.review.site.build import SiteBuilder
from evalcore.review.site.output import Edition, SiteFolder, SiteResult
from evalcore.store.reviews import REVIEW_FILE, find_reviews
from evalcore.wording import suggest


def build_site(
    reviews: str | Path, out: str | Path, *, drafts: bool = False, edition: Edition = "public"
) -> SiteResult:
    """A review that cannot be shown is named in `problems`, and the others are built."""
    if edition not in get_args(Edition):
        raise SkilltrialError(f'There is no edition "{edition}". {suggest(edition, get_args(Edition))}')
    source = Path(reviews).expanduser().resolve()
    folders = find_reviews(source.parent if source.name == REVIEW_FILE else source)
    if not folders:
        raise SkilltrialError(
            f"There is no {REVIEW_FILE} in or below {source}. "
            "Name a folder of reviews, as made by: skilltrial review SKILL --suite FILE --output-dir FOLDER"
        )
    target = SiteFolder(Path(out).expanduser(), edition)
    target.check(folder.path for folder in folders)
    with tempfile.TemporaryDirectory(prefix="skilltrial-site-") as scratch:
        builder = SiteBuilder(Path(scratch), edition, drafts=drafts)
        builder.build(folders)
        target.replace_with(Path(scratch))
    return SiteResult(
        dir=str(target.path),
        index=str(target.path / "index.html"),
        edition=edition,
        reviews=tuple(builder.listed),
        drafts_left_out=tuple(builder.drafts_left_out),
        problems=tuple(builder.problems),
    )
