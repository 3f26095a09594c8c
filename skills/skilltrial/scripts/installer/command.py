"""The bootstrap's command line."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from installer import NAME, SERVER, BootstrapError
from installer.agents import AGENTS, agent_in_use, agents_on_path, skills_folder
from installer.environment import ensure_installed, is_older
from installer.skill_copy import copy_skill
from installer.source import checkout, find_source, location_of

_DESCRIPTION = (
    "Installs skilltrial in an environment of its own and registers its MCP server with the agent in use. "
    "A second run changes nothing. The source is SKILLTRIAL_SOURCE (a folder, wheel or git URL), else the checkout "
    "that this script lies in or was copied from, else the source in the lock file of `npx skills`."
)
_SANDBOXED = (
    "This ran in Codex's sandbox, which has no network and cannot write to the home folder. "
    "Ask the user to approve running it outside the sandbox."
)


def run() -> int:
    options = _parser().parse_args()
    try:
        if options.serve:
            _serve()
        elif options.source:
            print(location_of(find_source()))
        elif options.install:
            _install([options.agent] if options.agent else agents_on_path())
        else:
            _set_up(options.agent or agent_in_use(), upgrade=options.upgrade)
    except (BootstrapError, OSError) as error:
        print(error, file=sys.stderr)
        if os.environ.get("CODEX_SANDBOX_NETWORK_DISABLED"):
            print(_SANDBOXED, file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=_DESCRIPTION)
    parser.add_argument("--agent", choices=AGENTS, help="register with this agent, not the one that runs the script")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--upgrade", action="store_true", help="install again, even if skilltrial is installed")
    mode.add_argument("--serve", action="store_true", help="install if need be, then become the server (for plugins)")
    mode.add_argument("--install", action="store_true", help="install afresh, with the skill, for every agent on PATH")
    mode.add_argument("--source", action="store_true", help="only print the folder or URL to install from")
    return parser


def _set_up(agent: str, *, upgrade: bool) -> None:
    folder = ensure_installed(lambda _: upgrade)
    print(f"Command: {folder / NAME}", flush=True)
    print(f"MCP server: {AGENTS[agent](folder / SERVER)}")
    print("A new server's tools appear in the next conversation. Until then, use the command, by the path above.")


def _install(agents: list[str]) -> None:
    """A fault in one agent's settings does not stop the others."""
    folder = ensure_installed(lambda _: True)
    print(f"Command: {folder / NAME}", flush=True)
    if not shutil.which(NAME):
        print(f"To call it by name, add {folder} to your PATH. Your agent does not need that.")
    for skills in dict.fromkeys(filter(None, map(skills_folder, agents))):
        print(f"Skill: {copy_skill(skills, location_of(find_source()))}")
    faults = []
    for agent in agents:
        try:
            print(f"MCP server: {AGENTS[agent](folder / SERVER)}", flush=True)
        except (BootstrapError, OSError) as error:
            faults.append(str(error))
    if faults:
        raise BootstrapError("\n".join(faults))
    print('Start a new conversation with your agent, and say: "Test my skill in ./my-skill and make it better."')
    if "codex" in agents:
        print("In Codex, begin with $skilltrial, since Codex shows its model only the names of skills.")


def _serve() -> None:
    server = ensure_installed(_is_behind_plugin) / SERVER
    os.execv(server, [str(server)])


def _is_behind_plugin(folder: Path) -> bool:
    plugin = checkout()
    return plugin is not None and is_older(folder, plugin)
