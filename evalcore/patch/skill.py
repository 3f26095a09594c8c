"""A patch to a skill: linted on a copy, tried by the gate, and applied only as `keep` allows."""

from evalcore.patch import gate_wording
from evalcore.patch.candidate import copied_prompts, new_findings
from evalcore.patch.gate import Gate
from evalcore.patch.gate_run import Contest
from evalcore.patch.proposed import Proposed
from evalcore.records.finding import findings_error
from evalcore.records.history import EditRecord
from evalcore.records.patch import PatchResult, Verdict
from evalcore.records.summary import AgentRuns, Estimate
from evalcore.suite.reader import read_suite
from evalcore.trial.rate_limiter import GO_ON_LATER
from evalcore.wording import count, listing


def patch_skill(proposed: Proposed) -> PatchResult:
    result = PatchResult(state="finished", kind="skill", files=proposed.patch.paths, warnings=_warnings(proposed))
    keep = proposed.request.keep
    if keep == "always":
        tried = [edit for edit in proposed.history.edits() if edit.files == proposed.patch.changes and edit.run_id]
        earlier = f" As {tried[-1].id}, its verdict was {tried[-1].verdict or 'unfinished'}." if tried else ""
        return _without_runs(
            proposed, result, "unverified", f'The edit is not tried with keep "always".{earlier}', True
        )
    contest = Contest(proposed)
    result = result.replace(warnings=(*result.warnings, *contest.warnings))
    if contest.unseen:
        explanation = f"No run could show a difference. {contest.unseen}"
        return _without_runs(proposed, result, "unverified", explanation, keep == "unless_worse")
    if decided := _decided(proposed, contest.basis):
        assert decided.verdict
        result = result.replace(fixed=decided.fixed, broken=decided.broken, run_id=decided.run_id)
        explanation = f"The same edit was tried as {decided.id}, on the same skill and cases, and that verdict stands."
        return _without_runs(proposed, result, decided.verdict, explanation, gate_wording.keeps(keep, decided.verdict))
    gate = contest.gate()
    if gate.screen.runs > gate.budget:
        explanation = f"A first look takes {count(gate.screen.runs, 'agent run')}, and max_runs is {gate.budget}."
        return _without_runs(proposed, result, "unfinished", explanation, False)
    estimate, cost = contest.estimate(gate)
    if proposed.request.dry_run:
        reused = AgentRuns(executed=0, reused=contest.reused)
        return _planned(result, estimate, cost).replace(agent_runs=reused)
    proposed.progress.note(cost)
    return _tried(proposed, contest, gate, result)


def _warnings(proposed: Proposed) -> tuple[str, ...]:
    findings = new_findings(proposed.root, proposed.copy)
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise findings_error(
            "The patch was not tried, because no agent would load the skill. Mend it and patch again", errors
        )
    warnings = list(map(str, findings))
    suite = read_suite(proposed.location, check_files=False).suite if proposed.location.entry else None
    if suite and (copied := copied_prompts(proposed.patch, suite)):
        warnings.append(
            f"The edit copies the prompt of {listing(copied)} into the skill. That can pass the case and help no user: "
            "state the general rule."
        )
    return tuple(warnings)


def _decided(proposed: Proposed, basis: str) -> EditRecord | None:
    """An earlier verdict that settles this request. Only a gain is worth asking about twice."""
    keep = proposed.request.keep
    tried = [edit for edit in proposed.history.edits() if edit.basis == basis and edit.verdict]
    conclusive = [edit for edit in tried if edit.verdict not in ("unfinished", "unverified")]
    if conclusive and (keep == "unless_worse" or conclusive[-1].verdict == "better"):
        return conclusive[-1]
    return None


def _planned(result: PatchResult, estimate: Estimate, explanation: str) -> PatchResult:
    next_step = "Nothing was spent or changed. To go ahead, call apply_patch without dry_run."
    return result.replace(state="planned", estimate=estimate, explanation=explanation, next_step=next_step)


def _without_runs(
    proposed: Proposed, result: PatchResult, verdict: Verdict, explanation: str, kept: bool
) -> PatchResult:
    if proposed.request.dry_run:
        outcome = f"It would {'' if kept else 'not '}be applied, and takes no agent run."
        return _planned(result, Estimate(expected_runs=0, largest_runs=0), f"{explanation} {outcome}")
    edit = proposed.record("skill", verdict=verdict, fixed=result.fixed, broken=result.broken)
    result = result.replace(verdict=verdict, edit_id=edit.id, explanation=explanation)
    if kept:
        return proposed.apply(edit, result.replace(next_step=gate_wording.CONFIRM))
    next_step = gate_wording.advise(
        verdict, edit.id, result.run_id, obstacle="limit" if verdict == "unfinished" else None
    )
    return result.replace(next_step=next_step)


def _tried(proposed: Proposed, contest: Contest, gate: Gate, result: PatchResult) -> PatchResult:
    keep = proposed.request.keep
    edit, schedule = contest.run(gate)
    fixed, broken = gate_wording.sides(gate)
    verdict = gate.verdict
    facts: dict[str, object] = {"verdict": verdict, "fixed": fixed, "broken": broken}
    outage = any(record.broken and record.broken.transient for record in schedule.records.values())
    # Without a bet, none of the chance of a false "better" was used, so the next edit need not be held to more.
    lost = outage and not gate.bets and verdict in ("unfinished", "unverified")
    edit = proposed.history.save(edit.replace(**facts, agent_runs=schedule.agents_started, lost=lost))
    errors = [contest.shown_error(record) for record in schedule.records.values() if record.broken]
    facts |= {
        "state": "stopped" if schedule.reason else "finished",
        "reason": schedule.reason and schedule.reason.removesuffix(GO_ON_LATER),
        "edit_id": edit.id,
        "run_id": edit.run_id,
        "agent_runs": AgentRuns(executed=schedule.agents_started, reused=contest.reused),
        "judge_runs": sum(len(record.judge_usage) for record in schedule.records.values()),
        "explanation": gate_wording.explain(gate, keep, errors, schedule.agents_started, schedule.reason),
    }
    result = result.replace(**facts)
    if not gate_wording.keeps(keep, verdict):
        next_step = gate_wording.advise(
            verdict,
            edit.id,
            edit.run_id,
            obstacle="outage" if outage else "stop" if schedule.reason else "limit" if gate.is_capped else None,
            can_improve=contest.can_improve,
            vetoed=contest.all_held_out(broken),
        )
        return result.replace(next_step=next_step)
    moved = ["Other files of the skill changed while the edit was tried."] if contest.skill_has_changed() else []
    result = proposed.apply(edit, result.replace(next_step=gate_wording.CONFIRM))
    return result.replace(warnings=(*result.warnings, *moved)) if result.applied else result
