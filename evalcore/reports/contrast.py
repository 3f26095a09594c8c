"""What changed between two runs, case by case and as a whole."""

from collections.abc import Iterator
from typing import get_args

from evalcore import stats
from evalcore.checks.trigger import TRIGGER_CHECK
from evalcore.records.comparison import CaseCell, Change, Contrast
from evalcore.records.summary import Lift
from evalcore.reports.result_reader import ResultFile
from evalcore.runs.conclusion import figures
from evalcore.store.results import too_many_lost
from evalcore.wording import count, listing


def case_cell(run: ResultFile, case_id: str) -> CaseCell | None:
    if case_id not in run.cases:
        return None
    graded = run.graded(case_id)
    passed = sum(trial.status == "PASS" for trial in graded)
    status = run.cases[case_id][0].status if not graded else "PASS" if passed == len(graded) else "FAIL"
    return CaseCell(status=status, passed=passed, graded=len(graded))


def contrast(before: ResultFile, after: ResultFile, label: str) -> Contrast:
    ids = list(dict.fromkeys([*before.cases, *after.cases]))
    changes = {case_id: _change(case_cell(before, case_id), case_cell(after, case_id)) for case_id in ids}
    shared = [case_id for case_id in ids if before.graded(case_id) and after.graded(case_id)]
    as_passes = not (before.has_scores and after.has_scores)
    found = stats.lift(*([run.scores(case_id, as_passes=as_passes) for case_id in shared] for run in (before, after)))
    lost = _lost(before, after, "the baseline") or _lost(after, before, label)
    difference = Lift(**vars(found)) if found and not lost else None
    sentences = [_conclude(difference, label, "pass rate" if as_passes else "score")] if difference else []
    if found and lost:
        sentences.append(f"The difference of {label} is withheld, because {lost}, which is over a fifth.")
    sentences += _triggering(before, after)
    return Contrast(
        candidate=label,
        conclusion=" ".join(sentences) or f"No case has a score in both runs, so {label} cannot be measured.",
        difference=difference,
        token_increase_percent=_token_increase(before, after, shared),
        cases={kind: tuple(case_id for case_id in ids if changes[case_id] == kind) for kind in get_args(Change)},
        warnings=tuple(_warnings(before, after, shared)),
    )


def _lost(run: ResultFile, other: ResultFile, where: str) -> str | None:
    """Of the cases that both runs have. One that is only about triggering is no part of a score."""
    both = [case_id for case_id in run.cases if case_id in other.cases]
    scored = [
        key for key in both if all(each.checks != [TRIGGER_CHECK] for each in run.graded(key) + other.graded(key))
    ]
    return too_many_lost([trial.cause for case_id in scored for trial in run.cases[case_id]], where)


def _change(before: CaseCell | None, after: CaseCell | None) -> Change:
    if before is None or after is None:
        return "added" if before is None else "removed"
    if before.status == "PASS" and after.status != "PASS":
        return "regressed" if after.status == "FAIL" else "unverified"
    if (before.status, after.status) == ("FAIL", "PASS"):
        return "fixed"
    same = before.status == after.status and before.passed * after.graded == after.passed * before.graded
    return "unchanged" if same else "changed"


def _triggering(before: ResultFile, after: ResultFile) -> Iterator[str]:
    for name, key in (("Recall", "recall"), ("The false-trigger rate", "false_trigger_rate")):
        rates = [getattr(run.summary.triggering, key, None) for run in (before, after)]
        if all(rates):
            old, new = (f"{rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%})" for rate in rates if rate)
            yield f"{name} went from {old} to {new}."


def _conclude(difference: Lift, label: str, measure: str) -> str:
    verdict = "is better" if difference.low > 0 else "is worse" if difference.high < 0 else "shows no clear difference"
    return f"{label} {verdict}: {measure} {figures(difference)}, over {count(difference.cases, 'case')}."


def _token_increase(before: ResultFile, after: ResultFile, shared: list[str]) -> float | None:
    """Of one trial of each shared case, so that neither repeats nor new cases pass for growth."""
    old, new = ([run.mean_tokens(case_id) for case_id in shared] for run in (before, after))
    if not shared or None in old or None in new:
        return None
    return 100 * (sum(filter(None, new)) / sum(filter(None, old)) - 1)


def _warnings(before: ResultFile, after: ResultFile, shared: list[str]) -> Iterator[str]:
    for name in ("skill_name", "engine_name", "model_name"):
        old, new = getattr(before, name), getattr(after, name)
        if old != new:
            yield f"The {name.removesuffix('_name')} differs: {old or 'unknown'}, then {new or 'unknown'}."
    if "stopped" in (before.summary.state, after.summary.state):
        yield "A run stopped early, and has only the trials that it finished."
    if before.has_scores == after.has_scores:
        pairs = {case_id: (before.graded(case_id)[0], after.graded(case_id)[0]) for case_id in shared}
        if edited := [key for key, (old, new) in pairs.items() if (old.prompt, old.checks) != (new.prompt, new.checks)]:
            yield f"The prompt or the checks differ in {listing(edited)}, so a change there may not be the skill's."
