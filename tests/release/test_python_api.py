"""The names that `import evalcore` gives. A type that a release did not export is known only by its fields."""

import dataclasses
import inspect
import types
import typing
from collections import defaultdict
from collections.abc import Mapping

from pydantic import BaseModel

import evalcore
from tests.release.pins import Demands, Sequence, hold

_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def fields_of(kind):
    if issubclass(kind, BaseModel):
        kind.model_rebuild()
        return {name: field.annotation for name, field in kind.model_fields.items()}
    return typing.get_type_hints(kind) if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields") else {}


def places_in(kind, exported, path):
    """The types that can stand at each path."""
    origin, inner = typing.get_origin(kind), [each for each in typing.get_args(kind) if each is not ...]
    if origin in (typing.Union, types.UnionType, typing.Annotated):
        for each in inner[:1] if origin is typing.Annotated else inner:
            yield from places_in(each, exported, path)
    elif origin is typing.Literal:
        yield from ((path, repr(choice)) for choice in inner)
    elif origin:
        is_mapping = issubclass(origin, Mapping)
        yield path, origin.__name__
        for each in inner[1:] if is_mapping else inner:
            yield from places_in(each, exported, f"{path}[]")
    elif kind not in exported and (fields := fields_of(kind)):
        yield path, "record"
        for name, each in fields.items():
            yield from places_in(each, exported, f"{path}.{name}")
    else:
        yield path, exported.get(kind) or ("None" if kind is types.NoneType else kind.__name__)


def shape_of(kinds, exported):
    shape = defaultdict(set)
    for name, kind in kinds.items():
        for path, found in places_in(kind, exported, name):
            shape[path].add(found)
    return dict(shape)


def shown(default):
    """A record's text would change with its class's name, and with each new field."""
    return "a record" if isinstance(default, BaseModel) else repr(default)


def call_facts(function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    if dataclasses.is_dataclass(function):
        made = [field for field in dataclasses.fields(function) if callable(field.default_factory)]
        defaults |= {field.name: field.default_factory() for field in made}
    named = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return {
        "by position": Sequence(each.name for each in parameters if each.kind in _BY_POSITION),
        "by name": {name: {shown(defaults[name])} if name in defaults else set() for name in named},
        "required": Demands(name for name in named if name not in defaults),
    }


def class_facts(kind, exported):
    facts = {"bases": {exported.get(base, base.__name__) for base in kind.__mro__[1:] if is_public(base, exported)}}
    if fields := fields_of(kind):
        facts |= {"call": call_facts(kind), "fields": shape_of(fields, exported)}
    own = [base for base in reversed(kind.__mro__) if base.__module__.startswith("evalcore")]
    members = {name: member for base in own for name, member in vars(base).items() if not name.startswith("_")}
    return facts | {
        "properties": {name for name, member in members.items() if isinstance(member, property)},
        "methods": {name: call_facts(member) for name, member in members.items() if inspect.isfunction(member)},
    }


def is_public(kind, exported):
    return kind in exported or kind in (BaseModel, Exception)


def api_facts(names):
    found = {name: getattr(evalcore, name) for name in dir(evalcore) if names is None or name in names}
    exported = {value: name for name, value in found.items() if inspect.isclass(value)}
    return {name: facts_of(value, exported) for name, value in found.items()}


def facts_of(value, exported):
    if inspect.isclass(value):
        return class_facts(value, exported)
    if callable(value):
        # Only this annotation is resolved, as the others may name types that are imported for mypy alone.
        returned = inspect.signature(value).return_annotation
        if isinstance(returned, str):
            returned = eval(returned, {name: getattr(evalcore, name) for name in dir(evalcore)} | value.__globals__)
        return {"call": call_facts(value), "returns": shape_of({"result": returned}, exported)}
    return type(value).__name__


def test_python_api():
    hold("python_api", api_facts)
