"""What several agents are started with alike: a shell without their keys, and the way to their MCP servers."""

import json
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from evalcore.engines.protocol import Turn
from evalcore.records.command import Command, McpLaunch

# An observation leaves out what is under .cache.
_SHELL_FILE = ".cache/launch-env.sh"
# A trial with mocked commands has this script. An agent on the user's own login has read their shell's start-up files.
MOCKS_FIRST = ".cache/mocks-first.sh"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_NO_PROXY = ("no_proxy", "NO_PROXY")


def hiding(command: Command, turn: Turn, *variables: str) -> Command:
    """The command, with `variables` given to the agent and not to the commands that it runs in bash."""
    env = {**command.env, "BASH_ENV": str(turn.home / _SHELL_FILE)}
    files = {**command.home_files, _SHELL_FILE: shell_preamble(turn, "BASH_ENV", *variables)}
    return replace(command, env=env, home_files=files)


def shell_preamble(turn: Turn, *hidden: str) -> str:
    """A script to run before each of the agent's commands."""
    home, mocks = shlex.quote(str(turn.home)), f'"$HOME/{MOCKS_FIRST}"'
    return f"unset {' '.join(hidden)}\nexport HOME={home}\n[ ! -f {mocks} ] || . {mocks}\n"


def mcp_config(turn: Turn, url_key: str, *hidden: str) -> str:
    """The file that lists the servers. They inherit the agent's environment, with the `hidden` variables emptied."""

    def entry(server: McpLaunch) -> dict[str, object]:
        if server.url:
            return {"type": "http", url_key: server.url, "headers": dict(server.headers)}
        env = {**dict.fromkeys(hidden, ""), "HOME": str(turn.home), **server.env}
        return {"command": server.command[0], "args": server.command[1:], "env": env}

    return json.dumps({"mcpServers": {server.name: entry(server) for server in turn.mcp_servers}})


def past_proxy(servers: Iterable[McpLaunch], environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep calls to servers on this machine from the user's proxy, with its other exceptions."""
    local = [host for server in servers if (host := urlsplit(server.url or "").hostname) in _LOOPBACK and host]
    known = [host.strip() for name in _NO_PROXY for host in environ.get(name, "").split(",") if host.strip()]
    if not local:
        return {}
    return dict.fromkeys(_NO_PROXY, "*" if "*" in known else ",".join(dict.fromkeys([*known, *local])))
