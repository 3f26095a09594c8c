"""The JSON files of a run, as skill-up and skill-creator's viewer read them."""

from statistics import fmean, pstdev
from typing import Any

from evalcore.advice import Message
from evalcore.checks.grading import checks_of
from evalcore.records.grade import TrialRecord
from evalcore.records.run import CaseRecord
from evalcore.records.summary import Summary
from evalcore.records.untrusted import rounded
from evalcore.runs.conclusion import always_passed
from evalcore.store.outputs import assertion_summary, assertions, evaluation
from evalcore.store.results import CaseResults, Results, obstacle_behind

_DECIMALS = {"pass_rate": 2, "time_seconds": 1, "tokens": 1}


def result_document(results: CaseResults, summary: Summary) -> dict[str, Any]:
    """result.json has an entry for each trial, and the summary beside them."""
    run, engine = results.run, results.run.engine
    cases = {case.id: case for case in results.cases}
    tokens = [
        record.evidence.usage.tokens for record in (*results.trials, *results.confirming) if record.evidence.workspace
    ]
    total_tokens = _total(tokens)
    judge_tokens = _total([usage.tokens for record in results.stored for usage in record.judge_usage])
    observed = {"engine": engine.name, "provider": engine.provider, "model": summary.model, "version": engine.version}
    return {
        "skill_name": run.skill_name,
        "schema_version": "v1alpha1",
        "engine_name": engine.name,
        "model_name": "/".join(filter(None, (engine.provider, summary.model))) if summary.model else "",
        "start_time": run.started_at.isoformat(),
        "end_time": run.ended_at and run.ended_at.isoformat(),
        "total_tokens": total_tokens,
        "judge_tokens": judge_tokens,
        "overall_tokens": _total([total_tokens, judge_tokens]),
        "observed_configuration": _without_empty(observed),
        "summary": rounded(summary.model_dump(mode="json")),
        "always_passed": [{"case_id": case_id, "check": name} for case_id, name in always_passed(results)],
        "case_results": [_trial_result(record, cases[record.trial.case_id]) for record in results.trials],
    }


def _trial_result(record: TrialRecord, case: CaseRecord) -> dict[str, Any]:
    evidence, turns = record.evidence, int(record.evidence.workspace is not None)
    turns = sum(turn.status != "skipped" for turn in evidence.turns) or turns
    # skill-up's word for a case that was not graded.
    status = "SKIP" if record.status == "UNGRADED" else record.status
    grading = None
    if record.grade and record.grade.checks:
        grading = {
            "status": status,
            "turns_executed": turns,
            "turns_total": len(evidence.turns) or 1,
            "assertion_results": assertions(record.grade),
            "summary": assertion_summary(record.grade),
        }
    obstacle = obstacle_behind(record.grade, evidence, case)
    optional = {
        "error": record.broken and record.broken.message,
        "error_cause": record.broken and record.broken.cause,
        "declined": evidence.declined and evidence.declined.model_dump(),
        "obstacle": obstacle and obstacle.model_dump(exclude={"name"}),
        "observed_model": evidence.model,
        "reused_from": record.reused_from,
        "turn_results": [turn.model_dump(exclude_none=True) for turn in evidence.turns],
        "other_skills_loaded": list(evidence.other_skills_loaded),
    }
    return {
        "trial_id": record.trial.id,
        "case_id": case.id,
        "title": case.title,
        "configuration": record.trial.arm,
        "repeat": record.trial.repeat,
        "status": status,
        "score": record.score,
        "timed_out": evidence.timed_out,
        "skill_loaded": evidence.loaded,
        "skill_offered": evidence.offered,
        "duration_ms": None if evidence.seconds is None else round(evidence.seconds * 1000),
        "turns": turns,
        "input_tokens": evidence.usage.input_tokens,
        "output_tokens": evidence.usage.output_tokens,
        "cost_usd": evidence.usage.cost_usd,
        "prompt": case.prompt,
        "response": evidence.final_message,
        "grading": grading,
        **_without_empty(optional),
        **_judge_keys(record, case),
    }


def _judge_keys(record: TrialRecord, case: CaseRecord) -> dict[str, Any]:
    members = evaluation(record, case) or {}
    recovery = next((judge.recovery for judge in record.judges if judge.recovery), None)
    keys = _without_empty(
        {
            "judge_skills": [skill.model_dump(exclude_none=True) for judge in record.judges for skill in judge.skills],
            "judge_recovery": recovery and {"recovered": True, "reason": recovery},
            "gates": members.get("gates"),
            "judge_results": members.get("judge_results"),
        }
    )
    if record.judge_usage:
        keys["judge_duration_ms"] = round(sum(judge.seconds for judge in record.judges) * 1000)
        keys["judge_input_tokens"] = _total([usage.input_tokens for usage in record.judge_usage])
        keys["judge_output_tokens"] = _total([usage.output_tokens for usage in record.judge_usage])
    return keys


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(each or 0 for each in counts)


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def benchmark_document(results: Results, summary: Summary) -> dict[str, Any]:
    """In benchmark.json, a broken trial has no pass rate, rather than one of 0."""
    run = results.run
    labels = {case.id: (number, case.title or case.id) for number, case in enumerate(run.cases, 1)}
    runs = {
        arm: [_benchmark_run(each, *labels[each.trial.case_id]) for each in results.of_arm(arm)] for arm in run.arms
    }
    arms: dict[str, Any] = {"with_skill": None, "without_skill": None}
    arms |= {arm: _arm_statistics(entries) for arm, entries in runs.items()}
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
        **({"lift_over_previous": summary.lift_over_previous.model_dump()} if summary.lift_over_previous else {}),
        "notes": [Message(summary.conclusion), *summary.warnings],
    }


def _benchmark_run(record: TrialRecord, number: int, name: str) -> dict[str, Any]:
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


def _arm_statistics(runs: list[dict[str, Any]]) -> dict[str, Any]:
    sound = [run["result"] for run in runs if not run["result"]["errors"]]
    return {key: _spread([result[key] for result in sound if result[key] is not None]) for key in _DECIMALS}


def _spread(values: list[float]) -> dict[str, float] | None:
    return {"mean": fmean(values), "stddev": pstdev(values), "min": min(values), "max": max(values)} if values else None


def _delta(*arms: list[dict[str, Any]]) -> dict[str, str | None]:
    """Over the cases that were graded in both arms, as the lift is."""
    shared = set.intersection(*({run["eval_id"] for run in runs if run["expectations"]} for runs in arms))
    tested, control = (_arm_statistics([run for run in runs if run["eval_id"] in shared]) for runs in arms)
    return {
        key: f"{tested[key]['mean'] - control[key]['mean']:+.{decimals}f}" if tested[key] and control[key] else None
        for key, decimals in _DECIMALS.items()
    }


def case_metadata(results: CaseResults) -> dict[str, dict[str, Any]]:
    """Each case's eval_metadata.json, by id."""
    return {
        case.id: {
            "eval_id": number,
            "eval_name": case.title or case.id,
            "prompt": case.prompt,
            "assertions": [check.name for check in checks_of(case)],
        }
        for number, case in enumerate(results.cases, 1)
    }
