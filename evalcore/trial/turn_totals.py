"""Joins the turns of a conversation into one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalcore.engines.protocol import Reply
from evalcore.records.transcript import TranscriptEntry, Usage
from evalcore.trial.session import Ended


def total_usage(turns: Sequence[Ended]) -> Usage:
    """A figure that one turn does not know is unknown."""
    figures = {name: [getattr(turn.reply.usage, name) for turn in turns] for name in Usage.model_fields}
    return Usage(**{name: sum(values) for name, values in figures.items() if values and None not in values})


def joined(turns: Sequence[Ended]) -> Ended:
    """It ends as the last turn did, but keeps the first exit code that is not 0."""
    if not turns:
        return Ended(Reply((), "", Usage(), tells_loads=False), {}, 0.0, None, None)
    last, replies = turns[-1], [turn.reply for turn in turns]
    reply = replace(
        last.reply,
        transcript=tuple(_numbered(replies)),
        usage=total_usage(turns),
        model=next((reply.model for reply in replies if reply.model), None),
        # What is on offer later, the agent may have made or removed itself.
        offered=replies[0].offered,
        tells_loads=all(reply.tells_loads for reply in replies),
        notes=tuple(dict.fromkeys(note for reply in replies for note in reply.notes)),
    )
    return replace(
        last,
        reply=reply,
        lines={stream: [line for turn in turns for line in turn.lines[stream]] for stream in last.lines},
        seconds=sum(turn.seconds for turn in turns),
        exit_code=None if last.exit_code is None else next((turn.exit_code for turn in turns if turn.exit_code), 0),
    )


def _numbered(replies: Sequence[Reply]) -> Iterator[TranscriptEntry]:
    """Some agents number their calls afresh in each turn, so an id that is taken gets the turn's number."""
    taken: set[str | None] = set()
    for number, reply in enumerate(replies, 1):
        renamed: dict[str | None, str] = {old: f"{old}-turn{number}" for old in taken if old}
        for entry in reply.transcript:
            call, result = entry.tool_call, entry.tool_result
            if call:
                taken.add(call.id)
                call = call.replace(id=renamed.get(call.id, call.id))
            if result:
                result = result.replace(call_id=renamed.get(result.call_id, result.call_id))
            yield entry.replace(turn=number, tool_call=call, tool_result=result)
