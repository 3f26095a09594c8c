"""Puts the tools on a server, and gives every reply and error its final form."""

import functools
import inspect
import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.types import CallToolResult, InputRequiredResult, TextContent, Tool
from pydantic import BaseModel

from evalcore.errors import SkilltrialError
from evalcore.records.untrusted import for_agent
from evalcore.version import VERSION
from evalcore.wording import quote, suggest
from skilltrial_mcp.errors import tool_error
from skilltrial_mcp.handshake import INSTRUCTIONS, NAME
from skilltrial_mcp.tools import TOOLS

_log = logging.getLogger(__name__)


class Server(MCPServer[None]):
    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        return [tool.model_copy(update={"input_schema": _compact(tool.input_schema)}) for tool in tools]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        try:
            await self._refuse_unknown(name, arguments)
            return await super().call_tool(name, arguments, context)
        except (ToolError, SkilltrialError) as error:
            cause = error.__cause__ if isinstance(error, ToolError) and error.__cause__ else error
            if isinstance(error, UnexpectedToolError) and not isinstance(cause, SkilltrialError):
                _log.exception("The tool %s failed", name)
            return CallToolResult(content=[TextContent(type="text", text=tool_error(name, cause))], is_error=True)

    async def _refuse_unknown(self, name: str, arguments: dict[str, Any]) -> None:
        """The SDK drops an unknown argument in silence, so a misspelt dry_run would spend money."""
        known = {tool.name: tool.input_schema["properties"] for tool in await self.list_tools()}
        if name not in known:
            raise SkilltrialError(f"There is no tool {quote(name)}. {suggest(name, known)}")
        for argument in arguments:
            if argument not in known[name]:
                raise SkilltrialError(f"{name} has no argument {quote(argument)}. {suggest(argument, known[name])}")


def _compact(schema: dict[str, Any]) -> dict[str, Any]:
    """The same schema in fewer tokens. Pydantic writes an optional argument as a choice between two schemas."""
    properties = {}
    for name, argument in schema["properties"].items():
        match argument:
            case {"anyOf": [{"type": str(kind)} as given, {"type": "null"}], **rest} if "enum" not in given:
                properties[name] = {**given, "type": [kind, "null"], **rest}
            case _:
                properties[name] = argument
    return {**schema, "properties": properties}


def _replying(tool: Callable[..., Awaitable[BaseModel]]) -> Callable[..., Awaitable[CallToolResult]]:
    """The SDK's own reply would not mark the agent's text, and is indented, which takes a full page past the limit."""

    @functools.wraps(tool)
    async def reply(**arguments: Any) -> CallToolResult:
        result = for_agent(await tool(**arguments))
        text = json.dumps(result, separators=(",", ":"), ensure_ascii=False)
        return CallToolResult(content=[TextContent(type="text", text=text)], structured_content=result)

    return reply


def create_server() -> Server:
    server = Server(NAME, instructions=INSTRUCTIONS, version=VERSION, log_level="WARNING")
    for tool, annotations in TOOLS.items():
        paragraphs = (inspect.getdoc(tool) or "").split("\n\n")
        description = "\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)
        server.add_tool(_replying(tool), title=annotations.title, description=description, annotations=annotations)
    return server
