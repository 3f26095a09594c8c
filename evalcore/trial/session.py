"""An agent in its sandbox, behind the gateway if it is isolated, taking one message at a time."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from typing import cast
from urllib.parse import urlsplit

import anyio

from evalcore.engines.failed_requests import FailedRequest, failed_request_of
from evalcore.engines.failures import Connection
from evalcore.engines.protocol import CliEngine, DrivenEngine, Engine, Reply, Turn
from evalcore.observation import Observer
from evalcore.records.broken import Broken
from evalcore.records.command import Command, GatewayAddress, Stream
from evalcore.records.evidence import TurnRecord
from evalcore.records.transcript import TranscriptEntry, Usage
from evalcore.redaction import Redactor
from evalcore.sandboxes.protocol import CannotStart, OnLine, Sandbox
from evalcore.trial.back_off import BackOff
from evalcore.trial.output import Output
from evalcore.trial.watch import Watch


@dataclass(frozen=True)
class Ended:
    """How a turn or a whole conversation ended. `exit_code` is None if the runner ended it.

    `cut_short` is true if that was because a skill had been loaded, and not for want of time. `refused` is true
    if time ran out over requests that the provider refused.
    """

    reply: Reply
    lines: Mapping[Stream, Sequence[str]]
    seconds: float
    exit_code: int | None
    broken: Broken | None
    cut_short: bool = False
    refused: bool = False
    turns: tuple[TurnRecord, ...] = ()
    halted: str | None = None
    simulator_usage: tuple[Usage, ...] = ()

    @property
    def timed_out(self) -> bool:
        return self.exit_code is None and not self.broken and not self.cut_short


class Session:
    """Once the runner has ended a turn, the sandbox's processes and the gateway are gone, and no other can follow."""

    def __init__(self, engine: Engine, sandbox: Sandbox, observer: Observer | None, back_off: BackOff) -> None:
        self.engine, self._sandbox, self._observer, self._back_off = engine, sandbox, observer, back_off
        self._watch: Watch | None = None
        self._scope = anyio.CancelScope()
        self._broken: Broken | None = None
        self.blank_turn = Turn("", sandbox.workspace, sandbox.home, sandbox.tmp)

    async def take(self, turn: Turn, deadline: float, until_loaded: Collection[str] = ()) -> Ended:
        """`turn` is `blank_turn` with the prompt and whatever else differs."""
        self._scope = anyio.CancelScope(deadline=deadline)
        if isinstance(self.engine, DrivenEngine):
            ended = await self._drive(self.engine, turn)
        else:
            ended = await self._follow(cast("CliEngine", self.engine), turn, until_loaded)
        return replace(ended, broken=self._back_off.with_pause(self._broken or ended.broken))

    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        if failed_request := failed_request_of(status, headers):
            self._back_off.refused(failed_request)
        if self._watch:
            self._watch.answered(refused=bool(failed_request))

    def give_up(self, why: str) -> None:
        spec = self.engine.spec
        self._broken = Connection(spec.name, self.engine.access.source, spec.base_url).broken("unreachable", why)
        self._scope.cancel()

    async def _follow(self, engine: CliEngine, turn: Turn, until_loaded: Collection[str]) -> Ended:
        reader, exit_code = engine.reader(turn), None
        watch = self._watch = Watch(reader, self._scope, self._back_off, until_loaded)
        with self._scope, self._starting():
            exit_code = await _Observed(self._sandbox, turn, self._observer).run(engine.command(turn), watch.add)
        wasted, seconds = watch.seconds_retrying, watch.seconds
        self._back_off.turn_ended(seconds, wasted)
        broken, out_of_time = watch.fatal, exit_code is None and not watch.loaded and not watch.fatal
        refused = self._back_off.fault(retrying=watch.retrying) if out_of_time else None
        if out_of_time:
            broken = refused or watch.silence()
        watch.close()
        if exit_code is None:
            await self._sandbox.stop_processes()
        reply = watch.finish(exit_code)
        # A review scores the time, and what the provider wasted is not the skill's doing.
        if not out_of_time:
            seconds -= wasted
        # What breaks after the load no longer matters.
        if watch.loaded and exit_code is None:
            return Ended(reply, watch.lines, seconds, None, None, cut_short=True)
        return Ended(reply, watch.lines, seconds, exit_code, reply.broken or broken, refused=bool(refused))

    async def _drive(self, engine: DrivenEngine, turn: Turn) -> Ended:
        reply, exit_code = (
            Reply((TranscriptEntry(role="user", content=turn.prompt),), "", Usage(), tells_loads=False),
            None,
        )
        output, started = Output(Redactor()), anyio.current_time()
        with self._scope, self._starting():
            reply, exit_code = await engine.answer(turn, _Observed(self._sandbox, turn, self._observer), output.add)
        seconds = anyio.current_time() - started
        if exit_code is None:
            await self._sandbox.stop_processes()
        if reply.broken and reply.broken.is_outage:
            self._back_off.refused(FailedRequest(reply.broken.cause == "rate_limit", reply.broken.retry_after))
        streams: tuple[Stream, ...] = ("stdout", "stderr")
        lines = {stream: output.text(stream).splitlines() for stream in streams}
        return Ended(reply, lines, seconds, exit_code, reply.broken)

    @contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except CannotStart as error:
            message = f"The agent could not be started ({error}). Install it, or mend its PATH."
            if isinstance(self.engine, DrivenEngine):
                message += " A relative local.command starts in the trial's workspace, not in your folder."
            self._broken = Broken(cause="missing_program", message=message)


class _Observed:
    """A sandbox that tells the observer which command is the agent."""

    def __init__(self, sandbox: Sandbox, turn: Turn, observer: Observer | None) -> None:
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


@asynccontextmanager
async def open_session(
    engine: Engine,
    sandbox: Sandbox,
    redactor: Redactor,
    *,
    network: bool,
    observer: Observer | None = None,
    on_back_off: Callable[[float], None] = lambda _: None,
) -> AsyncIterator[Session]:
    session = Session(engine, sandbox, observer, BackOff(on_back_off))
    async with AsyncExitStack() as stack:
        if upstream := engine.access.upstream:
            from evalcore.sandboxes.gateway import Gateway

            gateway = Gateway(
                upstream, redactor, network=network, on_unreachable=session.give_up, on_answer=session.answered
            )
            await stack.enter_async_context(aclosing(gateway))
            address = GatewayAddress(f"http://127.0.0.1:{await sandbox.forward(gateway.serve)}", gateway.token)
            session.blank_turn = replace(session.blank_turn, gateway=address, network=network)
        stack.push_async_callback(sandbox.stop_processes)
        yield session
