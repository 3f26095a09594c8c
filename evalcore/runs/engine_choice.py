"""Which engine and model a run asks for, by its suite and its options, and what the user should know of that."""

import os
import re
from collections.abc import Mapping

from evalcore.advice import Advice, Message
from evalcore.engines import ENGINES, canonical_name, entry_of
from evalcore.engines.credentials import VENDORS, split_model
from evalcore.engines.protocol import Engine, EngineRequest
from evalcore.errors import MissingFromEnvironment, SkilltrialError
from evalcore.records.run import RunRecord
from evalcore.runs.options import RunOptions
from evalcore.suite.engine_file import EngineSettings, Model
from evalcore.suite.model import Suite
from evalcore.variables import IN_MODEL, Variable
from evalcore.wording import listing

_EXACT_VERSION = re.compile(r"v?(\d+\.\d+\.\d+(?:-[\w.]+)?)")


def engine_request(suite: Suite, options: RunOptions, environ: Mapping[str, str]) -> EngineRequest:
    configured = suite.settings.engine
    name = canonical_name(options.engine) if options.engine else configured.name
    same = name == configured.name
    written, _ = model_for(name, configured)
    provider, model = options.provider, options.model
    if model and not provider and not entry_of(name).embeds_model:
        provider, model = split_model(model, environ)
    source = options.model_source or ("the model option" if model else None)
    if not model and (model := _expand(written.name, environ)):
        source = "the suite"
    return EngineRequest(
        name=name,
        provider=provider or _expand(written.provider, environ),
        model=model,
        model_source=source,
        base_url=options.base_url or _expand(written.base_url, environ),
        api_key=options.api_key,
        custom=configured.custom if same else None,
        version=configured.version if same else None,
        kwargs={**(configured.kwargs if same else {}), **options.engine_kwargs},
    )


def engine_warnings(suite: Suite, engine: Engine, options: RunOptions) -> list[str]:
    on_tools = [case.id for case in suite.cases if any(check.reads_tool_calls for check in case.checks)]
    if on_tools and not engine.capabilities.shows_tools:
        raise SkilltrialError(
            f"{engine.spec.name} answers with text alone, so the rules on tools in {listing(on_tools)} could not be "
            "decided. Use response_format: session_result, or leave those cases out."
        )
    if engine.capabilities.is_remote and (mocked := [case.id for case in suite.cases if case.command_mocks]):
        raise SkilltrialError(
            f"{engine.spec.name} runs its commands elsewhere, so the real programs would run in place of the mocks in "
            f"{listing(mocked)}. Use transport: local, or remove command_mocks."
        )
    configured = suite.settings.engine
    same = engine.spec.name == configured.name
    # A custom engine's version is the user's own label, with nothing to compare it to.
    compared = same and "custom" not in engine.spec.settings
    warnings = _check_version(configured.version, engine) if compared and configured.version else []
    if options.models and not options.model:
        warnings.append(f"{engine.spec.name} cannot use {listing(options.models)}, so it runs on its usual model.")
    if not options.model and (fate_of_model := model_for(engine.spec.name, configured)[1]):
        warnings.append(fate_of_model)
    warnings += dict.fromkeys(
        f'Case "{case.id}" {caveat}'
        for case in suite.cases
        for check in case.checks
        if not case.holdout and (caveat := check.caveat_on(engine.spec.name))
    )
    return warnings + _foreign_tools(suite, engine.spec.name)


def model_for(engine: str, configured: EngineSettings) -> tuple[Model, str | None]:
    """The suite's model as far as this engine can use it, and what to tell the user."""
    model = configured.model
    if engine == configured.name or not (model.name or model.provider or model.base_url):
        return model, None
    named = "/".join(filter(None, (model.provider, model.name))) or "its base_url"
    whose = f"The suite's model ({named}) is meant for {configured.name}"
    if _cannot_speak(engine, configured):
        return Model(), f"{whose}, so {engine} is not given it. Choose one with --model."
    return model, f"{whose}, and {engine} is given it too. Choose another with --provider and --model."


def names_other_model(suite: Suite, engine: Engine, options: RunOptions) -> bool:
    """Whether the caller chose a model that the suite would not have."""
    written, _ = model_for(engine.spec.name, suite.settings.engine)
    return bool(options.model) and engine.spec.model != written.name


def model_argument(engine: str, provider: str | None, model: str | None) -> str | None:
    """The model as one argument, since no tool takes a provider. One that only the suite knows is left to the suite."""
    whole = f"{provider}/{model}"
    splits = provider and model and not entry_of(engine).embeds_model and split_model(whole, os.environ)[0]
    return whole if splits else model


def another_run_like(run: RunRecord) -> Message:
    """Advice to run the cases on the engine and model, and in the environment, of a stored run."""
    engine = run.engine
    return Message.keeping(
        Message(Advice("run")),
        engine=engine.name,
        model=model_argument(engine.name, engine.provider, engine.model) if run.other_model else None,
        runtime=None if run.environment == "none" else run.environment,
    )


def _cannot_speak(engine: str, configured: EngineSettings) -> bool:
    chosen, written = entry_of(engine), entry_of(configured.name)
    model = configured.model
    provider = (model.provider or "").lower()
    if chosen.has_own_models or written.has_own_models:
        return True
    # Another's endpoint may well serve both protocols, and leaving it out would send the trials to a vendor.
    if model.base_url or provider not in ("", *VENDORS):
        return False
    if chosen.vendor:
        return chosen.vendor != (provider or written.vendor)
    return chosen.needs_provider and not provider


def _expand(text: str | None, environ: Mapping[str, str]) -> str | None:
    def value_of(variable: Variable) -> str:
        name, fallback, hint = variable
        if (value := environ.get(name) or fallback) is None:
            message = f"engine.model uses the variable {name}, which is not set. {hint or 'Export it.'}"
            raise MissingFromEnvironment(message, name)
        return value

    return IN_MODEL.expand(text or "", value_of) or None


def exact_version(text: str) -> str | None:
    """The version without its "v", or None for a range or a tag."""
    return exact[1] if (exact := _EXACT_VERSION.fullmatch(text)) else None


def _check_version(wanted: str, engine: Engine) -> list[str]:
    exact = exact_version(wanted)
    if not exact:
        return [f'engine.version "{wanted}" is not an exact version, so it is ignored.']
    if exact != engine.spec.version:
        raise SkilltrialError(
            f"The suite asks for {engine.spec.name} {exact}, and {engine.spec.version} is installed. "
            "Install that version, or change engine.version."
        )
    return []


def _foreign_tools(suite: Suite, engine: str) -> list[str]:
    own = entry_of(engine).tools
    if not own:
        return []
    foreign = {tool for entry in ENGINES.values() for tool in entry.tools if tool not in own}
    return [
        f'Case "{case.id}" has a rule on the tool {name}, which {engine} never calls. Its own: {listing(sorted(own))}.'
        for case in suite.cases
        if not case.holdout
        for name in dict.fromkeys(name for check in case.checks for name in check.tools_named)
        if name in foreign
    ]
