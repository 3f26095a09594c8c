"""`propose-case`: check a case that the caller wrote, and add it to the suite."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evalcore.commands.init import entry_text
from evalcore.diagnose.proposal import Proposal, lock_folder, propose
from evalcore.engines import choose_engine
from evalcore.patch.interrupted import locate_after_patches
from evalcore.suite.locate import locate

__all__ = ["Proposal", "propose_case"]


def propose_case(
    skill: str | Path | None, case: Mapping[str, Any] | str | bytes, write: bool = False, engine: str | None = None
) -> Proposal:
    """`case` is shaped like a case file, or is the text of one. `engine` counts only if a suite is created."""
    root = locate_after_patches(skill).root
    with lock_folder(root):
        return propose(locate(skill), case, write=write, new_suite=lambda: entry_text(choose_engine(engine)))
