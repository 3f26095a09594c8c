"""How reliably the agent picks the skill up, and leaves it alone."""

from collections import Counter

from evalcore import stats
from evalcore.records.grade import TrialRecord
from evalcore.records.summary import Rate, Triggering
from evalcore.store.results import Results
from evalcore.wording import count, listing


def triggering(results: Results) -> Triggering | None:
    cases = [case for case in results.run.cases if case.should_trigger is not None]
    if not cases:
        return None
    cells = {case.id: results.cell(case.id, "with_skill") for case in cases}
    wanted, unwanted = (
        [
            [record for record in cells[case.id] if _tells(record, should)]
            for case in cases
            if case.should_trigger is should
        ]
        for should in (True, False)
    )
    told = [record.evidence for cell in (*wanted, *unwanted) for record in cell]
    missed = [record.evidence for cell in wanted for record in cell if not record.evidence.loaded]
    return Triggering(
        recall=_rate(wanted),
        false_trigger_rate=_rate(unwanted),
        errors=sum(map(len, cells.values())) - len(told),
        other_skills=Counter(name for evidence in told for name in evidence.other_skills_loaded),
        instead=Counter(name for evidence in missed for name in evidence.other_skills_loaded),
    )


def in_words(found: Triggering) -> str:
    rates = {"Recall": found.recall, "False-trigger rate": found.false_trigger_rate}
    sentences = [
        f"{name} {rate.value:.0%} (loaded in {rate.loaded} of {count(rate.trials, 'trial')}; "
        f"95% interval {rate.low:.0%} to {rate.high:.0%})."
        for name, rate in rates.items()
        if rate
    ]
    if found.errors:
        sentences.append(f"{count(found.errors, 'trigger trial')} broke or did not finish, and count for neither.")
    for label, skills in (("Other skills loaded", found.other_skills), ("In its place", found.instead)):
        if skills:
            sentences.append(f"{label}: {listing(f'{name} ({times})' for name, times in skills.items())}.")
    return " ".join(sentences)


def _tells(record: TrialRecord, should: bool) -> bool:
    """Running out of time is a miss where a load was due, and no proof of silence where none was."""
    evidence = record.evidence
    return record.grade is not None and bool(should or evidence.loaded or not evidence.timed_out)


def _rate(cells: list[list[TrialRecord]]) -> Rate | None:
    loads = [[float(bool(record.evidence.loaded)) for record in cell] for cell in cells if cell]
    if not loads:
        return None
    value, low, high = stats.share(loads)
    loaded, trials = round(sum(map(sum, loads))), sum(map(len, loads))
    return Rate(value=value, low=low, high=high, loaded=loaded, trials=trials, cases=len(loads))
