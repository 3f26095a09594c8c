"""Words an error for a caller who has tools and arguments, where the library speaks of commands and flags."""

import json
import re

from pydantic import ValidationError

from evalcore.errors import MissingFromEnvironment, SkilltrialError, explain
from evalcore.reports.paging import LARGEST_REPLY
from evalcore.twins import TOOLS_BY_COMMAND, reworded
from evalcore.wording import printable, shorten

_FLAG = (
    "--(baseline|candidate|diff|dry-run|edits|engine|file|keep|max-runs|model|offset|reason|repeats|resume|run-id"
    "|second-tier|write)"
)
_COMMAND = f"skilltrial ({'|'.join(TOOLS_BY_COMMAND)})(?! --)"
_OTHER_FLAG = re.compile(r"(?<![\w/-])--(fresh|max-cost|max-tokens|one-sentence|output-dir|parallelism|runtime)\b")
_REWORDED = {
    re.compile(r"Create a suite: skilltrial init .*"): "Call propose_case with write: true, which creates the suite.",
    re.compile(r" pass --api-key,"): "",
    re.compile(r"^The suite cannot be run:"): "The suite cannot be run. Mend these, then call validate:",
}


def tool_error(tool: str, error: BaseException) -> str:
    if isinstance(error, ValidationError) and error.title.endswith("Arguments"):
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
        message = f"{' '.join(problems)} Correct the arguments, and call {tool} again."
    elif isinstance(error, MissingFromEnvironment):
        message = f"{_for_tools(str(error))}\n{_how_to_pass(error.variables)}"
    elif isinstance(error, SkilltrialError):
        message = _for_tools(str(error))
    else:
        message = explain(error)
    message = printable(message)
    while len(json.dumps(message)) > LARGEST_REPLY:
        message = shorten(message, len(message) * 3 // 4)
    return message


def _for_tools(message: str) -> str:
    for pattern, words in _REWORDED.items():
        message = pattern.sub(words, message)
    message = reworded(message, _COMMAND, lambda found: TOOLS_BY_COMMAND[found[1]])
    message = reworded(message, _FLAG, lambda found: f"`{found[1].replace('-', '_')}`")
    if flag := _OTHER_FLAG.search(message):
        message += f" No tool takes {flag[0]}: for that, use the command `skilltrial` in a shell."
    return message


def _how_to_pass(variables: tuple[str, ...]) -> str:
    meanwhile = "Until then, the command `skilltrial` does the same work from your shell."
    if variables == ("PATH",):
        return (
            "If it is installed, this server was started with a PATH that lacks it. Ask the user to restart the agent "
            "from a shell that finds it, or to set PATH in the server's `env` (for Codex, under "
            f"[mcp_servers.skilltrial] in ~/.codex/config.toml). {meanwhile}"
        )
    return (
        "If the user has set that, this server was not given it. Codex passes a server only the variables that are "
        f"named: under [mcp_servers.skilltrial] in ~/.codex/config.toml, put `env_vars = {json.dumps(variables)}`, "
        "keeping any names already there. With any agent, export the variable and then restart the agent. "
        f"Never ask for a key in the conversation. {meanwhile}"
    )
