"""Compares what the code does today with what each release did. Today may add, and never take away.

A fact's type says how it is compared. A mapping may gain keys and a set may gain members. `Demands` may lose members,
and a `Sequence` may grow at its end. Anything else, and all that lies in a plain list, must stay as it is.
"""

import json
import os
from pathlib import Path

PINNED = Path(__file__).with_name("pinned")
# pin.py sets it to the folder in which today's facts become a release's.
PIN_INTO = "PIN_RELEASE_INTO"
_WIDTH = 160


class Demands(frozenset):
    """What a caller must give."""


class Sequence(tuple):
    """What a caller gives by position."""


def hold(topic, today):
    """`today` is the facts, or a function that finds them from the names at the top of a release's pin."""
    if folder := os.environ.get(PIN_INTO):
        facts = today(None) if callable(today) else today
        Path(folder, f"{topic}.json").write_text(_written(json.loads(json.dumps(facts, default=sorted))) + "\n")
        return
    files = sorted(PINNED.glob(f"*/{topic}.json"))
    assert files, f"No release has a pin of {topic}."
    lost = []
    for file in files:
        pinned = json.loads(file.read_text())
        lost += losses(pinned, today(list(pinned)) if callable(today) else today, f"{file.parent.name} {topic}")
    assert not lost, "\n".join(["Users of a release rely on these. Mend the code, and leave the pin:", *lost])


def losses(pinned, today, where):
    if isinstance(pinned, dict) and isinstance(today, dict):
        for key, fact in pinned.items():
            yield from losses(fact, today[key], f"{where} > {key}") if key in today else [f"{where} > {key} is gone"]
    elif isinstance(today, Demands):
        yield from (f"{where} now has {name}" for name in sorted(today - set(pinned)))
    elif isinstance(today, set):
        yield from (f"{where} lost: {name}" for name in pinned if name not in today)
    elif isinstance(today, Sequence):
        yield from _changes(pinned, list(today[: len(pinned)]), where)
    elif isinstance(pinned, list) and isinstance(today, list) and len(pinned) == len(today):
        for index, (before, now) in enumerate(zip(pinned, today, strict=True)):
            yield from _changes(before, now, f"{where}[{index}]")
    elif isinstance(pinned, float) and isinstance(today, float):
        # From 3.12 on, Python's `sum` rounds the last digit differently.
        yield from _changes(round(pinned, 12), round(today, 12), where)
    else:
        yield from _changes(pinned, today, where)


def _changes(before, now, where):
    # As text, since Python takes 1, 1.0 and True for equal, and a digest does not.
    before, now = (json.dumps(fact, sort_keys=True, default=sorted) for fact in (before, now))
    if before != now:
        yield f"{where} changed\n    was {before}\n    now {now}"


def _written(fact, indent=""):
    """One line for each item of a list, and for each mapping that fits."""
    line, inner = json.dumps(fact, ensure_ascii=False), indent + " "
    if len(line) <= _WIDTH or not isinstance(fact, dict | list):
        return line
    if isinstance(fact, list):
        items = [inner + json.dumps(item, ensure_ascii=False) for item in fact]
        return "[\n" + ",\n".join(items) + f"\n{indent}]"
    items = [f"{inner}{json.dumps(key, ensure_ascii=False)}: {_written(item, inner)}" for key, item in fact.items()]
    return "{\n" + ",\n".join(items) + f"\n{indent}}}"
