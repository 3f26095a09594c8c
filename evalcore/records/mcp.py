"""The MCP servers of the agent under test. They are part of a trial's specification, so they hold no secret."""

import re
from typing import Any

from evalcore.records.base import Record

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}|\A\$([A-Za-z_]\w*)\Z", re.ASCII)


class MockTool(Record, frozen=True):
    """`response` is compact JSON, with numbers as they were written and `{{params.x}}` still in its strings."""

    name: str
    description: str
    input_schema: dict[str, Any]
    response: str
    is_error: bool = False


class McpServer(Record, frozen=True):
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
