"""Grades a trial and stores the result. A script or a model is given the workspace, rebuilt in a new sandbox."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio
from anyio import from_thread, to_thread

from evalcore.checks.criteria import Question
from evalcore.checks.grading import Graded, grade, open_questions
from evalcore.checks.render.studio import Place
from evalcore.checks.script import AddFile, Finished
from evalcore.checks.trigger import with_trigger
from evalcore.checks.verdict import CannotJudge, require_whole_workspace
from evalcore.records.broken import Broken
from evalcore.records.command import Command
from evalcore.records.evidence import Evidence
from evalcore.records.grade import Grade, TrialRecord
from evalcore.records.model_judge import ModelJudge
from evalcore.records.run import CaseRecord
from evalcore.records.transcript import Usage
from evalcore.records.trial import CONTROL_ARMS, TrialSpec
from evalcore.redaction import Redactor
from evalcore.sandboxes import open_sandbox
from evalcore.sandboxes.protocol import CannotStart, SandboxSetup
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.outputs import write_judges, write_outputs
from evalcore.store.runs import RunFolder
from evalcore.store.snapshot import Snapshots, restore
from evalcore.store.verdicts import ModelVerdict
from evalcore.trial.disk_space import require_disk_space
from evalcore.trial.judge_agent import Hearing, JudgeAgent, JudgeOutage
from evalcore.trial.output import Output
from evalcore.trial.rate_limiter import RETRIES_OF_A_TRIAL, RateLimiter
from evalcore.trial.workspace import configure_git

# Raises SkilltrialError if the judge could not work.
FindJudge = Callable[[ModelJudge, TrialSpec], JudgeAgent]


@dataclass(frozen=True)
class Grader:
    """Without `find_judge` it starts no model."""

    blobs: Blobs
    redactor: Redactor
    find_judge: FindJudge | None = None

    async def outcome(self, record: Evidence, case: CaseRecord, spec: TrialSpec) -> Grade | Broken:
        """Spends nothing: a criterion without a stored verdict makes it Broken."""
        bench = _Bench(StoredEvidence(record, self.blobs), spec, self.redactor, None)
        return (await bench.grade(case)).outcome

    def open_questions(self, record: Evidence, case: CaseRecord) -> list[Question]:
        """One for each model judge that `grade` would start."""
        return open_questions(case.checks, StoredEvidence(record, self.blobs))

    async def grade(
        self,
        record: TrialRecord,
        case: CaseRecord,
        spec: TrialSpec,
        run: RunFolder,
        rate_limiter: RateLimiter | None = None,
        tell: Callable[[str], None] = lambda _: None,
    ) -> TrialRecord:
        """A model judge that meets an outage shares the run's pause, of which `tell` is told, and is asked again."""
        bench = _Bench(
            StoredEvidence(record.evidence, self.blobs),
            spec,
            self.redactor,
            self.find_judge,
            rate_limiter or RateLimiter(),
            tell,
        )
        outcome, judges = await bench.grade(case)
        usage = (*record.judge_usage, *bench.usage)
        graded = record.replace(outcome=outcome, judges=judges, judge_usage=usage)
        run.save_trial(graded)
        # The bench's own evidence now has what the judges wrote, too.
        evidence, folder = StoredEvidence(record.evidence, self.blobs), run.trial_folder(record.trial)
        write_outputs(folder, evidence, graded.grade, case.collect_artifacts)
        write_judges(folder, graded, case, self.blobs)
        return graded


@dataclass
class _Bench:
    """One trial's workspace, as a value. Each judge starts from what the one before it left."""

    evidence: StoredEvidence
    spec: TrialSpec
    redactor: Redactor
    find_judge: FindJudge | None
    rate_limiter: RateLimiter = field(default_factory=RateLimiter)
    tell: Callable[[str], None] = lambda _: None
    usage: list[Usage] = field(default_factory=list)

    @property
    def place(self) -> Place:
        return Place(self.spec.environment, self.spec.isolation)

    async def grade(self, case: CaseRecord) -> Graded:
        if case.should_trigger is None or self.spec.arm in CONTROL_ARMS:
            return await grade(case.checks, self.evidence, self)
        # Without the load the trial is an ERROR whatever a judge says, so none is paid for.
        graded = await grade(() if self.evidence.record.loaded is None else case.checks, self.evidence, self)
        return graded._replace(outcome=with_trigger(graded.outcome, case.should_trigger, self.evidence.record))

    async def ask(self, question: Question) -> list[ModelVerdict]:
        require_whole_workspace(self.evidence)
        if self.find_judge is None:
            message = "No model has judged this trial by today's criteria. To ask one: skilltrial regrade"
            raise CannotJudge(Broken(cause="judge", message=message))
        agent = self.find_judge(question.judge, self.spec)
        retries = RETRIES_OF_A_TRIAL
        while True:
            started = time.monotonic()
            try:
                return await Hearing(
                    agent, question, self.evidence, self.spec, self.usage, self.rate_limiter.hold
                ).hold()
            except JudgeOutage as error:
                self.rate_limiter.attempt_ended(error.outage, started)
                if not retries or not await self._waited():
                    raise
                retries -= 1

    async def _waited(self) -> bool:
        await self.rate_limiter.wait(self.tell)
        return not self.rate_limiter.given_up

    async def run(self, build: Callable[[AddFile], Command], seconds: int, *, keep: bool) -> Finished:
        spec, evidence, blobs = self.spec, self.evidence, self.evidence.blobs
        env = {**spec.task.env, "SKILL_UP_VARIANT": spec.variant}
        name = evidence.record.workspace.sandbox if evidence.record.workspace else None
        output, exit_code = Output(self.redactor), None
        async with open_sandbox(spec.environment, SandboxSetup(env, name, spec.isolation)) as sandbox:
            await to_thread.run_sync(restore, evidence.files, sandbox.files, blobs, from_thread.check_cancelled)
            configure_git(sandbox, spec.skills)
            try:
                with anyio.move_on_after(seconds):
                    exit_code = await sandbox.run(build(sandbox.write_home), output.add)
            except CannotStart as error:
                message = f"The script judge could not start ({error}). Mend its first line, then regrade."
                raise CannotJudge(Broken(cause="judge", message=message)) from error
            if exit_code != 0:
                require_disk_space(sandbox.files)
            if keep:
                await sandbox.stop_processes()
                await sandbox.pull()
                snapshots = Snapshots(sandbox.files, blobs, self.redactor, from_thread.check_cancelled)
                evidence.files = await to_thread.run_sync(snapshots.take)
        return Finished(exit_code, output.text("stdout"), output.text("stderr"))
