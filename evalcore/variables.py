"""The `${NAME}` variables in suites and settings.

`${NAME:-text}` gives a fallback for a variable that is unset or empty, and `${NAME:?text}` or `${NAME?text}` a hint
for the error. As in skill-up, not every place takes every form, and a form that a place does not take is plain text.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple


class Variable(NamedTuple):
    name: str
    fallback: str | None = None
    hint: str | None = None


class Syntax(NamedTuple):
    """What one place takes. `names` is a pattern. With `bare`, a whole value may also be `$NAME`."""

    names: str
    fallbacks: bool = False
    bare: bool = False

    def find(self, value: object) -> Iterator[Variable]:
        """The variables in a text, or in the values of lists and maps."""
        if isinstance(value, str):
            yield from map(_variable, re.finditer(self._pattern, value))
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self.find(item)

    def expand(self, text: str, value_of: Callable[[Variable], str]) -> str:
        """Replaces the variables in one pass, so that a value which itself holds `${api_key}` stays text."""
        return re.sub(self._pattern, lambda found: value_of(_variable(found)), text)

    @property
    def _pattern(self) -> str:
        fallback = r"(?::-(?P<fallback>[^}]*)|:?\?(?P<hint>[^}]*))?" if self.fallbacks else ""
        bare = rf"|\A\$(?P<bare>{self.names})\Z" if self.bare else ""
        return rf"\$\{{(?P<name>{self.names}){fallback}\}}{bare}"


IN_MODEL = Syntax(r"\w+", fallbacks=True)
IN_CUSTOM_ENGINE = Syntax(r"kwargs\.[\w.-]+|[A-Za-z_]\w*", fallbacks=True)
IN_MCP_SERVER = Syntax(r"[A-Za-z_][A-Za-z0-9_]*", bare=True)
IN_USER_CONFIG = Syntax(r"\w+")


def _variable(found: re.Match[str]) -> Variable:
    parts = found.groupdict()
    return Variable(parts["name"] or parts["bare"], parts.get("fallback"), parts.get("hint"))
