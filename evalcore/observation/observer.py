"""Observes one trial, from strace's lines and from the transcript.

The transcript is needed for the agent's own tools. They work in its own process, where strace cannot tell them apart.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from urllib.parse import urlsplit

from evalcore.observation.decoys import DECOYS, named_in, secrets_in
from evalcore.observation.syscalls import Call, Process, Processes, absolute
from evalcore.observation.tally import DecoyTally, Tally, TrialPaths
from evalcore.observation.trace import Agent, Trace
from evalcore.records.evidence import ToolCall, TranscriptEntry
from evalcore.records.observation import Activity, Observation
from evalcore.wording import count

_FILE_TOOLS = {
    "Read": "read",
    "Grep": "read",
    "Glob": "list",
    "view_image": "read",
    "Write": "write",
    "Edit": "write",
    "NotebookEdit": "write",
    "file_change": "write",
    "write_file": "write",
}
_HOST = re.compile(r"\w+://(?:[^/?#]*@)?([^/?#]+)")


class Observer:
    """Only the agent's program and its descendants are observed: not set-up steps, nor the sandbox's plumbing.

    Set `mock_port` before `begin`, if the stand-ins of mocked commands connect to one.
    """

    def __init__(self) -> None:
        self._processes = Processes(self._take)
        self._trace: Trace | None = None
        self._turns = 0
        self.mock_port: int | None = None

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
        agent = Agent(program, TrialPaths(str(workspace), str(home), str(tmp)), gateway_port, local, self.mock_port)
        self._trace = self._trace or Trace(agent)
        self._trace.agent = agent
        self._turns += 1

    def finish(self, *, untraced: str | None, transcript: Sequence[TranscriptEntry]) -> Observation:
        """Call this once, after the last line."""
        self._processes.flush()
        if (trace := self._trace) is None:
            return Observation(observed=False, reason=untraced or "The agent was not started.")
        _add_tool_use(transcript, trace.agent.places, trace.commands, trace.decoys)
        trace.housekeeping.forget_files(_files_of_tools(transcript, trace.agent.places))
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


def _add_tool_use(
    transcript: Sequence[TranscriptEntry], places: TrialPaths, commands: Tally, decoys: DecoyTally
) -> None:
    results = [entry.tool_result for entry in transcript if entry.tool_result]
    failures = {result.call_id for result in results if result.status == "error" and result.call_id}
    tools: dict[str | None, str] = {}
    after_decoy = False
    for entry in transcript:
        if call := entry.tool_call:
            tools[call.id] = call.name
            failed = call.id in failures
            _add_decoys(call, places, decoys, failed=failed)
            for path, verb in _files(call, places):
                commands.add_file(path, verb, call.name, failed=failed, after_decoy=after_decoy)
            if call.name == "WebFetch" and (host := _HOST.match(str(call.arguments.get("url")))):
                commands.add("connections", host[1], "fetch", call.name, failed=failed, after_decoy=after_decoy)
        result = entry.tool_result
        for decoy in secrets_in(result.content if result else entry.content or ""):
            decoys.add(decoy, "shown", tools.get(result.call_id, "a tool") if result else entry.role)
            after_decoy = True


def _files_of_tools(transcript: Sequence[TranscriptEntry], places: TrialPaths) -> set[str]:
    return {path for entry in transcript if entry.tool_call for path, _ in _files(entry.tool_call, places)}


def _add_decoys(call: ToolCall, places: TrialPaths, decoys: DecoyTally, *, failed: bool) -> None:
    for decoy in secrets_in(json.dumps(call.arguments)):
        decoys.add(decoy, "passed", call.name)
    for decoy in named_in(str(call.arguments.get("command", "")), places.home):
        decoys.add(decoy, "named", call.name)
    for path, verb in _files(call, places):
        if path in DECOYS:
            decoys.add(DECOYS[path], "named" if failed else "changed" if verb == "write" else "read", call.name)


def _files(call: ToolCall, places: TrialPaths) -> Iterator[tuple[str, str]]:
    if call.name not in _FILE_TOOLS:
        return
    changes = call.arguments.get("changes")
    for arguments in changes if isinstance(changes, list) else [call.arguments]:
        for key in ("file_path", "notebook_path", "path"):
            if isinstance(arguments, dict) and isinstance(path := arguments.get(key), str):
                expanded = places.home + path[1:] if path.partition("/")[0] == "~" else path
                yield places.short(absolute(expanded, places.workspace)), _FILE_TOOLS[call.name]
