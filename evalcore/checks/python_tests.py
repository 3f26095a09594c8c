"""Lists the hidden Python tests from their source, so that their number does not depend on what ran."""

import ast
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_PYTEST_HOOKS = {
    f"{step}_{scope}" for step in ("setup", "teardown") for scope in ("module", "class", "method", "function")
}


class Listed(NamedTuple):
    """A test is named `file::function` or `file::Class::method`, with a further step for each nested class."""

    tests: list[str]
    needs_pytest: bool


class _Known(NamedTuple):
    """What the names of base classes in one file stand for."""

    classes: Mapping[str, ast.ClassDef]
    renamed: Mapping[str, str]


class _Group(NamedTuple):
    """A class of tests. `family` is itself and then its bases, and `is_case` says that unittest would run it."""

    name: str
    family: list[ast.ClassDef]
    is_case: bool


def list_tests(files: Mapping[str, bytes]) -> Listed:
    """Raises ValueError, with the fix, if they could not run as they are."""
    modules = {path: _parse(path, source) for path, source in files.items() if path.endswith(".py")}
    needs_pytest = any(_imports_pytest(node) for module in modules.values() for node in ast.walk(module))
    shared = {name: node for module in modules.values() for name, node in _classes(module).items()}
    known = {path: _Known(shared | _classes(module), _renamed(module)) for path, module in modules.items()}
    groups = [group for path, module in modules.items() for group in _groups(module, f"{path}::", known[path])]
    # Only pytest would try to run a mixin by itself.
    mixins = [base for group in groups if group.is_case and not needs_pytest for base in group.family[1:]]
    found = {f"{path}::{name}": node for path, module in modules.items() for name, node in _functions(module).items()}
    for group in groups:
        if group.is_case or group.family[0] not in mixins:
            for member in reversed(group.family):
                found |= {f"{group.name}::{name}": node for name, node in _functions(member).items()}
    tests = {name: node for name, node in found.items() if _is_test_file(name.partition("::")[0])}
    if not tests:
        raise ValueError(
            "test_files has no Python test. Name the files test_*.py and the tests test_*; "
            'for another language, give "command" and "count".'
        )
    if not needs_pytest and (feature := next(_pytest_features(modules, tests), None)):
        raise ValueError(f'{feature}, which needs pytest. Add "import pytest" to the tests, or do without.')
    if problem := next(_never_run(modules, found, tests), None):
        raise ValueError(problem)
    return Listed(list(tests), needs_pytest)


def _is_test_file(path: str) -> bool:
    return posixpath.basename(path).startswith("test") or path.endswith("_test.py")


def _parse(path: str, source: bytes) -> ast.Module:
    try:
        return ast.parse(source, path)
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"{path} is not valid Python ({error}). Fix it.") from error


def _imports_pytest(node: ast.AST) -> bool:
    if isinstance(node, ast.Import):
        return any(alias.name == "pytest" for alias in node.names)
    return isinstance(node, ast.ImportFrom) and node.module == "pytest"


def _statements(parent: ast.AST) -> Iterator[ast.AST]:
    """Those under an `if`, a `try` or a `with` too."""
    for node in ast.iter_child_nodes(parent):
        yield node
        if not isinstance(node, _Function | ast.ClassDef | ast.expr):
            yield from _statements(node)


def _classes(parent: ast.AST) -> dict[str, ast.ClassDef]:
    return {node.name: node for node in _statements(parent) if isinstance(node, ast.ClassDef)}


def _renamed(module: ast.Module) -> dict[str, str]:
    return {node.asname: node.name for node in _statements(module) if isinstance(node, ast.alias) and node.asname}


def _functions(parent: ast.AST) -> dict[str, _Function]:
    return {
        node.name: node
        for node in _statements(parent)
        if isinstance(node, _Function)
        and node.name.startswith("test")
        and not any(ast.unparse(mark).partition("(")[0].endswith("fixture") for mark in node.decorator_list)
    }


def _groups(parent: ast.AST, prefix: str, known: _Known) -> Iterator[_Group]:
    for name, own in _classes(parent).items():
        family, foreign = [own], []
        for member in family:
            for written in (ast.unparse(base).rpartition(".")[2] for base in member.bases):
                base = known.renamed.get(written, written)
                if base not in known.classes or known.classes[base] is member:
                    foreign.append(base)
                elif known.classes[base] not in family:
                    family.append(known.classes[base])
        # A base from elsewhere, such as a framework's APITest, shows only its name.
        is_case = any("Test" in base for base in foreign)
        if (is_case or name.startswith("Test")) and not _is_switched_off(family):
            yield _Group(f"{prefix}{name}", family, is_case)
            if not is_case:
                yield from _groups(own, f"{prefix}{name}::", known)


def _is_switched_off(family: Sequence[ast.ClassDef]) -> bool:
    lines = (ast.unparse(node) for member in family for node in member.body if isinstance(node, ast.Assign))
    return next((line for line in lines if line.startswith("__test__ =")), None) == "__test__ = False"


def _never_run(
    modules: Mapping[str, ast.Module], found: Mapping[str, _Function], tests: Mapping[str, _Function]
) -> Iterator[str]:
    """A test that is written and not counted would let wrong work pass."""
    counted = set(tests.values())
    for name, function in found.items():
        if function not in counted and "assert" in ast.unparse(function):
            yield f"{name} would never run, because of its file's name. Name the file test_*.py."
    for path, module in modules.items():
        for body in (holder.body for holder in ast.walk(module) if isinstance(holder, ast.Module | ast.ClassDef)):
            last = {node.name: node for node in body if isinstance(node, _Function)}
            for node in body:
                if isinstance(node, _Function) and node is not last[node.name] and last[node.name] in counted:
                    yield f"{path} has {node.name} twice, so the one on line {node.lineno} would never run. Rename it."


def _pytest_features(modules: Mapping[str, ast.Module], tests: Mapping[str, _Function]) -> Iterator[str]:
    for name, test in tests.items():
        required = len(test.args.args) - len(test.args.defaults)
        # A method takes `self`, and a decorator such as `mock.patch` may supply the rest.
        if required > (name.count("::") > 1) and not test.decorator_list:
            yield f"{name} takes a fixture"
    for path, module in modules.items():
        for node in ast.walk(module):
            if isinstance(node, _Function) and node.name in _PYTEST_HOOKS:
                yield f"{path} has {node.name}"
            if isinstance(node, ast.ImportFrom) and node.level and _is_test_file(path):
                yield f"{path} has a relative import"
