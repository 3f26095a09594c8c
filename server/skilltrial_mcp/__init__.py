"""The command `skilltrial-mcp`. The MCP SDK is slow to import, so it is loaded only after the handshake."""

import gc

import click

from evalcore.text import use_utf8_file_names
from evalcore.version import VERSION


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="skilltrial-mcp", message="%(prog)s %(version)s")
def main() -> None:
    """Serve skilltrial's tools to an agent, by the Model Context Protocol over stdin and stdout.

    The agent starts this command itself. Register it with one of:

    \b
      claude mcp add --scope user skilltrial -- skilltrial-mcp
      codex mcp add skilltrial -- skilltrial-mcp
    """
    use_utf8_file_names()
    from skilltrial_mcp import handshake

    with handshake.replaying(handshake.answer_opening()):
        # What the imports build lives to the end, so the collector would search it in vain while the agent waits.
        gc.disable()
        from skilltrial_mcp.server import create_server

        server = create_server()
        gc.freeze()
        gc.enable()
        server.run()
