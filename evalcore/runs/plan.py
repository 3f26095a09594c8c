"""Decides which trials a run has, and in what order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from evalcore.engines.protocol import Capabilities, DrivenEngine, Engine
from evalcore.records.broken import Broken
from evalcore.records.evidence import Evidence
from evalcore.records.grade import TrialRecord
from evalcore.records.run import CaseRecord
from evalcore.records.trial import Isolation, SkillSpec, Task, Trial, TrialSpec
from evalcore.redaction import Redactor, secrets_in
from evalcore.runs.harness import Harness
from evalcore.runs.inputs import Inputs
from evalcore.sandboxes import ON_HOST, is_weaker
from evalcore.store.blobs import Blobs
from evalcore.suite.model import Case, Suite, SuiteSkill


class Arm(NamedTuple):
    """What differs between the trials of a case.

    `version` is the suite as it reads in the folder of this arm's version of the skill. Only its tested skills are
    taken from it. A control arm has none, and may have a `sentence` that is added to the prompt. `edited` has
    edited copies of other skills, by the folders of those that they replace.
    """

    name: str
    version: Suite | None = None
    sentence: str | None = None
    edited: Mapping[Path, SuiteSkill] = {}


class Stored(NamedTuple):
    """Evidence from the run `run_id`, or with None from the run that is being resumed."""

    evidence: Evidence
    run_id: str | None


@dataclass(frozen=True)
class Plan:
    """`specs` are by digest. A trial whose id is in `stored`, or whose case is in `unrunnable`, needs no agent.

    `earlier` are the trials that the run has on record before it begins: reused ones, and those of a resumed run.
    `digests` has the specification of each case and arm, for trials that later rounds add.
    """

    cases: Mapping[str, CaseRecord]
    trials: Sequence[Trial]
    specs: Mapping[str, TrialSpec]
    skill_digest: str | None
    stored: Mapping[str, Stored] = field(default_factory=dict)
    unrunnable: Mapping[str, Broken] = field(default_factory=dict)
    earlier: Sequence[TrialRecord] = ()
    digests: Mapping[tuple[str, str], str] = field(default_factory=dict)

    def needs_agent(self, trial: Trial) -> bool:
        return trial.id not in self.stored and trial.case_id not in self.unrunnable

    @property
    def to_execute(self) -> list[Trial]:
        return [trial for trial in self.trials if self.needs_agent(trial)]


def plan_trials(suite: Suite, harness: Harness, arms: Sequence[Arm], repeats: int, blobs: Blobs) -> Plan:
    """Freezes the inputs into `blobs`, and specifies a trial for each case, arm and repeat."""
    engine = harness.engine
    redactor = Redactor(engine.access.secrets)
    inputs = Inputs(suite, blobs, redactor)
    skills = {arm.name: _skills_in(arm, suite, inputs, engine.capabilities, blobs, redactor) for arm in arms}
    in_specs = Redactor([*engine.access.secrets, *secrets_in(suite.settings.environment.env).values()])
    specs: dict[str, TrialSpec] = {}
    digests: dict[tuple[str, str], str] = {}
    for case in suite.cases:
        task = inputs.task(case) if harness.environment == "none" else _without_keys(inputs.task(case), redactor)
        for arm in arms:
            spec = TrialSpec(
                task=task,
                arm=arm.name,
                engine=engine.spec,
                environment=harness.environment,
                isolation=harness.isolation,
                workspace=harness.workspace,
                case_id=case.id if isinstance(engine, DrivenEngine) else None,
                timeout_seconds=case.timeout_seconds,
                skills=_watching(case.neighbour, skills[arm.name]),
                sentence=arm.sentence,
            )
            digest = digests[case.id, arm.name] = blobs.put_record(spec, in_specs)
            specs[digest] = spec
    return Plan(
        cases={case.id: inputs.case(case) for case in suite.cases},
        trials=[
            Trial(case_id=case.id, arm=arm.name, repeat=repeat, spec=digests[case.id, arm.name])
            for case, arm, repeat in _interleaved(suite.cases, arms, repeats)
        ],
        specs=specs,
        digests=digests,
        skill_digest=inputs.skill_digest(),
        unrunnable={case.id: broken for case in suite.cases if (broken := _why_unrunnable(engine, case))},
    )


def stored_spec(digest: str, suite: Suite, blobs: Blobs) -> TrialSpec:
    """With the suite's own variables, since secrets among the stored ones are masked."""
    spec = TrialSpec.model_validate_json(blobs.get(digest))
    env = {name: suite.settings.environment.env.get(name, value) for name, value in spec.task.env.items()}
    asked = suite.settings.environment
    # Judges get the run's own versions, unless the suite now names other packages, as a new judge may need.
    named, packages = asked.packages.named if asked.packages else None, spec.isolation.packages
    packages = packages if packages and packages.as_named == named else named
    spec = spec.replace(isolation=spec.isolation.replace(packages=packages))
    if spec.environment in ON_HOST and asked.type in ("sandbox", "docker"):
        # A judge may execute what the agent wrote, and the suite no longer allows that on the host.
        return spec.replace(environment=asked.type, isolation=Isolation(image=asked.image, packages=packages))
    if is_weaker(spec.environment, asked.type):
        isolation = Isolation(network=asked.network_policy == "allow_all", packages=packages)
        spec = spec.replace(environment=asked.type, isolation=isolation)
    return spec.replace(task=spec.task.replace(env=env))


def _skills_in(
    arm: Arm, suite: Suite, inputs: Inputs, capabilities: Capabilities, blobs: Blobs, redactor: Redactor
) -> list[tuple[Path, SkillSpec]]:
    """Each after its folder. A control arm watches for the tested skills, and lacks them."""
    folder, takes_plugins = capabilities.skill_folders[0], capabilities.takes_plugins
    edited = inputs if arm.version is None or arm.version is suite else Inputs(arm.version, blobs, redactor)
    skills: dict[tuple[str, bool], tuple[Path, SkillSpec]] = {}
    for own, version in versions_in(arm, suite):
        spec = (inputs if any(version is each for each in suite.skills) else edited).skill(
            version, folder, takes_plugins=takes_plugins
        )
        if arm.version is None and spec.tested:
            spec = spec.replace(tree=None, conditional=False, mcp_servers={}, lacks=())
        if takes_plugins or not spec.is_plugin:
            # Installed alone, a plugin's skill gives way to one that the suite lists.
            skills[spec.target, spec.is_plugin] = own.skill.folder, spec
    return list(skills.values())


def versions_in(arm: Arm, suite: Suite) -> Iterator[tuple[SuiteSkill, SuiteSkill]]:
    """Each skill, and the version of it that this arm has. All but the tested ones are the same in every arm."""
    if arm.version is None or arm.version is suite:
        yield from ((each, each) for each in suite.skills)
        return
    own, others = ([each for each in one.skills if each.of_plugin] for one in (suite, arm.version))
    # An edit may add a skill to a tested plugin, or be the first to need the skill's plugin.
    keeps_plugin = bool(own) and not any(each.tested for each in own)
    if keeps_plugin:
        yield from ((each, arm.edited.get(each.skill.folder, each)) for each in own)
    else:
        yield from ((each, each) for each in others)
    listed = [each for each in arm.version.skills if not each.of_plugin]
    for index, each in enumerate(each for each in suite.skills if not each.of_plugin):
        if each.tested:
            plugin = listed[index].plugin or (each.plugin and replace(each.plugin, needs=()))
            yield each, replace(listed[index], tested=True, plugin=plugin)
        else:
            yield each, arm.edited.get(each.skill.folder, each)


def _watching(neighbour: Path | None, skills: Sequence[tuple[Path, SkillSpec]]) -> tuple[SkillSpec, ...]:
    """A trial tells whether its tested skill was loaded, so in a neighbour's case the two change places."""
    return tuple(spec.as_tested(folder == neighbour) if neighbour else spec for folder, spec in skills)


def _without_keys(task: Task, redactor: Redactor) -> Task:
    return task.replace(env={name: value for name, value in task.env.items() if redactor.text(value) == value})


def _interleaved(cases: Sequence[Case], arms: Sequence[Arm], repeats: int) -> Iterator[tuple[Case, Arm, int]]:
    """A case's arms run side by side and take turns to go first, so that drift or an early stop favours none."""
    for repeat in range(repeats):
        for index, case in enumerate(cases):
            first = (index + repeat) % len(arms)
            for arm in (*arms[first:], *arms[:first]):
                if arm.version or not case.trigger_only:
                    yield case, arm, repeat + 1


def _why_unrunnable(engine: Engine, case: Case) -> Broken | None:
    if case.context.system_prompt and not engine.capabilities.takes_system_prompt:
        message = (
            f"The engine {engine.spec.name} cannot add to its system prompt, as this case asks. "
            "Run it on claude_code or codex, or on chat_completions with tools."
        )
        return Broken(cause="needs_tools", message=message)
    if unseen := next(filter(None, (check.unseen_on(engine.spec.name) for check in case.checks)), None):
        message = (
            f"A check looks at {unseen}, a tool of Claude Code, which {engine.spec.name} does not show. "
            "Run this case with --engine claude_code, or check the files or the answer instead."
        )
        return Broken(cause="needs_tools", message=message)
    if engine.capabilities.has_tools or not case.needs_tools:
        return None
    message = (
        f"The engine {engine.spec.name} has no tools here, and this case needs them to read or write files. "
        "Run it on an agent that has, such as with --engine codex, "
        "or in a sandbox with --engine local --model HuggingFaceTB/SmolLM3-3B."
    )
    return Broken(cause="needs_tools", message=message)
