"""What an agent can lack at start-up and would go on without: a skill, or an MCP server."""

from evalcore.engines.protocol import Turn
from evalcore.engines.skill_reads import folder_name
from evalcore.records.broken import Broken
from evalcore.records.command import McpLaunch
from evalcore.wording import quote


def skill_called(turn: Turn, name: str) -> str | None:
    """The turn's skill that has this name, or a folder of this name."""
    return next((skill.name for skill in turn.skills if name in (skill.name, folder_name(skill))), None)


def skill_missing(agent: str, names: str, folder: str) -> Broken:
    message = (
        f"{agent} does not list {names}. It looks for {folder}/NAME/SKILL.md, with a name and a description in valid "
        "YAML: run `skilltrial validate`, and check the skill's target, include and exclude in the suite."
    )
    return Broken(cause="skill_not_offered", message=message)


def server_missing(agent: str, server: McpLaunch) -> Broken:
    fix = "Check its endpoint and headers" if server.url else "Check that its command runs by itself"
    return Broken(cause="mcp", message=f"{agent} could not start the MCP server {quote(server.name)}. {fix}.")
