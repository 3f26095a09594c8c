"""Reads Qoder CLI's `stream-json` output, which has Claude Code's shape."""

from dataclasses import replace

from evalcore.engines.claude_code.events import ClaudeCodeReader
from evalcore.engines.failures import Connection
from evalcore.engines.protocol import Activity, Reply, Turn
from evalcore.records.broken import Broken
from evalcore.records.command import Stream
from evalcore.records.transcript import Usage

AGENT = "Qoder CLI"
SKILL_FOLDERS = (".qoder/skills", ".agents/skills")


class QoderReader:
    def __init__(self, turn: Turn, connection: Connection) -> None:
        self._turn, self._connection = turn, connection
        self._events = ClaudeCodeReader(turn, connection)
        self._unreachable: Broken | None = None

    @property
    def activity(self) -> Activity:
        return self._events.activity

    @property
    def fatal(self) -> Broken | None:
        return self._unreachable or _reworded(self._events.fatal)

    def feed(self, stream: Stream, line: str) -> bool:
        # When it cannot exchange its token, it says so once and does not exit.
        if self.activity == "starting" and line.startswith("An unexpected critical error occurred:NetworkAttemptError"):
            self._unreachable = self._connection.broken("unreachable", line)
        return self._events.feed(stream, line)

    def finish(self, exit_code: int | None) -> Reply:
        reply = self._events.finish(exit_code)
        # It is paid in credits. Whether a resumed session's counts include the earlier turns is not known.
        usage = Usage() if self._turn.session else reply.usage.replace(cost_usd=None)
        return replace(reply, usage=usage, broken=self._unreachable or _reworded(reply.broken))


def _reworded(broken: Broken | None) -> Broken | None:
    if broken is None or not broken.message.startswith("Claude Code "):
        return broken
    message = broken.message.replace("Claude Code", AGENT, 1).replace("for .claude/skills", f"for {SKILL_FOLDERS[0]}")
    return Broken(cause=broken.cause, message=message)
