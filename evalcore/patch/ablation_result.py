"""Puts an ablation into words. Held-out cases are counted, and never named."""

from collections.abc import Iterator, Mapping, Sequence

from evalcore.advice import Advice, Argument, Message
from evalcore.patch.ablation import WHOLE, Ablation, SectionTest
from evalcore.records.ablation import AblatedSection, AblationResult
from evalcore.records.run import CaseRecord
from evalcore.runs.run import RunOutcome
from evalcore.skill.sections import HOW_TOKENS_ARE_ESTIMATED
from evalcore.store.results import Results
from evalcore.wording import count, listing


def result_of(outcome: RunOutcome, ablation: Ablation, sections: Mapping[str, AblatedSection]) -> AblationResult:
    """`sections` are by their arms."""
    results, summary = outcome.results, outcome.summary
    ablation.record(results.stored)
    decided = [_decided(section, arm, ablation.test_of(arm), results) for arm, section in sections.items()]
    visible = [case for case in ablation.passing if case not in results.hidden_ids]
    return AblationResult(
        state=summary.state,
        conclusion=_conclusion(decided, ablation),
        next_step=Message.joined(" ", _next_steps(decided, ablation, results)),
        sections=tuple(decided),
        cases=tuple(visible),
        held_out_cases=len(ablation.passing) - len(visible),
        agent_runs=summary.agent_runs,
        spent=summary.spent,
        run_id=summary.run_id,
        reason=summary.reason,
        stop_cause=summary.stop_cause,
        errors=summary.errors,
        warnings=(*_caveats(ablation, results), *map(results.mask_ids, results.run.warnings), *results.run.notices),
    )


def named(case_ids: Sequence[str], cases: Sequence[CaseRecord]) -> str:
    held_out = {case.id for case in cases if case.holdout}.intersection(case_ids)
    visible = listing(case for case in case_ids if case not in held_out)
    return " and ".join(filter(None, [visible, count(len(held_out), "held-out case") if held_out else ""]))


def _decided(section: AblatedSection, arm: str, test: SectionTest, results: Results) -> AblatedSection:
    broken = [case for case in test.guard.broken if case not in results.hidden_ids]
    graded = [each for case in broken for each in results.cell(case, arm) if each.grade]
    worst = min(graded, key=lambda each: (each.status == "PASS", each.score or 0), default=None)
    return section.replace(
        verdict=test.verdict,
        broken=tuple(broken),
        trial_id=f"{results.folder.name}/{worst.trial.id}" if worst and results.folder else None,
        why=_why_needed(test, results) if test.verdict == "needed" else _why_not_shown(test, results.run.cases),
    )


def _why_needed(test: SectionTest, results: Results) -> str:
    guard = test.guard
    [case] = guard.broken
    sides = guard.candidate[case], guard.incumbent[case]
    without, whole = (f"{sum(run.passed for run in side)} of {len(side)}" for side in sides)
    if all(run.passed for run in sides[0]):
        words = f"Without it, {named([case], results.run.cases)} still passed, but scored lower."
    else:
        words = f"Without it, {named([case], results.run.cases)} passed {without} trials; with it, {whole}."
    cause = "timeouts" if case in guard.time_limited else guard.obstructed.get(case)
    return f"{words} That may be due to {cause}." if cause else words


def _why_not_shown(test: SectionTest, cases: Sequence[CaseRecord]) -> str:
    guard = test.guard
    if test.lost:
        return f"Trials of {named(test.lost, cases)} kept breaking."
    if guard.falling:
        return f"Without it, {named(guard.falling, cases)} looked worse, but that may be chance."
    if test.wanted:
        return "The run stopped before this section's trials were done."
    if not guard.candidate:
        return "No case passes with the whole skill."
    if test.never_passed:
        return f"Without it, {named(test.never_passed, cases)} never passed, but mostly failed with it too."
    if shaky := [case for case, runs in guard.candidate.items() if not all(run.passed for run in runs)]:
        return f"Without it, {named(shaky, cases)} failed some trials, too few to rule out chance."
    return "Every case passed without it."


def _conclusion(sections: Sequence[AblatedSection], ablation: Ablation) -> str:
    if not (ablation.passing or ablation.unknown):
        return "No case passes with the whole skill, so none can show that a section is needed."
    labels = {"needed": "Needed", "not_needed_by_cases": "Needed by no case", "undecided": "Undecided"}
    groups = {label: [each.tokens for each in sections if each.verdict == key] for key, label in labels.items()}
    sentences = [
        f"{label}: {count(len(tokens), 'section')}, {count(sum(tokens), 'token')}."
        for label, tokens in groups.items()
        if tokens
    ]
    sentences.append(HOW_TOKENS_ARE_ESTIMATED)
    if groups[labels["not_needed_by_cases"]]:
        sentences.append(
            "A section that no case needs is either dead weight or untested. "
            f"That rests on {count(len(ablation.passing), 'case')}, where one pass without the section was enough. "
            "Two sections that say the same can each look unneeded."
        )
    return " ".join(sentences)


def _next_steps(sections: Sequence[AblatedSection], ablation: Ablation, results: Results) -> Iterator[str]:
    verdicts = {each.verdict for each in sections}
    broken = [each.broken for each in results.stored if each.broken]
    if "undecided" in verdicts:
        if results.run.state == "stopped" or any(each.transient for each in broken):
            yield Message("To run only the trials that are missing, repeat this with ", Argument("resume"), ".")
        elif broken:
            yield "Fix what broke the trials, or choose other cases, and try again."
        elif not ablation.passing:
            yield Message(Advice("run", verb="Call"), " and then ", Advice("failures"), " to learn why they fail.")
        else:
            yield "Keep the undecided sections: their cases are too flaky to tell."
    if "not_needed_by_cases" in verdicts:
        yield Message(
            "Nothing was edited. If an unneeded section matters, write a case for it. Otherwise, ",
            Advice("apply-patch", {"keep": "if_no_worse"}, verb="call"),
            " and an edit that cuts it. That runs each case several times.",
        )


def _caveats(ablation: Ablation, results: Results) -> Iterator[str]:
    if ablation.passing and (failing := ablation.failing):
        yield (
            f"Left out, since they failed twice with the whole skill: {named(failing, results.run.cases)}. "
            "A section that serves only such a case looks unneeded."
        )
    loads = {case: [each.evidence.loaded for each in results.overall.cell(case, WHOLE)] for case in ablation.passing}
    if unread := [case for case, loaded in loads.items() if set(loaded) == {False}]:
        yield (
            f"The agent passed {named(unread, results.run.cases)} without loading the skill, "
            "which says nothing of its sections."
        )
