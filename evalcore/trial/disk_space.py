"""Notices a full disk, on which an agent or a script fails through no fault of the skill."""

import os
from pathlib import Path

from evalcore.errors import SkilltrialError

LEAST_FREE_BYTES = 2**20


def require_disk_space(*folders: Path) -> None:
    for folder in folders:
        # An agent may have deleted its own workspace.
        there = next(each for each in (folder, *folder.parents) if each.exists())
        disk = os.statvfs(there)
        # Some file systems have no count of their blocks or files, and give zero.
        if (disk.f_blocks and disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES) or (disk.f_files and not disk.f_favail):
            raise SkilltrialError(f"No space is left on the disk of {there}. Make room there.")
