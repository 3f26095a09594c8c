"""The git commit at which a skill was run."""

from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.run import RunRecord
from evalcore.wording import printable


def with_commit(record: RunRecord, folder: Path) -> RunRecord:
    """Git obeys the repository's settings, so this is only for a skill whose suite is trusted to run."""
    folder = folder.resolve()
    if not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return record
    from evalcore.git import git

    try:
        # The second name fails for a folder that the commit does not have.
        commit = git(folder, "rev-parse", "HEAD", "HEAD:./").split()[0].decode()
        changes = git(folder, "--no-optional-locks", "status", "--porcelain", "--untracked-files=normal", "--", ".")
        tags = (
            [] if changes else git(folder, "tag", "--no-column", "--sort=-creatordate", "--points-at", commit).split()
        )
    except SkilltrialError:
        return record
    tag = printable(tags[0].decode(errors="replace")) if tags else None
    return record.replace(commit=commit, uncommitted_changes=bool(changes), tag=tag)
