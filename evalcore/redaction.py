"""Keeps keys out of everything that is stored or printed."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evalcore.text import well_formed

MASK = "***REDACTED***"

# Local servers take placeholders such as "ollama" or "test". Masking those would rewrite answers and change grades.
_SHORTEST_KEY = 8
_SHORTEST_GUESSED_SECRET = 16
_SECRET_NAME = re.compile(r"(^|_)(APIKEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        # Longest first, so that a key which contains another is masked whole.
        self._secrets = sorted({secret for secret in secrets if len(secret) >= _SHORTEST_KEY}, key=len, reverse=True)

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
    """The variables that are named like secrets. An agent on the host can print any of them."""
    return {
        name: value
        for name, value in environment.items()
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_GUESSED_SECRET and not value.startswith(("/", "~"))
    }
