"""A run's answer. It is what `--json` prints, so no key may ever be removed or change its meaning."""

from typing import Literal

from evalcore.records.base import Advising, Noting, Record, omitted_when
from evalcore.records.obstacle import ObstacleCause
from evalcore.records.previous import PreviousVersion, RegressionCheck
from evalcore.records.run import State, StopCause
from evalcore.records.untrusted import AgentName, AgentText, Quoting
from evalcore.stats import Reading
from evalcore.wording import count, dollars

Role = Literal["agent", "judge", "simulated_user"]


class AgentRuns(Record, frozen=True):
    """`executed` counts every start of an agent, retries included. `reused` counts trials on stored evidence."""

    executed: int
    reused: int


class ModelUse(Record, frozen=True):
    """A model that a run calls, and the `account` that pays for it.

    `model_source` says where the model was named. Without one, the engine's own default applies, and `model` is None
    if only the agent knows what that is.
    """

    role: Role
    engine: str | None = None
    model: str | None
    model_source: str | None
    account: str
    base_url: str | None = None


class Estimate(Record, frozen=True):
    """Agent runs without retries and with all of them. Tokens, minutes and cost are known only from earlier runs.

    `chance_of_answer` is how likely the least sure lift is to show, going by stored trials. `detectable_lift`
    is the smallest lift that a run of this size would probably show, and `design` says both in words.
    """

    expected_runs: int
    largest_runs: int
    tokens: int | None = None
    minutes: float | None = None
    judge_runs: int = 0
    models: tuple[ModelUse, ...] = ()
    cost_usd: float | None = None
    repeats: int | None = None
    chance_of_answer: float | None = None
    detectable_lift: float | None = None
    design: Advising | None = None

    @property
    def runs_over_limit(self) -> int:
        """How many of the expected runs the limit on agent runs leaves out."""
        return max(0, self.expected_runs - self.largest_runs)


class ArmSummary(Record, frozen=True):
    """`score` is the mean of the cases' mean scores. `timeouts` are among `failed`; `errors` are in no score.

    `obstacles` counts the failed trials whose cause lies in the surroundings. `mean_cost_usd` is the agent's, without
    judges, and is None unless every graded trial has a cost.
    """

    passed: int
    failed: int
    errors: int
    score: float | None
    ungraded: int = 0
    timeouts: int = 0
    skill_loaded: int = 0
    mean_tokens: float | None = None
    mean_seconds: float | None = None
    loading_unknown: int = 0
    obstacles: dict[str, int] = {}
    mean_cost_usd: float | None = None


class ArmCounts(Record, frozen=True):
    """Of one case in one arm. Trials that broke are in neither count."""

    passed: int
    graded: int


class CaseCounts(Record, frozen=True):
    case_id: str
    arms: dict[str, ArmCounts]


class SettlingRun(Record, frozen=True):
    """A new run, with no reused trials, that would probably settle a lift."""

    repeats: int
    agent_runs: int
    cost_usd: float | None


class Lift(Record, frozen=True):
    """A difference of scores with its 95% interval, over the `cases` that were graded in both arms.

    `rests_on_timeouts` means that an arm always ran out of time, or that timeouts may have changed the conclusion.
    `rests_on_obstacles` names the causes in the surroundings of which the same is true.
    Otherwise `reading` says what the interval shows. With too few trials, `to_settle` is the run that would tell.
    """

    value: float
    low: float
    high: float
    cases: int
    rests_on_timeouts: bool = False
    rests_on_obstacles: tuple[ObstacleCause, ...] = ()
    reading: Reading | None = None
    to_settle: SettlingRun | None = None

    @property
    def rests_on(self) -> str:
        """Both in one phrase. It is empty if the lift can be taken as it is."""
        grounds = {"timeouts": self.rests_on_timeouts, "faults in the test's setup": self.rests_on_obstacles}
        return " and ".join(name for name, found in grounds.items() if found)

    @property
    def remark(self) -> str:
        """What to say beside the figures where there is no room for a sentence. A clear lift needs nothing."""
        readings = {"too_few_trials": "too few trials to tell", "little_difference": "little difference"}
        return f"rests on {self.rests_on}" if self.rests_on else readings.get(self.reading or "", "")


class Holdout(Record, frozen=True):
    """The held-out cases' own figures."""

    cases: int
    arms: dict[str, ArmSummary]
    lift: Lift | None
    lift_over_previous: Lift | None = None


class Rate(Record, frozen=True):
    """The share of trials that loaded the skill, as the mean of the cases' shares, with its 95% interval."""

    value: float
    low: float
    high: float
    loaded: int
    trials: int
    cases: int


class Triggering(Record, frozen=True):
    """`recall` is over the cases that should load the skill, and `false_trigger_rate` over those that should not.

    `errors` are in neither. `other_skills` counts the trials in which each other skill was loaded, and
    `instead` those of them in which the tested skill should have been and was not. `neighbours` is how many other
    skills were installed, and is None for a run that did not record it.
    """

    recall: Rate | None
    false_trigger_rate: Rate | None
    errors: int
    other_skills: dict[AgentName, int]
    instead: dict[AgentName, int]
    neighbours: int | None = None


class ErrorGroup(Record, frozen=True):
    """`message` is the first such trial's."""

    cause: str
    count: int
    message: AgentText


class Spent(Record, frozen=True):
    """What this run used. A total is None unless every part of it is known; the `known_` figures add up those that are.

    `stopped_on_load` counts the agent runs that were stopped once the skill loaded, and so reported no cost.
    `judge_runs` counts the starts of model judges, which come on top of the agent runs.
    """

    tokens: int | None = None
    known_tokens: int = 0
    cost_usd: float | None = None
    seconds: float | None = None
    judge_runs: int = 0
    known_cost_usd: float = omitted_when(0.0)
    stopped_on_load: int = omitted_when(0)

    @property
    def cost_in_words(self) -> str:
        """Empty if there is neither a figure nor a reason to give."""
        if self.cost_usd is not None:
            return dollars(self.cost_usd) if self.cost_usd else ""
        known = f"at least {dollars(self.known_cost_usd)}" if self.known_cost_usd else ""
        if not self.stopped_on_load:
            return known
        stopped = count(self.stopped_on_load, "run")
        return f"{known or 'cost unknown'} ({stopped} stopped once the skill loaded, and reported no cost)"

    def in_words(self, agent_runs: AgentRuns) -> str:
        tokens = count(self.tokens, "token") if self.tokens else ""
        return ", ".join(filter(None, (count(agent_runs.executed, "agent run"), tokens, self.cost_in_words)))


class Summary(Record, frozen=True):
    """`lift` is with_skill minus without_skill, and `lift_over_sentence` with_skill minus one_sentence.

    Held-out cases count in `holdout`, and in neither `arms` nor a lift. `job_id` is set while `state` is running.
    `observed` says for each arm what its commands did, if that was asked for.
    `lift_over_previous`, `fixed`, `improved`, `broken` and `token_change`, which is per trial, compare with `previous`.
    A case in `fixed` passes every trial now, and one in `improved` still fails at times.
    """

    state: State
    reason: Noting | None
    run_id: str | None
    dir: str | None
    skill: str
    engine: str
    model: Quoting | None
    conclusion: Advising
    agent_runs: AgentRuns
    estimate: Estimate | None = None
    arms: dict[str, ArmSummary]
    lift: Lift | None
    lift_over_sentence: Lift | None
    errors: tuple[ErrorGroup, ...]
    spent: Spent
    warnings: tuple[Noting, ...]
    holdout: Holdout | None = None
    triggering: Triggering | None = None
    job_id: str | None = None
    environment: str | None = None
    observed: dict[str, tuple[AgentText, ...]] | None = None
    stop_cause: StopCause | None = None
    cases: tuple[CaseCounts, ...] = ()
    previous: PreviousVersion | None = None
    lift_over_previous: Lift | None = None
    fixed: tuple[str, ...] = ()
    improved: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    token_change: float | None = None
    regression: RegressionCheck | None = None
    page: str | None = None

    @property
    def all_is_well(self) -> bool:
        if self.regression:
            # With two versions, the check has run broken trials again. With one, it has seen nothing of them.
            unchecked = "previous" not in self.arms and self.errors
            return self.state != "stopped" and self.regression.passed and not unchecked
        tested = [part.arms.get("with_skill") for part in (self, self.holdout) if part]
        return self.state != "stopped" and not any(arm and (arm.failed or arm.errors) for arm in tested)
