"""Connects the engine that a model judge asks for, in the environment of the trial."""

import os
import threading
from dataclasses import replace
from functools import cache

from evalcore.advice import Either, Message
from evalcore.checks.context import TrialEnvironment
from evalcore.engines import ENGINES, Vendor, entry_of
from evalcore.engines.credentials import VENDORS, is_vendors, split_model, variable_prefix
from evalcore.engines.protocol import Engine
from evalcore.errors import MissingCredentials, MissingFromEnvironment, SkilltrialError
from evalcore.events import Progress
from evalcore.records.check import ModelJudge
from evalcore.records.trial import EngineSpec, Isolation, TrialSpec
from evalcore.runs.engine_choice import engine_request
from evalcore.runs.harness import Harness, set_up, trusts_host
from evalcore.runs.options import RunOptions
from evalcore.sandboxes import get_environment
from evalcore.store.blobs import Blobs
from evalcore.suite.engine_file import EngineSettings, Model
from evalcore.suite.model import Suite
from evalcore.trial.grade import Grader, JudgeAgent
from evalcore.trial.masking import redactor_for

_NO_FLAG = Either(with_commands=" (Only `run` takes --api-key.)")


class JudgeEngines:
    """Without a `harness`, as in a regrade, the run's own engine is connected again when a judge first needs it."""

    def __init__(self, suite: Suite, harness: Harness | None, options: RunOptions) -> None:
        self._suite, self._harness, self._options = suite, harness, options
        self._agents: dict[tuple[object, ...], JudgeAgent] = {}
        self._preparing = threading.Lock()

    def find(self, judge: ModelJudge, spec: TrialSpec) -> JudgeAgent:
        return self.connect(judge, spec.engine, spec.environment, spec.isolation)

    def connect(self, judge: ModelJudge, run: EngineSpec, environment: str, isolation: Isolation) -> JudgeAgent:
        run = self._options.judged_by or run
        key = (judge.model, judge.engine, environment, isolation)
        if key not in self._agents:
            try:
                engine = self._engine(judge, run, environment)
            except SkilltrialError as error:
                no_flag = not self._harness and isinstance(error, MissingCredentials)
                error.args = (Message("The model judge cannot work. ", error.message, _NO_FLAG if no_flag else ""),)
                raise
            self._agents[key] = self._agent(engine, environment, isolation)
        engine = self._agents[key].engine
        if not engine.capabilities.has_tools and (judge.output == "file" or judge.skills):
            raise SkilltrialError(
                f"{engine.spec.name} has no tools, so as a judge it can neither write a file nor use skills. "
                'Remove the judge\'s "output" and "skills", or give it another engine.'
            )
        return self._agents[key]

    def _agent(self, engine: Engine, environment: str, isolation: Isolation) -> JudgeAgent:
        @cache
        def prepare_once() -> None:
            get_environment(environment).prepare(isolation, engine.program, Progress())
            engine.prepare(Progress())

        def prepare() -> None:
            with self._preparing:
                prepare_once()

        secrets = (*(self._harness.secrets if self._harness else ()), *engine.access.secrets)
        return JudgeAgent(engine, redactor_for(self._suite, secrets), self._suite.folders, prepare)

    def _engine(self, judge: ModelJudge, run: EngineSpec, environment: str) -> Engine:
        if judge.engine:
            return self._set_up(judge.engine.settings, RunOptions(), environment)
        if self._harness and run == self._harness.engine.spec and not judge.model and self._options.executor == "local":
            return self._harness.engine
        written = self._suite.settings.engine
        source = "the first of the runs, so that all have one judge" if self._options.judged_by else "the run"
        options = replace(self._options, engine=run.name, provider=run.provider, model=run.model, model_source=source)
        if judge.model:
            provider, model = self._split(judge.model, run)
            options = replace(options, provider=provider, model=model)
            if provider != run.provider:
                # Another provider must be given neither the run's key nor its endpoint.
                written = written.replace(model=Model())
                options = RunOptions(
                    engine=run.name, provider=provider, model=model, engine_kwargs=options.engine_kwargs
                )
            options = replace(options, model_source="the suite")
        engine = self._set_up(written, options, environment)
        if options.provider == run.provider and is_vendors(engine.spec.base_url) and not is_vendors(run.base_url):
            # The run's --base-url is not at hand in a regrade, and the key that is may belong to that endpoint.
            variable = f"{variable_prefix(run.provider or '<provider>')}_BASE_URL"
            fix = f'Set {variable} to it, or give the judge an "engine" of its own.'
            raise MissingFromEnvironment(f"The run used {run.base_url}, which is not set now. {fix}", variable)
        return engine

    def _split(self, written: str, run: EngineSpec) -> tuple[str | None, str]:
        environ = {**os.environ, **self._suite.settings.environment.env}
        named = EngineSettings.model_construct(name=run.name, model=Model.model_construct(name=written))
        model = engine_request(self._with(named), RunOptions(), environ).model or written
        prefix, _, rest = model.partition("/")
        if entry_of(run.name).embeds_model and prefix not in VENDORS:
            return run.provider, model
        # Only a third party's endpoint has models with a slash in their names.
        is_provider = rest and (prefix.lower() == run.provider or not run.base_url)
        provider, name = (prefix.lower(), rest) if is_provider else split_model(model, environ)
        if vendor := _foreign_vendor(run, provider, name):
            speaker = next(entry.name for entry in ENGINES.values() if entry.vendor == vendor)
            raise SkilltrialError(
                f'Its model is "{model}", which {run.name} cannot speak to. Remove the judge\'s "model" to use the '
                f"run's own, or write in its place: engine: {{name: {speaker}, model: {{name: {name}}}}}"
            )
        return provider or run.provider, name

    def _set_up(self, engine: EngineSettings, options: RunOptions, environment: str) -> Engine:
        suite = self._with(engine)
        inherited = environment != "none" or not trusts_host(suite, self._options)
        if environment == "confined" and not entry_of(options.engine or engine.name).has_sandbox:
            # Such a judge runs on the host, as a script judge does there.
            unlimited = suite.settings.environment.replace(network_policy=None)
            suite, environment = replace(suite, settings=suite.settings.replace(environment=unlimited)), "none"
        options = replace(options, runtime=environment, inherits_runtime=inherited, baseline=False, executor="local")
        return set_up(suite, options).engine

    def _with(self, engine: EngineSettings) -> Suite:
        """Without cases, since a judge holds none of their conversations and has none of their servers."""
        return replace(self._suite, cases=(), settings=self._suite.settings.replace(engine=engine))


def _foreign_vendor(run: EngineSpec, provider: str | None, model: str) -> Vendor | None:
    """The vendor whose API the model needs, if the run's engine does not speak it."""
    entry = entry_of(run.name)
    if entry.embeds_model:
        return "openai" if provider == "openai" else "anthropic"
    for vendor, api in VENDORS.items():
        by_name = not provider and not run.base_url and model.startswith(api.model_prefix)
        if entry.vendor not in (None, vendor) and (by_name or provider == vendor != run.provider):
            return vendor
    return None


def grader_for(suite: Suite, blobs: Blobs, harness: Harness | None = None, options: RunOptions | None = None) -> Grader:
    """Its redactor masks every key in use. With a `harness`, a judge that could not work is refused now."""
    options = options or RunOptions()
    if harness and options.judged_by == harness.engine.spec:
        options = replace(options, judged_by=None)
    judges = JudgeEngines(suite, harness, options)
    secrets = list(harness.secrets) if harness else []
    checks = [check for case in suite.cases for check in case.checks]
    if harness:
        for judge_type in dict.fromkeys(check.judge_type for check in checks):
            own = [check for check in checks if check.judge_type == judge_type]
            own[0].require_means(own, TrialEnvironment(harness.environment, harness.isolation))
    for check in checks:
        if harness and check.judge:
            agent = judges.connect(check.judge, harness.engine.spec, harness.environment, harness.isolation)
            secrets += agent.engine.access.secrets
    return Grader(blobs, redactor_for(suite, secrets), judges.find, options.judged_by)
