"""A conversation as the runner holds it. It is part of a trial's specification."""

import re

from evalcore.parsing.section import Source
from evalcore.records.dialogue import DEFAULT_MAX_TURNS, Dialogue
from evalcore.suite.case_file import CaseFile
from evalcore.suite.entry_file import EntryFile
from evalcore.suite.turn_file import VARIABLE, TurnEntry
from evalcore.wording import suggest

PLACEHOLDER = re.compile(rf"\{{\{{({VARIABLE})\}}\}}")
_SPACED_PLACEHOLDER = re.compile(rf"\{{\{{(?: +({VARIABLE}) *|({VARIABLE}) +)\}}\}}")
_NO_SIMULATOR = (
    "needs a model to play the user. In the entry file, add "
    "user_simulator: {provider: openai, protocol: openai, model: NAME}."
)


def dialogue_of(source: Source, written: CaseFile, settings: EntryFile) -> Dialogue | None:
    """None for a plain prompt."""
    turns = tuple(written.input.turns)
    scenario = written.user_simulator.scenario if written.user_simulator else None
    if not (turns or scenario):
        return None
    _report_variables(source, turns)
    _report_simulator(source, written, settings)
    if len(turns) > (most := max_turns_of(written, settings)):
        message = f"There are {len(turns)} turns, but max_turns is {most}. Set constraints.max_turns: {len(turns)}."
        source.report("error", ("input", "turns", most), message)
    opening = written.input.prompt or turns[0].content or turns[0].respond or ""
    if turns and not any(turn.respond for turn in turns):
        return Dialogue(opening=opening, turns=turns)
    return Dialogue(opening=opening, turns=turns, scenario=scenario, simulator=settings.user_simulator)


def max_turns_of(written: CaseFile, settings: EntryFile) -> int:
    return max(written.constraints.max_turns, 0) or max(settings.cases.defaults.max_turns, 0) or DEFAULT_MAX_TURNS


def _report_variables(source: Source, turns: tuple[TurnEntry, ...]) -> None:
    known: list[str] = []
    for index, turn in enumerate(turns):
        text, where = (
            turn.content or turn.respond or "",
            ("input", "turns", index, "content" if turn.content else "respond"),
        )
        for name in dict.fromkeys(PLACEHOLDER.findall(text)):
            if name not in known:
                fix = suggest(name, known) if known else f"Add a capture, or write {{{{ {name} }}}} to send it as text."
                source.report("error", where, f"No earlier turn captures {{{{{name}}}}}. {fix}")
        for found in _SPACED_PLACEHOLDER.finditer(text):
            if (name := found[1] or found[2]) in known:
                source.report("warning", where, f"{found[0]} is sent as it is. For the value, write {{{{{name}}}}}.")
        known += [capture.variable for capture in turn.capture]


def _report_simulator(source: Source, written: CaseFile, settings: EntryFile) -> None:
    simulated = [index for index, turn in enumerate(written.input.turns) if turn.respond]
    if not settings.user_simulator and written.user_simulator:
        source.report("error", ("user_simulator",), f"A scenario {_NO_SIMULATOR}")
    elif not settings.user_simulator and simulated:
        source.report("error", ("input", "turns", simulated[0], "respond"), f'"respond" {_NO_SIMULATOR}')
    elif written.user_simulator and written.input.turns and not simulated:
        message = 'The scenario does nothing, as every turn has "content". Add a "respond" turn, or use input.prompt.'
        source.report("warning", ("user_simulator",), message)
