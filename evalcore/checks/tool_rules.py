"""Checks on the tools that the agent called. Whether a call succeeded does not matter."""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from evalcore.checks.json_rules import same, show
from evalcore.checks.verdict import Verdict
from evalcore.parsing.fields import compile_pattern
from evalcore.records.transcript import ToolCall, TranscriptEntry
from evalcore.suite.grading import call_limits
from evalcore.wording import count, listing, quote

_SHELL_TOOLS = ("Bash", "bash", "command_execution", "run_shell_command")
_SHELL_WRAPPER = re.compile(r"\S*sh -l?c ")

Rule = Mapping[str, Any]


def called(rule: Rule, transcript: Sequence[TranscriptEntry]) -> Verdict:
    """`rule` has `name`, and may have `args` (a subset of the call's), `turn`, `min` and `max`."""
    calls = _calls(transcript, rule.get("turn"))
    fitting = [call for call in calls if _fits(rule, call)]
    least, most = call_limits(rule)
    holds = least <= len(fitting) and (most is None or len(fitting) <= most)
    if not fitting:
        return Verdict(holds, _why_no_call(rule, calls))
    times = f" {count(len(fitting), 'time')}," if len(fitting) > 1 or rule.keys() & {"min", "max"} else ""
    return Verdict(holds, f"{rule['name']} was called{times} with {_arguments(fitting)}")


def not_called(rule: Rule, transcript: Sequence[TranscriptEntry]) -> Verdict:
    verdict = called(rule, transcript)
    return Verdict(not verdict.holds, verdict.found)


def in_order(steps: Sequence[Rule], transcript: Sequence[TranscriptEntry]) -> Verdict:
    """Other calls may come before, between and after."""
    calls = _calls(transcript)
    order = f"the order was {listing((call.name for call in calls), 20)}"
    remaining = iter(calls)
    for index, step in enumerate(steps):
        if not any(_fits(step, call) for call in calls):
            return Verdict(False, _why_no_call(step, calls))
        if not any(_fits(step, call) for call in remaining):
            return Verdict(False, f"{_name(step)} was not called after {_name(steps[index - 1])}; {order}")
    return Verdict(True, order)


def command_ran(pattern: str, transcript: Sequence[TranscriptEntry]) -> Verdict:
    commands = [command for call in _calls(transcript) if (command := _command(call))]
    for command in commands:
        if compile_pattern(pattern).search(command):
            return Verdict(True, f"the agent ran {quote(command)}")
    ran = listing((quote(command, 80) for command in commands), 5)
    return Verdict(False, f"the agent ran only {ran}" if ran else "the agent ran no command")


def describe_call(rule: Rule) -> str:
    least, most = call_limits(rule)
    if most is None:
        calls = "a call" if least == 1 else f"at least {least} calls"
    elif least == most:
        calls = f"exactly {count(most, 'call')}"
    else:
        calls = f"{least} to {most} calls" if least else f"at most {count(most, 'call')}"
    return f"{calls} of {_name(rule)}"


def describe_absence(rule: Rule) -> str:
    return f"no call of {_name(rule)}"


def describe_order(steps: Sequence[Rule]) -> str:
    return f"a call of {', then '.join(map(_name, steps))}"


def _calls(transcript: Sequence[TranscriptEntry], turn: int | None = None) -> list[ToolCall]:
    return [entry.tool_call for entry in transcript if entry.tool_call and turn in (None, entry.turn)]


def _fits(rule: Rule, call: ToolCall) -> bool:
    return call.name == rule["name"] and all(
        key in call.arguments and same(value, call.arguments[key]) for key, value in rule.get("args", {}).items()
    )


def _why_no_call(rule: Rule, calls: Sequence[ToolCall]) -> str:
    if named := [call for call in calls if call.name == rule["name"]]:
        return f"{rule['name']} was called only with {_arguments(named)}"
    others = listing(dict.fromkeys(call.name for call in calls))
    return f"{rule['name']} was not called; the agent called {others or 'no tool'}"


def _command(call: ToolCall) -> str | None:
    command = call.arguments.get("command")
    if call.name not in _SHELL_TOOLS or not isinstance(command, str):
        return None
    # Codex reports `/bin/bash -lc 'git status'` for `git status`, and one pattern must serve every engine.
    if call.name == "command_execution" and _SHELL_WRAPPER.match(command):
        with suppress(ValueError):
            _, _, command = shlex.split(command)
    return command


def _name(rule: Rule) -> str:
    return f"{rule['name']} with {show(rule['args'])}" if rule.get("args") else str(rule["name"])


def _arguments(calls: Sequence[ToolCall]) -> str:
    return listing((show(call.arguments) for call in calls), 3)
