"""What an engine or a judge asks a sandbox to start, and how much that may print."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from evalcore.errors import SkilltrialError

if TYPE_CHECKING:
    import httpx2

Stream = Literal["stdout", "stderr"]
MOST_CHARACTERS = 128 * 2**20
MOST_LINES = 500_000
TOO_MUCH = f"printed over {MOST_CHARACTERS >> 20} MiB or {MOST_LINES:,} lines and was ended. Its log shows the start."


@dataclass(frozen=True)
class Command:
    """A program to run in the workspace. It may hold keys, so it is never stored.

    The sandbox's environment loses the variables that start with one of `unset_prefixes`, then gains `env`.
    `home_files` (text) and `home_links` (targets) are first made at their paths under the trial's own HOME.
    `litter` are empty folders that a confined agent's sandbox leaves wherever it works, and that are no evidence.
    """

    argv: tuple[str, ...]
    stdin: str = ""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    unset_prefixes: tuple[str, ...] = ()
    home_files: Mapping[str, str] = field(default_factory=dict, repr=False)
    home_links: Mapping[str, str] = field(default_factory=dict)
    litter: tuple[str, ...] = ()


@dataclass(frozen=True)
class Program:
    """An agent's CLI: the command `name`, from the npm `package`.

    Commands start with `path`. That is a file on this machine, or just the name if only an image has the program.
    """

    name: str
    package: str
    path: str
    version: str

    @property
    def on_host(self) -> bool:
        return self.path.startswith("/")


@dataclass(frozen=True)
class Upstream:
    """Where the gateway sends an agent's model calls: the `paths` below `base_url`, with `headers`, which hold the key.

    `certificates` is a file of further authorities to trust. `web_paths` have the provider search the web, so only a
    trial with a network may call them. A `transport` takes the place of the network, for the embedded model.
    """

    base_url: str = field(repr=False)
    paths: tuple[str, ...]
    headers: Mapping[str, str] = field(repr=False)
    certificates: str | None = None
    web_paths: tuple[str, ...] = ()
    transport: "Callable[[], httpx2.AsyncBaseTransport] | None" = None

    def __post_init__(self) -> None:
        if not all(text.isascii() and text.isprintable() for header in self.headers.items() for text in header):
            raise SkilltrialError("The key has a character that no key has, perhaps an invisible one. Paste it again.")
        if self.certificates and not os.path.isfile(self.certificates):
            raise SkilltrialError(
                f"There is no file {self.certificates}. Correct or unset NODE_EXTRA_CA_CERTS or CODEX_CA_CERTIFICATE."
            )


@dataclass(frozen=True)
class GatewayAddress:
    """The gateway as one trial sees it. `token` stands in for the key, and is worthless once the trial has ended."""

    url: str
    token: str


@dataclass(frozen=True)
class Confinement:
    """An agent's own sandbox is to hide the `private` paths, and all that is or will be in the `trial_parents`.

    The agent's own trial and the `needed` programs may lie within them.
    """

    private: tuple[Path, ...]
    trial_parents: tuple[Path, ...]
    needed: tuple[Path, ...] = ()


@dataclass(frozen=True)
class McpLaunch:
    """An MCP server as an agent is told of it: by a `command` for stdio, or by a `url`. It may hold secrets."""

    name: str
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class Flood:
    def __init__(self) -> None:
        self._characters = self._lines = 0
        self.is_over = False

    def add(self, line: str) -> None:
        self._characters += len(line)
        self._lines += 1
        self.is_over = self._characters > MOST_CHARACTERS or self._lines > MOST_LINES
