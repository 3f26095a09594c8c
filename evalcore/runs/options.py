"""What a caller can choose about a run, over the suite's own settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from evalcore.advice import Argument
from evalcore.engines import canonical_name
from evalcore.errors import SkilltrialError
from evalcore.records.trial import EngineSpec


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """None keeps the suite's setting. `cases` and `exclude_cases` are ids or shell-style patterns.

    Each of `engines`, with `engine` before them, gets `iterations` runs on each of `model` and `models` that it can
    use. The limits are for all of those together.
    """

    cases: Sequence[str] = ()
    exclude_cases: Sequence[str] = ()
    baseline: bool | None = None
    one_sentence: str | None = None
    # "auto" takes the fewest that are likely to give an answer, within the limits.
    repeats: int | Literal["auto"] | None = None
    engine: str | None = None
    provider: str | None = None
    model: str | None = None
    # Where `model` was chosen, if not by the caller. With this set, a `model` of None keeps the agent's own default.
    model_source: str | None = None
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    engine_kwargs: Mapping[str, str] = field(default_factory=dict)
    runtime: str | None = None
    observe: bool = False
    parallelism: int | None = None
    fresh: bool = False
    resume: bool = False
    executor: str = "local"
    max_runs: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    formats: Sequence[str] = ()
    output_dir: str | Path | None = None
    dry_run: bool = False
    engines: Sequence[str] = ()
    iterations: int = 0
    runtime_kwargs: Mapping[str, str] = field(default_factory=dict)
    workspace: str | Path | None = None
    keep_workspaces: bool = False
    verbosity: int = 0
    event_log: str | Path | None = None
    event_attributes: Mapping[str, str] = field(default_factory=dict)
    # Sources of other skills for every arm, on top of the suite's.
    among: Sequence[str] = ()
    models: Sequence[str] = ()
    # The agent that judges where the suite names none, in place of the run's own. A batch sets it.
    judged_by: EngineSpec | None = None
    # `runtime` is not the user's choice, but what `auto` came to for a resumed run or a judged trial.
    inherits_runtime: bool = False
    # An earlier version, for the arm `previous`: a git revision, a folder or a run's id.
    against: str | Path | None = None
    fail_on_regression: bool = False

    @property
    def all_engines(self) -> list[str]:
        return list(dict.fromkeys(canonical_name(name) for name in (self.engine, *self.engines) if name))

    @property
    def all_models(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.model, *self.models))))

    @property
    def model_among_several(self) -> str | None:
        """This run's model, if the same command runs others too."""
        return self.model if len(self.models) > 1 else None

    @property
    def several(self) -> bool:
        return len(self.all_engines) > 1 or len(self.all_models) > 1 or self.iterations > 1


def require_at_least(least: int, **arguments: int | None) -> None:
    for name, value in arguments.items():
        if value is not None and value < least:
            raise SkilltrialError(Argument(name), f" is {value}. Give {least} or more.")
