"""Merges a run's options with its suite's settings, and refuses what cannot work before anything is spent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from evalcore.advice import Argument, Either, Message
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.listing import LONGEST_SAFE_DESCRIPTION, SkillListing
from evalcore.records.previous import PreviousVersion
from evalcore.records.run import RunKind
from evalcore.runs.harness import Harness, set_up
from evalcore.runs.judges import grader_for
from evalcore.runs.limits import Limits, Policy, RetryPolicy
from evalcore.runs.options import RunOptions, require_at_least
from evalcore.runs.plan import Arm, Plan, plan_trials
from evalcore.runs.resume import latest_run
from evalcore.store.blobs import Blobs
from evalcore.store.runs import Store
from evalcore.suite.entry_file import MOST_AT_ONCE
from evalcore.suite.model import Suite
from evalcore.trial.grade import Grader
from evalcore.wording import listing, suggest

EXECUTORS = ("local", "ray")


@dataclass(frozen=True)
class RunSetup:
    """A run against which nothing speaks. Nothing has been stored for it yet."""

    suite: Suite
    options: RunOptions
    store: Store
    arms: Sequence[Arm]
    repeats: int
    harness: Harness
    grader: Grader
    policy: Policy
    warnings: Sequence[str]
    kind: RunKind = "run"
    previous: PreviousVersion | None = None

    @cached_property
    def listings(self) -> Sequence[SkillListing]:
        """The probe takes about a second, so it is spared where one short description is all there is to list."""
        skills = [each.skill for arm in self.arms if arm.version for each in arm.version.skills]
        if len(self.suite.skills) < 2 and all(len(each.description) <= LONGEST_SAFE_DESCRIPTION for each in skills):
            return ()
        from evalcore.runs.listing import tested_listings

        # An ablation's arms all have the same frontmatter.
        arms = self.arms[:1] if self.kind == "ablation" else self.arms
        return list(tested_listings(self.suite, self.harness, arms))

    @property
    def listing_warnings(self) -> list[str]:
        """That an agent shows no descriptions at all is among the harness's warnings, if there are trigger cases."""
        said = any(case.should_trigger is not None for case in self.suite.cases) and not self.harness.shows_descriptions
        news = [each for each in self.listings if not (said and each.listed == "name_only")]
        return list(dict.fromkeys(each.warning for each in news if each.warning))

    def plan(self, blobs: Blobs) -> Plan:
        return plan_trials(self.suite, self.harness, self.arms, self.repeats, blobs)


def set_up_run(
    suite: Suite,
    options: RunOptions,
    store: Store,
    limits: Limits,
    *,
    arms: Sequence[Arm] = (),
    warnings: Sequence[str] = (),
    progress: Progress | None = None,
    kind: RunKind = "run",
) -> RunSetup:
    """Without `arms`, it has those that the suite and the options ask for. Raises SkilltrialError."""
    # With "auto", `with_chosen_repeats` sets the number later, since it takes all of a command's runs into account.
    repeats = None if options.repeats == "auto" else options.repeats
    if isinstance(repeats, str):
        raise SkilltrialError(Argument("repeats"), f' is "{repeats}". Give a number, or "auto".')
    require_at_least(1, repeats=repeats, parallelism=options.parallelism)
    arms = arms or _usual_arms(suite, options)
    harness = _harness(suite, options)
    if notices := _about_plugins(suite, harness):
        harness = replace(harness, notices=(*notices, *harness.notices))
    policy = _policy(suite, options, harness, limits)
    if harness.workspace:
        _check_own_workspace(harness, policy, arms, store)
    grader = grader_for(suite, store.blobs, harness, options)
    # Last, so that nothing is installed for a run that is refused.
    harness = _with_packages(harness, suite, options, store, progress or Progress(), kind)
    return RunSetup(
        suite=suite,
        options=options,
        store=store,
        arms=arms,
        repeats=repeats or suite.settings.cases.repeats,
        harness=harness,
        grader=grader,
        policy=policy,
        warnings=[*warnings, *harness.warnings],
        kind=kind,
    )


def _usual_arms(suite: Suite, options: RunOptions) -> list[Arm]:
    benchmark, arms = suite.settings.benchmark, [Arm("with_skill", suite)]
    if options.one_sentence is not None and not options.one_sentence.strip():
        raise SkilltrialError(Argument("one_sentence"), " is blank. Give the skill's core rule.")
    if benchmark.enabled if options.baseline is None else options.baseline:
        if not suite.skills:
            remedy = Either("Add --no-baseline.", "Give `baseline` as false.")
            raise SkilltrialError("The suite installs no skill, so a baseline would be the same run. ", remedy)
        arms.append(Arm("without_skill"))
    if sentence := options.one_sentence or (benchmark.one_sentence if options.baseline is not False else None):
        arms.append(Arm("one_sentence", sentence=sentence))
    return arms


def _about_plugins(suite: Suite, harness: Harness) -> list[str]:
    """Raises SkilltrialError if the engine could be given nothing of what is tested."""
    engine, tested = harness.engine, [each for each in suite.skills if each.tested and each.plugin]
    if not (plugin := tested[0].plugin if tested else None):
        return []
    if engine.capabilities.takes_plugins:
        if tested[0].is_plugin or not plugin.needs:
            return []
        lacking = "the whole plugin, which is the skill's folder" if plugin.path == "." else "only the skill"
        return [
            f"The skill is installed with its plugin {plugin.name}, since it needs {listing(plugin.needs, 3)}. "
            f"Trials without the skill lack {lacking}."
        ]
    use_claude_code = Message("Run it with ", Argument("engine", "claude_code"), ".")
    without = f"skilltrial cannot install the plugin {plugin.name} on {engine.spec.name}"
    if all(each.is_plugin for each in tested):
        raise SkilltrialError(f"{without}, and it has no skills that could be tested alone. ", use_claude_code)
    if not plugin.needs:
        return []
    return [
        f"{without}, so only its skills are installed, and trials lack {listing(plugin.needs)}. "
        "A failure may be due to that. The engine claude_code installs the whole plugin."
    ]


def _harness(suite: Suite, options: RunOptions) -> Harness:
    if options.executor not in EXECUTORS:
        raise SkilltrialError(f'There is no executor "{options.executor}". {suggest(options.executor, EXECUTORS)}')
    if options.executor == "local":
        return set_up(suite, options)
    from evalcore.runs.ray.harness import set_up_on_cluster

    return set_up_on_cluster(suite, options)


def _with_packages(
    harness: Harness, suite: Suite, options: RunOptions, store: Store, progress: Progress, kind: RunKind
) -> Harness:
    """A resumed run keeps its versions, also if the cache has been emptied since."""
    written = suite.settings.environment.packages
    if not (packages := written and written.named):
        return harness
    from evalcore.runs.packages import packages_notice

    engine, model = harness.engine.spec.name, options.model_among_several
    resumed = latest_run(store, suite, engine, kind, model) if options.resume else None
    if resumed and (earlier := resumed.record.isolation.packages) and earlier.as_named == packages:
        packages = earlier
    harness = harness.with_packages(suite, packages, progress, dry_run=options.dry_run)
    return replace(harness, notices=(*harness.notices, packages_notice(harness.isolation.packages or packages)))


def _policy(suite: Suite, options: RunOptions, harness: Harness, limits: Limits) -> Policy:
    engine, cases = harness.engine, suite.settings.cases
    if options.max_cost is not None and not engine.capabilities.reports_cost:
        third_party = engine.spec.provider not in (None, "anthropic", "openai")
        who = engine.spec.name + (f" with the provider {engine.spec.provider}" if third_party else "")
        raise SkilltrialError(
            f"{who} reports no cost, so ",
            Argument("max_cost"),
            " could not be kept. Use ",
            Argument("max_tokens"),
            " or ",
            Argument("max_runs"),
            ".",
        )
    usual = max(cases.parallelism, 1)
    if harness.slots and "parallelism" not in cases.model_fields_set:
        usual = harness.slots
    retries = RetryPolicy(
        max_retries=cases.retry_policy.max_retries,
        retry_on=frozenset(cases.retry_policy.retry_on) & {"error", "timeout"},
        after_outages=engine.capabilities.has_provider,
    )
    return Policy(limits, min(options.parallelism or usual, engine.capabilities.most_at_once or MOST_AT_ONCE), retries)


def _check_own_workspace(harness: Harness, policy: Policy, arms: Sequence[Arm], store: Store) -> None:
    folder, results = Path(harness.workspace or ""), store.root.resolve()
    unmet = {
        f"an existing folder, which {folder} is not": not folder.is_dir(),
        "the environment none. Add --runtime none": harness.environment != "none",
        "one trial at a time. Add --parallelism 1": policy.parallelism > 1,
        "a run without a baseline, since the two sides would see each other's files. Add --no-baseline": len(arms) > 1,
        f"the results elsewhere than {results}. Give another --output-dir": (
            results.is_relative_to(folder) or folder.is_relative_to(results)
        ),
    }
    if needs := [f"--workspace needs {need}." for need, is_unmet in unmet.items() if is_unmet]:
        raise SkilltrialError(" ".join(needs))


def check_plan_in_own_workspace(setup: RunSetup, plan: Plan) -> list[str]:
    """With `--workspace`, refuses a skill whose place there is taken, and returns what the user should know."""
    if not setup.harness.workspace:
        return []
    from evalcore.trial.workspace import check_skills_replace_nothing

    for spec in plan.specs.values():
        check_skills_replace_nothing(spec)
    folder = Path(setup.harness.workspace)
    warnings = [f"Trials work in {folder}, where each finds what the earlier ones left."]
    if any(spec.task.fixture or spec.task.files or spec.task.setup_script for spec in plan.specs.values()):
        warnings.append("The cases' own files are written there, over files of the same name.")
    if setup.suite.file.resolve().is_relative_to(folder):
        warnings.append("The suite lies in that folder, so the agent can read its checks.")
    return [" ".join(warnings)]
