"""Which of a model judge's criteria have a stored verdict, and which must be asked."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from evalcore.checks.blinding import asks_about_loading
from evalcore.checks.check import Check
from evalcore.checks.rules import is_rule
from evalcore.records.model_judge import ModelJudge
from evalcore.records.run import CaseRecord
from evalcore.store.evidence import StoredEvidence
from evalcore.store.verdicts import ModelVerdict, Verdicts

# Raise it when the judge's prompt or material changes enough to change verdicts.
_METHOD = 1


@dataclass(frozen=True)
class Question:
    """One start of a judge. `criteria` are by the key under which each verdict is stored."""

    judge: ModelJudge
    criteria: dict[str, str]
    sees_loading: bool


class Criteria:
    """One judge's, on one trial. `earlier` are the checks of the members before it, which may write files."""

    def __init__(self, checks: Sequence[Check], earlier: Sequence[Check], evidence: StoredEvidence) -> None:
        self._checks, self._store = checks, Verdicts(evidence.blobs)
        writers = [_definition(check) for check in earlier if not is_rule(check)]
        texts = [json.dumps([_METHOD, evidence.record.id, writers, _definition(check)]) for check in checks]
        self._keys = [hashlib.sha256(text.encode()).hexdigest() for text in texts]

    def stored(self) -> list[ModelVerdict | None]:
        return [self._store.get(key) for key in self._keys]

    def open_questions(self) -> list[Question]:
        """Criteria on the skill's loading are asked apart, so that the others are still judged blind."""
        questions: dict[bool, Question] = {}
        for check, key, verdict in zip(self._checks, self._keys, self.stored(), strict=True):
            if check.judge and not verdict:
                sees = asks_about_loading(check.value)
                questions.setdefault(sees, Question(check.judge, {}, sees)).criteria[key] = check.value
        return [questions[sees] for sees in sorted(questions)]

    def keep(self, question: Question, verdicts: Sequence[ModelVerdict]) -> None:
        for key, verdict in zip(question.criteria, verdicts, strict=True):
            self._store.put(key, verdict)


def _definition(check: Check) -> object:
    """All that can change a verdict. The run's own engine needs no mention, as the evidence has only one."""
    if not (judge := check.judge):
        return [check.value, check.content]
    model = judge.engine.model if judge.engine else judge.model
    variables = [os.environ.get(name) for name in re.findall(r"\$\{(\w+)", model or "")]
    settings = asdict(replace(judge, engine=None, pass_threshold=0, timeout_seconds=0))
    return [check.value, settings, judge.engine and judge.engine.digest, variables]


def judge_runs(case: CaseRecord) -> int:
    """How many model judges a trial of the case starts, if none has to correct itself."""
    return len({(check.member, asks_about_loading(check.value)) for check in case.checks if check.judge})
