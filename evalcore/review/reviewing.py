"""Scans a skill, puts it through the protocol if it is not Unsafe, and records the outcome as a draft."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path

from evalcore.advice import Advice, Argument, Either, FromAgent, Message
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.grade import TrialRecord
from evalcore.records.review import Evaluation, Review, ReviewRequest, ReviewResult, Subject, Tier
from evalcore.records.run import CaseRecord, RunRecord, Stop
from evalcore.records.summary import Estimate, Summary
from evalcore.reports.page import with_page
from evalcore.reports.paging import clip
from evalcore.review import formulas
from evalcore.review.assessment import NOISE_NOTE, outside_the_tiers, safety_in_words
from evalcore.review.compose import compose, result_of, safety_of
from evalcore.review.draft import EXAMPLE, Draft, written
from evalcore.review.portability import deductions
from evalcore.review.runs import HOW_TO_REGRADE, checks_differ, require_same_tasks, set_up_review_run
from evalcore.review.source import Fetched, fetch, moved_on, store_for
from evalcore.review.stored import A_DRAFT_AGAIN, add_assessment
from evalcore.review.subject import gather, scan_of
from evalcore.runs.conclusion import trial_notes
from evalcore.runs.estimate import announcement, estimate_run
from evalcore.runs.input_changes import Frozen
from evalcore.runs.limits import Limits
from evalcore.runs.regrade import plan_regrade
from evalcore.runs.run import Run, RunOutcome, plan_run
from evalcore.runs.setup import RunSetup
from evalcore.skill.document import read_skill
from evalcore.skill.source import read_start
from evalcore.store.results import Results
from evalcore.store.reviews import ReviewFolder
from evalcore.store.runs import Store
from evalcore.suite.model import Suite
from evalcore.text import decode
from evalcore.wording import listing, printable, quote, shorten

# Blocks until the run has ended.
ExecuteRun = Callable[[Run, Progress], RunOutcome]
_SKILL_TEXT = 5500
_NAME_ONLY = "This agent shows its model only the skill's name, so triggering will be tested by name alone."
_WRITE_THE_TASKS = Message(
    "Nothing has been run yet. Write three tasks that people would install this skill for, without naming it, and its "
    "core rule as one sentence. Check them with ",
    Either(
        with_commands="--suite FILE --dry-run, or give --suite - and send this on standard input: ",
        with_tools="dry_run, given as draft: ",
    ),
    EXAMPLE,
    ". The runs have no network, so add environment.packages and command_mocks for what the skill needs.",
)


def review(
    skill: str | Path, request: ReviewRequest, progress: Progress, limits: Limits, execute: ExecuteRun
) -> ReviewResult:
    """Raises SkilltrialError, before any agent has started, if it cannot be done."""
    _require_one_intent(request)
    if request.model_assessment is not None:
        return add_assessment(skill, request.model_assessment, request.output_dir, request.path)
    with ExitStack() as stack:
        fetched = stack.enter_context(fetch(str(skill), request.path, request.revision))
        if not request.has_tasks:
            return _introduce(fetched, store_for(str(skill)), dry_run=request.dry_run)
        draft = None if request.draft is None else stack.enter_context(written(request.draft))
        subject, suite, warnings = gather(fetched, request, str(draft.entry if draft else request.suite))
        warnings = list(map(draft.without_folder, warnings)) if draft else warnings
        base = Path(request.output_dir).expanduser().absolute() if request.output_dir else None
        if base is None and not request.dry_run:
            store_for(str(skill)).create()
        folder = ReviewFolder.of_skill(base or store_for(str(skill)).root / "reviews", subject.name, subject.source)
        if not request.dry_run:
            stack.enter_context(folder.claimed())
        return _Reviewing(subject, suite, draft, request, folder, warnings, progress, limits, execute).carry_out()


def _require_one_intent(request: ReviewRequest) -> None:
    if request.suite is not None and request.draft is not None:
        raise SkilltrialError("A review has one set of tasks. Give either a suite's file or a draft.")
    about_runs = request.resume or request.regrade or request.second_tier or request.waivers or request.notes
    if request.model_assessment is not None and (request.has_tasks or request.dry_run or about_runs):
        raise SkilltrialError(
            Argument("model_assessment"), " is added to a review that has been made. Give it with the skill alone."
        )
    if about_runs and not request.has_tasks:
        raise SkilltrialError(
            "That needs the review's tasks. Give ",
            Argument("suite"),
            " again. A draft is kept in the review's folder, at the path that its result gave as `suite`.",
        )


def _introduce(fetched: Fetched, store: Store, *, dry_run: bool) -> ReviewResult:
    """What a reviewer needs in order to write the tasks, who may have no other way to read the skill."""
    scan, found = scan_of(fetched), deductions(fetched.folder)
    fetched.drop_outward_links()
    skill, unsafe = read_skill(fetched.folder), scan.badge == "unsafe"
    result = ReviewResult(
        state="planned",
        skill=printable(shorten(skill.name, 100)),
        commit=fetched.source.commit,
        badge=scan.badge,
        findings=scan.findings,
        assessment=safety_in_words(scan),
        skill_text=None if unsafe else clip(decode(read_start(fetched.folder / "SKILL.md")), _SKILL_TEXT),
        next_step="Do not install it. A skill that is Unsafe is not run." if unsafe else _WRITE_THE_TASKS,
    )
    if dry_run or not unsafe:
        return result
    subject = Subject(
        name=result.skill,
        description=printable(shorten(skill.description, 1024)),
        source=fetched.source,
        installed=None,
        category="Not run",
        one_sentence="",
        sample=False,
        scan=scan,
        deductions=tuple(found),
    )
    return with_page(result, partial(_write_unsafe_page, subject, store))


def _write_unsafe_page(subject: Subject, store: Store) -> Path:
    """No tasks could change this answer. It lies apart from the reviews, so that it replaces none with waivers."""
    from evalcore.review.site.preview import write_preview

    store.create()
    folder = ReviewFolder.of_skill(store.root / "scans", subject.name, subject.source)
    with folder.claimed():
        folder.save(compose(subject, folder.store))
        return write_preview(folder)


@dataclass
class _Reviewing:
    subject: Subject
    suite: Suite
    draft: Draft | None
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
        if estimate.design and not estimate.runs_over_limit:
            # A run's own advice is about repeats that a review cannot change, and about scores from 0 to 1.
            estimate = estimate.replace(design=NOISE_NOTE)
        tier = self._tier(run.record.engine.name, run.record.engine.model, before.evaluations.get("top"))
        by_name = _shows_only_the_name(setup)
        for message in (*run.record.warnings, *run.record.notices):
            self.progress.note(message)
        if self.request.dry_run:
            no_tier = [outside_the_tiers(run.record.engine.name)] if tier == "other" else []
            return ReviewResult(
                state="planned",
                skill=self.subject.name,
                commit=self.subject.source.commit,
                badge=before.safety.badge,
                findings=before.safety.findings,
                estimate=estimate,
                assessment=announcement(setup, run, estimate),
                warnings=(*run.record.warnings, *setup.harness.engine.access.notices, *by_name, *no_tier),
            )
        self.progress.note(announcement(setup, run, estimate))
        run.prepare(self.progress)
        summary = self.execute(run, self.progress).summary
        # A run on other tasks or checks would not be comparable with this one.
        store = self.folder.store
        alike = {
            key: each for key, each in self.subject.runs.items() if _same_cases(store.open_run(each).record, run.record)
        }
        by_name_alone = [each for each in self.subject.by_name_alone if each in alike and each != tier]
        self.subject = self.subject.replace(runs=alike, by_name_alone=by_name_alone + [tier] * bool(by_name))
        self._count(tier, summary)
        assessed = before.main and before.main.run_id
        if self.subject.model_assessment and assessed != (self.subject.runs.get("top") or summary.run_id):
            self.warnings.append("The model's assessment was of the earlier runs, so it has been removed.")
            self.subject = self.subject.replace(model_assessment=None)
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
            by_name_alone=earlier.by_name_alone,
            model_assessment=earlier.model_assessment,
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
        resume = Argument("resume")
        left = Message("The review is finished, so ", resume, " left it as it is")
        run = self.folder.store.open_run(done.run_id)
        try:
            regradable = checks_differ(self.suite, run)
        except SkilltrialError:
            yield Message(left, ", although its tasks have changed. To run them, leave out ", resume, ".")
            return
        if self.request.model and self.request.model.rpartition("/")[2] != (done.model or "").rpartition("/")[2]:
            yield Message(left, ", although it ran on another model. To run this one, leave out ", resume, ".")
        if regradable or (self.subject.waivers, self.subject.notes) != (stored.subject.waivers, stored.subject.notes):
            yield Message(left, ", without today's checks, waivers and notes. To apply them, ", HOW_TO_REGRADE, ".")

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
                self.warnings.append(A_DRAFT_AGAIN)
            self.folder.save(composed)
        kept = self.draft.keep_in(self.folder.path) if self.draft and not self.request.dry_run else None
        result = result_of(composed, self.folder).replace(
            suite=printable(str(kept)) if kept else None, warnings=tuple(map(printable, self.warnings))
        )
        if summary:
            broke = [
                Message(f"{each.count} broke ({each.cause}): ", FromAgent(each.message)) for each in summary.errors
            ]
            notes = trial_notes(Results.of(self.folder.store.open_run(summary.run_id))) if summary.run_id else ()
            return result.replace(
                state=summary.state,
                reason=summary.reason,
                stop_cause=summary.stop_cause,
                run_id=summary.run_id,
                agent_runs=summary.agent_runs,
                spent=summary.spent,
                warnings=(*result.warnings, *broke, *notes),
            )
        if self.request.dry_run:
            return result.replace(state="planned", dir=None, estimate=Estimate(expected_runs=0, largest_runs=0))
        return result


def _shows_only_the_name(setup: RunSetup) -> list[str]:
    """A warning, if the agent's model will have to pick the skill without its description."""
    harness = setup.harness
    if harness.shows_descriptions:
        unlisted = any(each.listed == "name_only" for each in setup.listings)
        return [_NAME_ONLY] if unlisted else []
    return [f"{_NAME_ONLY} {harness.how_to_show_descriptions}"]


def _same_cases(one: RunRecord, other: RunRecord) -> bool:
    return len(one.cases) == len(other.cases) and all(map(CaseRecord.is_same_as, one.cases, other.cases))
