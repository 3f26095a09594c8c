"""Tells the user of their variables and settings that may choose who pays, and that a trial is not given.

Agents gain providers with every release, so these are known by the words in their names, and not from a list.
"""

import re
from collections.abc import Iterable, Mapping

from evalcore.engines.credentials import setting_in
from evalcore.wording import listing, printable

_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+(?![a-z])")
_OF_AN_ACCOUNT = re.compile(
    r"\b(accounts?|api ?key|auth|aws|azure|base url|bedrock|billing|credentials?|creds|endpoint|federation|foundry"
    r"|gateway|gcp|helper|identity|login|oauth|org|organization|oss|profile|providers?|tenant|token|vertex"
    r"|workspace id)\b"
)
# An agent sets some of these for the commands that it runs. The others concern its tools and its reports.
_OF_SOMETHING_ELSE = re.compile(r"\b(hint|limit|mcp|messaging|ms|otel|permission|sandbox|session|ttl|usage)\b")


def may_select_account(name: str) -> bool:
    """Whether a variable's or a setting's name speaks of a provider, an endpoint or an account."""
    words = " ".join(_WORD.findall(name)).lower()
    return bool(_OF_AN_ACCOUNT.search(words)) and not _OF_SOMETHING_ELSE.search(words)


def unused_notice(agent: str, source: str, unused: Mapping[str, Iterable[str]]) -> tuple[str, ...]:
    """`unused` has names by the place where they are set. No value is shown, since any may be a key."""
    places = {place: sorted(set(names)) for place, names in unused.items()}
    named = [f"{listing(names, len(names))} in {place}" for place, names in places.items() if names]
    if not named:
        return ()
    return (
        printable(
            f"Trials use {source}. They are not given {', or '.join(named)}, "
            f"so your own {agent} may use another account or model than they do."
        ),
    )


def selecting_in(settings: object) -> list[str]:
    """The keys of a settings file that may select an account, also in its section `security.auth`."""
    if not isinstance(settings, dict):
        return []
    auth = setting_in(settings, "security", "auth")
    nested = [f"security.auth.{name}" for name in auth] if isinstance(auth, dict) else []
    return [*(name for name, value in settings.items() if value and may_select_account(name)), *nested]


def selecting_variables(environ: Mapping[str, str], *prefixes: str) -> list[str]:
    return [name for name, value in environ.items() if value and name.startswith(prefixes) and may_select_account(name)]
