"""Spares the command's process work that it would do in vain at every start. docs/reference/limits.md has the figures.

Importing a module compiles its regular expressions, its dataclasses' methods and its quoted annotations, and a command
uses few of them. Most are in libraries, so the only way to put that off is from outside, as this module does.

Only `main` calls it. A program that imports the library keeps its interpreter as it is.
"""

import atexit
import gc
import importlib
import re
import sys
import typing
from collections.abc import Callable
from types import ModuleType
from typing import Any

_PLUGIN_LOADER = "pydantic.plugin._loader"
# inspect.CO_OPTIMIZED, which marks a function's code. Importing `inspect` would compile patterns.
_IS_FUNCTION = 1
_compile_pattern = re.compile


def speed_up_start() -> None:
    """Call it before any library is imported."""
    # What imports build lives to the end, so the collector would search it in vain.
    gc.set_threshold(200_000)
    atexit.register(_leave_memory_to_the_system)
    _compile_constant_patterns_on_use()
    _compile_dataclass_methods_on_use()
    _compile_quoted_annotations_on_use()
    sys.modules.setdefault(_PLUGIN_LOADER, _NoPlugins(_PLUGIN_LOADER))


def _leave_memory_to_the_system() -> None:
    """Python would free the modules' objects one by one. A cycle that is never collected keeps them."""
    kept: list[object] = [dict(getattr(module, "__dict__", {})) for module in list(sys.modules.values())]
    kept.append(kept)
    gc.freeze()


def _compile_constant_patterns_on_use() -> None:
    """Those of a module or a class. A function may have been given a user's pattern, and must hear of a fault in it."""

    def compile_pattern(pattern: Any, flags: int = 0) -> Any:
        in_function = sys._getframe(1).f_code.co_flags & _IS_FUNCTION
        return _compile_pattern(pattern, flags) if in_function else _LazyPattern(pattern, flags)

    vars(re)["compile"] = compile_pattern


class _LazyPattern:
    """Passes for the compiled pattern, with `isinstance` and `pickle` too."""

    __class__ = property(lambda _: re.Pattern)

    def __init__(self, pattern: Any, flags: int) -> None:
        self._definition = (pattern, flags)

    def __getattr__(self, name: str) -> Any:
        found = getattr(_compile_pattern(*self._definition), name)
        setattr(self, name, found)
        return found

    def __eq__(self, other: object) -> bool:
        return _compile_pattern(*self._definition) == other

    def __hash__(self) -> int:
        return hash(_compile_pattern(*self._definition))

    def __reduce__(self) -> tuple[Any, ...]:
        return vars(re)["_compile"], self._definition


def _compile_dataclass_methods_on_use() -> None:
    """Before 3.13, Python compiles up to six methods for each dataclass, one by one.

    The function that does so is private, but those versions of Python no longer change. Later ones lack it.
    """
    import dataclasses

    create_method = getattr(dataclasses, "_create_fn", None)
    if create_method is None:
        return

    def create_on_use(*definition: Any, **settings: Any) -> Callable[..., Any]:
        compiled = None

        def method(*args: Any, **kwargs: Any) -> Any:
            nonlocal compiled
            compiled = compiled or create_method(*definition, **settings)
            return compiled(*args, **kwargs)

        method.__name__ = definition[0]
        return method

    vars(dataclasses)["_create_fn"] = create_on_use


def _compile_quoted_annotations_on_use() -> None:
    """As Python itself does from 3.14 on. `typing` compiles one only for `eval`, which also takes the text."""
    vars(typing)["compile"] = lambda source, *_: source


class _NoPlugins(ModuleType):
    """Stands in for pydantic's search of all installed packages for plugins, which this command has no use for.

    PYDANTIC_DISABLE_PLUGINS would save only part of that time, and the agents would inherit it.
    """

    @staticmethod
    def get_plugins() -> tuple[()]:
        return ()

    def __getattr__(self, name: str) -> Any:
        """A pydantic that wants more of this module gets the real one."""
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(_PLUGIN_LOADER) is self:
            del sys.modules[_PLUGIN_LOADER]
        return getattr(importlib.import_module(_PLUGIN_LOADER), name)
