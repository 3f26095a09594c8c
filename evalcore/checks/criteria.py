"""The `agent_judge`: criteria that a model decides. Each verdict is stored, so that none is paid for twice."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Self

from evalcore.checks.check import Check, CheckWith, Rule
from evalcore.checks.context import Freezer, JudgeContext, Judgement, Question
from evalcore.checks.material import documents_for
from evalcore.checks.verdict import Verdict
from evalcore.records.check import ModelJudge
from evalcore.records.tree import with_changes
from evalcore.store.evidence import StoredEvidence
from evalcore.store.verdicts import ModelVerdict, Verdicts
from evalcore.variables import IN_MODEL

# Raise it when the judge's prompt or material changes enough to change verdicts.
_METHOD = 1
_VERBS = r"load|invok|activat|trigger|consult|call|follow|read|us(?:e|ing)"
_ABOUT_LOADING = (
    rf"SKILL\.md|\b(?:{_VERBS})\w*\s+(?:\S+\s+){{0,3}}skills?\b"
    rf"|\bskills?\s+(?:tool\b|(?:is|was|gets|be)\s+(?:not\s+|never\s+)?(?:{_VERBS}))"
    r"|(?:加载|调用|使用|触发|读取).{0,30}(?:skill|技能)"
)


class CriterionCheck(CheckWith[str]):
    kind = "criterion"
    stages = ("model",)
    judge_type = "agent_judge"

    @property
    def judge(self) -> ModelJudge:
        assert self.record.judge
        return self.record.judge

    @property
    def title(self) -> str:
        return f"model-judged: {self.params}"

    def describe(self) -> str:
        return f"a model to find that: {self.params}"

    def frozen(self, freezer: Freezer) -> Self:
        judge = self.judge
        attachments = tuple(
            replace(each, content=freezer.digest(each.path)) if (freezer.root / each.path).is_file() else each
            for each in judge.material.attachments
        )
        material = replace(judge.material, attachments=attachments)
        return self.replace(judge=replace(judge, material=material, skills=tuple(map(freezer.skill, judge.skills))))

    @classmethod
    async def run_judge(cls, checks: Sequence[Self], context: JudgeContext) -> Judgement:
        evidence = context.evidence
        criteria = Criteria(checks, context.earlier, evidence)
        for question in criteria.open_questions():
            criteria.keep(question, await context.workspace.ask(question))
        results = []
        for check, verdict in zip(checks, criteria.stored(), strict=True):
            assert verdict
            found = f"A model's verdict ({verdict.judged_by}): {verdict.found}"
            results.append(check.result(Verdict(verdict.passed, found), verdict.judged_by))
            context.files |= verdict.files
            context.recovery = context.recovery or verdict.recovery
            evidence.files = with_changes(evidence.files, evidence.blobs.get_tree(verdict.changes))
        share = sum(result.passed for result in results) / len(results)
        return Judgement(share >= checks[0].judge.pass_threshold, results)


class Criteria:
    """One judge's criteria on one trial. `earlier` are the checks of the judges before it, which may write files."""

    def __init__(self, checks: Sequence[CriterionCheck], earlier: Sequence[Check], evidence: StoredEvidence) -> None:
        self._checks, self._store = checks, Verdicts(evidence.blobs)
        writers = [_definition(check) for check in earlier if not isinstance(check, Rule)]
        # Verdicts from before judges were shown a document's text still hold where there is no document.
        method = [_METHOD, "documents"] if documents_for(checks[0].judge.material, evidence) else _METHOD
        other = None if checks[0].judge.engine else evidence.judged_by
        judge = [other.name, other.provider, other.model] if other else []
        texts = [json.dumps([method, evidence.record.id, writers, _definition(check), *judge]) for check in checks]
        self._keys = [hashlib.sha256(text.encode()).hexdigest() for text in texts]

    def stored(self) -> list[ModelVerdict | None]:
        return [self._store.get(key) for key in self._keys]

    def open_questions(self) -> list[Question]:
        """Criteria on the skill's loading are asked apart, so that the others are still judged blind."""
        questions: dict[bool, Question] = {}
        for check, key, verdict in zip(self._checks, self._keys, self.stored(), strict=True):
            if not verdict:
                sees = asks_about_loading(check.params)
                questions.setdefault(sees, Question(check.judge, {}, sees)).criteria[key] = check.params
        return [questions[sees] for sees in sorted(questions)]

    def keep(self, question: Question, verdicts: Sequence[ModelVerdict]) -> None:
        for key, verdict in zip(question.criteria, verdicts, strict=True):
            self._store.put(key, verdict)


def _definition(check: Check) -> object:
    """All that can change a verdict. The run's own engine needs no mention, as the evidence has only one."""
    if not (judge := check.judge):
        return [check.value, check.record.content]
    model = judge.engine.model if judge.engine else judge.model
    variables = [os.environ.get(variable.name) for variable in IN_MODEL.find(model)]
    settings = asdict(replace(judge, engine=None, pass_threshold=0, timeout_seconds=0))
    return [check.value, settings, judge.engine and judge.engine.digest, variables]


def asks_about_loading(criterion: str) -> bool:
    """Such a criterion would fail on a blinded transcript, whatever the agent did."""
    return bool(re.search(_ABOUT_LOADING, criterion, re.IGNORECASE))
