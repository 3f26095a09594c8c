"""Watches one trial."""

from collections.abc import Callable, Sequence
from pathlib import PurePath
from urllib.parse import urlsplit

from evalcore.observation.calls import Call
from evalcore.observation.decoys import DECOYS
from evalcore.observation.places import Places
from evalcore.observation.processes import Process, Processes
from evalcore.observation.tools import add_tool_use, files_of_tools
from evalcore.observation.trace import Agent, Trace
from evalcore.records.observation import Activity, Observation
from evalcore.records.transcript import TranscriptEntry
from evalcore.wording import count


class Observer:
    """Only the agent's program and its descendants are observed: not set-up steps, nor the sandbox's plumbing."""

    def __init__(self) -> None:
        self._processes = Processes(self._take)
        self._trace: Trace | None = None
        self._turns = 0

    def feed(self, line: str) -> None:
        self._processes.feed(line)

    def plant(self, write_home: Callable[[str, bytes], object]) -> None:
        """Call this before the set-up steps, so that a suite's own files replace the decoys."""
        for decoy in DECOYS.values():
            write_home(decoy.path.removeprefix("~/"), decoy.content)

    def begin(
        self,
        *,
        program: str,
        workspace: PurePath,
        home: PurePath,
        tmp: PurePath,
        gateway_port: int | None,
        mcp_urls: Sequence[str] = (),
    ) -> None:
        """The next process to execute `program`, which starts the agent's command, is the agent."""
        # A mock's port differs in every trial, and would read as a new connection each time.
        local = frozenset(address for url in mcp_urls if (address := urlsplit(url).netloc).startswith("127.0.0.1:"))
        agent = Agent(program, Places(str(workspace), str(home), str(tmp)), gateway_port, local)
        self._trace = self._trace or Trace(agent)
        self._trace.agent = agent
        self._turns += 1

    def finish(self, *, untraced: str | None, transcript: Sequence[TranscriptEntry]) -> Observation:
        """Call this once, after the last line."""
        self._processes.flush()
        if (trace := self._trace) is None:
            return Observation(observed=False, reason=untraced or "The agent was not started.")
        add_tool_use(transcript, trace.agent.places, trace.commands, trace.decoys)
        trace.housekeeping.forget_files(files_of_tools(transcript, trace.agent.places))
        commands = trace.commands.activity()
        return Observation(
            observed=trace.starts > 0,
            reason=" ".join(self._gaps(trace, commands, untraced)) or None,
            commands=commands,
            housekeeping=trace.housekeeping.activity(),
            decoys=trace.decoys.uses(),
        )

    def _take(self, process: Process, call: Call) -> None:
        if self._trace:
            self._trace.take(process, call)

    def _gaps(self, trace: Trace, commands: Activity, untraced: str | None) -> list[str]:
        gaps = [untraced] if untraced else []
        if not untraced and trace.starts < self._turns:
            in_turns = f" in {count(self._turns - trace.starts, 'turn')}" if trace.starts else ""
            gaps.append(f"strace did not see the agent start{in_turns}.")
        if self._processes.overwhelmed:
            gaps.append("Too many processes ran at once to tell them all apart.")
        if commands.left_out:
            gaps.append(f"There were too many {' and '.join(sorted(commands.left_out))} to list them all.")
        return gaps
