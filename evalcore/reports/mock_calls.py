"""A trial's calls of mocked commands, as lines for a reader."""

from evalcore.records.evidence import Evidence, MockCall
from evalcore.wording import count, printable, shorten


def describe_calls(evidence: Evidence, most: int, width: int = 200) -> list[str]:
    """In the order of their first calls. Where not all fit, those without a response are kept."""
    calls = evidence.mock_calls
    shown = set(sorted(calls, key=lambda call: call.matched)[:most])
    lines = [_line(call, width) for call in calls if call in shown]
    if rest := len(calls) - len(shown):
        lines.append(f"# {'over ' if evidence.mock_calls_cut else ''}{count(rest, 'more call')}")
    return lines


def _line(call: MockCall, width: int) -> str:
    outcome = f"exit code {call.exit_code}" if call.matched else "NO RESPONSE"
    times = f", {call.times:,} times" if call.times > 1 else ""
    command = printable(shorten(call.command, width)).replace("\n", "\\n")
    return f"{command}  # {outcome}{times}"
