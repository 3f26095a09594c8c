"""Spares the command's process three costs that it would pay at every start. docs/performance.md has the figures.

Only `main` calls this. A program that imports the library keeps its interpreter as it is.
"""

import atexit
import dataclasses
import gc
import importlib
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

_PLUGIN_LOADER = "pydantic.plugin._loader"


def speed_up_start() -> None:
    """Call it before pydantic is imported."""
    # What imports build lives to the end, so the collector would search it in vain: often at first, and again at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    _compile_dataclass_methods_on_use()
    sys.modules.setdefault(_PLUGIN_LOADER, _NoPlugins(_PLUGIN_LOADER))


def _compile_dataclass_methods_on_use() -> None:
    """Before 3.13, Python compiles up to six methods for each dataclass, one by one, and a command calls few of them.

    The function that does so is private, but those versions of Python no longer change. Later ones lack it.
    """
    create_method = getattr(dataclasses, "_create_fn", None)
    if create_method is None:
        return

    def create_on_use(*definition: Any, **settings: Any) -> Callable[..., Any]:
        compiled = cache(lambda: create_method(*definition, **settings))

        def method(*args: Any, **kwargs: Any) -> Any:
            return compiled()(*args, **kwargs)

        method.__name__ = definition[0]
        return method

    vars(dataclasses)["_create_fn"] = create_on_use


class _NoPlugins(ModuleType):
    """Stands in for pydantic's search of all installed packages for plugins, which skilltrial has no use for.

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
