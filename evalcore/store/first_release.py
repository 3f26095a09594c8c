"""Reads what the first release stored in words alone. Later records have these facts in fields of their own.

The wording that is matched here is that of files which exist already, so it must not follow today's.
"""

import re
from collections.abc import Collection, Iterable


def public_changes_of(changes: Iterable[str]) -> list[str]:
    """Takes the means of abandoned runs out of the changes of a review that has no `public_changes`."""
    return [re.sub(r"(?<=did not complete, and does not count\.) In it, .*", "", change) for change in changes]


def changes_without(changes: Iterable[str], hidden_ids: Collection[str]) -> list[str]:
    """Takes what is said of hidden cases out of the changes of an edit that has no `case_changes`."""
    openings = tuple(f"{case_id}: " for case_id in hidden_ids)
    return ["A held-out case changed." if change.startswith(openings) else change for change in changes]
