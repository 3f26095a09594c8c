"""One attempt at a trial: a specification goes in, and evidence comes out."""

import math
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import anyio

from evalcore.engines.protocol import Brief, Engine, Reply
from evalcore.engines.skill_reads import shown_by_any_tool
from evalcore.records.broken import Broken
from evalcore.records.evidence import Declined, Evidence, TurnRecord
from evalcore.records.tree import Tree
from evalcore.records.trial import CONTROL_ARMS, TrialSpec
from evalcore.redaction import Redactor
from evalcore.sandboxes.folders import keep_workspace
from evalcore.sandboxes.protocol import Sandbox, SandboxSetup
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import TRANSCRIPT
from evalcore.store.obstacles import with_obstacles
from evalcore.trial.clock import SuspensionTimer
from evalcore.trial.command_mocks import mocking
from evalcore.trial.conversation import converse
from evalcore.trial.mcp import serving
from evalcore.trial.sandbox import open_equipped
from evalcore.trial.session import AgentResult, open_session
from evalcore.trial.workspace import (
    SetupFailed,
    Workspace,
    removing_skills_afterwards,
    require_disk_space,
)
from evalcore.wording import listing

if TYPE_CHECKING:
    from evalcore.observation.observer import Observer


@dataclass(frozen=True)
class TrialContext:
    """What all trials of a run share. The `private` folders stay out of an isolated agent's sight."""

    engine: Engine
    blobs: Blobs
    redactor: Redactor
    private: tuple[Path, ...] = ()
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Attempt:
    """What the schedule wants of one attempt. `on_back_off` is told at once of a pause that the provider asks for."""

    on_agent_start: Callable[[], None]
    on_back_off: Callable[[float], None]
    keep_workspace_as: Path | None = None


class Executor(Protocol):
    """`run_trial` with its context, on this machine or on a worker of a cluster."""

    async def __call__(self, spec: TrialSpec, attempt: Attempt) -> Evidence: ...


async def run_trial(context: TrialContext, spec: TrialSpec, attempt: Attempt) -> Evidence:
    """Set-up and agent share the time limit. What goes wrong with either is in the evidence, and is not raised."""
    suspension = SuspensionTimer()
    evidence = with_obstacles(await _run_in_sandbox(context, spec, attempt), spec, context.blobs)
    return _after_suspension(evidence) if suspension.seconds else evidence


async def _run_in_sandbox(context: TrialContext, spec: TrialSpec, attempt: Attempt) -> Evidence:
    observer = _new_observer() if spec.isolation.observe else None
    async with _sandbox_for(context, spec, attempt, observer) as sandbox:
        # Only from here, since a cluster's worker may first have had to install the packages.
        deadline = anyio.current_time() + (spec.timeout_seconds or math.inf)
        workspace = Workspace(sandbox, spec, context.blobs, context.redactor)
        problem = await _build(workspace, deadline)
        require_disk_space(sandbox.files, context.blobs.folder)
        if problem:
            return new_evidence(broken=Broken(cause="setup", message=context.redactor.text(problem)))

        async with mocking(spec, sandbox, context.blobs) as mocked:
            if observer:
                observer.mock_port = mocked.port
            attempt.on_agent_start()
            result = await _talk_to_agent(context, spec, attempt, sandbox, observer, deadline)
        await sandbox.stop_processes()
        require_disk_space(sandbox.files)

        observed = observer and observer.finish(untraced=sandbox.untraced, transcript=result.reply.transcript)
        return new_evidence(
            **_conversation_facts(context, spec, result),
            **_skill_facts(spec, result.reply, _copies_of_skill(context.engine, spec, workspace.start)),
            workspace=await workspace.record(),
            observation=observed and context.blobs.put_record(observed, context.redactor),
            **mocked.facts(context.redactor),
            agent_runs=1,
        )


def _after_suspension(evidence: Evidence) -> Evidence:
    """The agent may have worked on meanwhile, so its time is unknown. It may also have been left a dead connection."""
    if evidence.timed_out or (evidence.broken and evidence.broken.cause in ("provider", "unreachable", "setup")):
        what = evidence.broken.message if evidence.broken else "It ran out of time."
        message = f"The run was suspended during this trial, which may be why it did not finish. {what}"
        return evidence.replace(broken=Broken(cause="suspended", message=message), timed_out=False, seconds=None)
    note = "The run was suspended during some trials. That was not counted against them, and their times are unknown."
    return evidence.replace(seconds=None, notes=(*evidence.notes, note))


def new_evidence(**facts: Any) -> Evidence:
    return Evidence(id=uuid.uuid4().hex, recorded_at=datetime.now(UTC), **facts)


def _new_observer() -> "Observer":
    from evalcore.observation.observer import Observer

    return Observer()


@asynccontextmanager
async def _sandbox_for(
    context: TrialContext, spec: TrialSpec, attempt: Attempt, observer: "Observer | None"
) -> AsyncIterator[Sandbox]:
    setup = SandboxSetup(
        spec.task.env,
        isolation=spec.isolation,
        agent=context.engine.program,
        on_trace=observer.feed if observer else None,
        private=(*context.private, context.blobs.folder.parent),
        workspace=spec.workspace,
    )
    with removing_skills_afterwards(spec):
        async with open_equipped(spec.environment, setup, for_judge=False) as sandbox:
            if attempt.keep_workspace_as:
                keep_workspace(sandbox.files, attempt.keep_workspace_as)
            if observer:
                observer.plant(sandbox.write_home)
            yield sandbox


async def _build(workspace: Workspace, deadline: float) -> str | None:
    with anyio.CancelScope(deadline=deadline):
        try:
            await workspace.build()
        except SetupFailed as error:
            return str(error)
        return None
    return "Setting up the workspace used all of the case's time. Shorten the set-up steps, or raise timeout_seconds."


async def _talk_to_agent(
    context: TrialContext,
    spec: TrialSpec,
    attempt: Attempt,
    sandbox: Sandbox,
    observer: "Observer | None",
    deadline: float,
) -> AgentResult:
    engine, task = context.engine, spec.task
    breaches: list[str] = []
    async with (
        serving(task.mcp_servers, sandbox, context.environ, breaches.append) as servers,
        open_session(
            engine,
            sandbox,
            context.redactor,
            network=spec.isolation.network,
            observer=observer,
            on_back_off=attempt.on_back_off,
        ) as session,
    ):
        brief = Brief(spec.case_id or "", spec.variant, task.max_turns, spec.timeout_seconds)
        first = replace(
            session.blank_turn, skills=spec.skills, mcp_servers=servers, brief=brief, system_prompt=task.system_prompt
        )
        result = await converse(session, first, spec, context.environ, deadline)
    return replace(result, halted=breaches[0]) if breaches else result


def _conversation_facts(context: TrialContext, spec: TrialSpec, result: AgentResult) -> dict[str, Any]:
    reply, clean = result.reply, context.redactor.json
    entries = TRANSCRIPT.validate_python(clean([entry.model_dump() for entry in reply.transcript]))
    logs = {stream: "".join(f"{line}\n" for line in lines) for stream, lines in result.lines.items() if lines}
    return {
        **_fault_facts(result.broken and Broken.model_validate(clean(result.broken.model_dump()))),
        "timed_out": result.timed_out,
        "turns": tuple(TurnRecord.model_validate(clean(turn.model_dump())) for turn in result.turns),
        "halted": clean(result.halted),
        "notes": tuple(clean([*reply.notes, *_unlisted_neighbours(spec, reply)])),
        "final_message": clean(reply.final_message),
        "exit_code": result.exit_code,
        "usage": reply.usage,
        "simulator_usage": result.simulator_usage,
        "seconds": result.seconds,
        "model": clean(reply.model),
        "transcript": context.blobs.put(TRANSCRIPT.dump_json(entries, indent=2, exclude_none=True)),
        **{stream: context.blobs.put(clean(text).encode()) for stream, text in logs.items()},
    }


def _unlisted_neighbours(spec: TrialSpec, reply: Reply) -> list[str]:
    names = [skill.name for skill in spec.skills if skill.neighbour and reply.offered.get(skill.name) is False]
    note = f"The agent did not accept these neighbours, so they could take no prompt: {listing(names)}."
    return [note] if names else []


def _fault_facts(broken: Broken | None) -> dict[str, Any]:
    """A skill can cause a refusal or an overflow, so leaving such trials out would flatter it."""
    if broken and (broken.cause == "refusal" or broken.cause == "context_overflow"):
        return {"declined": Declined(cause=broken.cause, message=broken.message)}
    return {"broken": broken}


def _copies_of_skill(engine: Engine, spec: TrialSpec, start: Tree) -> list[str]:
    """Where the case's own files put the tested skill, in places where the agent looks."""
    tested = [skill for skill in spec.skills if skill.tested]
    names = {name for skill in tested for name in (skill.name, skill.target.rpartition("/")[2])}
    places = [f"{folder}/{name}" for folder in engine.capabilities.skill_folders for name in sorted(names)]
    return [place for place in places if f"{place}/SKILL.md" in start or (place in start and start[place].content)]


def _skill_facts(spec: TrialSpec, reply: Reply, copies: list[str]) -> dict[str, Any]:
    tested = [skill for skill in spec.skills if skill.tested]
    if not tested:
        return {}
    loads = {entry.loads_skill for entry in reply.transcript}
    loaded = any(skill.name in loads for skill in tested)
    if spec.arm in CONTROL_ARMS and not loaded:
        loaded = any(shown_by_any_tool(skill, reply.transcript) for skill in tested)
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
