"""Sums a run up."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from evalcore import stats
from evalcore.observation import describe
from evalcore.records.observation import Observation
from evalcore.records.summary import AgentRuns, ArmSummary, ErrorGroup, Holdout, Lift, Spent, Summary
from evalcore.records.trial import Arm
from evalcore.runs.caveats import caveats
from evalcore.runs.conclusion import conclude
from evalcore.runs.triggering import triggering
from evalcore.store.evidence import StoredEvidence
from evalcore.store.results import Results
from evalcore.store.runs import Store
from evalcore.wording import count, printable


def summarise(results: Results) -> Summary:
    run = results.run
    visible, held_out = results.visible, results.held_out
    arms, holdout = _arms(visible), None
    lift, over_sentence = _lift(visible, "without_skill"), _lift(visible, "one_sentence")
    if held_out.run.cases:
        holdout = Holdout(cases=len(held_out.run.cases), arms=_arms(held_out), lift=_lift(held_out, "without_skill"))
    own = [record for record in results.stored if not record.reused_from]
    unfinished = "The run is still going, or was killed." if run.state == "running" else None
    return Summary(
        state="stopped" if unfinished else run.state,
        reason=run.reason or unfinished,
        stop_cause=run.stop_cause or ("unfinished" if unfinished else None),
        run_id=results.folder.name if results.folder else None,
        dir=printable(str(results.folder)) if results.folder else None,
        skill=run.skill_name,
        engine=run.engine.name,
        model=run.engine.model or next((each.evidence.model for each in results.trials if each.evidence.model), None),
        conclusion=conclude(visible, arms, lift, over_sentence, holdout),
        agent_runs=AgentRuns(
            executed=sum(record.evidence.agent_runs for record in own) + run.stopped_agents,
            reused=len(results.stored) - len(own),
        ),
        arms=arms,
        lift=lift,
        lift_over_sentence=over_sentence,
        errors=_errors(results),
        spent=_spent(results),
        warnings=(*run.warnings, *caveats(results), *run.notices),
        holdout=holdout,
        triggering=triggering(visible),
        environment=run.environment,
        observed=_observed(visible),
    )


def _arms(results: Results) -> dict[str, ArmSummary]:
    return {arm: _arm(results, arm) for arm in results.run.arms}


def _arm(results: Results, arm: Arm) -> ArmSummary:
    records = results.of_arm(arm)
    statuses = Counter(record.status for record in records)
    sound = [record.evidence for record in records if record.grade]
    # Trigger-only trials are ended early, and the control arms have none.
    early = {case.id for case in results.run.cases if case.trigger_only}
    whole = [record.evidence for record in records if record.grade and record.trial.case_id not in early] or sound
    return ArmSummary(
        passed=statuses["PASS"],
        failed=statuses["FAIL"],
        errors=statuses["ERROR"],
        score=stats.mean_score(results.scores(arm)),
        ungraded=statuses["UNGRADED"],
        timeouts=sum(evidence.timed_out for evidence in sound),
        skill_loaded=sum(bool(evidence.loaded) for evidence in sound),
        loading_unknown=sum(evidence.loaded is None for evidence in sound),
        mean_tokens=_mean_of_known([evidence.usage.tokens for evidence in whole]),
        mean_seconds=_mean_of_known([evidence.seconds for evidence in whole]),
    )


def _lift(results: Results, control: Arm) -> Lift | None:
    withheld = results.leak(control) or results.lost(control)
    difference = None if withheld else stats.lift(results.scores(control), results.scores("with_skill"))
    return Lift(**vars(difference)) if difference else None


def _observed(results: Results) -> dict[str, tuple[str, ...]] | None:
    if not (results.run.isolation.observe and results.folder):
        return None
    blobs = Store(results.folder.parent).blobs

    def of_arm(arm: Arm) -> tuple[str, ...]:
        found = (StoredEvidence(record.evidence, blobs).observation for record in results.of_arm(arm))
        return tuple(
            describe([each or Observation(observed=False, reason="The agent never started.") for each in found])
        )

    return {arm: of_arm(arm) for arm in results.run.arms}


def _errors(results: Results) -> tuple[ErrorGroup, ...]:
    messages = defaultdict(list)
    for part in (results.visible, results.held_out):
        for broken in [record.broken for record in part.trials if record.broken]:
            messages[broken.cause].append(broken.shown(held_out=part is results.held_out))
    groups = [ErrorGroup(cause=cause, count=len(said), message=_first_of(said)) for cause, said in messages.items()]
    return tuple(sorted(groups, key=lambda group: -group.count))


def _first_of(messages: list[str]) -> str:
    others = len(set(messages)) - 1
    return messages[0] + (f" ({count(others, 'other message')}: see skilltrial failures.)" if others else "")


def _spent(results: Results) -> Spent:
    run = results.run
    own = [record.evidence for record in results.stored if not record.reused_from]
    usages = [usage for each in own for usage in each.usages]
    usages += [usage for record in results.stored for usage in record.judge_usage]
    usages += [usage for each in own for usage in each.simulator_usage]
    tokens, costs = [usage.tokens for usage in usages], [usage.cost_usd for usage in usages]
    known_tokens = sum(each or 0 for each in tokens)
    cut_off = run.stopped_agents or run.state == "running"
    return Spent(
        tokens=None if cut_off or None in tokens else known_tokens,
        known_tokens=known_tokens,
        judge_runs=sum(len(record.judge_usage) for record in results.stored),
        cost_usd=None if cut_off or None in costs else sum(each or 0.0 for each in costs),
        seconds=(run.ended_at - run.started_at).total_seconds() - run.paused_seconds if run.ended_at else None,
    )


def _mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
