"""Turns a YAML mapping into a model, and everything wrong with it into findings."""

import importlib
import re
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
_LISTS_OF_PATHS = r"files(_\w+)?|test_files|include|exclude|collect_artifacts"
# Lists of mappings that people write as one text, with what comes before that text in an item.
_BEFORE_TEXT = {"setup_steps": "run", "skills": "path", "turns": "role: user, content"}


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
    how_to_grade: str = 'Add "expect" or "judge".'

    def report(self, severity: Severity, where: tuple[str | int, ...] | int, message: str) -> None:
        line = where if isinstance(where, int) else line_of(self.document, where)
        self.findings.append(Finding(severity=severity, file=str(self.path), line=line, message=message))


class Section(BaseModel, frozen=True, defer_build=True, extra="forbid", protected_namespaces=()):
    """A mapping in a suite's file.

    An unknown key is an error where ignoring it would change a result, which is anywhere in a `strict` section,
    and a warning elsewhere. `misplaced` maps keys that belong in another section to that section, or to "" for the top.
    `synonyms` maps what people write for a key to the key.
    """

    strict: ClassVar[bool] = True
    misplaced: ClassVar[dict[str, str]] = {}
    synonyms: ClassVar[dict[str, str]] = {}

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
        if nearest(key, set(known) - _LABELS, cutoff=0.8):
            return "error", f'Unknown key "{key}". {suggest(key, known)}'
        meant = cls.synonyms.get("_".join(_words(key))) or _by_words(key, known)
        guess = meant and f'Did you mean "{meant}"?'
        if cls.strict:
            return "error", f'Unknown key "{key}". {guess or suggest(key, known)}'
        if guess:
            return "warning", f'Unknown key "{key}" is ignored. {guess}'
        return "warning", f'Unknown key "{key}" is ignored. Remove it, or make it a comment.'


def _words(key: str) -> list[str]:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-_]", " ", key).lower().split()


def _by_words(key: str, known: list[str]) -> str | None:
    """The one key that starts with these words, as `setup_steps` does with `setup`, or has them in another order."""
    words = _words(key)
    fitting = [each for each in known if _words(each)[: len(words)] == words or sorted(_words(each)) == sorted(words)]
    return fitting[0] if words and len(fitting) == 1 else None


S = TypeVar("S", bound=Section)


def parse(model: type[S], source: Source) -> S | None:
    """None if a value is wrong. Every problem is added to the source's findings."""
    try:
        return model.model_validate(source.document, context=source)
    except ValidationError as error:
        for detail in error.errors():
            # A translated file has other keys than the document, and the message quotes the path.
            names_key = not (source.translated and detail["loc"][:1] == ("context",))
            source.report("error", detail["loc"], _explain(detail, names_key=names_key))
        return None


def source_of(info: ValidationInfo) -> Source:
    assert isinstance(info.context, Source)
    return info.context


def _left_blank(value: Any) -> bool:
    # Generated suites spell out unset values, as in `provider: ""`.
    return isinstance(value, Scalar) and (value.is_null or not value)


def _explain(detail: ErrorDetails, *, names_key: bool) -> str:
    steps = [step for step in detail["loc"] if step != "[key]"]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    given, context = detail["input"], detail.get("ctx", {})
    match detail["type"]:
        case "missing":
            return f"{place} is missing or blank. Add it."
        case "value_error":
            problem = str(context["error"])
            if not names_key:
                return problem[:1].upper() + problem[1:]
            return f"{place}: {problem}" if place else problem
        case "list_type" | "tuple_type":
            return f"{place} must be a list{_how_to_list(str(steps[-1]) if steps else '', given)}"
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


def _how_to_list(key: str, given: object) -> str:
    """Advice that is followed to the letter must give what was meant, and ["true"] would be valid and wrong."""
    of_paths, before = re.fullmatch(_LISTS_OF_PATHS, key), _BEFORE_TEXT.get(key)
    if isinstance(given, Scalar) and given.plain and given.lower() in ("true", "false", "yes", "no", "on", "off"):
        wanted = 'paths, such as ["notes.md", "src/**"]' if of_paths else "the values that you mean"
        return f", not {given}. Give a list of {wanted}, or remove the key."
    items = ["..."]
    if isinstance(given, str) and len(given) <= 80:
        items = [quote(part.strip()) for part in (re.split(r",\s+", given) if of_paths else [given])]
    if before:
        items = [f"{{{before}: {item}}}" for item in items]
    return f". Write it as [{', '.join(items)}], or put each item on a line that starts with -."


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
