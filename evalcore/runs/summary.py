"""Sums a run up in figures: scores, lifts, triggering, errors and what was spent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from evalcore import stats
from evalcore.advice import FromAgent, Message
from evalcore.records.grade import TrialRecord
from evalcore.records.run import RunRecord
from evalcore.records.summary import (
    AgentRuns,
    ArmCounts,
    ArmSummary,
    CaseCounts,
    ErrorGroup,
    Holdout,
    Lift,
    Rate,
    Spent,
    Summary,
    Triggering,
)
from evalcore.records.trial import PREVIOUS, Arm
from evalcore.records.untrusted import reported_name
from evalcore.runs.conclusion import caveats, conclude
from evalcore.runs.previous.regressions import fixed_improved_and_broken, regression_check
from evalcore.runs.previous.tokens import token_change
from evalcore.runs.settling import is_complete, runs_per_repeat, with_reading
from evalcore.runs.trial_cost import TrialCost
from evalcore.store.evidence import StoredEvidence
from evalcore.store.results import CaseResults, Results
from evalcore.store.runs import Store
from evalcore.wording import count, printable


def summarise(results: Results) -> Summary:
    run = results.run
    own = [record for record in results.stored if not record.reused_from]
    unfinished = "The run is still going, or was killed." if run.state == "running" else None
    models = (record.evidence.model for record in results.overall.trials)
    regression = regression_check(results)
    fixed, improved, broken = fixed_improved_and_broken(results, regression)
    summary = Summary(
        state="stopped" if unfinished else run.state,
        reason=_reason(run) or unfinished,
        stop_cause=run.stop_cause or ("unfinished" if unfinished else None),
        run_id=results.folder.name if results.folder else None,
        dir=printable(str(results.folder)) if results.folder else None,
        skill=run.skill_name,
        engine=run.engine.name,
        model=run.engine.model or next(map(reported_name, filter(None, models)), None),
        conclusion="",
        agent_runs=AgentRuns(
            executed=sum(record.evidence.agent_runs for record in own) + run.stopped_agents,
            reused=len(results.stored) - len(own),
        ),
        arms=_arms(results),
        lift=_lift(results, "without_skill"),
        lift_over_sentence=_lift(results, "one_sentence"),
        errors=group_errors([*results.trials, *results.held_out.trials, *results.confirming]),
        spent=_spent(results),
        warnings=(*run.warnings, *caveats(results), *run.notices),
        holdout=_holdout(results.held_out),
        triggering=_triggering(results),
        environment=run.environment,
        observed=_observed(results),
        cases=_cases(results),
        previous=run.previous,
        lift_over_previous=_lift(results, PREVIOUS),
        fixed=fixed,
        improved=improved,
        broken=broken,
        token_change=token_change(results),
        regression=regression,
    )
    return summary.replace(conclusion=conclude(results, summary).text)


def _reason(run: RunRecord) -> str | None:
    """Any other stop may have a broken trial's message as its reason."""
    in_own_words = ("interrupted", "limit", "outage", "unsafe", "partial_source", "queued")
    if run.reason and run.stop_cause not in in_own_words:
        return Message(FromAgent(run.reason))
    return run.reason_for_any_reader


def _arms(results: CaseResults) -> dict[str, ArmSummary]:
    return {arm: _arm(results, arm) for arm in results.run.arms}


def _arm(results: CaseResults, arm: Arm) -> ArmSummary:
    records = results.of_arm(arm)
    statuses = Counter(record.status for record in records)
    sound = [record.evidence for record in records if record.grade]
    # Trigger-only trials are ended early, and the control arms have none.
    early = {case.id for case in results.cases if case.trigger_only}
    whole = [record.evidence for record in records if record.grade and record.trial.case_id not in early] or sound
    costs = [evidence.usage.cost_usd for evidence in whole]
    return ArmSummary(
        passed=statuses["PASS"],
        failed=statuses["FAIL"],
        errors=statuses["ERROR"],
        score=stats.mean_score(results.scores(arm)),
        ungraded=statuses["UNGRADED"],
        timeouts=sum(evidence.timed_out for evidence in sound),
        skill_loaded=sum(bool(evidence.loaded) for evidence in sound),
        obstacles=Counter(found.cause for found in map(results.obstacle, records) if found),
        loading_unknown=sum(evidence.loaded is None for evidence in sound),
        mean_tokens=stats.mean_of_known([evidence.usage.tokens for evidence in whole]),
        mean_seconds=stats.mean_of_known([evidence.seconds for evidence in whole]),
        mean_cost_usd=None if None in costs else stats.mean_of_known(costs),
    )


def _cases(results: CaseResults) -> tuple[CaseCounts, ...]:
    def counts(cell: Sequence[TrialRecord]) -> ArmCounts:
        statuses = Counter(record.status for record in cell)
        return ArmCounts(passed=statuses["PASS"], graded=statuses["PASS"] + statuses["FAIL"])

    return tuple(
        CaseCounts(case_id=case.id, arms=arms)
        for case in results.cases
        if (arms := {arm: counts(cell) for arm in results.run.arms if (cell := results.cell(case.id, arm))})
    )


def _lift(results: CaseResults, control: Arm) -> Lift | None:
    withheld = results.leak(control) or results.lost(control)
    difference = None if withheld else stats.lift(results.scores(control), results.scores("with_skill"))
    if not difference:
        return None
    rests = stats.rests_on_timeouts(results.timed_scores(control), results.timed_scores("with_skill"))
    lift = Lift(**vars(difference), rests_on_timeouts=rests, rests_on_obstacles=results.deciding_obstacles(control))
    cost = TrialCost.of(results.stored).cost_usd
    lift = with_reading(lift, results.scores(control), results.scores("with_skill"), runs_per_repeat(results), cost)
    return lift if is_complete(results) else lift.replace(to_settle=None)


def _holdout(held_out: CaseResults) -> Holdout | None:
    if not held_out.cases:
        return None
    return Holdout(
        cases=len(held_out.cases),
        arms=_arms(held_out),
        lift=_lift(held_out, "without_skill"),
        lift_over_previous=_lift(held_out, PREVIOUS),
    )


def _triggering(results: CaseResults) -> Triggering | None:
    """How reliably the agent picks the skill up, and leaves it alone."""
    cases = [case for case in results.cases if case.should_trigger is not None]
    if not cases:
        return None
    cells = {case.id: results.cell(case.id, "with_skill") for case in cases}
    wanted, unwanted = (
        [
            [record for record in cells[case.id] if counts_for_triggering(record, should)]
            for case in cases
            if case.should_trigger is should
        ]
        for should in (True, False)
    )
    told = [record.evidence for cell in (*wanted, *unwanted) for record in cell]
    missed = [record.evidence for cell in wanted for record in cell if not record.evidence.triggered]
    return Triggering(
        recall=_rate(wanted),
        false_trigger_rate=_rate(unwanted),
        errors=sum(map(len, cells.values())) - len(told),
        other_skills=Counter(name for evidence in told for name in evidence.other_skills_loaded),
        instead=Counter(name for evidence in missed for name in evidence.other_skills_loaded),
        neighbours=results.run.neighbours,
    )


def counts_for_triggering(record: TrialRecord, should: bool) -> bool:
    """Running out of time is a miss where a load was due, and no proof of silence where none was.

    A provider that ended the conversation before any load left the agent no choice either way.
    """
    evidence = record.evidence
    if evidence.declined and not evidence.triggered:
        return False
    return record.grade is not None and bool(should or evidence.triggered or not evidence.timed_out)


def _rate(cells: list[list[TrialRecord]]) -> Rate | None:
    loads = [[float(bool(record.evidence.triggered)) for record in cell] for cell in cells if cell]
    if not loads:
        return None
    value, low, high = stats.share(loads)
    loaded, trials = round(sum(map(sum, loads))), sum(map(len, loads))
    return Rate(value=value, low=low, high=high, loaded=loaded, trials=trials, cases=len(loads))


def _observed(results: CaseResults) -> dict[str, tuple[str, ...]] | None:
    if not (results.run.isolation.observe and results.folder):
        return None
    from evalcore.observation.summary import describe
    from evalcore.records.observation import Observation

    blobs = Store(results.folder.parent).blobs

    def of_arm(arm: Arm) -> tuple[str, ...]:
        found = (StoredEvidence(record.evidence, blobs).observation for record in results.of_arm(arm))
        return tuple(
            describe([each or Observation(observed=False, reason="The agent never started.") for each in found])
        )

    return {arm: of_arm(arm) for arm in results.run.arms}


def group_errors(records: Iterable[TrialRecord]) -> tuple[ErrorGroup, ...]:
    """The broken trials by cause, the most common first."""
    messages = defaultdict(list)
    for broken in filter(None, (record.broken for record in records)):
        messages[broken.cause].append(broken.message)
    groups = [ErrorGroup(cause=cause, count=len(said), message=_first_of(said)) for cause, said in messages.items()]
    return tuple(sorted(groups, key=lambda group: -group.count))


def _first_of(messages: list[str]) -> str:
    others = len(set(messages)) - 1
    return messages[0] + (f" ({count(others, 'other message')}: see skilltrial failures.)" if others else "")


def _spent(results: CaseResults) -> Spent:
    run = results.run
    own = [record.evidence for record in results.stored if not record.reused_from]
    usages = [usage for each in own for usage in each.usages]
    usages += [usage for record in results.stored for usage in record.judge_usage]
    usages += [usage for each in own for usage in each.simulator_usage]
    tokens, costs = [usage.tokens for usage in usages], [usage.cost_usd for usage in usages]
    known_tokens, known_cost = sum(each or 0 for each in tokens), sum(each or 0.0 for each in costs)
    cut_off = run.stopped_agents or run.state == "running"
    return Spent(
        tokens=None if cut_off or None in tokens else known_tokens,
        known_tokens=known_tokens,
        judge_runs=sum(len(record.judge_usage) for record in results.stored),
        cost_usd=None if cut_off or None in costs else known_cost,
        known_cost_usd=known_cost,
        stopped_on_load=sum(each.stopped_on_load and each.usage.cost_usd is None for each in own),
        seconds=(run.ended_at - run.started_at).total_seconds() - run.paused_seconds if run.ended_at else None,
    )
