"""Grades a trial's evidence and stores the result.

`checks/grading.py` decides the checks and scores them. A judge that runs a script or asks a model needs the agent's
workspace, so that is rebuilt from the evidence, in a new sandbox each time. Grading therefore never needs
the agent again.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from evalcore.checks.check import Check, Rule
from evalcore.checks.context import AddFile, Finished, Question, TrialEnvironment
from evalcore.checks.grading import Graded, checks_of, grade, open_questions, with_trigger
from evalcore.checks.verdict import CannotJudge, judge_fault, require_whole_workspace
from evalcore.documents.reading import format_of
from evalcore.engines.protocol import Engine
from evalcore.records.broken import Broken
from evalcore.records.check import ModelJudge
from evalcore.records.command import Command
from evalcore.records.evidence import Evidence, Usage
from evalcore.records.grade import GRADING_METHOD, Grade, TrialRecord
from evalcore.records.run import CaseRecord
from evalcore.records.trial import CONTROL_ARMS, EngineSpec, TrialSpec
from evalcore.redaction import Redactor
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.outputs import write_judges, write_outputs
from evalcore.store.runs import RunFolder
from evalcore.trial.rate_limiter import RETRIES_OF_A_TRIAL, RateLimiter

if TYPE_CHECKING:
    from evalcore.store.verdicts import ModelVerdict


class JudgeAgent(NamedTuple):
    """`redactor` also masks this engine's keys. `prepare` builds what its sandbox needs, and may be called again."""

    engine: Engine
    redactor: Redactor
    private: tuple[Path, ...]
    prepare: Callable[[], None]


# Raises SkilltrialError if the judge could not work.
FindJudge = Callable[[ModelJudge, TrialSpec], JudgeAgent]


@dataclass(frozen=True)
class Grader:
    """Grades the trials of one run. Without `find_judge` it starts no model. `judged_by` is the run's."""

    blobs: Blobs
    redactor: Redactor
    find_judge: FindJudge | None = None
    judged_by: EngineSpec | None = None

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
        evidence = StoredEvidence(record.evidence, self.blobs, self.judged_by)
        workspace = _Workspace(evidence, spec, self.redactor, self.find_judge, rate_limiter or RateLimiter(), tell)
        outcome, judges = await _grade_case(case, workspace)
        usage = (*record.judge_usage, *workspace.usage)
        graded = record.replace(outcome=outcome, judges=judges, judge_usage=usage, grading_method=GRADING_METHOD)
        self._store(graded, case, run)
        return graded

    async def outcome(self, record: Evidence, case: CaseRecord, spec: TrialSpec) -> Grade | Broken:
        """Stores and spends nothing: a criterion without a stored verdict makes it Broken."""
        workspace = _Workspace(StoredEvidence(record, self.blobs, self.judged_by), spec, self.redactor, find_judge=None)
        return (await _grade_case(case, workspace)).outcome

    def open_questions(self, record: Evidence, case: CaseRecord, arm: str) -> list[Question]:
        """One for each model judge that `grade` would start."""
        return open_questions(checks_of(case, arm), StoredEvidence(record, self.blobs, self.judged_by))

    def _store(self, graded: TrialRecord, case: CaseRecord, run: RunFolder) -> None:
        run.save_trial(graded)
        folder = run.trial_folder(graded.trial)
        # The evidence is read anew, so that the outputs lack what the judges wrote.
        write_outputs(folder, StoredEvidence(graded.evidence, self.blobs), graded.grade, case.collect_artifacts)
        write_judges(folder, graded, case, self.blobs)


async def _grade_case(case: CaseRecord, workspace: "_Workspace") -> Graded:
    """By its checks, and by `should_trigger` in the arms that have the skill."""
    checks, evidence = checks_of(case, workspace.spec.arm), workspace.evidence
    await _read_documents(checks, evidence)
    if case.should_trigger is None or workspace.spec.arm in CONTROL_ARMS:
        return await grade(checks, evidence, workspace)
    if evidence.record.loaded is None:
        # Not knowing whether the skill was loaded is an ERROR whatever a judge says, so none is paid for.
        checks = ()
    outcome, judges = await grade(checks, evidence, workspace)
    return Graded(with_trigger(outcome, case.should_trigger, evidence.record), judges)


async def _read_documents(checks: Sequence[Check], evidence: StoredEvidence) -> None:
    """A document can take seconds to read, in which the loop must go on serving other trials. Its text is cached."""
    rules = [check for check in checks if isinstance(check, Rule) and check.paths]
    if not rules or evidence.record.broken or evidence.record.cut_short or not any(map(format_of, evidence.files)):
        return
    from anyio import to_thread

    for rule in rules:
        with suppress(CannotJudge):
            await to_thread.run_sync(rule.check, evidence, abandon_on_cancel=True)


@dataclass
class _Workspace:
    """One trial's workspace, for its judges. Each starts from what the one before it left in `evidence.files`."""

    evidence: StoredEvidence
    spec: TrialSpec
    redactor: Redactor
    find_judge: FindJudge | None
    rate_limiter: RateLimiter = field(default_factory=RateLimiter)
    tell: Callable[[str], None] = lambda _: None
    usage: list[Usage] = field(default_factory=list)

    @property
    def environment(self) -> TrialEnvironment:
        return TrialEnvironment(self.spec.environment, self.spec.isolation)

    async def run(self, build: Callable[[AddFile], Command], seconds: int, *, keep: bool) -> Finished:
        from evalcore.trial.judge_command import run_in_rebuilt_workspace

        return await run_in_rebuilt_workspace(build, seconds, self.evidence, self.spec, self.redactor, keep=keep)

    async def ask(self, question: Question) -> "list[ModelVerdict]":
        """Starts a model judge in the rebuilt workspace, and again after each outage while retries are left."""
        from evalcore.trial.judge_agent import JudgeCall, JudgeOutage

        require_whole_workspace(self.evidence)
        if self.find_judge is None:
            raise judge_fault("No model has judged this trial by today's criteria. To ask one: skilltrial regrade")
        agent = self.find_judge(question.judge, self.spec)
        retries = RETRIES_OF_A_TRIAL
        while True:
            call = JudgeCall(agent, question, self.evidence, self.spec, self.usage, self.rate_limiter.hold)
            started = time.monotonic()
            try:
                return await call.run()
            except JudgeOutage as error:
                self.rate_limiter.attempt_ended(error.outage, started)
                if not retries:
                    raise
                await self.rate_limiter.wait(self.tell)
                if self.rate_limiter.given_up:
                    raise
                retries -= 1
