"""Finds the packages that a skill says it needs and that its suite lacks. It only reads, and installs nothing."""

import json
import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from evalcore.errors import SkilltrialError
from evalcore.parsing.yaml_source import line_of
from evalcore.records.finding import Finding
from evalcore.suite.model import Suite, SuiteSkill
from evalcore.suite.packages import npm_name_and_range, pip_name
from evalcore.suite.skill_files import skill_files
from evalcore.text import decode_as_displayed
from evalcore.wording import listing, printable

# The form of inline script metadata, as Python's packaging specification gives it.
_INLINE = re.compile(r"(?m)^# /// script$\s(?P<content>(^#(| .*)$\s)+)^# ///$")
_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(\S+)")
_LARGEST_FILE = 2**20
_Tool = Literal["pip", "npm"]


class _Need(NamedTuple):
    tool: _Tool
    requirement: str
    file: str

    @property
    def name(self) -> str | None:
        """None for what environment.packages cannot hold, such as a URL."""
        with suppress(ValueError):
            return pip_name(self.requirement) if self.tool == "pip" else npm_name_and_range(self.requirement)[0]
        return None


def missing_packages(suite: Suite) -> list[Finding]:
    """An image may hold anything, and a set-up step that names a package or its file is taken to install it."""
    environment = suite.settings.environment
    if environment.image:
        return []
    written = environment.packages
    lists: dict[_Tool, list[str]] = (
        {"pip": [*written.pip], "npm": [*written.npm]} if written else {"pip": [], "npm": []}
    )
    known = {(tool, _Need(tool, each, "").name) for tool, named in lists.items() for each in named}
    in_steps = set(re.findall(r"[\w.-]+", " ".join(step.run for step in environment.setup_steps).lower()))
    missing = []
    for need in (need for skill in suite.skills if skill.tested for need in _needs_of(skill, suite)):
        by_step = {need.name, posixpath.basename(need.file), "npm" if need.tool == "npm" else None} & in_steps
        if need.name and (need.tool, need.name) not in known and not by_step:
            known.add((need.tool, need.name))
            lists[need.tool].append(need.requirement)
            missing.append(need)
    if not missing:
        return []
    lines = ", ".join(f"{tool}: {json.dumps(named)}" for tool, named in lists.items() if named)
    first = "Convert the suite with `skilltrial import`. Then, under" if suite.translated else "Under"
    message = (
        f"The skill needs {listing(need.name or '' for need in missing)} "
        f"(from {listing(dict.fromkeys(need.file for need in missing), 3)}), which its trials may lack. "
        f"{first} environment, write: packages: {{{lines}}}"
    )
    line = line_of(suite.document, ("environment", "packages") if written else ("environment",))
    return [Finding(severity="warning", file=str(suite.file), line=line, message=printable(message))]


def _needs_of(skill: SuiteSkill, suite: Suite) -> Iterator[_Need]:
    """Elsewhere than at the top or in scripts/, such a file is more likely a template's than the skill's own."""
    try:
        files = skill_files(suite, skill).files
    except (SkilltrialError, OSError):
        return
    for path in files:
        folder, name = posixpath.split(path)
        if folder.partition("/")[0] not in ("", "scripts") or re.search(r"node_modules/|site-packages/", path):
            continue
        if name == "requirements.txt":
            yield from (_Need("pip", each, path) for each in _requirements(path, files, set()))
        elif name == "package.json" and not any(each.startswith(path.replace(name, "node_modules/")) for each in files):
            yield from (_Need("npm", each, path) for each in _npm_dependencies(_text_of(files[path])))
        elif name.endswith(".py") and (inline := _INLINE.search(text := _text_of(files[path]))):
            yield from (_Need("pip", each, path) for each in _inline_dependencies(inline["content"]))
            if "uv run" in skill.skill.body or "uv run" in text.partition("\n")[0]:
                yield _Need("pip", "uv", path)


def _requirements(path: str, files: Mapping[str, Path], seen: set[str]) -> Iterator[str]:
    if path in seen or path not in files:
        return
    seen.add(path)
    for written in _text_of(files[path]).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", written).strip()
        if included := _INCLUDE.match(line):
            yield from _requirements(posixpath.normpath(posixpath.join(path, "..", included[1])), files, seen)
        else:
            yield re.split(r"\s--", line)[0].strip()


def _npm_dependencies(text: str) -> list[str]:
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return [
            name if wanted in ("", "*") else f"{name}@{wanted}"
            for name, wanted in json.loads(text)["dependencies"].items()
        ]
    return []


def _inline_dependencies(comment: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        listed = tomllib.loads("\n".join(line[2:] for line in comment.splitlines())).get("dependencies")
        return [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []
    return []


def _text_of(file: Path) -> str:
    with suppress(OSError), file.open("rb") as opened:
        return decode_as_displayed(opened.read(_LARGEST_FILE))
    return ""
