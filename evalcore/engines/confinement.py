"""What the agents that confine their own commands share: which paths their sandboxes hide, and which they show."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from evalcore.engines.credentials import user_home
from evalcore.engines.protocol import Turn

# These hold logins and keys, the user's installed copy of the skill, and the conversations in which it was written.
_IN_HOME = (".agents", ".claude", ".claude.json", ".codex", ".skill-up")
_MOVED_BY = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")
_WILDCARD = re.compile(r"[*?\[\]{}\\]")


def own_folders(turn: Turn) -> list[str]:
    """Where the agent may write."""
    return [os.path.realpath(folder) for folder in (turn.workspace, turn.home, turn.tmp)]


def hidden_paths(turn: Turn, environ: Mapping[str, str], login_files: Iterable[str | Path] = ()) -> list[str]:
    """What the agent may not read, apart from its own folders and `shown_paths`."""
    assert turn.confinement
    users = [
        *(user_home(environ) / name for name in _IN_HOME),
        *(Path(environ[name]) for name in _MOVED_BY if environ.get(name)),
    ]
    paths = (*turn.confinement.private, *turn.confinement.trial_parents, *users, *map(Path, login_files))
    return _outermost(_without_wildcards(path.resolve()) for path in paths if os.path.exists(path))


def shown_paths(turn: Turn, hidden: Iterable[str], also_needed: Iterable[Path] = ()) -> list[str]:
    """The programs that lie in hidden folders, and that commands need."""
    assert turn.confinement
    private, folders = [path.resolve() for path in turn.confinement.private], set(map(Path, hidden))
    needed = (path.resolve() for path in (*turn.confinement.needed, *also_needed))
    return _outermost(
        path
        for path in needed
        if not folders.isdisjoint(path.parents) and not any(each.is_relative_to(path) for each in private)
    )


def hidden_around(turn: Turn, hidden: Iterable[str], shown: Iterable[str]) -> list[str]:
    """For a sandbox that can show nothing within a hidden folder: such a folder's other contents, in its place."""
    assert turn.confinement
    trial_parents, needed = turn.confinement.trial_parents, set(map(Path, shown))

    def around(path: Path) -> list[Path]:
        if path in needed:
            return []
        holds_trials = any(parent.is_relative_to(path) for parent in trial_parents)
        if holds_trials or not any(each.is_relative_to(path) for each in needed):
            return [path]
        inside = [each for each in path.iterdir() if not each.is_symlink()]
        if any(_WILDCARD.search(each.name) for each in inside):
            return [path]
        return [part for each in inside for part in around(each)]

    return sorted(str(part) for path in hidden for part in around(Path(path)))


def _without_wildcards(path: Path) -> Path:
    """Both agents would read a name such as "skills [old]" as a pattern, and hide nothing. The folder above will do."""
    return next(each for each in (path, *path.parents) if not _WILDCARD.search(str(each)))


def _outermost(paths: Iterable[Path]) -> list[str]:
    """Codex's sandbox does not start if one hidden path lies in another."""
    given = set(paths)
    return sorted(str(path) for path in given if given.isdisjoint(path.parents))
