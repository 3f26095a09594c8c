"""A mock that answers from a fixture."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from evalcore.suite.mcp_fixture import MockTool
from evalcore.trial.mocks.endpoint import Answer, Offer

_PLACEHOLDER = re.compile(r"""\{\{\s*params\.([^\s|{}]+)\s*(?:\|\s*default\s*:\s*(?:'([^']*)'|"([^"]*)")\s*)?\}\}""")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


class Canned:
    def __init__(self, tools: Iterable[MockTool]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self.offers = {name: Offer(tool.description, tool.input_schema) for name, tool in self._tools.items()}

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Answer:
        def filled(string: str) -> str:
            return _PLACEHOLDER.sub(
                lambda found: _argument(arguments, found[1]) or found[2] or found[3] or "", json.loads(string)
            )

        response, is_error = self._tools[tool].response, self._tools[tool].is_error
        if response.startswith('"'):
            return Answer(filled(response), is_error)
        return Answer(_JSON_STRING.sub(lambda found: _compact(filled(found[0])), response), is_error)


def _argument(value: Any, path: str) -> str:
    for step in path.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(step) if isinstance(value, dict) else None
    return "" if value is None else value if isinstance(value, str) else _compact(value)


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
