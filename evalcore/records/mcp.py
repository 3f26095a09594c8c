"""The MCP servers of the agent under test. They are part of a trial's specification, so they hold no secret."""

from pydantic import BaseModel

from evalcore.suite.mcp_file import VARIABLE
from evalcore.suite.mcp_fixture import MockTool


class McpServer(BaseModel, frozen=True, defer_build=True):
    """A mock has `tools`, or is the built-in one `on_workspace`. A real server has a `command` or an `endpoint`.

    `endpoint` and the values of `env` and `headers` still name their variables.
    """

    name: str
    mocked: bool
    tools: tuple[MockTool, ...] = ()
    on_workspace: bool = False
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    endpoint: str | None = None
    headers: dict[str, str] = {}
    required_env: tuple[str, ...] = ()

    @property
    def variables(self) -> list[str]:
        templates = (self.endpoint or "", *self.env.values(), *self.headers.values())
        named = [braced or bare for template in templates for braced, bare in VARIABLE.findall(template)]
        return list(dict.fromkeys([*self.required_env, *named]))
