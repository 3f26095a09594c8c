"""An ablation's page: which sections of SKILL.md the cases need, and what happens without each."""

from evalcore.advice import Message
from evalcore.records.ablation import AblationResult
from evalcore.reports.html import pages
from evalcore.reports.html.examples import Pair, examples_of, typical, visible_results, with_commands
from evalcore.reports.html.excerpts import excerpt
from evalcore.skill.sections import split_sections
from evalcore.store.runs import Store
from evalcore.wording import count

_CHARACTERS_OF_A_SECTION = 8000


def render(result: AblationResult, skill_md: str, store: Store) -> str:
    """`skill_md` is the text that was tried."""
    assert result.run_id, "A dry run has no page."
    results = visible_results(store, result.run_id)
    texts = {each.line: skill_md[each.start : each.end] for each in split_sections(skill_md)}
    trials = {f"{result.run_id}/{record.trial.id}": record for record in results.trials}
    pairs: dict[str, Pair] = {
        key: (typical(results.cell(trials[key].trial.case_id, "with_skill")), trials[key])
        for key in (section.trial_id for section in result.sections)
        if key and key in trials
    }
    return pages.render(
        "ablation.html",
        result=result,
        run=results.run,
        headline=_headline(result),
        conclusion=Message(result.conclusion),
        next_step=with_commands(result.next_step, results.run.skill_path, store),
        texts={line: excerpt(text, _CHARACTERS_OF_A_SECTION) for line, text in texts.items()},
        cases={case.id: case for case in results.cases},
        examples=examples_of(pairs, results),
    )


def _headline(result: AblationResult) -> str:
    total = len(result.sections)
    spare = [each.tokens for each in result.sections if each.verdict == "not_needed_by_cases"]
    if spare:
        share = sum(spare) / sum(each.tokens for each in result.sections)
        which = f"{len(spare)} of the {total} sections" if total > 1 else "The only section"
        return f"{which} {'was' if len(spare) == 1 else 'were'} needed by no case. That is {share:.0%} of the text."
    if undecided := sum(each.verdict == "undecided" for each in result.sections):
        return f"Nothing was found to cut, and there is no answer for {undecided} of {count(total, 'section')}."
    return "The cases need every section."
