"""The MCP servers of the agent under test. They are part of a trial's specification, so they hold no secret."""

from evalcore.parsing.section import Source
from evalcore.records.mcp import McpServer
from evalcore.suite.case_file import CaseFile
from evalcore.suite.entry_file import EntryFile
from evalcore.suite.mcp_file import BUILT_IN, ServerEntry


def servers_of(source: Source, written: CaseFile, settings: EntryFile) -> tuple[McpServer, ...]:
    """A case's server replaces the suite's of that name as a whole."""
    for index, entry in enumerate(written.mcp.servers):
        where = ("mcp", "servers", index)
        if entry.mode == "real":
            message = f'A case can only mock a server. Move the real server "{entry.name}" to the suite\'s entry file.'
            source.report("error", (*where, "mode"), message)
        elif not entry.config_ref and entry.name != BUILT_IN:
            source.report("error", where, f'A case\'s server needs a config_ref. Add one to "{entry.name}".')
    entries = {entry.name: entry for entry in (*settings.mcp.servers, *written.mcp.servers)}
    return tuple(map(_server, entries.values()))


def _server(entry: ServerEntry) -> McpServer:
    if entry.mode == "mocked":
        built_in = entry.name == BUILT_IN and not entry.config_ref
        return McpServer(name=entry.name, mocked=True, tools=entry.tools, on_workspace=built_in)
    real, required = entry.connection, tuple(entry.connection.required_env)
    if real.over_stdio:
        command = (real.command or "", *real.args)
        return McpServer(name=entry.name, mocked=False, command=command, env=real.env, required_env=required)
    return McpServer(name=entry.name, mocked=False, endpoint=real.endpoint, headers=real.headers, required_env=required)
