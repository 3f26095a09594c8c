"""Writes a trial's evidence and grade as ordinary files, where skill-up puts them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evalcore.parsing import globs
from evalcore.records.grade import Grade, JudgeResult, TrialRecord
from evalcore.records.run import CaseRecord
from evalcore.store.atomic import write_atomically
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence


def write_outputs(folder: Path, evidence: StoredEvidence, grade: Grade | None, artifacts: Sequence[str]) -> None:
    record, outputs = evidence.record, folder / "outputs"
    if grade and grade.checks:
        write_json(folder / "grading.json", {"expectations": assertions(grade), "summary": assertion_summary(grade)})
    write_atomically(outputs / "response.md", record.final_message or (record.broken.message if record.broken else ""))
    copies = {
        "transcript.json": record.transcript,
        "observation.json": record.observation,
        "agent/run/stdout.jsonl": record.stdout,
        "agent/run/stderr.txt": record.stderr,
    }
    if artifacts:
        for path, node in evidence.files.items():
            if node.kind == "file" and ".git" not in path.split("/") and globs.matches(path, artifacts):
                copies[f"workspace/{_not_loadable(path)}"] = node.content
    _copy(copies, outputs, evidence.blobs)


def write_judges(folder: Path, record: TrialRecord, case: CaseRecord, blobs: Blobs) -> None:
    for judge in record.judges:
        _copy(judge.files, folder / _folder_of(judge), blobs)
    if members := evaluation(record, case):
        write_json(folder / "evaluation.json", members)


def evaluation(record: TrialRecord, case: CaseRecord) -> dict[str, Any] | None:
    """skill-up's account of a `judges` list, or None without one."""
    if not any(judge.id for judge in record.judges):
        return None
    configured = [check.kind for check in case.checks if check.stage == "expect"]
    failures = [
        {"rule": kind, "detail": result.evidence}
        for kind, result in zip(configured, record.grade.checks if record.grade else (), strict=False)
        if not result.passed
    ]
    gates = {"passed": not failures, "failures": failures, "configured_rules": configured}
    return {
        "version": 1,
        **({"gates": gates} if configured else {}),
        "judge_results": [_member(judge) for judge in record.judges],
        "aggregation": {"strategy": "all_required", "status": record.status},
    }


def _member(judge: JudgeResult) -> dict[str, Any]:
    result = {"status": judge.status, "assertion_results": assertions(judge), "summary": assertion_summary(judge)}
    optional = {
        "result": judge.checks and result,
        "error": judge.error,
        "skip_reason": judge.skip_reason,
        "artifacts_dir": judge.files and _folder_of(judge),
        "recovery": judge.recovery and {"recovered": True, "reason": judge.recovery},
        "judge_skills": [skill.model_dump(exclude_none=True) for skill in judge.skills],
    }
    always = {"id": judge.id, "type": judge.type, "status": judge.status, "duration_ms": round(judge.seconds * 1000)}
    return always | {key: value for key, value in optional.items() if value}


def _folder_of(judge: JudgeResult) -> str:
    return f"outputs/judge/{judge.id}" if judge.id else "outputs/judge"


def _copy(files: Mapping[str, str | None], folder: Path, blobs: Blobs) -> None:
    for path, digest in files.items():
        if digest:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            blobs.copy(digest, folder / path)


def write_json(path: Path, data: Any) -> None:
    write_atomically(path, json_text(data))


def json_text(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


def assertions(grade: Grade | JudgeResult) -> list[dict[str, Any]]:
    return [
        {"text": check.name, "passed": check.passed, "evidence": check.evidence}
        | ({"skipped": True} if check.skipped else {})
        | check.model_dump(include={"judged_by", "fraction"}, exclude_none=True)
        for check in grade.checks
    ]


def assertion_summary(grade: Grade | JudgeResult) -> dict[str, Any]:
    """skill-up's pass rate: every check counts alike, guards too. It is not the score."""
    passed, total = sum(check.passed for check in grade.checks), len(grade.checks)
    return {"passed": passed, "failed": total - passed, "total": total, "pass_rate": passed / total if total else 1.0}


def _not_loadable(path: str) -> str:
    # The store often lies where agents look for skills, and would offer them whatever a trial wrote.
    return f"{path}.txt" if path.rpartition("/")[2].lower() == "skill.md" else path
