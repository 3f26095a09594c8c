"""Which of several models each engine gets."""

import re
from collections.abc import Mapping
from dataclasses import replace

from evalcore.advice import Argument
from evalcore.engines import Vendor, entry_of
from evalcore.engines.credentials import VENDORS, split_model
from evalcore.errors import SkilltrialError
from evalcore.runs.options import RunOptions
from evalcore.suite.engine_file import Model
from evalcore.wording import listing, quote

# Beside those with the vendor's usual prefix.
_OTHER_NAMES: dict[Vendor, re.Pattern[str]] = {
    "anthropic": re.compile(r"(haiku|sonnet|opus|opusplan)(\[1m\])?$"),
    "openai": re.compile(r"o\d(-|$)|codex-"),
}


def for_each_model(options: RunOptions, written: Model, environ: Mapping[str, str]) -> list[RunOptions]:
    """One for each engine and each model that it can use. `written` is the suite's model.

    An engine that can use none of them gets one run, on the model that it would have had without them.
    """
    engines, models = options.all_engines, options.all_models
    if options.api_key and not options.provider and len({split_model(each, environ)[0] for each in models}) > 1:
        raise SkilltrialError(
            "These models name different providers, and --api-key would be sent to each. Put each key in its own "
            "variable, such as ANTHROPIC_API_KEY."
        )
    pairs: list[tuple[str | None, str | None]] = []
    for engine in engines or [""]:
        usable = [each for each in models if len(engines) < 2 or _can_use(engine, each, options, written, environ)]
        pairs += [(engine or None, model) for model in usable] if usable else [(engine or None, None)]
    if unused := [model for model in models if all(model != taken for _, taken in pairs)]:
        raise SkilltrialError(
            f"None of the engines ({listing(engines)}) can use the model {quote(unused[0])}. Add one that can with ",
            Argument("engine"),
            ", or leave that model out.",
        )
    return [replace(options, engine=engine, model=model, models=models) for engine, model in pairs]


def _can_use(engine: str, model: str, options: RunOptions, written: Model, environ: Mapping[str, str]) -> bool:
    """Only what is known to be impossible is ruled out. A third party's endpoint may serve any model to any engine."""
    entry = entry_of(engine)
    provider, name = (options.provider.lower(), model) if options.provider else split_model(model, environ)
    elsewhere = (provider or written.provider or "").lower() not in ("", *VENDORS)
    if elsewhere or options.base_url or written.base_url or not (vendor := provider or _vendor_of(name)):
        return True
    if entry.has_own_models or (entry.needs_provider and not (provider or written.provider)):
        return False
    return entry.vendor in (None, vendor)


def _vendor_of(model: str) -> Vendor | None:
    name = model.lower()
    return next(
        (each for each, api in VENDORS.items() if name.startswith(api.model_prefix) or _OTHER_NAMES[each].match(name)),
        None,
    )
