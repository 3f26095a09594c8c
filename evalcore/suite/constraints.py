"""The rules on a text's length and shape, as written. Without `path`, each is about the answer."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evalcore.parsing.fields import InnerPath
from evalcore.parsing.section import Section
from evalcore.parsing.yaml_source import as_json
from evalcore.wording import shorten

LENGTH_UNITS = {"word_count": "word", "line_count": "line"}


class Length(Section, frozen=True):
    path: InnerPath | None = None
    min: Annotated[int, Field(ge=0)] = 0
    max: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _can_go_either_way(self) -> Self:
        if not (self.min or self.max):
            raise ValueError('this rule sets no limit. Give "max", or a "min" above 0.')
        if self.max and self.min > self.max:
            raise ValueError(f"min is {self.min} and max is {self.max}, so this rule would never be true. Correct one.")
        return self


def validator_of(schema: dict[str, Any]) -> Any:
    # Imported here, as it would slow the start of every command.
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    draft = validators.extend(validators.validator_for(schema, Draft202012Validator), {"multipleOf": _multiple_of})
    # The default registry would fetch a reference from the network.
    return draft(schema, registry=Registry())


def _multiple_of(validator: Any, step: float, value: Any, _: object) -> Iterator[Exception]:
    """In decimal, as JSON is written. The library divides floats, by which 19.99 is no multiple of 0.01."""
    from jsonschema import ValidationError

    if validator.is_type(value, "number") and (
        math.inf in (abs(value), step) or Fraction(str(value)) % Fraction(str(step))
    ):
        yield ValidationError(f"{value} is not a multiple of {step}")


def _usable(schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema import SchemaError
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError('"$schema" must be the address of a draft. Correct or remove it.')
    validator = validator_of(schema)
    try:
        validator.check_schema(schema)
    except SchemaError as error:
        problem = f"{error.json_path}: {shorten(error.message, 200)}"
        raise ValueError(f"this is not a valid JSON Schema ({problem}). Correct it.") from error
    if schema.keys().isdisjoint(validator.VALIDATORS):
        raise ValueError('this schema allows any value. Add a keyword such as "type" or "required".')
    root = Resource.from_contents(schema, DRAFT202012)
    _follow_references(root, Registry().resolver_with_root(root))
    try:
        list(validator.iter_errors({}))
    except RecursionError as error:
        raise ValueError('this schema refers to itself without end. Correct its "$ref".') from error
    return schema


def _follow_references(resource: Any, resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    for key in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and (target := resource.contents.get(key)):
            try:
                resolver.lookup(target)
            except Unresolvable as error:
                raise ValueError(
                    f'"{target}" is not in this schema, and nothing is fetched. Put what it names under $defs.'
                ) from error
    for inner in resource.subresources():
        _follow_references(inner, resolver.in_subresource(inner))


class JsonSchema(Section, frozen=True):
    path: InnerPath | None = None
    wanted: Annotated[dict[str, Any], BeforeValidator(as_json), AfterValidator(_usable)] = Field(alias="schema")
