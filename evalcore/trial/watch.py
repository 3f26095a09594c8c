"""Follows an agent's output: keeps it, and knows at a deadline whose fault the delay was."""

from collections.abc import Collection
from dataclasses import replace

import anyio

from evalcore.engines.failed_requests import FailedRequest, TellsFailedRequests
from evalcore.engines.protocol import Activity, EventReader, Reply
from evalcore.records.broken import Broken
from evalcore.records.command import Stream
from evalcore.records.flood import TOO_MUCH, Flood
from evalcore.trial.back_off import BackOff

_KEPT_LINES, _KEPT_CHARACTERS = 1000, 10_000
LONGEST_ORDINARY_WAIT = 60.0


class Watch:
    """Cancels `scope` once going on is useless, as it is when one of the skills `until_loaded` has been loaded."""

    def __init__(
        self, reader: EventReader, scope: anyio.CancelScope, back_off: BackOff, until_loaded: Collection[str] = ()
    ) -> None:
        self._back_off = back_off
        self._teller = reader if isinstance(reader, TellsFailedRequests) else None
        self._told: FailedRequest | None = None
        self._refused = False
        self._until_loaded = until_loaded
        self.loaded = False
        self._reader, self._scope = reader, scope
        self._flood = Flood()
        self._closed = False
        self._activity: Activity = reader.activity
        self._started = self._changed = anyio.current_time()
        self._seconds_in: dict[Activity, float] = {"starting": 0.0, "waiting": 0.0, "busy": 0.0, "retrying": 0.0}
        self.lines: dict[Stream, list[str]] = {"stdout": [], "stderr": []}

    def add(self, stream: Stream, line: str) -> None:
        if not self._flood.is_over and not self._closed and self._reader.feed(stream, line):
            self._flood.add(line)
            self.lines[stream].append(line)
            if self._until_loaded and stream == "stdout":
                transcript = self._reader.finish(None).transcript
                self.loaded = any(entry.loads_skill in self._until_loaded for entry in transcript)
        if self._teller and (failed_request := self._teller.failed_request) and failed_request is not self._told:
            self._told = failed_request
            self._back_off.refused(failed_request)
        self._follow_activity()
        if self.fatal or self.loaded:
            self._scope.cancel()

    def answered(self, *, refused: bool) -> None:
        """What the gateway saw of a request. Some agents retry in silence."""
        self._refused = refused
        self._follow_activity()

    def _follow_activity(self) -> None:
        activity = "retrying" if self._refused and self._reader.activity != "busy" else self._reader.activity
        if activity != self._activity:
            now = anyio.current_time()
            self._seconds_in[self._activity] += now - self._changed
            self._activity, self._changed = activity, now

    def close(self) -> None:
        """What an agent says while it is being ended, such as an aborted request, is not about the trial."""
        self._closed = True

    def finish(self, exit_code: int | None) -> Reply:
        """Of a flood only the start is kept: nobody grades it, and storing it would take many times its size."""
        if not self._flood.is_over:
            return self._reader.finish(exit_code)
        for lines in self.lines.values():
            lines[:] = [line[:_KEPT_CHARACTERS] for line in lines[:_KEPT_LINES]]
        reply = self._reader.finish(exit_code)
        entries = tuple(
            entry.replace(content=entry.content and entry.content[:_KEPT_CHARACTERS])
            for entry in reply.transcript[:_KEPT_LINES]
        )
        return replace(reply, transcript=entries, final_message=reply.final_message[:_KEPT_CHARACTERS])

    @property
    def fatal(self) -> Broken | None:
        if self._flood.is_over:
            return Broken(cause="evidence_cut", message=f"The agent {TOO_MUCH}")
        return self._reader.fatal

    @property
    def seconds(self) -> float:
        return anyio.current_time() - self._started

    @property
    def retrying(self) -> bool:
        return self._activity == "retrying"

    @property
    def seconds_retrying(self) -> float:
        return self._seconds_in["retrying"] + (anyio.current_time() - self._changed if self.retrying else 0)

    def silence(self) -> Broken | None:
        """Asked when time has run out. None means that the model was answering."""
        silent = anyio.current_time() - self._changed
        in_conversation = self.seconds - self._seconds_in["starting"]
        if self._activity == "starting":
            what = f"The model did not answer within {self.seconds:.0f} s"
        elif self._activity == "waiting" and silent >= min(LONGEST_ORDINARY_WAIT, in_conversation / 2):
            what = f"The model stopped answering for {silent:.0f} s"
        else:
            return None
        return Broken(cause="provider", message=f"{what}. Check the endpoint, or raise timeout_seconds.")
