"""A run's trials, arranged for the questions that summaries and reports ask."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from evalcore.records.grade import TrialRecord
from evalcore.records.run import RunRecord
from evalcore.records.trial import Arm
from evalcore.store.runs import RunFolder
from evalcore.wording import count


class Results:
    """`trials` are those with an outcome, by case, arm and repeat. `stored` also has those stopped before one."""

    def __init__(self, folder: Path | None, run: RunRecord, records: Iterable[TrialRecord]) -> None:
        self.folder = folder
        self.run = run
        self.stored = list(records)
        self._cells: dict[tuple[str, Arm], list[TrialRecord]] = defaultdict(list)
        for record in sorted(self.stored, key=lambda each: each.trial.repeat):
            if record.outcome:
                self._cells[record.trial.case_id, record.trial.arm].append(record)
        self.trials = [record for case in run.cases for arm in run.arms for record in self.cell(case.id, arm)]

    @classmethod
    def of(cls, run: RunFolder) -> "Results":
        """A killed run could not record the agents that were cut off, so they are counted from its starts."""
        record, stored = run.record, run.load_trials()
        if record.state == "running":
            cut_off = run.agents_started - sum(each.evidence.agent_runs for each in stored if not each.reused_from)
            record = record.replace(stopped_agents=max(record.stopped_agents, cut_off))
        return cls(run.path, record, stored)

    @cached_property
    def visible(self) -> "Results":
        return self.only(case.id for case in self.run.cases if not case.holdout)

    @cached_property
    def held_out(self) -> "Results":
        return self.only(case.id for case in self.run.cases if case.holdout)

    def only(self, case_ids: Iterable[str]) -> "Results":
        wanted = set(case_ids)
        if all(case.id in wanted for case in self.run.cases):
            return self
        cases = tuple(case for case in self.run.cases if case.id in wanted)
        trials = tuple(trial for trial in self.run.trials if trial.case_id in wanted)
        run = self.run.replace(cases=cases, trials=trials)
        return Results(self.folder, run, (record for record in self.stored if record.trial.case_id in wanted))

    def cell(self, case_id: str, arm: Arm) -> Sequence[TrialRecord]:
        return self._cells.get((case_id, arm), ())

    def of_arm(self, arm: Arm) -> list[TrialRecord]:
        return [record for record in self.trials if record.trial.arm == arm]

    def scores(self, arm: Arm) -> list[list[float]]:
        """For each case, the scores of its graded trials. A trigger-only case has none."""
        cells = [() if case.trigger_only else self.cell(case.id, arm) for case in self.run.cases]
        return [[record.score for record in cell if record.score is not None] for cell in cells]

    def leak(self, arm: Arm) -> str | None:
        """How the tested skill could reach this control arm, if it could."""
        return self.run.leak or next((each.evidence.leak for each in self.of_arm(arm) if each.evidence.leak), None)

    def lost(self, control: Arm) -> str | None:
        """Which of the two compared arms lost over a fifth of its trials, so that the rest may mislead."""
        return self.lost_in("with_skill") or self.lost_in(control)

    def lost_in(self, arm: Arm) -> str | None:
        scored = {case.id for case in self.run.cases if not case.trigger_only}
        records = [record for record in self.of_arm(arm) if record.trial.case_id in scored]
        return too_many_lost([record.broken.cause if record.broken else None for record in records], arm)


def too_many_lost(causes: Sequence[str | None], where: str) -> str | None:
    """`causes` has None for each trial that did not break. A case that the engine can never run is no loss."""
    possible = [cause for cause in causes if cause != "needs_tools"]
    broken = sum(cause is not None for cause in possible)
    return f"{broken} of {count(len(possible), 'trial')} in {where} broke" if broken * 5 > len(possible) else None
