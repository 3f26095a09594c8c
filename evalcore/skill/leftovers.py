"""Tells what gathers in a skill's folder without being part of the skill: litter, and earlier evaluations' outputs."""

import os
import re
from pathlib import Path

from evalcore.records.tree import Tree
from evalcore.skill.source import names_in, read_start

_LITTER = re.compile(
    r"""
    \.DS_Store | \._.+ | __MACOSX | \.AppleDouble | \.Spotlight-V100 | \.Trashes | \.fseventsd | Icon\r  # macOS
    | (?i: (eh)?thumbs\.db | desktop\.ini ) | .+:Zone\.Identifier                     # Windows, also as WSL shows it
    | \.directory | \.nfs[0-9a-f]{8,} | \.fuse_hidden[0-9a-f]+                        # Linux
    | .+~ | \..+\.sw[m-p] | .+\.(kate-swp|crswap) | \.\#.+ | \#.+\#                   # editors
    | ~\$.+ | \.~lock\..+\#                                                           # office programs
    | __pycache__ | \.(pytest|mypy|ruff)_cache | \.ipynb_checkpoints                  # Python's tools
    | \.patch-[0-9a-f]{16}\.tmp                                                       # a patch on its way
    """,
    re.VERBOSE,
)
# Further down, it may belong to a project template that the skill hands out.
_IDE_STATE = ".idea"

_ARMS = ("with_skill", "without_skill", "new_skill", "old_skill")
_IN_AN_ARM = ("outputs", "grading.json", "run-1")
_IN_A_RUN = ("run.json", "result.json", "benchmark.json", "benchmark.md")
_IN_A_CASE = ("eval_metadata.json", "grading.json")
_BESIDE_RUNS = ("skill-snapshot", "feedback.json", "history.json", "history", "jobs", "reviews")
_PLUGIN_EVAL_RESULT = "aggregate-result.json"


def is_litter(path: str) -> bool:
    """Whether an editor or the system made it, or a folder above it. The path starts at the skill or the fixture."""
    names = path.split("/")
    return names[0] == _IDE_STATE or any(map(_LITTER.fullmatch, names))


def without_litter(tree: Tree) -> Tree:
    return {path: node for path, node in tree.items() if not is_litter(path)}


def is_store(folder: Path) -> bool:
    return _has(folder, ".blobs/.gitignore")


def is_evaluation_output(path: Path) -> bool:
    """Whether skilltrial, skill-creator, skill-up or `claude plugin eval` wrote this file or folder.

    It goes by what those tools put there, since a name such as `workspace` or `outputs` alone may be the author's.
    """
    if path.name in (_PLUGIN_EVAL_RESULT, "report.html"):
        return _is_plugin_eval_result(path.with_name(_PLUGIN_EVAL_RESULT))
    if path.name in (*_BESIDE_RUNS, ".blobs") and (is_store(path.parent) or _is_workspace_of_runs(path.parent)):
        return True
    if not os.path.isdir(path):
        return False
    if is_store(path) or _is_run(path) or _is_marked_case(path) or _is_arm(path):
        return True
    if re.match(r"\d{4}-\d\d-\d\d[T_]", path.name):
        # The second is from skill-creator's search for a better description.
        return _is_plugin_eval_result(path / _PLUGIN_EVAL_RESULT) or _has_key(path / "results.json", "best_description")
    return path.name.endswith("-workspace") and _holds_runs(path)


def _is_workspace_of_runs(folder: Path) -> bool:
    """Beside a SKILL.md, a name such as `history` is more likely the skill's own."""
    return not _has(folder, "SKILL.md") and _holds_runs(folder)


def _holds_runs(folder: Path) -> bool:
    return any(_is_run(folder / name) or _is_marked_case(folder / name) for name in names_in(folder))


def _is_run(folder: Path) -> bool:
    numbered = re.fullmatch(r"iteration-\d+", folder.name)
    if not (numbered or _has(folder, "benchmark.json")) or _has(folder, "SKILL.md"):
        return False
    inside = [above / name for above in (folder, folder / "runs") for name in names_in(above)]
    if any(map(_is_case, inside)):
        return True
    return bool(numbered) and (_has(folder, *_IN_A_RUN) or any(map(_is_case_without_arms, inside)))


def _is_case(folder: Path) -> bool:
    return any(_is_arm(folder / arm) for arm in _ARMS)


def _is_marked_case(folder: Path) -> bool:
    """Outside a run, a folder with arms in it may hold the author's own files too."""
    return (folder.name.startswith("eval-") or _has(folder, *_IN_A_CASE)) and _is_case(folder)


def _is_arm(folder: Path) -> bool:
    return folder.name in _ARMS and _has(folder, *_IN_AN_ARM)


def _is_case_without_arms(folder: Path) -> bool:
    return _has(folder, *_IN_A_CASE) or (folder.name.startswith("eval-") and _has(folder, "outputs"))


def _is_plugin_eval_result(file: Path) -> bool:
    return _has_key(file, "claudeVersion")


def _has_key(file: Path, key: str) -> bool:
    """The JSON is not parsed, as it may be huge or cut short."""
    try:
        return f'"{key}"'.encode() in read_start(file)
    except OSError:
        return False


def _has(folder: Path, *any_of: str) -> bool:
    return any(os.path.exists(f"{folder}/{name}") for name in any_of)
