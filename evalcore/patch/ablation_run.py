"""Sets a skill against copies that each lack one section, in a run whose rounds the ablation chooses."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from evalcore.advice import Advice, Argument, Message
from evalcore.checks.grading import judge_runs
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.patch.ablation import WHOLE, Ablation, pairs_to_confirm_a_fall
from evalcore.patch.ablation_result import named, result_of
from evalcore.patch.candidate import in_copy, patched_copy
from evalcore.patch.edits import Patch
from evalcore.records.ablation import AblatedSection, AblationResult
from evalcore.records.patch import FileChange, FileState
from evalcore.records.run import CaseRecord
from evalcore.records.summary import AgentRuns, Estimate
from evalcore.runs.commit import with_commit
from evalcore.runs.estimate import by_earlier_runs, estimate_cost
from evalcore.runs.limits import RetryPolicy
from evalcore.runs.load import load_runnable
from evalcore.runs.model_use import describe_models, models_used, notices_of_judges
from evalcore.runs.plan import Arm
from evalcore.runs.reuse import with_reused_controls
from evalcore.runs.run import Run, plan_run
from evalcore.runs.setup import RunSetup
from evalcore.skill.sections import split_sections, without_section
from evalcore.store.blobs import Digests
from evalcore.suite.model import Suite
from evalcore.text import decode_losslessly, encode_losslessly
from evalcore.wording import count, printable


class AblationRun:
    """`setup` has the whole skill as its only arm. Raises SkilltrialError if no trial could tell anything."""

    def __init__(self, setup: RunSetup) -> None:
        self._setup = setup
        self._sections, run = _planned(setup)
        if run.record.leak:
            raise SkilltrialError(f"{run.record.leak}, so trials could read the missing section. Remove that copy.")
        # Visible cases come first, so that a section's verdict can name its case wherever one needs it.
        cases = sorted(run.plan.cases.values(), key=lambda case: case.holdout)
        telling = [case for case in cases if _can_tell(case) and case.id not in run.plan.unrunnable]
        if not telling:
            raise SkilltrialError(
                "No case could show that a section is needed. That takes one with checks, which this engine can run. ",
                Advice("propose-case", verb="Call"),
                " first.",
            )
        # The largest come first: if a limit ends the run, they are the ones worth knowing about.
        arms = sorted(self._sections, key=lambda arm: -self._sections[arm].tokens)
        self._ablation = Ablation(telling, arms, run.policy.parallelism)
        # The ablation itself decides what to run again after a trial broke.
        run = replace(run, policy=replace(run.policy, retries=RetryPolicy(after_outages=False)))
        run = self._going_on(run) if run.resumed else self._beginning(run)
        self._run = replace(run, choose_round=self._ablation.choose_round)

    def _beginning(self, run: Run) -> Run:
        """The first round has the whole skill once on each case. Stored trials will do, as no bet is on these."""
        cases = self._ablation.cases
        first = [each for each in run.plan.trials if (each.arm, each.repeat) == (WHOLE, 1) and each.case_id in cases]
        plan, warnings = replace(run.plan, trials=first), list(run.record.warnings)
        if self._setup.harness.engine.access.reusable and not self._setup.options.fresh:
            plan = with_reused_controls(plan, run.store, [WHOLE])
        about_work = (case for case in run.record.cases if not case.trigger_only and case.should_trigger is not False)
        if left_out := [case.id for case in about_work if case.id not in cases]:
            warnings.append(f"Left out, for having no checks or needing tools: {named(left_out, run.record.cases)}.")
        record = with_commit(run.record, self._setup.suite.root)
        return replace(run, plan=plan, record=record.replace(trials=tuple(first), warnings=tuple(warnings)))

    def _going_on(self, run: Run) -> Run:
        """A trial that was lost is run again only while something is still open."""
        left = set(run.plan.trials)
        is_open = self._ablation.choose_round([each for each in run.plan.earlier if each.trial not in left])
        return run if is_open else replace(run, plan=replace(run.plan, trials=()))

    def as_planned(self) -> AblationResult:
        estimate, words = self._estimate()
        reused = sum(bool(each.reused_from) for each in self._run.plan.earlier)
        return AblationResult(
            state="planned",
            conclusion=Message("Nothing was run. ", words),
            sections=tuple(self._sections.values()),
            agent_runs=AgentRuns(executed=0, reused=reused),
            estimate=estimate,
            warnings=(*self._run.record.warnings, *self._run.record.notices),
        )

    def execute(self, progress: Progress) -> AblationResult:
        estimate, words = self._estimate()
        for message in (*self._run.record.warnings, *self._run.record.notices, words):
            progress.note(message)
        if estimate.largest_runs:
            self._setup.harness.prepare(progress)
        return result_of(self._run.execute_alone(progress), self._ablation, self._sections)

    def _estimate(self) -> tuple[Estimate, str]:
        run, ablation, limit = self._run, self._ablation, self._setup.options.max_runs
        looks, pairs = ablation.first_looks(), pairs_to_confirm_a_fall()
        least = sum(looks) + len(set(ablation.unsettled) - {each.trial.case_id for each in run.plan.earlier})
        # Sections that fall in the same case share the whole skill's half of each pair.
        wanted = least + pairs * (len(looks) + min(len(looks), len(ablation.cases)))
        largest = ablation.largest_runs() if limit is None else min(ablation.largest_runs(), limit)
        judges = sum(map(judge_runs, ablation.cases.values()))
        estimate = estimate_cost(wanted, largest, run.policy.parallelism, run.record.engine, run.store).replace(
            judge_runs=math.ceil(wanted * judges / len(ablation.cases)), models=models_used(self._setup, run.plan)
        )
        if run.resumed and not looks:
            anew = Message("To start a new ablation, leave out ", Argument("resume"), ".")
            return estimate, Message(f"{run.resumed.folder.id} is complete, so no agent is started. ", anew)
        cost = (
            f"Trying {count(len(looks), 'section')} on {count(len(ablation.cases), 'case')} takes "
            f"{count(least, 'agent run')} on {run.record.engine.name} if every section can go, and up to {wanted:,} if "
            f"the cases need them all. With flaky cases and broken trials, it is at most {ablation.largest_runs():,}."
        )
        return estimate, Message.joined(" ", filter(None, self._sentences(cost, estimate, is_capped=largest < wanted)))

    def _sentences(self, cost: str, estimate: Estimate, *, is_capped: bool) -> Iterator[str]:
        if self._run.resumed:
            yield f"Resuming {self._run.resumed.folder.id}."
        elif self._setup.options.resume:
            yield "There is no ablation to resume, so this is a new one."
        yield cost
        if is_capped:
            yield Message(Argument("max_runs"), f" allows {estimate.largest_runs}, so sections may stay undecided.")
        if estimate.judge_runs:
            yield f"Model judges add about {count(estimate.judge_runs, 'run')}."
        yield by_earlier_runs(estimate, for_runs=True)
        yield describe_models(estimate.models)
        yield from notices_of_judges(self._setup, self._run.plan)


def _can_tell(case: CaseRecord) -> bool:
    """Nothing but the frontmatter decides whether a skill is picked up."""
    return bool(case.checks) and case.should_trigger is not False


def _planned(setup: RunSetup) -> tuple[Mapping[str, AblatedSection], Run]:
    """The sections by their arms, and a run with every trial that could be wanted. It has frozen the copies."""
    suite, file = setup.suite, setup.suite.root / "SKILL.md"
    if not file.is_file() or not any(each.tested and each.skill.folder.samefile(suite.root) for each in suite.skills):
        raise SkilltrialError(
            f"The suite does not test a SKILL.md in {suite.root}. Name the folder of one skill that has its own cases."
        )
    text = decode_losslessly(file.read_bytes())
    sections = {f"without_section_at_{each.line}": each for each in split_sections(text) if each.has_text}
    if not sections:
        raise SkilltrialError("SKILL.md has no text below its frontmatter, so there is no section to leave out.")
    with ExitStack() as copies:
        arms = []
        for name, section in sections.items():
            copy = copies.enter_context(patched_copy(suite.root, _replacing(file, without_section(text, section))))
            arms.append(Arm(name, _suite_in(copy, suite)))
        run = plan_run(replace(setup, arms=[*setup.arms, *arms]))
    described = {
        arm: AblatedSection(heading=printable(each.heading), line=each.line, tokens=each.tokens)
        for arm, each in sections.items()
    }
    return described, run


def _replacing(file: Path, text: str) -> Patch:
    """It is written as a new file, so that it takes the place of a link too."""
    content = encode_losslessly(text)
    state = FileState(digest=Digests().put(content), mode=file.stat().st_mode & 0o777)
    return Patch((FileChange(path=file.name, before=None, after=state),), {state.digest: content})


def _suite_in(copy: Path, suite: Suite) -> Suite:
    return in_copy(load_runnable(copy / suite.relative_file)[0], suite.root, copy)
