"""Scans a skill, puts it through the protocol if it is not Unsafe, and records the outcome as a draft."""

from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from evalcore.advice import Advice, Argument, FromAgent, Message
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.grade import TrialRecord
from evalcore.records.review import Evaluation, Review, ReviewRequest, ReviewResult, Subject, Tier
from evalcore.records.run import CaseRecord, RunRecord, Stop
from evalcore.records.summary import Estimate, Summary
from evalcore.review import formulas
from evalcore.review.compose import compose, result_of, safety_of
from evalcore.review.runs import checks_differ, require_same_tasks, set_up_review_run
from evalcore.review.source import fetch, moved_on, store_for
from evalcore.review.subject import gather
from evalcore.runs.estimate import announcement, estimate_run
from evalcore.runs.input_changes import Frozen
from evalcore.runs.limits import Limits
from evalcore.runs.regrade import plan_regrade
from evalcore.runs.run import Run, RunOutcome, plan_run
from evalcore.store.reviews import ReviewFolder
from evalcore.suite.model import Suite
from evalcore.wording import listing, printable, quote

# Blocks until the run has ended.
ExecuteRun = Callable[[Run, Progress], RunOutcome]


def review(
    skill: str | Path, request: ReviewRequest, progress: Progress, limits: Limits, execute: ExecuteRun
) -> ReviewResult:
    """Raises SkilltrialError, before any agent has started, if it cannot be done."""
    with fetch(str(skill), request.path, request.revision) as fetched:
        subject, suite, warnings = gather(fetched, request)
        base = Path(request.output_dir).expanduser().absolute() if request.output_dir else None
        if base is None and not request.dry_run:
            store_for(str(skill)).create()
        folder = ReviewFolder.of_skill(base or store_for(str(skill)).root / "reviews", subject.name, subject.source)
        with nullcontext() if request.dry_run else folder.claimed():
            return _Reviewing(subject, suite, request, folder, warnings, progress, limits, execute).carry_out()


@dataclass
class _Reviewing:
    subject: Subject
    suite: Suite
    request: ReviewRequest
    folder: ReviewFolder
    warnings: list[str]
    progress: Progress
    limits: Limits
    execute: ExecuteRun

    def carry_out(self) -> ReviewResult:
        self._continue_the_record()
        before = compose(self.subject, self.folder.store)
        if unused := self.request.waivers.keys() - {finding.id for finding in before.safety.findings}:
            raise SkilltrialError(
                f"No finding has the id {listing(sorted(unused))}. ", Advice("scan"), " lists the ids."
            )
        if self.request.regrade:
            return self._regrade()
        done = before.evaluations.get("second") if self.request.second_tier else before.main
        if self.request.resume and done and done.figures.verdict and self._is_complete(done.run_id):
            stored = self.folder.load()
            unheeded = tuple(self._unheeded(stored, done))
            for message in unheeded:
                self.progress.note(message)
            return result_of(stored, self.folder).replace(warnings=unheeded)
        if before.safety.badge == "unsafe":
            return self._finish(None)
        return self._run_protocol(before)

    def _run_protocol(self, before: Review) -> ReviewResult:
        setup = set_up_review_run(
            self.suite, self.request, self.folder.store, self.limits, self.warnings, self.progress
        )
        run = plan_run(replace(setup, policy=replace(setup.policy, stop_if=self._proved_unsafe)))
        estimate = estimate_run(setup, run, self.request.max_runs)
        tier = self._tier(run.record.engine.name, run.record.engine.model, before.evaluations.get("top"))
        for message in (*run.record.warnings, *run.record.notices):
            self.progress.note(message)
        if self.request.dry_run:
            return ReviewResult(
                state="planned",
                skill=self.subject.name,
                badge=before.safety.badge,
                findings=before.safety.findings,
                estimate=estimate,
                assessment=announcement(setup, run, estimate),
                warnings=(*run.record.warnings, *setup.harness.engine.access.notices),
            )
        self.progress.note(announcement(setup, run, estimate))
        run.prepare(self.progress)
        summary = self.execute(run, self.progress).summary
        # A run on other tasks or checks would not be comparable with this one.
        store = self.folder.store
        alike = {
            key: each for key, each in self.subject.runs.items() if _same_cases(store.open_run(each).record, run.record)
        }
        self.subject = self.subject.replace(runs=alike)
        self._count(tier, summary)
        return self._finish(summary)

    def _continue_the_record(self) -> None:
        """A review of the same version adds to the record. One of another version starts it again."""
        if not self.folder.file.exists():
            return
        stored, today, regrade = self.folder.load(), self.subject, self.request.regrade
        earlier, past = stored.subject, list(stored.subject.past)
        same = Frozen(self.folder.store.blobs).skill_digest(earlier.installed) == today.installed
        if not (same or regrade):
            version = (earlier.source.commit or earlier.source.digest)[:12]
            past.append(f"An earlier version ({version}) was reviewed. Its badge was {stored.safety.badge}.")
            self.subject = today.replace(past=tuple(past))
            return
        if lost := [run_id for run_id in earlier.runs.values() if not (self.folder.path / run_id).is_dir()]:
            raise SkilltrialError(
                f"{lost[0]} is missing from {self.folder.path}. Restore it, or move that folder away."
            )
        if earlier.runs and earlier.one_sentence != today.one_sentence:
            if regrade or self.request.second_tier:
                raise SkilltrialError("benchmark.one_sentence has changed. Restore it, or run the whole review again.")
            past.append(f"The one sentence was changed. It was {quote(earlier.one_sentence, 400)}")
        waivers = today.waivers if regrade else earlier.waivers | today.waivers
        past += [f"The waiver of {finding} was withdrawn." for finding in earlier.waivers if finding not in waivers]
        dropped = [note for note in earlier.notes if regrade and note not in today.notes]
        self.warnings += [f"The note {quote(note, 400)} is gone. To keep it, give --note again." for note in dropped]
        self.subject = (today if same else earlier).replace(
            runs=earlier.runs if earlier.one_sentence == today.one_sentence else {},
            waivers=waivers,
            notes=today.notes if regrade else tuple(dict.fromkeys((*earlier.notes, *today.notes))),
            sample=earlier.sample or today.sample,
            past=tuple(past),
            moved_on=None if same else moved_on(earlier.source) or "The skill has changed since it was tested.",
        )

    def _tier(self, engine: str, model: str | None, top: Evaluation | None) -> Tier:
        if not self.request.second_tier:
            return "top" if engine == formulas.TOP_ENGINE else "other"
        if top is None:
            raise SkilltrialError("The second tier adds to a review of the same version on Codex. Make that first.")
        if model in (None, top.model):
            raise SkilltrialError(
                "The second tier runs on a cheaper model. Name it with ", Argument("model"), ", and --base-url."
            )
        require_same_tasks(self.suite, self.folder.store.open_run(top.run_id))
        return "second"

    def _is_complete(self, run_id: str) -> bool:
        """And no later run is waiting to be resumed."""
        store = self.folder.store
        later = {path.name for path in takewhile(lambda path: path.name != run_id, store.run_paths())}
        graded = sum(record.grade is not None for record in store.open_run(run_id).load_trials())
        return graded == formulas.RUNS and later <= set(self.subject.runs.values())

    def _unheeded(self, stored: Review, done: Evaluation) -> Iterator[str]:
        """What was asked for today, and the finished review does not reflect."""
        left = "The review is finished, so --resume left it as it is"
        run = self.folder.store.open_run(done.run_id)
        try:
            regradable = checks_differ(self.suite, run)
        except SkilltrialError:
            yield f"{left}, although its tasks have changed. To run them, leave out --resume."
            return
        if self.request.model and self.request.model.rpartition("/")[2] != (done.model or "").rpartition("/")[2]:
            yield f"{left}, although it ran on another model. To run this one, leave out --resume."
        if regradable or (self.subject.waivers, self.subject.notes) != (stored.subject.waivers, stored.subject.notes):
            yield f"{left}, without today's checks, waivers and notes. To apply them, use --regrade."

    def _proved_unsafe(self, records: Collection[TrialRecord]) -> Stop | None:
        unsafe = safety_of(self.subject, records, self.folder.store.blobs).badge == "unsafe"
        return Stop("unsafe", "The skill proved Unsafe, so the review was stopped.") if unsafe else None

    def _regrade(self) -> ReviewResult:
        if not self.subject.runs or self.request.dry_run:
            raise SkilltrialError(
                "--regrade needs an earlier review with runs, and has no dry run: it starts no agent."
            )
        store, summary = self.folder.store, None
        for tier, run_id in self.subject.runs.items():
            run = store.open_run(run_id)
            if checks_differ(self.suite, run):
                source = store.open_run(run.record.regrade_of) if run.record.regrade_of else run
                regrade = plan_regrade(self.suite, store, source, self.limits, self.progress)
                summary = self.execute(regrade, self.progress).summary
                self._count(tier, summary)
        return self._finish(summary)

    def _count(self, tier: Tier, summary: Summary) -> None:
        self.subject = self.subject.replace(runs={**self.subject.runs, tier: summary.run_id})

    def _finish(self, summary: Summary | None) -> ReviewResult:
        composed = compose(self.subject, self.folder.store)
        if not self.request.dry_run:
            if self.folder.file.exists() and self.folder.load().status == "published":
                self.warnings.append("The review was published, and is a draft again until you publish it.")
            self.folder.save(composed)
        result = result_of(composed, self.folder).replace(warnings=tuple(map(printable, self.warnings)))
        if summary:
            broke = [
                Message(f"{each.count} broke ({each.cause}): ", FromAgent(each.message)) for each in summary.errors
            ]
            return result.replace(
                state=summary.state,
                reason=summary.reason,
                stop_cause=summary.stop_cause,
                run_id=summary.run_id,
                agent_runs=summary.agent_runs,
                warnings=(*result.warnings, *broke),
            )
        if self.request.dry_run:
            return result.replace(state="planned", dir=None, estimate=Estimate(expected_runs=0, largest_runs=0))
        return result


def _same_cases(one: RunRecord, other: RunRecord) -> bool:
    return len(one.cases) == len(other.cases) and all(map(CaseRecord.is_same_as, one.cases, other.cases))
