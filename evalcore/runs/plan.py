"""Decides which trials a run has, and in what order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from evalcore.engines.protocol import DrivenEngine, Engine
from evalcore.records.broken import Broken
from evalcore.records.evidence import Evidence
from evalcore.records.run import CaseRecord
from evalcore.records.trial import CONTROL_ARMS, Arm, Isolation, SkillSpec, Trial, TrialSpec
from evalcore.redaction import Redactor, secrets_in
from evalcore.runs.inputs import Inputs
from evalcore.store.blobs import Blobs
from evalcore.suite.model import Case, Suite


@dataclass(frozen=True)
class Stored:
    """Evidence from the run `run_id`, or with None from the run that is being resumed."""

    evidence: Evidence
    run_id: str | None


@dataclass(frozen=True)
class Plan:
    """`specs` are by digest. A trial whose id is in `stored`, or whose case is in `refused`, needs no agent."""

    cases: Mapping[str, CaseRecord]
    trials: Sequence[Trial]
    specs: Mapping[str, TrialSpec]
    skill_digest: str | None
    stored: Mapping[str, Stored] = field(default_factory=dict)
    refused: Mapping[str, Broken] = field(default_factory=dict)

    def needs_agent(self, trial: Trial) -> bool:
        return trial.id not in self.stored and trial.case_id not in self.refused

    @property
    def to_execute(self) -> list[Trial]:
        return [trial for trial in self.trials if self.needs_agent(trial)]


@dataclass(frozen=True)
class Design:
    """What is compared, how often, and where."""

    arms: tuple[Arm, ...]
    repeats: int
    sentence: str | None = None
    environment: str = "none"
    isolation: Isolation = field(default_factory=Isolation)
    workspace: str | None = None


def plan_trials(suite: Suite, design: Design, engine: Engine, blobs: Blobs, edited: Suite | None = None) -> Plan:
    """The arm `candidate` has the tested skill of `edited`, and all else of `suite`."""
    redactor = Redactor(engine.access.secrets)
    inputs = Inputs(suite, blobs, redactor)
    skills = [inputs.skill(each, engine.capabilities.skill_folders[0]) for each in suite.skills]
    candidates = skills
    if edited:
        edited_inputs = Inputs(edited, blobs, redactor)
        candidates = [
            edited_inputs.skill(replace(each, tested=True), engine.capabilities.skill_folders[0])
            if same.tested
            else same
            for each, same in zip(edited.skills, skills, strict=True)
        ]
    in_specs = Redactor([*engine.access.secrets, *secrets_in(suite.settings.environment.env).values()])
    specs: dict[str, TrialSpec] = {}
    digests: dict[tuple[str, Arm], str] = {}
    for case in suite.cases:
        task = inputs.task(case)
        if design.environment != "none":
            keyless = {name: value for name, value in task.env.items() if redactor.text(value) == value}
            task = task.replace(env=keyless)
        for arm in design.arms:
            spec = TrialSpec(
                task=task,
                arm=arm,
                engine=engine.spec,
                environment=design.environment,
                isolation=design.isolation,
                workspace=design.workspace,
                case_id=case.id if isinstance(engine, DrivenEngine) else None,
                timeout_seconds=case.timeout_seconds,
                skills=tuple(_in_arm(skill, arm) for skill in (candidates if arm == "candidate" else skills)),
                sentence=design.sentence if arm == "one_sentence" else None,
            )
            digest = digests[case.id, arm] = blobs.put_record(spec, in_specs)
            specs[digest] = spec
    return Plan(
        cases={case.id: inputs.case(case) for case in suite.cases},
        trials=[
            Trial(case_id=case.id, arm=arm, repeat=repeat, spec=digests[case.id, arm])
            for case, arm, repeat in _interleaved(suite.cases, design)
        ],
        specs=specs,
        skill_digest=inputs.skill_digest(),
        refused={case.id: broken for case in suite.cases if (broken := _beyond(engine, case))},
    )


def stored_spec(digest: str, suite: Suite, blobs: Blobs) -> TrialSpec:
    """With the suite's own variables, since secrets among the stored ones are masked."""
    spec = TrialSpec.model_validate_json(blobs.get(digest))
    env = {name: suite.settings.environment.env.get(name, value) for name, value in spec.task.env.items()}
    asked = suite.settings.environment
    if spec.environment == "none" and asked.type in ("sandbox", "docker"):
        # A judge may execute what the agent wrote, and the suite no longer allows that on the host.
        return spec.replace(environment=asked.type, isolation=Isolation(image=asked.image))
    return spec.replace(task=spec.task.replace(env=env))


def _interleaved(cases: Sequence[Case], design: Design) -> Iterator[tuple[Case, Arm, int]]:
    """A case's arms run side by side and take turns to go first, so that drift or an early stop favours none."""
    for repeat in range(design.repeats):
        for index, case in enumerate(cases):
            first = (index + repeat) % len(design.arms)
            for arm in design.arms[first:] + design.arms[:first]:
                if not (case.trigger_only and arm in CONTROL_ARMS):
                    yield case, arm, repeat + 1


def _in_arm(skill: SkillSpec, arm: Arm) -> SkillSpec:
    if skill.tested and arm in CONTROL_ARMS:
        return SkillSpec(name=skill.name, target=skill.target, tree=None, tested=True)
    return skill


def _beyond(engine: Engine, case: Case) -> Broken | None:
    if engine.capabilities.has_tools or not case.needs_tools:
        return None
    message = (
        f"The engine {engine.spec.name} has no tools, and this case needs them to read or write files. "
        "Run it on a real agent, such as with --engine codex."
    )
    return Broken(cause="needs_tools", message=message)
