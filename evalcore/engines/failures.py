"""Why a turn broke, with the fix: a model request that failed, or an agent that started without what it needs."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from evalcore.records.broken import Broken, Cause
from evalcore.records.command import McpLaunch
from evalcore.wording import quote

_NO_SUCH_MODEL = re.compile(
    r"model_not_found|\b(unknown|invalid|unsupported|not a valid) model\b"
    r"|\bmodel\b.{0,80}\b(not (found|exist)|is invalid|not supported when using)",
    re.IGNORECASE,
)
_NO_CONNECTION = re.compile(r"ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|Unable to connect|Connection error")
_NO_CREDIT = re.compile(r"insufficient_quota|exceeded your current quota|credit balance is too low", re.IGNORECASE)
_SPENDING_CAP = re.compile(
    r"reached your (specified )?(workspace )?API usage limits|billing.hard.limit|spend(ing)?.(limit|cap)"
    r"|budget (has been )?exceeded",
    re.IGNORECASE,
)
# Providers give these the same status as any invalid request, and the agents pass on the words but rarely the code.
_DECLINED: dict[Cause, re.Pattern[str]] = {
    "context_overflow": re.compile(
        r"(prompt|input) is too long|context.(length|window).exceeded|maximum (context|prompt) length"
        r"|(exceeds?|ran out of room in|reached its) .{0,30}context (window|limit|size|length)"
        r"|input token count.{0,30} exceeds|(reached|is loaded with) context length of",
        re.IGNORECASE,
    ),
    "refusal": re.compile(
        r"content.(filter|policy|management policy)|\bflagged (as|for|this)\b|violat.{0,20}usage polic"
        r"|for safety reasons|(cyber|bio|misalignment).policy",
        re.IGNORECASE,
    ),
}
# The same request would get the same answer.
_INVALID_REQUEST = (400, 413, 422)
_IN_WORDS = re.compile(r"try again in ((?:\d+(?:\.\d+)? ?(?:ms|h|m|s)[a-z]* ?)+)", re.IGNORECASE)
_PART = re.compile(r"([\d.]+) ?(ms|mil|h|m|s)")
_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True)
class Connection:
    """An agent's way to its model, in words. `login_command` is set when that is a login, which can be refreshed."""

    agent: str
    source: str
    base_url: str | None
    login_command: str | None = None

    def broken(self, cause: Cause, detail: str) -> Broken:
        endpoint = self.base_url or f"{self.agent}'s default endpoint"
        renew = f"Log in again with `{self.login_command}`" if self.login_command else "Check the key and its credit"
        problem, fix = {
            "credentials": (f"was refused by {endpoint}, using {self.source}", f"{renew}, or pass --api-key."),
            "spending_cap": (
                f"reached a spending cap at {endpoint}, using {self.source}",
                "Raise the cap with the provider, or use another key.",
            ),
            "rejected": (
                f"sent a request that {endpoint} rejected",
                "Sending it again would not help. Check that this endpoint and model work with the agent by itself.",
            ),
            "refusal": (f"was stopped by the safety filter of {endpoint}", "Another model may accept the request."),
            "context_overflow": (
                "filled the model's context window",
                "Give it less to read, or choose a model with a larger window.",
            ),
            "model": (f"found no such model at {endpoint}", "Check the model's name and the base URL."),
            "unreachable": (f"could not connect to {endpoint}", "Check the base URL, the network and any proxy."),
            "rate_limit": (
                f"hit a rate limit at {endpoint}, using {self.source}",
                "Wait, or run fewer trials at a time.",
            ),
        }.get(cause, (f"got no usable answer from {endpoint}", "Run again when the provider has recovered."))
        return Broken(cause=cause, message=f"{self.agent} {problem}: {quote(detail, 400)}. {fix}")

    def crashed(self, exit_code: int, detail: str) -> Broken:
        said = f": {quote(detail, 600)}" if detail else ""
        message = f"{self.agent} ended with exit code {exit_code} and no result{said}. Check that it runs by itself."
        return Broken(cause="engine", message=message)


def cause_of(status: int | None, text: str) -> Cause:
    if cause := lasting_cause(status, text):
        return cause
    if status == 429:
        return "rate_limit"
    if status == 404 or ((status or 0) < 500 and _NO_SUCH_MODEL.search(text)):
        return "model"
    if status in _INVALID_REQUEST:
        return "rejected"
    return "credentials" if status in (401, 402, 403) else "provider"


def lasting_cause(status: int | None, text: str) -> Cause | None:
    """A spending cap, a refusal or an overflow, if the error's words tell of one. Waiting mends none of them."""
    if status and status >= 500:
        return None
    if _SPENDING_CAP.search(text):
        return "spending_cap"
    # A limit on tokens per minute can read much like an overflow.
    return next((cause for cause, words in _DECLINED.items() if status != 429 and words.search(text)), None)


def cause_of_text(status: int | None, text: str, *, answered: bool) -> Cause:
    """For an agent that names no cause itself. Once the model has `answered`, a lost connection is an outage."""
    if status is None and not answered and _NO_CONNECTION.search(text):
        return "unreachable"
    return "credentials" if _NO_CREDIT.search(text) else cause_of(status, text)


def skill_missing(agent: str, names: str, folder: str) -> Broken:
    message = (
        f"{agent} does not list {names}. It looks for {folder}/NAME/SKILL.md, with a name and a description in valid "
        "YAML: run `skilltrial validate`, and check the skill's target, include and exclude in the suite."
    )
    return Broken(cause="skill_not_offered", message=message)


def server_missing(agent: str, server: McpLaunch, status: str | None = None) -> Broken:
    named = f"{quote(server.name)} ({status})" if status else quote(server.name)
    fix = "Check its endpoint and headers" if server.url else "Check that its command runs by itself"
    return Broken(cause="mcp", message=f"{agent} could not start the MCP server {named}. {fix}.")


def taken_as_command(agent: str, said: str) -> Broken:
    message = f"{agent} took the prompt as a command and asked no model: {quote(said)}. Reword the prompt."
    return Broken(cause="engine", message=message)


@dataclass(frozen=True, eq=False)
class FailedRequest:
    """A request that the provider turned down for now.

    `limited` tells a rate limit from an outage. `seconds` is the pause that the provider asked for, if it named one.
    """

    limited: bool
    seconds: float | None = None


@runtime_checkable
class TellsFailedRequests(Protocol):
    """An EventReader whose agent tells of failed requests as they happen."""

    @property
    def failed_request(self) -> FailedRequest | None:
        """The latest. Each one is a new object."""


def failed_request_of(status: int, headers: Mapping[str, str]) -> FailedRequest | None:
    """None for an answer that waiting would not change."""
    if status != 429 and status < 500:
        return None
    return FailedRequest(status == 429, retry_after(headers))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The header holds seconds or a date. A date is set against the server's own clock, where the answer has that."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(float(value), 0.0) if math.isfinite(float(value)) else None
    until = _moment(value)
    return None if until is None else max(until - (_moment(headers.get("date", "")) or time.time()), 0.0)


def pause_in_words(message: str) -> float | None:
    """As in "Please try again in 1m30s"."""
    found = _IN_WORDS.search(message)
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in _PART.findall(found[1].lower())) if found else None


def _moment(date: str) -> float | None:
    # It is slow to import, and few runs meet a date.
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        if parts := parsedate_tz(date):
            return mktime_tz(parts)
    return None
