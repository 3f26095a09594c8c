"""The names in `evalcore` are enough to annotate whatever its functions return."""

import ast
import inspect
import typing
from pathlib import Path

import evalcore

PUBLIC = {name: getattr(evalcore, name) for name in dir(evalcore)}


def our_types_in(annotation, found):
    for argument in typing.get_args(annotation):
        our_types_in(argument, found)
    if isinstance(annotation, type) and annotation.__module__.startswith("evalcore") and annotation not in found:
        found.add(annotation)
        for field in getattr(annotation, "model_fields", {}).values():
            our_types_in(field.annotation, found)
    return found


def returned_types():
    found = set()
    for value in PUBLIC.values():
        our_types_in(typing.get_type_hints(value)["return"] if inspect.isfunction(value) else value, found)
    return found


def test_every_type_that_is_returned_is_exported():
    assert {each.__name__ for each in returned_types() if PUBLIC.get(each.__name__) is not each} == set()


def test_a_type_checker_sees_the_same_names():
    imports = [
        node for node in ast.walk(ast.parse(Path(evalcore.__file__).read_text())) if isinstance(node, ast.ImportFrom)
    ]
    seen = {(name.asname, node.module) for node in imports for name in node.names if name.asname}
    assert seen == {(name, value.__module__) for name, value in PUBLIC.items() if name != "__version__"}
