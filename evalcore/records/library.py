"""The answer of `library`. No key may ever be removed or change its meaning."""

from collections import Counter
from collections.abc import Iterator

from evalcore.records.base import Advising, Noting, Record
from evalcore.records.listing import Listed
from evalcore.records.run import State, StopCause
from evalcore.records.summary import AgentRuns, Estimate, Spent
from evalcore.records.untrusted import AgentName, Quoting


class LibrarySkill(Record, frozen=True):
    """`listed` is by engine. A plugin's skill is named `plugin:skill`."""

    name: str
    path: str
    listed: dict[str, Listed]


class AgentList(Record, frozen=True):
    """One agent's list of skills. `tokens` is estimated from its `characters`, and `advice` says what to do."""

    engine: str
    version: str
    model: AgentName | None
    characters: int
    tokens: int
    counts: dict[Listed, int]
    advice: tuple[str, ...] = ()


class Duplicate(Record, frozen=True):
    """Only the first of the `paths` was installed."""

    name: str
    paths: tuple[str, ...]


class Clash(Record, frozen=True):
    """These `engines` have a built-in command of the skill's name."""

    name: str
    engines: tuple[str, ...]


class Overlap(Record, frozen=True):
    """Two descriptions that share `words`, with a `score` from 0 to 1. It is a lead, and proves nothing."""

    skills: tuple[str, ...]
    score: float
    words: tuple[str, ...]


class ConfusionRow(Record, frozen=True):
    """The trials of one skill's cases that should load it (`wanted`), or of those that should not (`unwanted`).

    `loaded` counts the trials that loaded each skill, so a trial that loaded two counts twice. `none` loaded no skill.
    `errors` are not among `trials`, and `dir` is the run's folder.
    """

    wanted: str | None
    unwanted: str | None
    engine: str
    trials: int
    loaded: dict[AgentName, int]
    none: int
    errors: int
    dir: str | None

    @property
    def skill(self) -> str:
        return self.wanted or self.unwanted or ""

    @property
    def wrong(self) -> int:
        own = self.loaded.get(self.skill, 0)
        return self.trials - own if self.wanted else own


class LibraryResult(Record, frozen=True):
    """`confusion` is None unless the trigger cases were run. `next_offset` is set where a tool's reply goes on."""

    state: State
    reason: Noting | None = None
    stop_cause: StopCause | None = None
    job_id: str | None = None
    conclusion: Advising = ""
    agents: tuple[AgentList, ...] = ()
    confusion: tuple[ConfusionRow, ...] | None = None
    duplicates: tuple[Duplicate, ...] = ()
    clashes: tuple[Clash, ...] = ()
    overlaps: tuple[Overlap, ...] = ()
    skills: tuple[LibrarySkill, ...] = ()
    total: int = 0
    next_offset: int | None = None
    agent_runs: AgentRuns = AgentRuns.model_construct(executed=0, reused=0)
    estimate: Estimate | None = None
    spent: Spent = Spent.model_construct(tokens=0, cost_usd=0.0)
    page: str | None = None
    warnings: tuple[Quoting, ...] = ()

    def skills_with_namesakes(self) -> Iterator[tuple[LibrarySkill, bool]]:
        """Each skill, and whether it takes its path to tell it from another."""
        times = Counter(each.name for each in self.skills)
        return ((each, times[each.name] > 1) for each in self.skills)

    @property
    def all_is_well(self) -> bool:
        return self.state != "stopped" and not any(row.wrong or row.errors for row in self.confusion or ())
