"""Runs an agent in its sandbox, one turn at a time.

`open_session` connects the agent to its model. `Session.take` starts the agent's command for a turn, reads what it
prints until it exits or the deadline passes, and returns an `AgentResult`. The classes below it work out whose fault a
delay was, since time that the provider wasted must not count against the skill.
"""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast
from urllib.parse import urlsplit

import anyio

from evalcore.engines.failures import Connection, FailedRequest, TellsFailedRequests, failed_request_of
from evalcore.engines.protocol import Activity, CliEngine, DrivenEngine, Engine, EventReader, Reply, Turn
from evalcore.engines.skill_reads import folder_name
from evalcore.obstacles.loading import has_triggered
from evalcore.records.broken import Broken
from evalcore.records.command import TOO_MUCH, Command, Flood, GatewayAddress, Stream
from evalcore.records.evidence import TranscriptEntry, TurnRecord, Usage
from evalcore.records.trial import SkillSpec
from evalcore.redaction import Redactor
from evalcore.sandboxes.pipes import Output
from evalcore.sandboxes.protocol import CannotStart, LeavesConfiningToAgent, OnLine, Sandbox

if TYPE_CHECKING:
    from evalcore.observation.observer import Observer

LONGEST_ORDINARY_WAIT = 60.0
_KEPT_LINES, _KEPT_CHARACTERS = 1000, 10_000


@asynccontextmanager
async def open_session(
    engine: Engine,
    sandbox: Sandbox,
    redactor: Redactor,
    *,
    network: bool,
    observer: "Observer | None" = None,
    on_back_off: Callable[[float], None] = lambda _: None,
) -> AsyncIterator["Session"]:
    """An isolated agent gets a gateway to its model. At the end, all of the sandbox's processes are stopped."""
    session = Session(engine, sandbox, observer, BackOff(on_back_off))
    if isinstance(sandbox, LeavesConfiningToAgent):
        session.blank_turn = replace(session.blank_turn, confinement=sandbox.confinement, network=network)
    async with AsyncExitStack() as stack:
        if upstream := engine.access.upstream:
            # Its HTTP libraries are slow to import.
            from evalcore.sandboxes.gateway import Gateway

            gateway = Gateway(
                upstream,
                redactor,
                network=network,
                on_unreachable=session.on_unreachable,
                on_answer=session.on_response,
            )
            await stack.enter_async_context(aclosing(gateway))
            address = GatewayAddress(f"http://127.0.0.1:{await sandbox.forward(gateway.serve)}", gateway.token)
            session.blank_turn = replace(session.blank_turn, gateway=address, network=network)
        stack.push_async_callback(sandbox.stop_processes)
        yield session


@dataclass(frozen=True)
class AgentResult:
    """How a turn, or a whole conversation, ended. `exit_code` is None if we stopped the agent.

    `stopped_on_load` means that we did so because a skill had been loaded, and not for want of time.
    `requests_failed` means that the time went on requests that the provider failed or rate-limited.
    """

    reply: Reply
    lines: Mapping[Stream, Sequence[str]]
    seconds: float
    exit_code: int | None
    broken: Broken | None
    stopped_on_load: bool = False
    requests_failed: bool = False
    turns: tuple[TurnRecord, ...] = ()
    halted: str | None = None
    simulator_usage: tuple[Usage, ...] = ()

    @property
    def timed_out(self) -> bool:
        return self.exit_code is None and not self.broken and not self.stopped_on_load


class ConversationBroke(Exception):
    """The conversation cannot go on, which says nothing about the skill."""

    def __init__(self, why: Broken | str) -> None:
        self.broken = why if isinstance(why, Broken) else Broken(cause="conversation", message=why)
        super().__init__(self.broken.message)


class Session:
    """Once we have had to stop the agent, the sandbox's processes and the gateway are gone, and no turn can follow."""

    def __init__(self, engine: Engine, sandbox: Sandbox, observer: "Observer | None", back_off: "BackOff") -> None:
        self.engine, self._sandbox, self._observer, self._back_off = engine, sandbox, observer, back_off
        self._monitor: TurnMonitor | None = None
        self._scope = anyio.CancelScope()
        self._broken: Broken | None = None
        self.blank_turn = Turn("", sandbox.workspace, sandbox.home, sandbox.tmp, files=sandbox.files)

    async def take(self, turn: Turn, deadline: float, until_loaded: Sequence[SkillSpec] = ()) -> AgentResult:
        """Takes one turn, which is `blank_turn` with the prompt and whatever else differs.

        The agent is stopped at the deadline, or once it has tried to load one of the skills `until_loaded`.
        """
        self._scope = anyio.CancelScope(deadline=deadline)
        if isinstance(self.engine, DrivenEngine):
            result = await self._run_driven(self.engine, turn)
        else:
            result = await self._run_cli(cast("CliEngine", self.engine), turn, until_loaded)
        return replace(result, broken=self._back_off.with_pause(self._broken or result.broken))

    async def _run_cli(self, engine: CliEngine, turn: Turn, until_loaded: Sequence[SkillSpec]) -> AgentResult:
        """For an engine that gives us a command, and a reader for what that prints."""
        monitor = self._monitor = TurnMonitor(engine.reader(turn), self._scope, self._back_off, until_loaded)
        exit_code = None
        with self._scope, self._starting():
            exit_code = await _ObservedSandbox(self._sandbox, turn, self._observer).run(
                engine.command(_without_missing_command(turn)), monitor.add
            )

        wasted, seconds = monitor.seconds_retrying, monitor.seconds
        self._back_off.turn_ended(seconds, wasted)
        broken, provider_fault = monitor.fatal, None
        if exit_code is None and not monitor.loaded and not monitor.fatal:
            # Time ran out. That breaks the trial, and does not fail it, if the provider is to blame.
            provider_fault = self._back_off.fault(retrying=monitor.retrying)
            broken = provider_fault or monitor.silence()
        else:
            # A review scores the time, and what the provider wasted is not the skill's doing.
            seconds -= wasted

        monitor.close()
        if exit_code is None:
            await self._sandbox.stop_processes()
        reply = monitor.finish(exit_code)
        if monitor.loaded and exit_code is None:
            # What breaks after the load no longer matters.
            return AgentResult(reply, monitor.lines, seconds, None, None, stopped_on_load=True)
        return AgentResult(
            reply, monitor.lines, seconds, exit_code, reply.broken or broken, requests_failed=bool(provider_fault)
        )

    async def _run_driven(self, engine: DrivenEngine, turn: Turn) -> AgentResult:
        """For an engine that gets the answer by itself, as from an HTTP service."""
        reply = Reply((TranscriptEntry(role="user", content=turn.prompt),), "", Usage(), tells_loads=False)
        exit_code = None
        output, started = Output(Redactor()), anyio.current_time()
        with self._scope, self._starting():
            reply, exit_code = await engine.answer(
                turn, _ObservedSandbox(self._sandbox, turn, self._observer), output.add
            )
        seconds = anyio.current_time() - started
        if exit_code is None:
            await self._sandbox.stop_processes()
        if reply.broken and reply.broken.is_outage:
            self._back_off.request_failed(FailedRequest(reply.broken.cause == "rate_limit", reply.broken.retry_after))
        streams: tuple[Stream, ...] = ("stdout", "stderr")
        lines = {stream: output.text(stream).splitlines() for stream in streams}
        return AgentResult(reply, lines, seconds, exit_code, reply.broken)

    def on_response(self, status: int, headers: Mapping[str, str]) -> None:
        """The gateway calls this for each of the provider's responses."""
        if failed_request := failed_request_of(status, headers):
            self._back_off.request_failed(failed_request)
        if self._monitor:
            self._monitor.on_response(failed=bool(failed_request))

    def on_unreachable(self, why: str) -> None:
        """The gateway calls this if the provider cannot be reached at all."""
        spec = self.engine.spec
        self._broken = Connection(spec.name, self.engine.access.source, spec.base_url).broken("unreachable", why)
        self._scope.cancel()

    @contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except CannotStart as error:
            message = f"The agent could not be started ({error}). Install it, or fix its PATH."
            if isinstance(self.engine, DrivenEngine):
                message += " A relative local.command starts in the trial's workspace, not in your folder."
            self._broken = Broken(cause="missing_program", message=message)


class TurnMonitor:
    """Keeps what an agent prints in one turn, and times what the agent is doing.

    It cancels `scope` once going on is useless, as it is when one of the skills `until_loaded` has been loaded.
    """

    def __init__(
        self, reader: EventReader, scope: anyio.CancelScope, back_off: "BackOff", until_loaded: Sequence[SkillSpec] = ()
    ) -> None:
        self._back_off = back_off
        self._failure_source = reader if isinstance(reader, TellsFailedRequests) else None
        self._last_failure: FailedRequest | None = None
        self._last_request_failed = False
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
                self.loaded = has_triggered(transcript, self._until_loaded)
        if (
            self._failure_source
            and (failed_request := self._failure_source.failed_request)
            and failed_request is not self._last_failure
        ):
            self._last_failure = failed_request
            self._back_off.request_failed(failed_request)
        self._follow_activity()
        if self.fatal or self.loaded:
            self._scope.cancel()

    def on_response(self, *, failed: bool) -> None:
        """What the gateway saw of a request. Some agents retry in silence."""
        self._last_request_failed = failed
        self._follow_activity()

    def _follow_activity(self) -> None:
        activity = (
            "retrying" if self._last_request_failed and self._reader.activity != "busy" else self._reader.activity
        )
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


class BackOff:
    """What failed requests have cost one session: the time that they took, and the pause that is still asked for.

    `on_pause` is told at once of each pause that the provider asks for.
    """

    def __init__(self, on_pause: Callable[[float], None]) -> None:
        self._on_pause = on_pause
        self._until = self._seconds = self._wasted = 0.0
        self._limited = False

    def request_failed(self, failed_request: FailedRequest) -> None:
        self._limited = failed_request.limited
        if failed_request.seconds:
            self._until = max(self._until, anyio.current_time() + failed_request.seconds)
            self._on_pause(failed_request.seconds)

    def turn_ended(self, seconds: float, wasted: float) -> None:
        self._seconds += seconds
        self._wasted += wasted

    def fault(self, *, retrying: bool) -> Broken | None:
        """Asked when time has run out. All turns count, since they share the case's time."""
        if not retrying and self._wasted <= self._seconds / 2:
            return None
        if self._limited:
            message = "The time went on waiting for a rate limit. Run fewer trials at a time, or raise timeout_seconds."
            return Broken(cause="rate_limit", message=message)
        message = "The time went on requests that the provider failed. Check the endpoint, or raise timeout_seconds."
        return Broken(cause="provider", message=message)

    def with_pause(self, broken: Broken | None) -> Broken | None:
        left = self._until - anyio.current_time()
        if broken and broken.is_outage and left > (broken.retry_after or 0):
            return broken.replace(retry_after=left)
        return broken


class _ObservedSandbox:
    """A sandbox that tells the observer which command is the agent."""

    def __init__(self, sandbox: Sandbox, turn: Turn, observer: "Observer | None") -> None:
        self._sandbox, self._turn, self._observer = sandbox, turn, observer
        self.files = sandbox.files

    async def pull(self) -> None:
        await self._sandbox.pull()

    async def run(self, command: Command, on_line: OnLine) -> int:
        turn = self._turn
        if self._observer:
            port = urlsplit(turn.gateway.url).port if turn.gateway else None
            self._observer.begin(
                program=command.argv[0],
                workspace=turn.workspace,
                home=turn.home,
                tmp=turn.tmp,
                gateway_port=port,
                mcp_urls=[server.url for server in turn.mcp_servers if server.url],
            )
        return await self._sandbox.run(command, on_line)


def _without_missing_command(turn: Turn) -> Turn:
    """In an arm without the skill, its `/name` may be one of the agent's own commands. After a space, it is text."""
    missing = {f"/{name}" for each in turn.skills if not each.tree for name in (each.name, folder_name(each))}
    is_call = turn.prompt.startswith("/") and turn.prompt.split()[0] in missing
    return replace(turn, prompt=f" {turn.prompt}") if is_call else turn
