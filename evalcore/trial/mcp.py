"""Provides a trial's MCP servers."""

import os
import re
import shutil
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from evalcore.advice import Argument, Message
from evalcore.engines.protocol import Engine
from evalcore.errors import MissingFromEnvironment, SkilltrialError
from evalcore.records.command import McpLaunch
from evalcore.records.trial import Isolation, McpServer
from evalcore.redaction import possible_secrets, secrets_among
from evalcore.sandboxes.protocol import Sandbox
from evalcore.suite.model import Case, Suite
from evalcore.variables import IN_MCP_SERVER
from evalcore.wording import listing

_ON_THE_HOST = Argument("runtime", "none")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")


def mcp_secrets(
    suite: Suite, engine: Engine, isolation: Isolation, environ: Mapping[str, str], *, on_host: bool = False
) -> list[str]:
    """What may be secret among the variables that real servers take. Raises SkilltrialError if a server cannot work.

    An agent that runs `on_host` starts and calls its servers outside its own sandbox.
    """
    used = [(case, server) for case in suite.cases for server in case.mcp_servers if server.has_tools]
    if used and not engine.capabilities.takes_mcp_servers:
        raise SkilltrialError(
            f"The engine {engine.spec.name} cannot be given MCP servers, and the suite has some. "
            "Choose another engine, such as claude_code, or remove mcp.servers."
        )
    isolated = not on_host and bool(engine.access.upstream or isolation.image_id or not isolation.network)
    if on_host:
        isolation = isolation.replace(network=suite.settings.environment.network_policy != "deny_all")
    handed: list[tuple[str, str]] = []
    for case, server in used:
        if server.mocked:
            continue
        launch = _real(server, environ)
        handed += [(name, environ[name]) for name in server.variables]
        for name, template in (server.env | server.headers).items():
            handed += [(name, environ[variable.name]) for variable in IN_MCP_SERVER.find(template)]
        if any(IN_MCP_SERVER.find(server.endpoint)):
            handed.append(("url", launch.url or ""))
        if isolated and (keys := [name for name in server.variables if environ[name] in engine.access.secrets]):
            problem: str | None = f"would take the model's key into the sandbox, in {keys[0]}. Give it a key of its own"
        elif launch.url is not None:
            problem = _why_unreachable(launch, suite, isolation, on_host)
        else:
            problem = _why_unstartable(launch, suite, case, isolated, environ)
        if problem:
            raise SkilltrialError(f'The MCP server "{server.name}" ', problem, ".")
    return [*secrets_among(handed), *possible_secrets(value for _, value in handed)]


@asynccontextmanager
async def serving(
    servers: Sequence[McpServer],
    sandbox: Sandbox,
    environ: Mapping[str, str],
    on_breach: Callable[[str], None] = lambda _: None,
) -> AsyncIterator[tuple[McpLaunch, ...]]:
    """The mocks answer until the sandbox's processes are stopped."""
    urls = await _serve_mocks([server for server in servers if server.mocked], sandbox, on_breach)
    yield tuple(McpLaunch(each.name, url=urls[each.name]) if each.mocked else _real(each, environ) for each in servers)


async def _serve_mocks(
    mocks: Sequence[McpServer], sandbox: Sandbox, on_breach: Callable[[str], None]
) -> dict[str, str]:
    if not mocks:
        return {}
    # Most trials need no HTTP server.
    from evalcore.trial.mcp_mocks import FilesystemMock, FixtureMock, MockServer

    server = MockServer(
        {
            mock.name: FilesystemMock(sandbox) if mock.on_workspace else FixtureMock(mock.tools, on_breach)
            for mock in mocks
        }
    )
    port = await sandbox.forward(server.serve)
    return {mock.name: server.url(port, mock.name) for mock in mocks}


def _real(server: McpServer, environ: Mapping[str, str]) -> McpLaunch:
    if unset := [name for name in server.variables if not environ.get(name)]:
        raise MissingFromEnvironment(
            f'The MCP server "{server.name}" needs {listing(unset)} in the environment. Export a value, '
            "or mock the server.",
            *unset,
        )

    def filled(template: str) -> str:
        return IN_MCP_SERVER.expand(template, lambda variable: environ[variable.name])

    if server.endpoint is not None:
        headers = {name: filled(value).strip() for name, value in server.headers.items()}
        return McpLaunch(server.name, url=filled(server.endpoint).strip(), headers=headers)
    env = {name: environ[name] for name in server.required_env}
    return McpLaunch(server.name, server.command, env | {name: filled(value) for name, value in server.env.items()})


def _why_unreachable(launch: McpLaunch, suite: Suite, isolation: Isolation, on_host: bool) -> str | None:
    try:
        url = urlsplit(launch.url or "")
    except ValueError:
        url = urlsplit("")
    if url.scheme not in ("http", "https") or not url.hostname:
        return "has an endpoint that is no http:// or https:// address. Correct it, or the variable in it"
    for name, value in launch.headers.items():
        if not (value.isascii() and value.isprintable()):
            return f"has a character in its header {name} that no header has. Correct it, or the variable in it"
    if not _LOOPBACK.fullmatch(url.hostname):
        return None if isolation.network else "needs a network. Set network_policy: allow_all, or mock the server"
    if not on_host and (isolation.image_id or not isolation.network) and not _prepares_itself(suite):
        return Message(
            f"is on {url.hostname}, which in this environment is the sandbox itself. "
            "Start the server in environment.setup_steps, mock it, or use ",
            _ON_THE_HOST,
        )
    return None


def _why_unstartable(
    launch: McpLaunch, suite: Suite, case: Case, isolated: bool, environ: Mapping[str, str]
) -> str | None:
    """Only what is certain. A server that fails for another reason breaks its trials."""
    for word in launch.command:
        if not os.path.isfile(path := suite.root / word):
            continue
        if os.path.isabs(word) and isolated and any(path.is_relative_to(folder) for folder in suite.folders):
            return Message(
                f"needs {word}, which an isolated agent cannot see. Put it in the workspace, or use ", _ON_THE_HOST
            )
        if not os.path.isabs(word) and not _prepares_itself(suite) and not _may_provide(case, word):
            return f"starts in the workspace, which has no {word}. Put it there with context.files or a repo_fixture"
    program, search = launch.command[0], launch.env.get("PATH", environ.get("PATH"))
    is_in_workspace = "/" in program and not os.path.isabs(program)
    if isolated or is_in_workspace or _prepares_itself(suite) or shutil.which(program, path=search):
        return None
    fix = "Put its arguments in args" if " " in program else "Install it, or mock the server"
    raise MissingFromEnvironment(
        f'The MCP server "{launch.name}" needs "{program}", which is not found. {fix}.', "PATH"
    )


def _prepares_itself(suite: Suite) -> bool:
    environment = suite.settings.environment
    return bool(environment.setup_steps or environment.entrypoint)


def _may_provide(case: Case, path: str) -> bool:
    context = case.context
    written = map(os.path.normpath, context.files)
    return (
        bool(context.repo_fixture or context.setup_script or context.git.apply_diff)
        or os.path.normpath(path) in written
    )
