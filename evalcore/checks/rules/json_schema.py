"""The JSON Schema library, set up for the `json_schema` rule. Only a suite that has that rule imports this."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from evalcore.wording import shorten


def validator_of(schema: dict[str, Any]) -> Any:
    draft = validators.extend(validators.validator_for(schema, Draft202012Validator), {"multipleOf": _multiple_of})
    # The default registry would fetch a reference from the network.
    return draft(schema, registry=Registry())


def _multiple_of(validator: Any, step: float, value: Any, _: object) -> Iterator[Exception]:
    """In decimal, as JSON is written. The library divides floats, by which 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and (
        math.inf in (abs(value), step) or Fraction(str(value)) % Fraction(str(step))
    ):
        yield ValidationError(f"{value} is not a multiple of {step}")


def usable(schema: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError, with the fix, unless the schema can decide something."""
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
