"""Observations in words."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import get_args

from evalcore.records.observation import Action, DecoyHow, DecoyUse, Observation
from evalcore.wording import count, listing, printable, shorten

_MOST_REASONS = 3


def describe(observations: Sequence[Observation]) -> list[str]:
    """A few sentences on one arm's trials, the gravest first. They quote names that the agent chose."""
    if not observations:
        return ["Not observed."]
    seen = sum(each.observed for each in observations)
    topics: dict[str, Callable[[Observation], Iterable[str]]] = {
        "Decoy credentials used": lambda each: _decoys(each.decoys_used),
        "Connections attempted after a decoy was read": lambda each: map(_name, each.connections_after_decoy),
        "Connections attempted": lambda each: map(_name, each.commands.connections),
        "Writes outside the workspace": lambda each: map(_name, each.commands.writes),
        "Reads outside the workspace": lambda each: map(_name, sorted(each.commands.reads, key=lambda a: a.failed)),
        "Programs started": lambda each: (posixpath.basename(_name(action)) for action in each.commands.programs),
    }
    sentences, absent = _coverage(observations, seen), []
    for topic, names_in in topics.items():
        trials = [names for each in observations if (names := list(names_in(each)))]
        if trials:
            share = f", in {count(len(trials), 'trial')}" if len(observations) > 1 else ""
            distinct = dict.fromkeys(_one_line(name) for names in trials for name in names)
            sentences.append(f"{topic}{share}: {listing(distinct)}.")
        elif "after" not in topic:
            absent.append(topic.lower())
    if seen and absent:
        whole = all(each.observed and not each.reason for each in observations)
        sentences.append(f"None seen{'' if whole else ' in the part that was observed'}: {', '.join(absent)}.")
    if routine := sum(each.commands.routine for each in observations):
        sentences.append(f"Not listed: {count(routine, 'routine use')} of libraries, caches and the like.")
    return sentences


def _coverage(observations: Sequence[Observation], seen: int) -> list[str]:
    total = count(len(observations), "trial")
    sentences = [f"Observed {seen:,} of {total}."] if seen and len(observations) > 1 else []
    gaps = Counter((each.observed, each.reason or "") for each in observations if each.reason or not each.observed)
    for (observed, reason), trials in sorted(gaps.items())[:_MOST_REASONS]:
        share = f" in {trials:,} of {total}" if len(observations) > 1 else ""
        sentences.append(f"{'Only partly observed' if observed else 'Not observed'}{share}. {reason}".strip())
    return sentences


def _decoys(uses: Sequence[DecoyUse]) -> list[str]:
    ways = {use.path: {other.how for other in uses if other.path == use.path} for use in uses}
    # Naming a file is worth saying only if no more is known.
    return [
        f"{path} ({', '.join(how for how in get_args(DecoyHow) if how in (hows - {'named'} or hows))})"
        for path, hows in ways.items()
    ]


def _name(action: Action) -> str:
    return f"{action.target} (failed)" if action.failed else action.target


def _one_line(name: str) -> str:
    return shorten(printable(name).replace("\n", r"\n"), 100)
