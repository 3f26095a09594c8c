"""Keeps a try on another model from standing in for the latest run: an edit would be fitted to the wrong failures."""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from evalcore.advice import Argument, Message
from evalcore.store.runs import RunFolder, Store
from evalcore.wording import listing


def latest_on_usual_model(store: Store, latest: RunFolder) -> RunFolder:
    """That is the suite's model. If no run has had that, it is the one with the most runs, or the first of those."""
    if not latest.record.other_model:
        return latest
    runs = list(store.current_runs(suite=latest.record.suite, skip_damaged=True))
    times = Counter(run.record.engine.model for run in reversed(runs) if run.record.kind == "run")
    most_run = max(times, key=times.__getitem__, default=None)
    usual = next((run.record.engine.model for run in runs if not run.record.other_model), most_run)
    return next((run for run in runs if run.record.engine.model == usual), latest)


def note_on_later_runs(store: Store, shown: RunFolder) -> Iterator[str]:
    """Names the runs that were passed over for their model."""
    later = takewhile(lambda run: run.id != shown.id, store.current_runs(skip_damaged=True))
    others = [f"{run.id} ({run.record.engine.model})" for run in later if run.record.other_model]
    if others and shown.record.kind != "gate":
        yield Message(
            f"This is {shown.id}, on {shown.record.engine.model or 'the default model'}. Later runs were on other "
            f"models: {listing(others, 5)}. To see one of those, name it with ",
            Argument("run_id"),
            ".",
        )
