"""A review: its request, its stored record and its answer."""

from datetime import datetime
from typing import Any, Literal

from evalcore.records.base import Advising, Noting, Record
from evalcore.records.run import State, StopCause
from evalcore.records.safety import Badge, SafetyFinding, Scan
from evalcore.records.summary import AgentRuns, Estimate, Lift, Spent
from evalcore.records.untrusted import Excerpt, Quoting

REVIEW_FORMAT_VERSION = 1

ReviewVerdict = Literal["recommended", "situational", "not_recommended"]
Criterion = Literal["total", "quality", "lift"]
Status = Literal["draft", "published"]
# `other` is a review on an engine that is not Codex, which belongs to no tier.
Tier = Literal["top", "second", "other"]


class ReviewRequest(Record, frozen=True):
    """`path` and `revision` go with a git URL. `waivers` are reasons by the id of a finding.

    The tasks are in the file `suite`, or in `draft`: an entry file's keys, with `cases` as a list of cases, and the
    text of any further `files` by their paths. Without tasks, the result has the skill's text to write them from.
    `model_assessment` is only added to the stored review.
    """

    suite: str | None = None
    path: str | None = None
    revision: str | None = None
    second_tier: bool = False
    regrade: bool = False
    resume: bool = False
    waivers: dict[str, str] = {}
    notes: tuple[str, ...] = ()
    engine: str | None = None
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    runtime: str | None = None
    parallelism: int | None = None
    executor: str = "local"
    max_runs: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    output_dir: str | None = None
    dry_run: bool = False
    draft: dict[str, Any] | None = None
    model_assessment: str | None = None

    @property
    def has_tasks(self) -> bool:
        return self.suite is not None or self.draft is not None


class Source(Record, frozen=True):
    """Where a skill came from: a git `url`, or a `folder` on the reviewer's machine. `path` lies in the repository.

    `digest` is of its files. `modified` says that they differ from the commit's.
    """

    digest: str
    url: str | None = None
    folder: str | None = None
    path: str | None = None
    revision: str | None = None
    commit: str | None = None
    modified: bool = False


class Deduction(Record, frozen=True):
    """What the lint found against installing the skill elsewhere."""

    kind: Literal["not_loaded", "broken_link", "absolute_path", "undeclared_program"]
    message: str
    file: str
    line: int


class Dimensions(Record, frozen=True):
    """Each runs from 0 to 5, and is None where it is unknown."""

    quality: float | None = None
    lift: float | None = None
    trigger: float | None = None
    portability: float | None = None
    cost: float | None = None
    safety: float | None = None


class Figures(Record, frozen=True):
    """Scores and lifts run from 0 to 5. `withheld` says why there is no verdict.

    `broken_checks` has, by task, what each check expects that always failed with the skill and never without it.
    """

    verdict: ReviewVerdict | None = None
    total: float | None = None
    dimensions: Dimensions = Dimensions.model_construct()
    missed: tuple[Criterion, ...] = ()
    lift: Lift | None = None
    lift_over_sentence: Lift | None = None
    means: dict[str, float | None] = {}
    token_ratio: float | None = None
    time_ratio: float | None = None
    withheld: str | None = None
    broken_checks: dict[str, tuple[str, ...]] = {}


class Evaluation(Record, frozen=True):
    """The protocol on one engine and model. `digests` are of the run's own files, by their paths in it."""

    run_id: str
    engine: str
    engine_version: str
    model: str | None
    environment: str
    tested_at: datetime
    figures: Figures
    digests: dict[str, str]


class TierRow(Record, frozen=True):
    name: str
    result: Quoting
    tested: bool


class Subject(Record, frozen=True):
    """All that a review rests on besides its runs. `runs` has the one that counts for each tier.

    `installed` is the digest of what an agent is given. `past` tells of what the record said before, and no run shows.
    `by_name_alone` are the tiers whose agent showed its model no description. `model_assessment` is a model's opinion
    of the main run's outputs.
    """

    name: str
    description: str
    source: Source
    installed: str | None
    category: str
    one_sentence: str
    sample: bool
    scan: Scan
    deductions: tuple[Deduction, ...]
    waivers: dict[str, str] = {}
    notes: tuple[str, ...] = ()
    moved_on: str | None = None
    past: tuple[str, ...] = ()
    runs: dict[Tier, str] = {}
    by_name_alone: tuple[Tier, ...] = ()
    model_assessment: str | None = None


class Review(Record, frozen=True):
    """review.json. All after `subject` follows from that and from the runs. `seal` is set by publishing.

    `public_changes` are the `changes` as the public edition tells them. The first release did not store them.
    """

    format_version: int
    skilltrial_version: str
    status: Status = "draft"
    reviewed_at: datetime
    published_at: datetime | None = None
    seal: str | None = None
    subject: Subject
    safety: Scan
    figures: Figures
    evaluations: dict[Tier, Evaluation]
    tiers: tuple[TierRow, ...]
    assessment: str
    changes: tuple[str, ...]
    public_changes: tuple[str, ...] | None = None

    @property
    def main(self) -> Evaluation | None:
        """The evaluation that `figures` are of."""
        return self.evaluations.get("top") or self.evaluations.get("other")


class ReviewResult(Record, frozen=True):
    """What `review --json` prints. Scores and lifts run from 0 to 5. `dir` holds review.json and the evidence.

    `caveats` belong beside the verdict. `trials` has each trial's score by its id. `suite` is the kept draft.
    """

    state: State
    reason: Noting | None = None
    job_id: str | None = None
    run_id: str | None = None
    dir: str | None = None
    skill: str | None = None
    commit: str | None = None
    verdict: ReviewVerdict | None = None
    total: float | None = None
    dimensions: Dimensions = Dimensions.model_construct()
    lift: Lift | None = None
    lift_over_sentence: Lift | None = None
    missed: tuple[Criterion, ...] = ()
    badge: Badge | None = None
    status: Status = "draft"
    assessment: Advising = ""
    notes: tuple[str, ...] = ()
    tiers: tuple[TierRow, ...] = ()
    findings: tuple[SafetyFinding, ...] = ()
    deductions: tuple[Deduction, ...] = ()
    changes: tuple[str, ...] = ()
    agent_runs: AgentRuns = AgentRuns.model_construct(executed=0, reused=0)
    estimate: Estimate | None = None
    warnings: tuple[Noting, ...] = ()
    stop_cause: StopCause | None = None
    page: str | None = None
    caveats: tuple[str, ...] = ()
    model_assessment: str | None = None
    trials: dict[str, float | None] = {}
    suite: str | None = None
    skill_text: Excerpt | None = None
    next_step: Advising = ""
    spent: Spent = Spent.model_construct()


class ReviewBatch(ReviewResult, frozen=True):
    """`reviews` has each skill's own answer. Of the other keys, only the state and the cost are of them all."""

    reviews: tuple[ReviewResult, ...] = ()
