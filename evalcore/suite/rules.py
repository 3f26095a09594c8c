"""The `expect` section and the items of `success` and `failure`. Their keys are the registered kinds of rule."""

from collections.abc import Container
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import GetPydanticSchema, ValidationInfo, create_model

from evalcore.checks.check import Check, Rule
from evalcore.checks.rules import rules_for
from evalcore.parsing.fields import Weight
from evalcore.parsing.section import Section, deferred_schema, source_of
from evalcore.records.check import Stage
from evalcore.records.finding import Severity


class Rules(NamedTuple):
    """What one such section holds. Each key but `weight` is one check."""

    checks: tuple[Rule[Any], ...] = ()
    weight: float | None = None


def keys_in(stage: Stage) -> list[str]:
    return [*(kind.kind for kind in rules_for(stage)), "weight"]


def expect_checks(defaults: Rules, own: Rules) -> list[Check]:
    checks: list[Check] = []
    for kind in rules_for("expect"):
        inherited, given = ([check for check in each.checks if type(check) is kind] for each in (defaults, own))
        if inherited or given:
            weight = (own.weight if given else None) or defaults.weight or 1.0
            checks += kind.joined([*inherited, *given], weight)
    return checks


class RuleSection(Section, frozen=True):
    """A subclass is made for each set of keys that a suite uses, so that the other kinds cost nothing."""

    stage: ClassVar[Stage]

    @classmethod
    def _unknown(cls, key: str, known: list[str]) -> tuple[Severity, str]:
        return super()._unknown(key, keys_in(cls.stage))


def section_for(stage: Stage, keys: Container[str] | None = None) -> type[RuleSection]:
    """The model of a section with these keys, or with all that it may have."""
    return _section(stage, tuple(kind for kind in rules_for(stage) if keys is None or kind.kind in keys))


@cache
def _section(stage: Stage, kinds: tuple[type[Rule[Any]], ...]) -> type[RuleSection]:
    fields: dict[str, Any] = {kind.kind: (kind.params_type | None, None) for kind in kinds}
    name = "Expect" if stage == "expect" else "Rule"
    section = create_model(name, __base__=RuleSection, **fields, weight=(Weight | None, None))
    section.stage = stage
    if stage == "expect":
        section.misplaced = dict.fromkeys(("output_contains", "output_matches"), "judge.success")
    return section


def _rules_in(stage: Stage) -> GetPydanticSchema:
    def validate(data: Any, info: ValidationInfo) -> Rules:
        section = section_for(stage, data if isinstance(data, dict) else ())
        given = dict(section.model_validate(data, context=info.context))
        checks = tuple(
            kind.of(given[kind.kind], stage=stage)
            for kind in rules_for(stage)
            if given.get(kind.kind) not in (None, [])
        )
        # A misspelt rule has been reported already.
        if stage != "expect" and not checks and all(found.severity != "error" for found in source_of(info).findings):
            raise ValueError("this item has no rule. Add one, such as output_contains, or remove the item.")
        return Rules(checks, given["weight"])

    # In the JSON Schema, one definition serves for both lists of rules.
    described: Stage = "expect" if stage == "expect" else "success"
    return GetPydanticSchema(lambda *_: deferred_schema(validate, lambda: section_for(described)))


Expect = Annotated[Rules, _rules_in("expect")]
SuccessRules = Annotated[Rules, _rules_in("success")]
FailureRules = Annotated[Rules, _rules_in("failure")]
