"""Runs a judge's command in a new sandbox, in which the agent's workspace is rebuilt from the evidence."""

from collections.abc import Callable

import anyio
from anyio import from_thread, to_thread

from evalcore.checks.context import AddFile, Finished
from evalcore.checks.verdict import judge_fault
from evalcore.records.command import Command
from evalcore.records.trial import TrialSpec
from evalcore.redaction import Redactor
from evalcore.sandboxes.pipes import Output
from evalcore.sandboxes.protocol import CannotStart, SandboxSetup
from evalcore.store.evidence import StoredEvidence
from evalcore.store.snapshot import Snapshots, restore
from evalcore.trial.command_mocks import mocking
from evalcore.trial.sandbox import open_equipped
from evalcore.trial.workspace import configure_git, require_disk_space


async def run_in_rebuilt_workspace(
    build: Callable[[AddFile], Command],
    seconds: int,
    evidence: StoredEvidence,
    spec: TrialSpec,
    redactor: Redactor,
    *,
    keep: bool,
) -> Finished:
    """With `keep`, the evidence's `files` then show what the command wrote. Raises CannotJudge."""
    blobs = evidence.blobs
    env = {**spec.task.env, "SKILL_UP_VARIANT": spec.variant}
    name = evidence.record.workspace.sandbox if evidence.record.workspace else None
    output, exit_code = Output(redactor), None
    async with (
        open_equipped(spec.environment, SandboxSetup(env, name, spec.isolation), for_judge=True) as sandbox,
        # The judge may run what the agent wrote.
        mocking(spec, sandbox, blobs),
    ):
        await to_thread.run_sync(restore, evidence.files, sandbox.files, blobs, from_thread.check_cancelled)
        configure_git(sandbox, spec.skills)
        try:
            with anyio.move_on_after(seconds):
                exit_code = await sandbox.run(build(sandbox.write_home), output.add)
        except CannotStart as error:
            message = f"The script judge could not start ({error}). Fix its first line, then regrade."
            raise judge_fault(message) from error
        if exit_code != 0:
            require_disk_space(sandbox.files)
        if keep:
            await sandbox.stop_processes()
            await sandbox.pull()
            snapshots = Snapshots(sandbox.files, blobs, redactor, from_thread.check_cancelled)
            evidence.files = await to_thread.run_sync(snapshots.take)
    return Finished(exit_code, output.text("stdout"), output.text("stderr"))
