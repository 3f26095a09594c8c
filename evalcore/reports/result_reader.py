"""Reads a result.json, whether skilltrial or skill-up wrote it."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel, ValidationError

from evalcore.checks.trigger import TRIGGER_CHECK
from evalcore.errors import SkilltrialError
from evalcore.records.summary import Triggering
from evalcore.text import read_text


class _Assertion(BaseModel, defer_build=True):
    text: str


class _Grading(BaseModel, defer_build=True):
    assertion_results: list[_Assertion] | None = None


class TrialResult(BaseModel, defer_build=True):
    case_id: str
    status: str
    configuration: str | None = None
    score: float | None = None
    error_cause: str | None = None
    prompt: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    grading: _Grading | None = None

    @property
    def graded(self) -> bool:
        return self.status in ("PASS", "FAIL")

    @property
    def cause(self) -> str | None:
        """Why it broke, if it did. skill-up names no cause."""
        return (self.error_cause or "unknown") if self.status == "ERROR" else None

    @property
    def checks(self) -> list[str]:
        return [each.text for each in (self.grading and self.grading.assertion_results) or ()]

    @property
    def tokens(self) -> int | None:
        """skill-up writes 0 for a count that it does not know."""
        return self.input_tokens + (self.output_tokens or 0) if self.input_tokens else None


class _Summary(BaseModel, defer_build=True):
    state: str = "finished"
    triggering: Triggering | None = None


class ResultFile(BaseModel, defer_build=True):
    skill_name: str = ""
    engine_name: str = ""
    model_name: str = ""
    summary: _Summary = _Summary.model_construct()
    case_results: list[TrialResult]

    @cached_property
    def cases(self) -> dict[str, list[TrialResult]]:
        """The trials with the skill."""
        found = defaultdict(list)
        for trial in self.case_results:
            if (trial.configuration or "with_skill") == "with_skill":
                found[trial.case_id].append(trial)
        return dict(found)

    @property
    def has_scores(self) -> bool:
        return all(trial.score is not None for trial in self.case_results if trial.graded)

    def graded(self, case_id: str) -> list[TrialResult]:
        return [trial for trial in self.cases.get(case_id, ()) if trial.graded]

    def scores(self, case_id: str, *, as_passes: bool) -> list[float]:
        trials = [trial for trial in self.graded(case_id) if trial.checks != [TRIGGER_CHECK]]
        return [float(trial.status == "PASS") if as_passes else trial.score or 0.0 for trial in trials]

    def mean_tokens(self, case_id: str) -> float | None:
        counts = [trial.tokens for trial in self.graded(case_id)]
        return fmean(count or 0 for count in counts) if counts and None not in counts else None


def read_result(path: Path) -> ResultFile:
    file = path / "result.json" if path.is_dir() else path
    try:
        return ResultFile.model_validate_json(read_text(file))
    except FileNotFoundError as error:
        raise SkilltrialError(f"There is no {file}. Name a run's result.json, or its iteration folder.") from error
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise SkilltrialError(f"{file} is not a run's result ({where}: {first['msg']}). Name a result.json.") from error
