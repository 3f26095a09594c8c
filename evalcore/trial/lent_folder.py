"""The old path of these names, until their importers have moved."""

from evalcore.trial.workspace import check_skills_replace_nothing as check_room_for_skills
from evalcore.trial.workspace import removing_skills_afterwards as borrowing

__all__ = ["borrowing", "check_room_for_skills"]
