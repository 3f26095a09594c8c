"""Compares runs by their result.json, whether skilltrial or skill-up wrote it, and decides the gates for CI."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Literal, get_args

from pydantic import BaseModel, ValidationError

from evalcore import stats
from evalcore.advice import Message
from evalcore.errors import SkilltrialError
from evalcore.records.base import Record
from evalcore.records.grade import TRIGGER_CHECK
from evalcore.records.obstacle import ObstacleCause, in_order
from evalcore.records.summary import AgentRuns, Lift, Spent, Triggering
from evalcore.records.untrusted import AgentName, Quoting, reported_name
from evalcore.runs.conclusion import decided_by_obstacles, decided_by_time_limit, difference_in_words, loads_in_words
from evalcore.runs.settling import compared_scores, how_to_settle, with_reading
from evalcore.store.checksum import ChecksumMismatch, read_checked
from evalcore.store.results import Results, too_many_lost
from evalcore.store.runs import RunFolder
from evalcore.text import decode
from evalcore.wording import listing, printable

Change = Literal["regressed", "unverified", "fixed", "changed", "added", "removed", "unchanged"]
_IN_FIRST = "in the first run"
_RESULT_FILES = ("result.json", "report.json")


class ComparedRun(Record, frozen=True):
    """The counts are of trials with the skill."""

    label: str
    path: str
    skill: str
    engine: str
    model: AgentName
    passed: int
    failed: int
    errors: int


class CaseCell(Record, frozen=True):
    """`status` is PASS if every graded trial passed, and ERROR or SKIP if none was graded."""

    status: str
    passed: int
    graded: int


class CaseRow(Record, frozen=True):
    """One cell for each run, None where it lacks the case."""

    case_id: str
    cells: tuple[CaseCell | None, ...]
    trigger_only: bool = False


class Contrast(Record, frozen=True):
    """One later run against the first. `difference` is of scores, and `cases` has the ids by kind of change.

    `headline` is the start of the `conclusion`, which gives the answer.
    """

    candidate: str
    conclusion: str
    difference: Lift | None
    token_increase_percent: float | None
    cases: dict[Change, tuple[str, ...]]
    warnings: tuple[Quoting, ...]
    headline: str = ""


class ComparisonGate(Record, frozen=True):
    name: Literal["regression", "tokens"]
    candidate: str
    passed: bool
    message: str


class Comparison(Record, frozen=True):
    """`baseline` is the first run's label. `passed` is false if any gate failed."""

    baseline: str
    runs: tuple[ComparedRun, ...]
    case_matrix: tuple[CaseRow, ...]
    comparisons: tuple[Contrast, ...]
    gates: tuple[ComparisonGate, ...]
    passed: bool
    page: str | None = None
    warnings: tuple[Quoting, ...] = ()


class _Assertion(BaseModel, defer_build=True):
    text: str


class _Grading(BaseModel, defer_build=True):
    assertion_results: list[_Assertion] | None = None


class _Obstacle(BaseModel, defer_build=True):
    cause: ObstacleCause


class TrialResult(BaseModel, defer_build=True):
    case_id: str
    status: str
    configuration: str | None = None
    score: float | None = None
    timed_out: bool = False
    obstacle: _Obstacle | None = None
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
    spent: Spent | None = None
    agent_runs: AgentRuns | None = None


class ResultFile(BaseModel, defer_build=True):
    """What a comparison needs of a result.json."""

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
        return [score or 0.0 for score in self.timed_scores(case_id, as_passes=as_passes)]

    def timed_scores(self, case_id: str, *, as_passes: bool) -> list[float | None]:
        """None stands for the 0 of a trial that ran out of time."""
        trials = [trial for trial in self.graded(case_id) if trial.checks != [TRIGGER_CHECK]]
        scores = [float(trial.status == "PASS") if as_passes else trial.score or 0.0 for trial in trials]
        return [None if trial.timed_out and not score else score for trial, score in zip(trials, scores, strict=True)]

    def obstructed_scores(self, case_id: str, *, as_passes: bool) -> list[tuple[float, ObstacleCause | None]]:
        trials = [trial for trial in self.graded(case_id) if trial.checks != [TRIGGER_CHECK]]
        causes = [trial.obstacle.cause if trial.obstacle else None for trial in trials]
        return list(zip(self.scores(case_id, as_passes=as_passes), causes, strict=True))

    def mean_tokens(self, case_id: str) -> float | None:
        counts = [trial.tokens for trial in self.graded(case_id)]
        return fmean(count or 0 for count in counts) if counts and None not in counts else None


def read_result(path: Path) -> ResultFile:
    file = path / "result.json" if path.is_dir() else path
    try:
        return ResultFile.model_validate_json(decode(read_checked(file)))
    except FileNotFoundError as error:
        raise SkilltrialError(f"There is no {file}. Name a run's result.json, or its iteration folder.") from error
    except ChecksumMismatch as error:
        raise SkilltrialError(
            f"{file} is damaged, or was edited. Restore it, or have skilltrial report write the run's report.json, "
            "and compare that."
        ) from error
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise SkilltrialError(f"{file} is not a run's result ({where}: {first['msg']}). Name a result.json.") from error


def compare_runs(
    files: Sequence[Path],
    own_labels: Sequence[str | None],
    *,
    fail_on_regression: bool,
    max_token_increase_percent: float | None,
) -> Comparison:
    """The first run is the baseline. A run that has none among `own_labels` is named after its file."""
    results = [read_result(file) for file in files]
    given = [*own_labels, *[None] * len(files)]
    labels = [label or usual for label, usual in zip(given, _usual_labels(files), strict=False)]
    contrasts = [_contrast(results[0], result, label) for result, label in zip(results[1:], labels[1:], strict=True)]
    gates = [
        gate
        for each, result in zip(contrasts, results[1:], strict=True)
        for gate in _gates(each, result, fail_on_regression, max_token_increase_percent)
    ]
    case_ids = dict.fromkeys(case_id for result in results for case_id in result.cases)
    return Comparison(
        baseline=labels[0],
        runs=tuple(map(_compared_run, labels, files, results)),
        case_matrix=tuple(
            CaseRow(
                case_id=key,
                cells=tuple(_case_cell(run, key) for run in results),
                trigger_only=_is_trigger_only(key, results),
            )
            for key in case_ids
        ),
        comparisons=tuple(contrasts),
        gates=tuple(gates),
        passed=all(gate.passed for gate in gates),
    )


def stored_results(path: Path) -> Results | None:
    """The trials behind a compared path, or None where there is only a result file."""
    folder = path.parent if path.name in _RESULT_FILES else path
    return Results.of(RunFolder.open(folder.resolve())) if (folder / "run.json").is_file() else None


def _usual_labels(files: Sequence[Path]) -> list[str]:
    names = [printable(file.parent.name if file.name in _RESULT_FILES else file.name) for file in files]
    return [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]


def _compared_run(label: str, file: Path, result: ResultFile) -> ComparedRun:
    statuses = Counter(trial.status for trials in result.cases.values() for trial in trials)
    return ComparedRun(
        label=label,
        path=printable(str(file)),
        skill=result.skill_name,
        engine=result.engine_name,
        model=result.model_name,
        passed=statuses["PASS"],
        failed=statuses["FAIL"],
        errors=statuses["ERROR"],
    )


def _is_trigger_only(case_id: str, runs: Sequence[ResultFile]) -> bool:
    trials = [trial for run in runs for trial in run.graded(case_id)]
    return bool(trials) and all(trial.checks == [TRIGGER_CHECK] for trial in trials)


def _case_cell(run: ResultFile, case_id: str) -> CaseCell | None:
    if case_id not in run.cases:
        return None
    graded = run.graded(case_id)
    passed = sum(trial.status == "PASS" for trial in graded)
    status = run.cases[case_id][0].status if not graded else "PASS" if passed == len(graded) else "FAIL"
    return CaseCell(status=status, passed=passed, graded=len(graded))


def _contrast(before: ResultFile, after: ResultFile, label: str) -> Contrast:
    """What changed between two runs, case by case and as a whole."""
    ids = list(dict.fromkeys([*before.cases, *after.cases]))
    changes = {case_id: _change(_case_cell(before, case_id), _case_cell(after, case_id)) for case_id in ids}
    shared = [case_id for case_id in ids if before.graded(case_id) and after.graded(case_id)]
    as_passes = not (before.has_scores and after.has_scores)
    found = stats.lift(*([run.scores(case_id, as_passes=as_passes) for case_id in shared] for run in (before, after)))
    lost = _lost(before, after, _IN_FIRST) or _lost(after, before, f"in {label}")
    old, new = ([run.timed_scores(case_id, as_passes=as_passes) for case_id in shared] for run in (before, after))
    rests = stats.rests_on_timeouts(old, new)
    met = [[run.obstructed_scores(case_id, as_passes=as_passes) for case_id in shared] for run in (before, after)]
    obstacles = in_order(stats.rests_on_obstacles(met[0], met[1]))
    difference = (
        Lift(**vars(found), rests_on_timeouts=rests, rests_on_obstacles=obstacles) if found and not lost else None
    )
    measure, sentences = "pass rate" if as_passes else "score", []
    if difference and obstacles:
        sentences.append(
            decided_by_obstacles(f"change in {measure}", difference, {_IN_FIRST: met[0], f"in {label}": met[1]})
        )
    elif difference and rests:
        sentences.append(
            decided_by_time_limit(f"change in {measure}", difference, {_IN_FIRST: old, f"in {label}": new})
        )
    elif difference:
        scores = [[run.scores(case_id, as_passes=as_passes) for case_id in shared] for run in (before, after)]
        trials = len(before.cases) + len(after.cases)
        difference = with_reading(difference, scores[0], scores[1], trials, _cost_of_a_trial(before, after))
        sentences.append(_conclude(difference, label, measure, *compared_scores(*scores)))
        sentences.append(difference_in_words("difference", difference))
        sentences += how_to_settle(difference, "Running both again without a baseline and")
    if found and lost:
        sentences.append(f"{label} is not compared, because {lost}, which is over a fifth. The rest could mislead.")
    sentences += _triggering(before, after)
    sentences = sentences or [_nothing_to_compare(before, after, label)]
    return Contrast(
        candidate=label,
        headline=sentences[0],
        conclusion=" ".join(sentences),
        difference=difference,
        token_increase_percent=_token_increase(before, after, shared),
        cases={kind: tuple(case_id for case_id in ids if changes[case_id] == kind) for kind in get_args(Change)},
        warnings=tuple(_warnings(before, after, shared)),
    )


def _lost(run: ResultFile, other: ResultFile, where: str) -> str | None:
    """Of the cases that both runs have. One that is only about triggering is no part of a score."""
    both = [case_id for case_id in run.cases if case_id in other.cases]
    scored = [
        key for key in both if all(each.checks != [TRIGGER_CHECK] for each in run.graded(key) + other.graded(key))
    ]
    return too_many_lost([trial.cause for case_id in scored for trial in run.cases[case_id]], where)


def _change(before: CaseCell | None, after: CaseCell | None) -> Change:
    if before is None or after is None:
        return "added" if before is None else "removed"
    if before.status == "PASS" and after.status != "PASS":
        return "regressed" if after.status == "FAIL" else "unverified"
    if (before.status, after.status) == ("FAIL", "PASS"):
        return "fixed"
    same = before.status == after.status and before.passed * after.graded == after.passed * before.graded
    return "unchanged" if same else "changed"


def _triggering(before: ResultFile, after: ResultFile) -> Iterator[str]:
    """A rate that did not change is left out."""
    for key, wanted in (("recall", True), ("false_trigger_rate", False)):
        old, new = (getattr(run.summary.triggering, key, None) for run in (before, after))
        if old and new and old.value != new.value:
            yield (
                f"The skill loaded in {loads_in_words(new, wanted=wanted)}. Before, it was {old.loaded} of "
                f"{old.trials} ({old.value:.0%}, 95% interval {old.low:.0%} to {old.high:.0%})."
            )


def _nothing_to_compare(before: ResultFile, after: ResultFile, label: str) -> str:
    rates = ("recall", "false_trigger_rate")
    if any(all(getattr(run.summary.triggering, key, None) for run in (before, after)) for key in rates):
        return f"Triggering did not change in {label}."
    return f"No case has a score in both runs, so {label} cannot be measured."


def _conclude(difference: Lift, label: str, measure: str, before: float, after: float) -> str:
    verdict = {
        "higher": f"{label} is better",
        "lower": f"{label} is worse",
        "little_difference": f"{label} makes little difference on these cases",
        "too_few_trials": f"Too few trials to tell whether {label} is better or worse",
    }[stats.reading(difference.low, difference.high)]
    return f"{verdict}: its {measure} is {after:.2f}, against {before:.2f}."


def _cost_of_a_trial(*runs: ResultFile) -> float | None:
    """The mean of the runs' own figures, if each has one."""
    each = [
        run.summary.spent.cost_usd / run.summary.agent_runs.executed
        for run in runs
        if run.summary.spent
        and run.summary.spent.cost_usd
        and run.summary.agent_runs
        and run.summary.agent_runs.executed
    ]
    return sum(each) / len(each) if len(each) == len(runs) else None


def _token_increase(before: ResultFile, after: ResultFile, shared: list[str]) -> float | None:
    """Of one trial of each shared case, so that neither repeats nor new cases pass for growth.

    As in a run's own figure, cases that only test triggering count only if there are no others: they are ended early.
    """
    counted = [case_id for case_id in shared if not _is_trigger_only(case_id, (before, after))] or shared
    old, new = ([run.mean_tokens(case_id) for case_id in counted] for run in (before, after))
    if not shared or None in old or None in new:
        return None
    return 100 * (sum(filter(None, new)) / sum(filter(None, old)) - 1)


def _warnings(before: ResultFile, after: ResultFile, shared: list[str]) -> Iterator[str]:
    for name in ("skill_name", "engine_name", "model_name"):
        old, new = getattr(before, name), getattr(after, name)
        if old != new:
            old, new = (reported_name(each) if name == "model_name" else each for each in (old, new))
            yield Message(
                f"The {name.removesuffix('_name')} differs: ", old or "unknown", ", then ", new or "unknown", "."
            )
    among = [getattr(run.summary.triggering, "neighbours", None) for run in (before, after)]
    if None not in among and among[0] != among[1]:
        yield f"The number of other skills differs: {among[0]}, then {among[1]}. That alone can change triggering."
    if "stopped" in (before.summary.state, after.summary.state):
        yield "A run stopped early, and has only the trials that it finished."
    if before.has_scores == after.has_scores:
        pairs = {case_id: (before.graded(case_id)[0], after.graded(case_id)[0]) for case_id in shared}
        if edited := [key for key, (old, new) in pairs.items() if (old.prompt, old.checks) != (new.prompt, new.checks)]:
            yield f"The prompt or the checks differ in {listing(edited)}, so a change there may not be the skill's."


def _gates(
    found: Contrast, result: ResultFile, regressions: bool, most_growth: float | None
) -> Iterator[ComparisonGate]:
    """What is not known does not pass a gate."""
    if regressions:
        named = {"Regressed": found.cases["regressed"], "Passed before, and not graded now": found.cases["unverified"]}
        problems = [f"{label}: {listing(ids)}." for label, ids in named.items() if ids]
        if result.summary.state == "stopped":
            problems.append("The run stopped early.")
        if not any(found.cases[kind] for kind in found.cases if kind not in ("added", "removed")):
            problems.append("The runs have no case in common.")
        message = " ".join(problems) or "No case regressed."
        yield ComparisonGate(name="regression", candidate=found.candidate, passed=not problems, message=message)
    if most_growth is not None:
        growth = found.token_increase_percent
        told = "The tokens are unknown" if growth is None else f"Tokens changed by {growth:+z.1f}%"
        passed = growth is not None and growth <= most_growth + 1e-9
        message = f"{told}, and the limit is {most_growth:+g}%."
        yield ComparisonGate(name="tokens", candidate=found.candidate, passed=passed, message=message)
