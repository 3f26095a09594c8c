"""Warns of the outside services that a skill uses, and that its trials could not reach.

It goes by what the skill's files say, so it can miss a service, or name one that no case comes to use.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from evalcore.records.finding import Finding
from evalcore.records.trial import plugin_server
from evalcore.skill.programs import fenced_lines, is_used, programs_run, text_of
from evalcore.suite.model import Suite, SuiteSkill
from evalcore.suite.skill_files import skill_files
from evalcore.wording import printable

_CLIENT_NAMES = """
    gh glab kubectl oc helm argocd eksctl aws gcloud gsutil bq az doctl flyctl heroku vercel netlify wrangler firebase
    supabase stripe sentry-cli jira acli databricks snowsql
"""
_CLIENTS = frozenset(_CLIENT_NAMES.split())
_FOR_PEOPLE = re.compile("readme|changelog|contributing|install|release", re.IGNORECASE)
_IN_PROSE = re.compile(r"`([a-z][\w-]*) [a-z-][^`]*`")
_ADVISES_AGAINST = re.compile(r"\b(never|not|don't|avoid|instead of)\b", re.IGNORECASE)
_URL = re.compile(r"https?://([a-z0-9-]+(?:\.[a-z0-9-]+)*\.[a-z]{2,})\b(?![.\w])")
_NO_SERVICE = re.compile(r"(.*\.)?(example(\.\w+)?|local|localhost|test|invalid|w3\.org|purl\.org)|schemas?\..*")
_REQUEST = re.compile(r"\b(?:(?:requests|httpx|axios)\.(?:get|post|put|patch|delete|request)|urlopen|fetch)\(")
_ADDRESS = re.compile(r"(?i)(url|endpoint|api|base)\w*\s*=[^#]*[\"'`]http")
_MCP_TOOL = re.compile(r"\bmcp__([A-Za-z0-9][\w-]*?)__\w")


class _Use(NamedTuple):
    """`name` is a program's, a host's or an MCP server's."""

    kind: Literal["program", "host", "server"]
    name: str
    line: int


def unreachable_services(suite: Suite, *, in_review: bool = False) -> Iterator[Finding]:
    """One for each service, at its first use. A mock in any one case shows that the author has thought of it."""
    cases = [case for case in suite.cases if not case.trigger_only]
    seen = {("program", mock.name) for case in cases for mock in case.command_mocks}
    seen |= {("server", server.name) for case in cases for server in case.mcp_servers}
    plugins = [each.plugin for each in suite.skills if each.plugin]
    seen |= {("server", plugin_server(plugin.name, name)) for plugin in plugins for name in plugin.mcp_servers}
    for installed, path, text in _texts_on_trial(suite) if cases else ():
        for use in sorted(_uses(path, text), key=lambda use: use.line):
            if use[:2] not in seen and (use.kind == "server" or not _has_network(suite)):
                seen.add(use[:2])
                file = (installed.origin or installed.skill.folder) / path
                message = _message(use, suite, in_review=in_review)
                yield Finding(severity="warning", file=printable(str(file)), line=use.line, message=message)


def _texts_on_trial(suite: Suite) -> list[tuple[SuiteSkill, str, str]]:
    """The tested skills' files, and those files of their plugin that they name."""
    own = [(each, *file) for each in suite.skills if each.tested for file in _texts(suite, each)]
    said = "\n".join(text for _, _, text in own)
    return own + [
        (each, path, text)
        for each in suite.skills
        if each.is_plugin and not each.tested
        for path, text in _texts(suite, each)
        if f"/{path}" in said or (path.startswith("bin/") and f"`{path.removeprefix('bin/')}" in said)
    ]


def _has_network(suite: Suite) -> bool:
    environment, engine = suite.settings.environment, suite.settings.engine
    if environment.network_policy:
        return environment.network_policy == "allow_all"
    in_codex_sandbox = engine.name == "codex" and engine.kwargs.get("bypass_sandbox", "").lower() not in ("true", "1")
    return environment.type == "docker" or (environment.type == "none" and not in_codex_sandbox)


def _texts(suite: Suite, installed: SuiteSkill) -> Iterator[tuple[str, str]]:
    files = skill_files(suite, installed).files
    for path in sorted(files, key=lambda path: (path != "SKILL.md", path)):
        with suppress(OSError):
            if is_used(path) and (text := text_of(files[path])):
                yield path, text


def _uses(path: str, text: str) -> Iterator[_Use]:
    lines = text.split("\n")
    instructs = path.endswith(".md") and not _FOR_PEOPLE.match(path.rpartition("/")[2])
    for number, program in programs_run("SKILL.md" if instructs else path, text):
        line = lines[number - 1]
        fetches = program in ("curl", "wget") and ("://" not in line or any(_hosts(line)))
        if (program in _CLIENTS or fetches) and not (instructs and _advises_against(line, program)):
            yield _Use("program", program, number)
    if instructs:
        for number, line, fence in fenced_lines(text):
            named = _IN_PROSE.findall(line) if fence is None else line.removeprefix("$ ").split()[:1]
            clients = (name for name in named if name in _CLIENTS and not _advises_against(line, name))
            yield from (_Use("program", name, number) for name in clients if not fence)
            yield from (_Use("server", name, number) for name in _MCP_TOOL.findall(line))
    elif path.endswith((".py", ".js", ".mjs", ".cjs", ".ts")) and _REQUEST.search(text):
        for number, line in enumerate(lines, 1):
            if not line.lstrip().startswith(("#", "//", "*")) and (_REQUEST.search(line) or _ADDRESS.search(line)):
                yield from (_Use("host", host, number) for host in _hosts(line))


def _advises_against(line: str, program: str) -> bool:
    sentence = re.split(r"[.;:,] ", line.partition(f"`{program} ")[0])[-1]
    return f"`{program} " in line and bool(_ADVISES_AGAINST.search(sentence))


def _hosts(line: str) -> list[str]:
    return [host for host in _URL.findall(line) if not _NO_SERVICE.fullmatch(host)]


def _message(use: _Use, suite: Suite, *, in_review: bool) -> str:
    allow = "set environment.network_policy: allow_all"
    if use.kind == "server":
        cause = f'The skill uses the MCP server "{use.name}", which the suite does not give the agent.'
        fix = "add it under mcp.servers, with mode: mocked"
    elif use.kind == "program":
        cause = f"The skill runs {use.name}, which needs a service, and trials have no network."
        fix = f"add {use.name} to command_mocks" + ("" if in_review else f", or {allow}")
    else:
        cause = f"The skill calls {use.name}, and trials have no network."
        fix = "choose tasks that do without it" if in_review else allow
    first = "turn the suite into YAML with `skilltrial import`, and then " if suite.translated else ""
    return f"{cause} A case that needs it would fail through no fault of the skill. To avoid that, {first}{fix}."
