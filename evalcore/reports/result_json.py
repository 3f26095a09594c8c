"""result.json: skill-up's document, with one entry for each trial, and the summary beside them."""

from typing import Any

from evalcore.records.grade import TrialRecord
from evalcore.records.run import CaseRecord
from evalcore.records.summary import Summary
from evalcore.runs.caveats import always_passed
from evalcore.store.outputs import assertion_summary, assertions, evaluation
from evalcore.store.results import Results


def document(results: Results, summary: Summary) -> dict[str, Any]:
    run, engine = results.run, results.run.engine
    cases = {case.id: case for case in run.cases}
    tokens = [record.evidence.usage.tokens for record in results.trials if record.evidence.workspace]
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
        "summary": summary.model_dump(mode="json"),
        "always_passed": [{"case_id": case_id, "check": name} for case_id, name in always_passed(results)],
        "case_results": [_entry(record, cases[record.trial.case_id]) for record in results.trials],
    }


def _entry(record: TrialRecord, case: CaseRecord) -> dict[str, Any]:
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
    optional = {
        "error": record.broken and record.broken.message,
        "error_cause": record.broken and record.broken.cause,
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
