"""Finds the turn of a conversation that a rule looks at."""

from evalcore.records.evidence import Evidence
from evalcore.wording import count


def why_unfinished(number: int, record: Evidence) -> str | None:
    """None if the turn was completed. A plain prompt is turn 1."""
    turn = next((turn for turn in record.turns if turn.turn_number == number), None)
    if turn is None and (record.turns or number > 1):
        return f"there was no turn {number}: the conversation had {count(len(record.turns) or 1, 'turn')}"
    if turn and turn.status != "completed":
        return f"turn {number} was not completed ({turn.status}{f': {turn.reason}' if turn.reason else ''})"
    return None


def reply_in(number: int, record: Evidence) -> str:
    return next((turn.response for turn in record.turns if turn.turn_number == number), record.final_message)
