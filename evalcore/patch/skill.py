"""A patch to a skill: linted on a copy, tried by the gate, and applied only as `keep` allows."""

from evalcore.advice import Argument, Either, Message
from evalcore.patch import gate_wording
from evalcore.patch.candidate import Proposed, copied_prompts, new_findings
from evalcore.patch.gate_run import GateRun
from evalcore.patch.removed_text import about_removal, removed_from
from evalcore.patch.rule import Rule
from evalcore.records.finding import findings_error
from evalcore.records.patch import EditRecord, PatchResult, SizeChange, Verdict, fell_on_mean_alone
from evalcore.records.run import Stop
from evalcore.records.summary import AgentRuns, Estimate
from evalcore.skill.sections import estimate_tokens
from evalcore.skill.source import read_start
from evalcore.suite.reader import read_suite
from evalcore.text import decode_as_displayed
from evalcore.wording import count, listing

_NOTHING_DONE = "Nothing was spent or changed. "


def patch_skill(proposed: Proposed) -> PatchResult:
    result = PatchResult(state="finished", kind="skill", files=proposed.patch.paths, warnings=_warnings(proposed))
    places = removed_from(proposed.patch)
    result = _decide(proposed, result.replace(size=_size(proposed), removed_from=places))
    return result.replace(explanation=Message(result.explanation, " ", about_removal(places))) if places else result


def _decide(proposed: Proposed, result: PatchResult) -> PatchResult:
    keep = proposed.request.keep
    if keep == "always":
        tried = proposed.history.last_try(proposed.patch.changes)
        earlier = f" When it was tried as {tried.id}, {tried.finding}." if tried else ""
        untested = "The edit is not tested again" if tried else "The edit is not tested"
        return _without_runs(
            proposed,
            result,
            "unverified",
            Message(untested, ", because of ", Argument("keep", "always"), f".{earlier}"),
            True,
        )
    trying = GateRun(proposed)
    result = result.replace(warnings=(*result.warnings, *trying.warnings))
    if trying.unseen:
        why = Message("No run could show a difference. ", trying.unseen)
        return _without_runs(proposed, result, "unverified", why, keep == "unless_worse")
    if decided := _decided(proposed, trying.basis):
        assert decided.verdict
        result = result.replace(
            fixed=decided.fixed,
            broken=decided.broken,
            time_limited=decided.time_limited,
            obstructed=decided.obstructed,
            run_id=decided.run_id,
            cases=decided.cases,
        )
        stands = f"The same edit was tried as {decided.id} on the same skill and cases, and {decided.finding}."
        explanation: str = " ".join(
            [
                stands,
                *gate_wording.about_timeouts(decided.time_limited),
                *gate_wording.about_obstacles(decided.obstructed),
            ]
        )
        kept = gate_wording.keeps(keep, decided.verdict)
        return _without_runs(proposed, result, decided.verdict, explanation, kept, tried_as=decided.id)
    rule = trying.rule()
    if rule.first_step.runs > rule.budget and not proposed.request.dry_run:
        needed = count(rule.first_step.runs, "agent run")
        explanation = Message(
            f"Trying the edit takes at least {needed}, and ", Argument("max_runs"), f" is {rule.budget}."
        )
        return _without_runs(proposed, result, "unfinished", explanation, False)
    estimate, cost = trying.estimate(rule)
    if proposed.request.dry_run:
        reused = AgentRuns(executed=0, reused=trying.reused)
        return _planned(result, estimate, cost, fits=not any(trying.low_limits(estimate))).replace(agent_runs=reused)
    proposed.progress.note(cost)
    return _tried(proposed, trying, rule, result)


def _size(proposed: Proposed) -> SizeChange | None:
    files = [folder / "SKILL.md" for folder in (proposed.root, proposed.copy)]
    if not all(file.is_file() for file in files):
        return None
    before, after = (estimate_tokens(decode_as_displayed(read_start(file))) for file in files)
    return SizeChange(before=before, after=after)


def _warnings(proposed: Proposed) -> tuple[str, ...]:
    copies = [(proposed.root, proposed.copy), *proposed.neighbour_copies.items()]
    findings = [finding for folder, copy in copies for finding in new_findings(folder, copy)]
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise findings_error(
            "The patch was not tried, because no agent would load the skill. Fix it and try again", errors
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
    # An edit that missed its targets was never checked for what it breaks elsewhere.
    conclusive = [edit for edit in tried if edit.verdict not in ("unfinished", "unverified") and not edit.not_run]
    if keep == "if_no_worse":
        # The other rules look too little to clear an edit. Harm that they showed is shown all the same.
        return next((edit for edit in reversed(conclusive) if edit.keep == keep or edit.broken), None)
    if conclusive and (keep == "unless_worse" or conclusive[-1].verdict == "better"):
        return conclusive[-1]
    return None


def _planned(result: PatchResult, estimate: Estimate, explanation: str, *, fits: bool = True) -> PatchResult:
    next_step = Message(
        _NOTHING_DONE,
        "" if fits else "Raise the limit or try less first, since an edit whose test is cut off is not kept. ",
        "To go ahead, ",
        Either("run this again", "call apply_patch"),
        " without ",
        Argument("dry_run"),
        ".",
    )
    return result.replace(state="planned", estimate=estimate, explanation=explanation, next_step=next_step)


def _without_runs(
    proposed: Proposed, result: PatchResult, verdict: Verdict, explanation: str, kept: bool, tried_as: str | None = None
) -> PatchResult:
    def advise(edit_id: str) -> Message:
        return gate_wording.advise(
            verdict,
            edit_id,
            result.run_id,
            obstacle="limit" if verdict == "unfinished" else None,
            keep=proposed.request.keep,
            on_mean_alone=fell_on_mean_alone(verdict, result.broken),
        )

    if proposed.request.dry_run:
        outcome = f"It would {'' if kept else 'not '}be applied, and takes no agent run."
        planned = _planned(result, Estimate(expected_runs=0, largest_runs=0), Message(explanation, " ", outcome))
        if kept:
            return planned
        untested = Message("To apply it without a test, use ", Argument("keep", "always"), ".")
        return planned.replace(next_step=Message(_NOTHING_DONE, advise(tried_as) if tried_as else untested))
    edit = proposed.record(
        "skill",
        verdict=verdict,
        fixed=result.fixed,
        broken=result.broken,
        time_limited=result.time_limited,
        obstructed=result.obstructed,
    )
    result = result.replace(verdict=verdict, edit_id=edit.id, explanation=explanation)
    if kept:
        next_step = gate_wording.confirm(proposed.request.among, passed_test=verdict != "unverified")
        return proposed.apply(edit, result.replace(next_step=next_step))
    return result.replace(next_step=advise(edit.id))


def _tried(proposed: Proposed, trying: GateRun, rule: Rule, result: PatchResult) -> PatchResult:
    keep = proposed.request.keep
    edit, (results, summary, stop, _) = trying.execute(rule)
    fixed, broken = tuple(rule.fixed), tuple(rule.broken)
    time_limited, cases = tuple(rule.time_limited), trying.tried_cases(results)
    verdict, agent_runs = rule.verdict, summary.agent_runs.executed
    errors = [record.broken for record in results.stored if record.broken]
    outage = any(error.transient for error in errors)
    # Without a bet, none of the chance of a false "better" was used, so the next edit need not be held to more.
    lost = (outage or summary.stop_cause == "limit") and not rule.has_bet and verdict in ("unfinished", "unverified")
    edit = proposed.history.save(
        edit.replace(
            verdict=verdict,
            fixed=fixed,
            broken=broken,
            time_limited=time_limited,
            obstructed=rule.obstructed,
            agent_runs=agent_runs,
            lost=lost,
            cases=cases,
            not_run=tuple(rule.not_run),
        )
    )
    # A fatal error is the reason for the stop, and is not said twice.
    first_error = errors[0].message if errors and not errors[0].fatal else None
    result = result.replace(
        state=summary.state,
        reason=summary.reason,
        stop_cause=summary.stop_cause,
        verdict=verdict,
        fixed=fixed,
        broken=broken,
        time_limited=time_limited,
        obstructed=rule.obstructed,
        edit_id=edit.id,
        run_id=edit.run_id,
        agent_runs=AgentRuns(executed=agent_runs, reused=trying.reused),
        judge_runs=summary.spent.judge_runs,
        cases=cases,
        spent=summary.spent,
        explanation=gate_wording.explain(rule, agent_runs, len(errors), first_error),
    )
    if on_mean_alone := fell_on_mean_alone(verdict, broken):
        failures = gate_wording.about_failed_trials(str(edit.run_id), *trying.failures_where_lower(results, cases))
        result = result.replace(explanation=Message.joined(" ", [result.explanation, *failures]))
    changes = trying.changes_since()
    if not gate_wording.keeps(keep, verdict):
        next_step = gate_wording.advise(
            verdict,
            edit.id,
            edit.run_id,
            obstacle="outage" if outage else _obstacle(rule, stop),
            can_improve=trying.can_improve,
            vetoed=trying.all_held_out(broken),
            guarded=not rule.not_run,
            keep=keep,
            is_cut=bool(result.removed_from),
            on_mean_alone=on_mean_alone,
        )
        outdated = [Message("This verdict may be out of date. ", change) for change in changes]
        return result.replace(next_step=next_step, warnings=(*result.warnings, *outdated))
    failing = [case.case_id for case in cases if case.after.passed < case.after.trials]
    next_step = gate_wording.confirm(proposed.request.among, failing)
    return proposed.apply(edit, result.replace(next_step=next_step), outdated_by=changes)


def _obstacle(rule: Rule, stop: Stop | None) -> gate_wording.Obstacle | None:
    if stop:
        return "spending" if stop.cause == "limit" else "stop"
    return "limit" if rule.is_capped else None
