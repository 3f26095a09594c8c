"""Turns a YAML mapping into a model, and everything wrong with it into findings."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar, cast

from pydantic import BaseModel, GetPydanticSchema, ValidationError, ValidationInfo, model_validator
from pydantic_core import ErrorDetails, core_schema

from evalcore.parsing.yaml_source import Map, Scalar, line_of
from evalcore.records.finding import Finding, Severity
from evalcore.wording import nearest, quote, suggest

_LABELS = {"title", "description", "tag"}


@dataclass
class Source:
    """One file being read. With `root` None, the files that it names are not looked for.

    A `translated` document was made from evals.json or a trigger set, and is `partial` if something was refused.
    """

    path: Path
    document: Map
    root: Path | None
    findings: list[Finding] = field(default_factory=list)
    translated: bool = False
    partial: bool = False

    def report(self, severity: Severity, where: tuple[str | int, ...] | int, message: str) -> None:
        line = where if isinstance(where, int) else line_of(self.document, where)
        self.findings.append(Finding(severity=severity, file=str(self.path), line=line, message=message))


class Section(BaseModel, frozen=True, defer_build=True, extra="forbid", protected_namespaces=()):
    """A mapping in a suite's file.

    An unknown key is an error where ignoring it would change a result, which is anywhere in a `strict` section,
    and a warning elsewhere. `misplaced` maps keys that belong in another section to that section, or to "" for the top.
    """

    strict: ClassVar[bool] = True
    misplaced: ClassVar[dict[str, str]] = {}

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed. The values are not validated again, since that needs their file."""
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        return self.model_copy(update=changes)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, Map):
            return data
        known = [about.alias or name for name, about in cls.model_fields.items()]
        for key in [key for key in data if key not in known]:
            severity, message = cls._unknown(key, known)
            source_of(info).report(severity, data.lines[key], message)
        for key in [key for key in known if cls.strict and data.get(key) == "" and data[key].plain]:
            message = f'"{key}" has no value, so it does nothing. Fill it in; text that starts with # needs quotes.'
            source_of(info).report("warning", data.lines[key], message)
        return {key: value for key, value in data.items() if key in known and not _left_blank(value)}

    @classmethod
    def _unknown(cls, key: str, known: list[str]) -> tuple[Severity, str]:
        if key in cls.misplaced:
            place = f'under "{cls.misplaced[key]}"' if cls.misplaced[key] else "to the top level of the file"
            return "error", f'"{key}" does nothing here. Move it {place}.'
        # Messages and docs name a nested key with dots, and people copy that.
        outer, _, inner = key.partition(".")
        if inner and outer in known:
            nested = f"{key.replace('.', ': {')}: ...{'}' * key.count('.')}"
            return "error", f'"{key}" does nothing with a dot in it. Put "{inner}" under "{outer}", as in {nested}.'
        if cls.strict or nearest(key, set(known) - _LABELS, cutoff=0.8):
            return "error", f'Unknown key "{key}". {suggest(key, known)}'
        return "warning", f'Unknown key "{key}" is ignored. Remove it, or make it a comment.'


S = TypeVar("S", bound=Section)


def parse(model: type[S], source: Source) -> S | None:
    """None if a value is wrong. Every problem is added to the source's findings."""
    try:
        return model.model_validate(source.document, context=source)
    except ValidationError as error:
        for detail in error.errors():
            source.report("error", detail["loc"], _explain(detail))
        return None


def source_of(info: ValidationInfo) -> Source:
    assert isinstance(info.context, Source)
    return info.context


def _left_blank(value: Any) -> bool:
    # Generated suites spell out unset values, as in `provider: ""`.
    return isinstance(value, Scalar) and (value.is_null or not value)


def _explain(detail: ErrorDetails) -> str:
    steps = [step for step in detail["loc"] if step != "[key]"]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    given, context = detail["input"], detail.get("ctx", {})
    match detail["type"]:
        case "missing":
            return f"{place} is missing or blank. Add it."
        case "value_error":
            return f"{place}: {context['error']}" if place else str(context["error"])
        case "list_type" | "tuple_type":
            example = quote(given, 40) if isinstance(given, str) else "..."
            return f"{place} must be a list. Write it as [{example}], or put each item on a line that starts with -."
        case "string_type":
            return f'{place} must be text. Put it in quotes if it has ": " or starts with [ or {{.'
        case "model_type" | "dict_type":
            return f'{place} must hold keys and values. Indent "key: value" lines below it.'
        case "literal_error":
            choices = [choice.strip("' ") for choice in context["expected"].replace(" or ", ",").split(",")]
            return f"{place} cannot be {quote(str(given), 40)}. {suggest(str(given), choices)}"
        case _:
            wanted = detail["msg"].removeprefix("Input should ").split(", unable to")[0]
            return f"{place} must {wanted}, not {quote(str(given), 40)}."


def deferred_schema(
    validate: Callable[[Any, ValidationInfo], object], model: Callable[[], type[Section]]
) -> core_schema.CoreSchema:
    """For a field whose model is built only once a file has its key. Building models is much of a command's start.

    `model` gives the model from which the JSON Schema is made.
    """
    return core_schema.with_info_plain_validator_function(validate, metadata={"model": model})


def _schema_of(model: type[Section], _: object) -> core_schema.CoreSchema:
    return deferred_schema(lambda data, info: model.model_validate(data, context=info.context), lambda: model)


Deferred = Annotated[S, GetPydanticSchema(_schema_of)]


def imported_on_use(module: str, name: str) -> Any:
    """Stands for a section as `Deferred` does, and puts off importing it too."""

    def model() -> type[Section]:
        return cast("type[Section]", getattr(importlib.import_module(module), name))

    schema = deferred_schema(lambda data, info: model().model_validate(data, context=info.context), model)
    return Annotated[object, GetPydanticSchema(lambda *_: schema)]
