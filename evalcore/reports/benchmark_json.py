"""benchmark.json, as skill-up and skill-creator's viewer read it. A broken trial has no pass rate, not one of 0."""

from statistics import fmean, pstdev
from typing import Any

from evalcore.checks.grading import checks_of
from evalcore.records.grade import TrialRecord
from evalcore.records.summary import Summary
from evalcore.store.outputs import assertion_summary, assertions
from evalcore.store.results import Results

_DECIMALS = {"pass_rate": 2, "time_seconds": 1, "tokens": 1}


def document(results: Results, summary: Summary) -> dict[str, Any]:
    run = results.run
    labels = {case.id: (number, case.title or case.id) for number, case in enumerate(run.cases, 1)}
    runs = {arm: [_run(each, *labels[each.trial.case_id]) for each in results.visible.of_arm(arm)] for arm in run.arms}
    arms: dict[str, Any] = {"with_skill": None, "without_skill": None}
    arms |= {arm: _arm(entries) for arm, entries in runs.items()}
    return {
        "metadata": {
            "skill_name": run.skill_name,
            "skill_path": run.skill_path,
            "timestamp": run.started_at.isoformat(),
            "evals_run": [number for number, _ in labels.values()],
            "runs_per_configuration": run.repeats,
        },
        "runs": [entry for entries in runs.values() for entry in entries],
        "run_summary": arms | {"delta": _delta(runs["with_skill"], runs["without_skill"]) if summary.lift else None},
        "lift": summary.lift and summary.lift.model_dump(),
        "notes": [summary.conclusion, *summary.warnings],
    }


def case_metadata(results: Results) -> dict[str, dict[str, Any]]:
    """Each case's eval_metadata.json, by id."""
    return {
        case.id: {
            "eval_id": number,
            "eval_name": case.title or case.id,
            "prompt": case.prompt,
            "assertions": [check.name for check in checks_of(case)],
        }
        for number, case in enumerate(results.run.cases, 1)
    }


def _run(record: TrialRecord, number: int, name: str) -> dict[str, Any]:
    grade = record.grade if record.score is not None else None
    counts = assertion_summary(grade) if grade else {"pass_rate": None, "passed": 0, "failed": 0, "total": 0}
    used = {"time_seconds": record.evidence.seconds, "tokens": record.evidence.usage.tokens}
    return {
        "eval_id": number,
        "eval_name": name,
        "configuration": record.trial.arm,
        "run_number": record.trial.repeat,
        "result": counts | used | {"errors": int(record.broken is not None)},
        "expectations": assertions(grade) if grade else None,
    }


def _arm(runs: list[dict[str, Any]]) -> dict[str, Any]:
    sound = [run["result"] for run in runs if not run["result"]["errors"]]
    return {key: _spread([result[key] for result in sound if result[key] is not None]) for key in _DECIMALS}


def _spread(values: list[float]) -> dict[str, float] | None:
    return {"mean": fmean(values), "stddev": pstdev(values), "min": min(values), "max": max(values)} if values else None


def _delta(*arms: list[dict[str, Any]]) -> dict[str, str | None]:
    """Over the cases that were graded in both arms, as the lift is."""
    shared = set.intersection(*({run["eval_id"] for run in runs if run["expectations"]} for runs in arms))
    tested, control = (_arm([run for run in runs if run["eval_id"] in shared]) for runs in arms)
    return {
        key: f"{tested[key]['mean'] - control[key]['mean']:+.{decimals}f}" if tested[key] and control[key] else None
        for key, decimals in _DECIMALS.items()
    }
