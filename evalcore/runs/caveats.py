"""What a reader should know before trusting a run's figures."""

from collections.abc import Iterator

from evalcore.checks.grading import checks_of
from evalcore.records.grade import CheckResult
from evalcore.records.trial import CONTROL_ARMS, Arm
from evalcore.store.results import Results
from evalcore.wording import count, listing, shorten


def caveats(results: Results) -> Iterator[str]:
    yield from _loading(results)
    yield from _losses(results)
    yield from list(dict.fromkeys(note for record in results.visible.trials for note in record.evidence.notes))[:8]
    if idle := always_passed(results.visible):
        named = listing(f"{case_id} ({shorten(name, 80)})" for case_id, name in idle)
        yield f"These checks passed every time, with the skill and without, so they show nothing about it: {named}."
    if sources := [
        record.reused_from for record in results.stored if record.reused_from and results.run.kind != "regrade"
    ]:
        reused = f"{count(len(sources), 'control trial')} from {listing(dict.fromkeys(sources))}"
        yield f"Reused {reused}, graded by today's checks. --fresh runs them again."
    if retried := sum(len(record.evidence.discarded) for record in results.trials):
        yield f"{count(retried, 'attempt')} broke or timed out and had a retry. Only a trial's last attempt is graded."
    for arm in CONTROL_ARMS:
        if arm in results.run.arms and (leak := results.leak(arm)):
            yield f"The tested skill could reach {arm}: {leak}. Remove that copy to get a lift."


def always_passed(results: Results) -> list[tuple[str, str]]:
    """Case ids and names of the checks that cannot tell the skill from no skill. Guards are not meant to."""
    found = []
    for case in results.run.cases:
        arms = [_check_results(results, case.id, arm) for arm in ("with_skill", "without_skill")]
        if all(arms):
            only_guards = all(check.guard for check in checks_of(case))
            found += [
                (case.id, check.name)
                for index, check in enumerate(checks_of(case))
                if (only_guards or not check.guard) and all(each[index].passed for arm in arms for each in arm)
            ]
    return found


def _check_results(results: Results, case_id: str, arm: Arm) -> list[tuple[CheckResult, ...]]:
    return [record.grade.checks for record in results.cell(case_id, arm) if record.grade and record.grade.checks]


def _loading(results: Results) -> Iterator[str]:
    expected = results.only(case.id for case in results.run.cases if case.should_trigger is not False)
    known = [record for record in expected.of_arm("with_skill") if record.grade and record.evidence.loaded is not None]
    loaded_in = {record.trial.case_id for record in known if record.evidence.loaded}
    # A case that passes without the skill may be a near miss, where it should stay unloaded.
    failed = [record.trial.case_id for record in known if record.status == "FAIL"]
    never = dict.fromkeys(case_id for case_id in failed if case_id not in loaded_in)
    if known and not loaded_in:
        yield "The skill was never loaded, so its body had no part in these results. Look at its name and description."
    elif never:
        yield f"The skill was never loaded in: {listing(never)}. Look at its name and description."


def _losses(results: Results) -> Iterator[str]:
    run = results.run
    missing = len(run.trials) - len(results.trials)
    if run.state != "planned" and missing:
        yield f"Partial report: {missing} of {count(len(run.trials), 'trial')} did not finish."
    lost = any(record.evidence.broken and record.evidence.broken.transient for record in results.trials)
    if run.state != "planned" and (missing or lost) and results.folder and run.kind == "run":
        yield "To run only the trials that are missing or were lost to an outage or a refused key, add --resume."
    if ungraded := sum(not record.outcome and not record.reused_from for record in results.stored):
        yield f"{count(ungraded, 'trial')} ended without being graded. The evidence is stored: regrade grades it."
    for arm in run.arms:
        if (broke := results.visible.lost_in(arm)) and any(results.visible.scores(arm)):
            no_lift = ", and gives no lift" if len(run.arms) > 1 else ""
            yield f"{broke}, which is over a fifth. Its score rests on the others{no_lift}."
        if (broke := results.held_out.lost_in(arm)) and len(run.arms) > 1:
            yield f"Among the held-out cases, {broke}, which is over a fifth. That arm gives no lift there."
    for arm in [arm for arm in run.arms if arm in CONTROL_ARMS and not results.visible.lost(arm)]:
        pairs = list(zip(run.cases, results.scores("with_skill"), results.scores(arm), strict=True))
        lopsided = [case.id for case, tested, control in pairs if bool(tested) != bool(control)]
        if lopsided and any(tested and control for _, tested, control in pairs):
            yield f"The lift over {arm} leaves out the cases graded in only one arm: {listing(lopsided)}."
