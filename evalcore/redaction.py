"""Tells secrets from settings, and keeps the secrets out of everything that is stored or printed.

Evidence is masked before it is graded, so masking a value that is no secret rewrites answers and changes grades.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from evalcore.text import well_formed

MASK = "***REDACTED***"

_SHORTEST_KEY = 8
_SHORTEST_GUESSED_SECRET = 16
_WORD = r"(?:[A-Z]?[a-z]{1,12}|[A-Z]{1,12})"
_PLACEHOLDER = re.compile(
    rf"{_WORD}|(?i:lm-studio|llama\.cpp|(?:sk-)?(?:no[-_]key|not?|dummy|fake)[-_](?:api[-_]key|key|needed|required|used))"
)
_PHRASE = re.compile(rf"{_WORD}(?:[ _.-]{_WORD})*")
_KEY_SHAPE = re.compile(
    r"(?<![\w/.-])(sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|xox[abprs]-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}"
    r"|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
# A UUID, or a long run of letters with digits among them or of mixed case.
_GENERATED = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|(?=[A-Za-z0-9]*?(?:[0-9][A-Za-z]|[a-z][A-Z]{2}))[A-Za-z0-9]{16,}"
)
_SECRET_VARIABLE = re.compile(r"(^|_)(APIKEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# These three are matched against a name's words, as `_words_of` gives them.
_SECRET_NAME = re.compile(
    r"(token|secret|password|passwd|passphrase|credentials?|authorization|authentication)\b"
    r"|\b(auth|bearer|cookie|jwt|pass|pat|pwd|sig|signature|(api|access|private|license|subscription) ?key)\b"
)
_KEY_NAME = re.compile(r"\bkey\b")
_SETTING_NAME = re.compile(r"\b(dir|endpoint|file|header|method|mode|name|path|scope|type|uri|url|user|username)$")


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        # Longest first, so that a key which contains another is masked whole.
        self._secrets = sorted({secret for secret in secrets if not _is_placeholder(secret)}, key=len, reverse=True)

    @property
    def has_secrets(self) -> bool:
        return bool(self._secrets)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def json(self, value: Any) -> Any:
        """Every string in JSON data. Half a surrogate pair, which JSON allows and UTF-8 does not, becomes "?"."""
        if isinstance(value, str):
            return well_formed(self.text(value))
        if isinstance(value, dict):
            return {self.json(key): self.json(item) for key, item in value.items()}
        return [self.json(item) for item in value] if isinstance(value, list | tuple) else value

    def chunks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """A stream of any size. The end of each chunk is held back, since a key may lie across two."""
        secrets = [os.fsencode(secret) for secret in self._secrets]
        overlap = max(map(len, secrets), default=0)
        held = b""
        for chunk in chunks:
            held += chunk
            for secret in secrets:
                held = held.replace(secret, MASK.encode())
            ready = max(len(held) - overlap, 0)
            yield held[:ready]
            held = held[ready:]
        yield held


def secrets_in(environment: Mapping[str, str]) -> dict[str, str]:
    """The user's own variables that are named like secrets. An agent on the host can print any of them."""
    return {
        name: value
        for name, value in environment.items()
        if _SECRET_VARIABLE.search(name)
        and len(value) >= _SHORTEST_GUESSED_SECRET
        and not value.startswith(("/", "~"))
        and is_named_secret(name, value)
    }


def secrets_among(settings: Iterable[tuple[str, str]]) -> list[str]:
    """The secrets in headers, variables or parameters that are handed to a service, known by name or by shape."""
    found: list[str] = []
    for name, value in settings:
        if looks_like_key(value) or is_named_secret(name, value):
            # A server that complains of "Bearer abc" names only "abc".
            found += [value, re.sub(r"(?i)\A(bearer|basic|token|api-?key) +", "", value)]
        if "://" in value:
            found += url_secrets(value)
        # A connection string, or a list of cookies.
        elif ";" in value:
            found += secrets_among(_parameters(value))
    return [secret for secret in dict.fromkeys(found) if not _is_placeholder(secret)]


def possible_secrets(values: Iterable[str]) -> list[str]:
    """The values that look generated, whatever their names. Such a value may as well be a project's id or a commit."""
    return [value for value in values if _GENERATED.search(value) and not _is_path(value)]


def url_secrets(url: str | None) -> tuple[str, ...]:
    """Its password, or a token in the place of its user, and the secrets among its parameters."""
    try:
        parts = urlsplit(url or "")
    except ValueError:
        return ()
    parameters = _parameters(parts.query)
    found = [
        parts.password or parts.username,
        *secrets_among(parameters),
        *possible_secrets(value for _, value in parameters),
    ]
    return tuple(dict.fromkeys(spelling for secret in found if secret for spelling in (secret, unquote(secret))))


def looks_like_key(text: str) -> bool:
    return bool(_KEY_SHAPE.search(text))


def _is_placeholder(key: str) -> bool:
    """Local servers take keys such as "ollama", "anything" or "not-needed", which an answer may well contain."""
    return len(key) < _SHORTEST_KEY or bool(_PLACEHOLDER.fullmatch(key))


def is_named_secret(name: str, value: str) -> bool:
    words = _words_of(name)
    if _SETTING_NAME.search(words) or _is_path(value):
        return False
    # A sort key or a project's key is no secret, and is written in words.
    return bool(_SECRET_NAME.search(words) or (_KEY_NAME.search(words) and not _PHRASE.fullmatch(value)))


def _words_of(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()


def _is_path(value: str) -> bool:
    """A key in base64 can begin with a slash too."""
    return value.startswith("~/") or (os.path.isabs(value) and os.path.exists(value))


def _parameters(text: str) -> list[tuple[str, str]]:
    """A part without a name, as in "?abc", is all value."""
    parts = (part.strip().partition("=") for part in re.split("[&;]", text))
    return [(name, value) if equals else ("", name) for name, equals, value in parts]
