"""`compare`: later runs against a first one, with gates for CI."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.records.comparison import CaseRow, ComparedRun, Comparison, Contrast, GateResult
from evalcore.reports.contrast import case_cell, contrast
from evalcore.reports.html.comparison import as_html
from evalcore.reports.result_reader import ResultFile, read_result
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder
from evalcore.suite.held_out import held_out_today
from evalcore.wording import listing, printable

_OWN_FILES = ("result.json", "report.json")


def compare(
    paths: Sequence[str | Path],
    *,
    baseline_label: str | None = None,
    candidate_labels: Sequence[str] = (),
    fail_on_regression: bool = False,
    max_token_increase_percent: float | None = None,
) -> Comparison:
    """Each path is a result.json or a run's folder."""
    if len(paths) < 2:
        raise SkilltrialError("Name at least two runs: the baseline first, then those to compare with it.")
    if len(candidate_labels) >= len(paths):
        raise SkilltrialError("There are more candidate labels than candidates. Give at most one for each.")
    files = [Path(path).expanduser().absolute() for path in paths]
    results = [read_result(file) for file in files]
    given = [baseline_label, *candidate_labels, *[None] * len(files)]
    labels = [label or usual for label, usual in zip(given, _usual_labels(files), strict=False)]
    contrasts = [contrast(results[0], result, label) for result, label in zip(results[1:], labels[1:], strict=True)]
    gates = [
        gate
        for each, result in zip(contrasts, results[1:], strict=True)
        for gate in _gates(each, result, fail_on_regression, max_token_increase_percent)
    ]
    case_ids = dict.fromkeys(case_id for result in results for case_id in result.cases)
    return Comparison(
        baseline=labels[0],
        runs=tuple(map(_run, labels, files, results)),
        case_matrix=tuple(
            CaseRow(case_id=key, cells=tuple(case_cell(run, key) for run in results)) for key in case_ids
        ),
        comparisons=tuple(contrasts),
        gates=tuple(gates),
        passed=all(gate.passed for gate in gates),
    )


def comparison_page(comparison: Comparison, paths: Sequence[str | Path]) -> str:
    """`paths` are those that were compared. A case that any of the runs holds out shows only its figures."""
    stored = [_stored(Path(path).expanduser().absolute()) for path in paths]
    held_out = {case_id for results in stored if results for case_id in held_out_today(results.run)}
    return as_html(comparison, stored, held_out)


def _stored(path: Path) -> Results | None:
    folder = path.parent if path.name in _OWN_FILES else path
    if not (folder / "run.json").is_file():
        return None
    run = RunFolder.open(folder.resolve())
    return Results.of(run)


def _usual_labels(files: list[Path]) -> list[str]:
    names = [printable(file.parent.name if file.name in _OWN_FILES else file.name) for file in files]
    return [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]


def _run(label: str, file: Path, result: ResultFile) -> ComparedRun:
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


def _gates(found: Contrast, result: ResultFile, regressions: bool, most_growth: float | None) -> Iterator[GateResult]:
    """What is not known does not pass a gate."""
    if regressions:
        named = {"Regressed": found.cases["regressed"], "Passed before, and not graded now": found.cases["unverified"]}
        problems = [f"{label}: {listing(ids)}." for label, ids in named.items() if ids]
        if result.summary.state == "stopped":
            problems.append("The run stopped early.")
        if not any(found.cases[kind] for kind in found.cases if kind not in ("added", "removed")):
            problems.append("The runs have no case in common.")
        message = " ".join(problems) or "No case regressed."
        yield GateResult(name="regression", candidate=found.candidate, passed=not problems, message=message)
    if most_growth is not None:
        growth = found.token_increase_percent
        told = "The tokens are unknown" if growth is None else f"Tokens changed by {growth:+.1f}%"
        passed = growth is not None and growth <= most_growth + 1e-9
        message = f"{told}, and the limit is {most_growth:+g}%."
        yield GateResult(name="tokens", candidate=found.candidate, passed=passed, message=message)
