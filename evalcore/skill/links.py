"""Checks that the files which a skill points to are bundled with it."""

import difflib
import os
import posixpath
from collections import deque
from pathlib import Path

from evalcore.records.finding import Finding
from evalcore.skill.files import composed, names_in, read_start, spelling_on_disk
from evalcore.skill.mentions import Mention, find_mentions
from evalcore.skill.source import split_source
from evalcore.wording import quote

# In inline code, these more likely mean the user's project than the skill's folder of the same name.
_PROJECT_FOLDERS = {"app", "build", "config", "dist", "doc", "docs", "evals", "lib", "output", "src", "test", "tests"}


def broken_links(folder: Path) -> list[Finding]:
    """Warnings for SKILL.md and the Markdown files that it leads to; one for each target in each file."""
    findings = []
    waiting, seen = deque(["SKILL.md"]), {"SKILL.md"}
    while waiting:
        page = waiting.popleft()
        for path, mention in _targets(folder, page).items():
            if message := _problem(folder, path, mention):
                findings.append(
                    Finding(severity="warning", file=str(folder / page), line=mention.line, message=message)
                )
            elif path not in seen and _is_own_markdown(folder, path):
                seen.add(path)
                waiting.append(path)
    return findings


def _targets(folder: Path, page: str) -> dict[str, Mention]:
    """The first mention of each path, by its path from the skill's folder."""
    try:
        source = split_source(read_start(folder / page))
    except OSError:
        return {}
    targets: dict[str, Mention] = {}
    for mention in find_mentions(source.body if page == "SKILL.md" else source.text):
        path = _locate(folder, page, mention)
        if mention.certain or _is_in_own_folder(folder, path):
            targets.setdefault(path, mention)
    return targets


def _locate(folder: Path, page: str, mention: Mention) -> str:
    """Markdown starts a path at the page, and the skill format at the skill's folder. An agent tries both."""
    if mention.path.startswith(("/", "~/")):
        return mention.path
    from_page, from_root = (
        os.path.relpath(folder / start / mention.path, folder) for start in (posixpath.dirname(page), "")
    )
    if spelling_on_disk(folder, from_page):
        return from_page
    return from_root if not mention.certain or spelling_on_disk(folder, from_root) else from_page


def _is_in_own_folder(folder: Path, path: str) -> bool:
    top = path.partition("/")[0]
    return top not in _PROJECT_FOLDERS and not top.startswith(".") and top in names_in(folder)


def _is_own_markdown(folder: Path, path: str) -> bool:
    inside = Path(os.path.realpath(folder / path)).is_relative_to(os.path.realpath(folder))
    return inside and path.lower().endswith((".md", ".markdown"))


def _problem(folder: Path, path: str, mention: Mention) -> str | None:
    subject, top = f"The path {quote(mention.path)}", path.partition("/")[0]
    if path == ".":
        return None
    if top in ("", "~", ".."):
        return f"{subject} leaves the skill's folder, so it breaks once the skill is installed. Bundle the file."
    if top == "evals":
        return f"{subject} points into evals/, which is not installed with the skill. Move the file out of evals/."
    found = spelling_on_disk(folder, path)
    if found is None or not os.path.exists(folder / found):
        return f"{subject} names no file in the skill. {_missing_fix(folder, path)}"
    if composed(found) != composed(path):
        return f"{subject} differs in letter case from {quote(found)}, so it breaks on Linux. Match the case."
    return None


def _missing_fix(folder: Path, path: str) -> str:
    parent, name = posixpath.split(path.replace("\\", "/"))
    nearest = difflib.get_close_matches(name, names_in(folder / parent), n=1, cutoff=0.8)
    if nearest and os.path.exists(folder / parent / nearest[0]):
        return f"Did you mean {quote(posixpath.join(parent, nearest[0]))}?"
    return "Add the file, or correct the path."
