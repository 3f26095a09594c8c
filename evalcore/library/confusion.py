"""Which skill was loaded for which skill's trigger cases."""

from collections import Counter
from collections.abc import Iterator, Sequence

from evalcore.advice import Advice, Message
from evalcore.records.library import ConfusionRow
from evalcore.runs.summary import counts_for_triggering
from evalcore.store.results import Results
from evalcore.wording import count, listing, printable


def rows_of(name: str, results: Results) -> Iterator[ConfusionRow]:
    """Trials count as they do for a run's recall. `name` is the tested skill's in the library."""
    for should in (True, False):
        cases = [case for case in results.cases if case.should_trigger is should]
        records = [record for case in cases for record in results.cell(case.id, "with_skill")]
        told = [record.evidence for record in records if counts_for_triggering(record, should)]
        loads = [[*([name] if each.triggered else []), *each.other_skills_loaded] for each in told]
        if records:
            yield ConfusionRow(
                wanted=name if should else None,
                unwanted=None if should else name,
                engine=results.run.engine.name,
                trials=len(told),
                loaded=dict(Counter(skill for each in loads for skill in each).most_common()),
                none=loads.count([]),
                errors=len(records) - len(told),
                dir=printable(str(results.folder)) if results.folder else None,
            )


def conclude(rows: Sequence[ConfusionRow]) -> Message:
    trials, wrong, errors = (sum(getattr(row, key) for row in rows) for key in ("trials", "wrong", "errors"))
    said = (
        f"{trials - wrong:,} of {count(trials, 'trial')} triggered as they should."
        if trials
        else "No trial gave an answer."
    )
    said += f" {count(errors, 'trial')} gave no answer, which that figure leaves out." if errors else ""
    if failing := dict.fromkeys(row.skill for row in rows if row.wrong or row.errors):
        return Message(f"{said} For the causes, ", Advice("failures", verb="call"), f" on: {listing(failing)}.")
    return Message(said, " So few trials can miss a rare mix-up." if 0 < trials < 10 * len(rows) else "")
