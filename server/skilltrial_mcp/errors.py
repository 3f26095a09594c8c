"""Words an error for a caller who has tools and arguments."""

import inspect
import json

from pydantic import ValidationError

from evalcore.advice import Argument, CommandTerms, Message, ToolTerms
from evalcore.errors import MissingFromEnvironment, SkilltrialError, explain
from evalcore.records.untrusted import marked
from evalcore.reports.paging import LARGEST_REPLY
from evalcore.wording import printable, shorten


class _ErrorTerms(ToolTerms):
    """It notes the flags for which no tool has an argument."""

    def __init__(self) -> None:
        from skilltrial_mcp.tools import TOOLS

        self._arguments = {name for tool in TOOLS for name in inspect.signature(tool).parameters}
        self.only_flags: list[str] = []

    def argument(self, argument: Argument) -> str:
        if argument.name not in self._arguments:
            self.only_flags.append(argument.flag)
            return CommandTerms().argument(argument)
        return f"`{argument.name}`" if argument.value is None else super().argument(argument)


def tool_error(tool: str, error: BaseException) -> str:
    if isinstance(error, ValidationError) and error.title.endswith("Arguments"):
        problems = (f"{_argument_at(each['loc'])}: {each['msg']}." for each in error.errors())
        message = f"{' '.join(problems)} Correct the arguments, and call {tool} again."
    elif isinstance(error, MissingFromEnvironment):
        message = Message(_for_tools(error.message), "\n", _how_to_pass(error.variables))
    elif isinstance(error, SkilltrialError):
        message = _for_tools(error.message)
    else:
        message = explain(error)
    while len(json.dumps(printable(marked(message)))) > LARGEST_REPLY:
        message = shorten(message, len(message) * 3 // 4)
    return printable(marked(message))


def _argument_at(location: tuple[int | str, ...]) -> str:
    """Without pydantic's labels for the types that an argument may have, such as constrained-int."""
    return ".".join(str(part) for part in location if not str(part).startswith(("constrained-", "literal[")))


def _for_tools(message: Message) -> str:
    terms = _ErrorTerms()
    worded = message.in_terms(terms).as_worded()
    if terms.only_flags:
        return Message(
            worded, f" No tool takes {terms.only_flags[0]}: for that, use the command `skilltrial` in a shell."
        )
    return worded


def _how_to_pass(variables: tuple[str, ...]) -> str:
    from evalcore.engines.credentials import FILE, SUBSCRIPTION_TOKEN

    meanwhile = "Until then, the command `skilltrial` does the same work from your shell."
    if variables == ("PATH",):
        return (
            "If it is installed, this server was started with a PATH that lacks it. Ask the user to restart the agent "
            "from a shell that finds it, or to set PATH in the server's `env` (for Codex, under "
            f"[mcp_servers.skilltrial] in ~/.codex/config.toml). {meanwhile}"
        )
    if SUBSCRIPTION_TOKEN in variables:
        meanwhile = (
            f"Claude Code gives {SUBSCRIPTION_TOKEN} neither to a server nor to your shell, so the user must save that "
            f"token in {FILE}, as `providers: {{anthropic: {{api_key: TOKEN}}}}`. With any other key, the command "
            "`skilltrial` does the same work from your shell."
        )
    return (
        "If the user has set that, this server was not given it. Codex passes a server only the variables that are "
        f"named: under [mcp_servers.skilltrial] in ~/.codex/config.toml, put `env_vars = {json.dumps(variables)}`, "
        "keeping any names already there. With any agent, export the variable and then restart the agent. "
        f"Never ask for a key in the conversation. {meanwhile}"
    )
