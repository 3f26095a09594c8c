"""Runs git so that it asks nothing, starts no hook, and reaches only the protocols that the caller names."""

import os
import subprocess
from pathlib import Path

from evalcore.errors import MissingFromEnvironment, SkilltrialError
from evalcore.text import decode

# The modes of a tree's entries.
LINK, SUBMODULE, EXECUTABLE, PLAIN = "120000", "160000", "100755", "100644"

_LONGEST_WAIT = 300
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
# Git sets some others for a hook, and they would point to the caller's repository.
_INHERITED = ("GIT_SSH", "GIT_SSL", "GIT_CONFIG_", "GIT_PROXY", "GIT_HTTP", "GIT_EXEC_PATH")
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "LC_ALL": "C",
}


class GitFailed(SkilltrialError):
    """The message is git's own."""


def git(folder: Path, *arguments: str, protocols: str = "", given: bytes = b"", index: Path | None = None) -> bytes:
    """`index` is a file to use in place of the repository's own index."""
    inherited = {key: value for key, value in os.environ.items() if key[:4] != "GIT_" or key.startswith(_INHERITED)}
    if index:
        inherited["GIT_INDEX_FILE"] = str(index)
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *(part for setting in _SETTINGS for part in ("-c", setting)), *arguments],
            env={**inherited, **_UNATTENDED, "GIT_ALLOW_PROTOCOL": protocols},
            input=given,
            capture_output=True,
            timeout=_LONGEST_WAIT,
            # Without a terminal, ssh cannot ask anything.
            start_new_session=True,
            check=False,
        )
    except FileNotFoundError:
        raise MissingFromEnvironment("git was not found. Install it, or give the skill's folder.", "PATH") from None
    except subprocess.TimeoutExpired:
        raise GitFailed(f"No answer came in {_LONGEST_WAIT} s.") from None
    if done.returncode:
        raise GitFailed(decode(done.stderr))
    return done.stdout


def commit_of(folder: Path, revision: str) -> str:
    return git(folder, "rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
