"""The part of JSONPath that names one value: `$.items[0]["unit price"]`."""

import re

_STEP = re.compile(
    r"""\.(?P<key>[^\s.\[\]*?$@()][^\s.\[\]*()]*|[$@]\w+)|\[(?P<index>-?\d+)\]|\[(?P<quoted>'[^']*'|"[^"]*")\]"""
)


def steps_of(path: str) -> list[str | int]:
    """Keys and indexes, from the top. The leading `$` may be left out. Raises ValueError."""
    rest = path[1:] if path[:2] in ("$", "$.", "$[") else path if path[:1] in ".[" else f".{path}"
    steps: list[str | int] = []
    while rest:
        step = _STEP.match(rest)
        if step is None:
            raise ValueError(
                f'"{path}" does not name one value. Write it like $.items[0].price or $["unit price"], '
                "without wildcards, filters or slices."
            )
        steps.append(int(step["index"]) if step["index"] else step["key"] or step["quoted"][1:-1])
        rest = rest[step.end() :]
    return steps
