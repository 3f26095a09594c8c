"""Executes one attempt at a trial: a specification goes in, and evidence comes out."""

import math
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio
from anyio import to_thread

from evalcore.engines.protocol import Brief, Engine, Reply
from evalcore.observation import Observer
from evalcore.records.broken import Broken
from evalcore.records.evidence import Evidence, TurnRecord
from evalcore.records.tree import Tree
from evalcore.records.trial import CONTROL_ARMS, TrialSpec
from evalcore.redaction import Redactor
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.folders import keep_workspace
from evalcore.sandboxes.protocol import Sandbox, SandboxSetup
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import TRANSCRIPT
from evalcore.trial.disk_space import require_disk_space
from evalcore.trial.mcp import serving
from evalcore.trial.prompting import converse
from evalcore.trial.session import Ended, open_session
from evalcore.trial.workspace import SetupFailed, Workspace, install_skills


@dataclass(frozen=True)
class Executor:
    """`on_back_off` is told at once of a pause, in seconds, that the provider asks for."""

    engine: Engine
    blobs: Blobs
    redactor: Redactor
    private: tuple[Path, ...] = ()
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    keep_as: Path | None = None
    on_back_off: Callable[[float], None] = lambda _: None

    async def execute(self, spec: TrialSpec, on_agent_start: Callable[[], None] = lambda: None) -> Evidence:
        """Set-up and agent share the time limit. What goes wrong with either is in the evidence, not raised."""
        deadline = anyio.current_time() + (spec.timeout_seconds or math.inf)
        observer = Observer() if spec.isolation.observe else None
        on_trace = observer.feed if observer else None
        setup = SandboxSetup(
            spec.task.env,
            isolation=spec.isolation,
            agent=self.engine.program,
            on_trace=on_trace,
            private=(*self.private, self.blobs.folder.parent),
            workspace=spec.workspace,
        )
        async with open_sandbox(spec.environment, setup) as sandbox:
            if self.keep_as:
                keep_workspace(sandbox.files, self.keep_as)
            if observer:
                observer.plant(sandbox.write_home)
            workspace = Workspace(sandbox, spec, self.blobs, self.redactor)
            problem = await _build(workspace, deadline)
            require_disk_space(sandbox.files, self.blobs.folder)
            if problem:
                return new_evidence(broken=Broken(cause="setup", message=self.redactor.text(problem)))
            on_agent_start()
            async with self._place_of_agent(sandbox, spec) as place:
                ended = await self._converse(place, spec, observer, deadline)
            await sandbox.stop_processes()
            require_disk_space(sandbox.files)
            seen = observer and observer.finish(untraced=sandbox.untraced, transcript=ended.reply.transcript)
            return new_evidence(
                **self._conversation_facts(ended),
                **_skill_facts(spec, ended.reply, self._copies_in(workspace.start, spec)),
                workspace=await workspace.record(),
                observation=seen and self.blobs.put_record(seen, self.redactor),
                agent_runs=1,
            )

    async def _converse(self, sandbox: Sandbox, spec: TrialSpec, observer: Observer | None, deadline: float) -> Ended:
        task, network = spec.task, spec.isolation.network
        async with (
            serving(task.mcp_servers, sandbox, self.environ) as servers,
            open_session(
                self.engine, sandbox, self.redactor, network=network, observer=observer, on_back_off=self.on_back_off
            ) as session,
        ):
            brief = Brief(spec.case_id or "", spec.variant, task.max_turns, spec.timeout_seconds)
            first = replace(session.blank_turn, skills=spec.skills, mcp_servers=servers, brief=brief)
            return await converse(session, first, spec, self.environ, deadline)

    @asynccontextmanager
    async def _place_of_agent(self, sandbox: Sandbox, spec: TrialSpec) -> AsyncIterator[Sandbox]:
        """A model without tools can only talk, and needs this machine's weights."""
        if self.engine.capabilities.has_tools or spec.environment == "none":
            yield sandbox
            return
        async with open_sandbox("none") as host:
            await to_thread.run_sync(install_skills, host, spec.skills, self.blobs)
            yield host

    def _conversation_facts(self, ended: Ended) -> dict[str, Any]:
        reply, clean = ended.reply, self.redactor.json
        entries = TRANSCRIPT.validate_python(clean([entry.model_dump() for entry in reply.transcript]))
        logs = {stream: "".join(f"{line}\n" for line in lines) for stream, lines in ended.lines.items() if lines}
        return {
            "broken": ended.broken and Broken.model_validate(clean(ended.broken.model_dump())),
            "timed_out": ended.timed_out,
            "turns": tuple(TurnRecord.model_validate(clean(turn.model_dump())) for turn in ended.turns),
            "halted": clean(ended.halted),
            "notes": tuple(clean(reply.notes)),
            "final_message": clean(reply.final_message),
            "exit_code": ended.exit_code,
            "usage": reply.usage,
            "simulator_usage": ended.simulator_usage,
            "seconds": ended.seconds,
            "model": clean(reply.model),
            "transcript": self.blobs.put(TRANSCRIPT.dump_json(entries, indent=2, exclude_none=True)),
            **{stream: self.blobs.put(clean(text).encode()) for stream, text in logs.items()},
        }

    def _copies_in(self, start: Tree, spec: TrialSpec) -> list[str]:
        """Where the case's own files put the tested skill, in places where the agent looks."""
        tested = [skill for skill in spec.skills if skill.tested]
        names = {name for skill in tested for name in (skill.name, skill.target.rpartition("/")[2])}
        places = [f"{folder}/{name}" for folder in self.engine.capabilities.skill_folders for name in sorted(names)]
        return [place for place in places if f"{place}/SKILL.md" in start or (place in start and start[place].content)]


def new_evidence(**facts: Any) -> Evidence:
    return Evidence(id=uuid.uuid4().hex, recorded_at=datetime.now(UTC), **facts)


async def _build(workspace: Workspace, deadline: float) -> str | None:
    with anyio.CancelScope(deadline=deadline):
        try:
            await workspace.build()
        except SetupFailed as error:
            return str(error)
        return None
    return "Setting up the workspace used all of the case's time. Shorten the set-up steps, or raise timeout_seconds."


def _skill_facts(spec: TrialSpec, reply: Reply, copies: list[str]) -> dict[str, Any]:
    tested = [skill for skill in spec.skills if skill.tested]
    if not tested:
        return {}
    loads = {entry.loads_skill for entry in reply.transcript}
    loaded = any(skill.name in loads for skill in tested)
    told = [reply.offered[skill.name] for skill in tested if skill.name in reply.offered]
    offered = any(told) if told else None
    leak = None
    if spec.arm in CONTROL_ARMS and copies:
        leak = f"the case's own files put it in {copies[0]}"
    elif spec.arm in CONTROL_ARMS and (loaded or offered):
        leak = "the agent found a copy of it, and read that" if loaded else "the agent was offered a copy of it"
    others = tuple(sorted(name for name in loads - {skill.name for skill in tested} if name))
    known = loaded or reply.tells_loads
    return {"loaded": loaded if known else None, "offered": offered, "leak": leak, "other_skills_loaded": others}
