"""Fields whose model is built only once a file has their key. Building models is much of a command's start."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import GetPydanticSchema, ValidationInfo
from pydantic_core import core_schema

from evalcore.parsing.section import Section

S = TypeVar("S", bound=Section)


def deferred_schema(
    validate: Callable[[Any, ValidationInfo], object], model: Callable[[], type[Section]]
) -> core_schema.CoreSchema:
    """`model` gives the model from which the JSON Schema is made."""
    return core_schema.with_info_plain_validator_function(validate, metadata={"model": model})


def _schema_of(model: type[Section], _: object) -> core_schema.CoreSchema:
    return deferred_schema(lambda data, info: model.model_validate(data, context=info.context), lambda: model)


Deferred = Annotated[S, GetPydanticSchema(_schema_of)]
