"""The MCP server's tools, as a client is told of them. Titles and descriptions are free to change."""

import json
import sys
from collections import defaultdict

import pytest
from mcp import Client, StdioServerParameters

from tests.release.pins import Demands, hold

_LIMITS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "pattern")
_LIMITS += ("minItems", "maxItems")


def places_in(schema, definitions, path=""):
    """Each alternative at each path. References are followed, so that a model can be renamed."""
    if "$ref" in schema:
        beside = {key: value for key, value in schema.items() if key != "$ref"}
        schema = definitions[schema["$ref"].rpartition("/")[2]] | beside
    yield path, schema
    inner = [(path, each) for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ()))]
    inner += [(f"{path}.{name}", each) for name, each in schema.get("properties", {}).items()]
    inner += [(f"{path}[]", each) for each in (schema.get("items"), *schema.get("prefixItems", ()))]
    inner.append((f"{path}.*", schema.get("additionalProperties")))
    for place, each in inner:
        if isinstance(each, dict):
            yield from places_in(each, definitions, place)


def values_of(schema):
    types = schema.get("type", [])
    choices = [*schema.get("enum", ()), *([schema["const"]] if "const" in schema else ())]
    return {*([types] if isinstance(types, str) else types), *(f"={choice}" for choice in choices)}


def input_facts(whole):
    accepted, demanded = defaultdict(set), defaultdict(set)
    for path, schema in places_in(whole, whole.get("$defs", {})):
        accepted[path] |= values_of(schema)
        if "default" in schema:
            accepted[path].add(f"default {json.dumps(schema['default'])}")
        if "enum" in schema:
            demanded[path].add("a list of choices")
        demanded[path] |= {*schema.get("required", ()), *(f"{key} {schema[key]}" for key in _LIMITS if key in schema)}
    return {path or ".": {"takes": accepted[path], "demands": Demands(demanded[path])} for path in accepted}


def output_facts(whole):
    given = defaultdict(set)
    for path, schema in places_in(whole, whole.get("$defs", {})):
        given[path] |= values_of(schema)
        for name in schema.get("required", ()):
            given[f"{path}.{name}"].add("always")
    # A reader is hurt when a value becomes null, and not when it ceases to be.
    return {path or ".": found - {"null"} if "null" in found else found | {"not null"} for path, found in given.items()}


def facts_of(tool):
    annotations = tool.annotations.model_dump(by_alias=True, exclude_none=True, exclude={"title"})
    return {
        "annotations": annotations,
        "input": input_facts(tool.input_schema),
        "output": output_facts(tool.output_schema),
    }


@pytest.mark.anyio
async def test_tools():
    async with Client(StdioServerParameters(command=sys.executable, args=["-m", "skilltrial_mcp"])) as client:
        tools = (await client.list_tools()).tools
    hold("tools", {tool.name: facts_of(tool) for tool in tools})
