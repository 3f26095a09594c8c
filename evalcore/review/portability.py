"""What stands against installing a skill on another machine. Nothing is executed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from evalcore.records.review import Deduction
from evalcore.review.programs import undeclared_programs
from evalcore.review.skill_files import files_in, leads_outside
from evalcore.skill.causes import Rejected, TooLarge
from evalcore.skill.files import read_start
from evalcore.skill.links import broken_links
from evalcore.skill.lint import AGENTS, agents_that_cannot_load, read_as_agents
from evalcore.text import decode
from evalcore.wording import printable, quote

_READ = {".md", ".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".ps1", ".txt", ".toml", ".json", ""}
_NOT_RUN = {"evals", "tests", "test", "examples", "fixtures", "node_modules", "__pycache__"}
_MACHINE_PATH = re.compile(
    r"""(?:(?<![\w/.~}\])>*$%-])|(?<=file://))
    (?:/(?:Users|home|Volumes|mnt/c/Users)/|[A-Z]:[\\/]{1,2}Users[\\/]{1,2})(?P<owner>\w[\w.-]*)[\\/][^\s"'`)<>,;]*""",
    re.VERBOSE,
)
_ANYONE = re.compile(
    r"(user|your|example)[\w.-]*|my[_-]?(user)?(name)?|test|demo|foo|you|me|name|x+|\w|shared|public|linuxbrew"
    r"|runner|node|app(user)?|site|\d+",
    re.IGNORECASE,
)
_NOT_FOR_USE = re.compile(
    r"\b(e\.g\.|(example|such as|like|never|not|don't|avoid|bad|wrong|instead of)\b)|\u274c|\.\.\."
    r"|(?-i:\b(GET|POST|PUT|PATCH|DELETE) $|File .$|>>> |Error: )|\b(href|route|url)\b|\b(app|router)\.\w+\(",
    re.IGNORECASE,
)


def deductions(folder: Path) -> list[Deduction]:
    if leads_outside(folder, "SKILL.md"):
        return [_not_loaded(agent, "SKILL.md is a link that leads outside the skill.") for agent in AGENTS]
    texts = dict(_texts(folder))
    paths = list(_machine_paths(texts))
    # A link to someone's home folder is one fault, not two.
    taken = {(each.file, each.line) for each in paths}
    links = [
        each
        for each in _broken_links(folder)
        if (each.file, each.line) not in taken or not _MACHINE_PATH.search(each.message)
    ]
    return [*_loading(folder), *links, *paths, *undeclared_programs(texts)]


def _not_loaded(agent: str, cause: str, line: int = 1) -> Deduction:
    return Deduction(kind="not_loaded", message=f"{agent} would not load it. {cause}", file="SKILL.md", line=line)


def _loading(folder: Path) -> Iterator[Deduction]:
    for agent in agents_that_cannot_load(folder):
        try:
            cause = next(fault.cause for fault in read_as_agents(folder)[agent].faults if fault.fatal)
        except (Rejected, TooLarge) as error:
            cause = error.cause
        yield _not_loaded(agent, cause.text, cause.line)


def _broken_links(folder: Path) -> Iterator[Deduction]:
    for found in broken_links(folder):
        file = os.path.relpath(found.file, folder)
        yield Deduction(kind="broken_link", message=found.message, file=printable(file), line=found.line)
    for path in files_in(folder):
        if _is_used(path) and leads_outside(folder, path):
            message = "This link leads outside the skill, so it breaks once the skill is installed. Bundle the file."
            yield Deduction(kind="broken_link", message=message, file=printable(path), line=1)


def _is_used(path: str) -> bool:
    return not any(folder in _NOT_RUN or folder.startswith(".") for folder in path.split("/")[:-1])


def _texts(folder: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(files_in(folder), key=lambda path: path != "SKILL.md"):
        if _is_used(path) and Path(path).suffix.lower() in _READ and not (folder / path).is_symlink():
            content = read_start(folder / path)
            if b"\0" not in content:
                yield printable(path), decode(content).replace("\r\n", "\n")


def _machine_paths(texts: dict[str, str]) -> Iterator[Deduction]:
    """One for each home folder in each file. Data, and pages that are not for the agent, may hold any path."""
    for file, text in texts.items():
        if file.endswith((".json", ".txt")) or file.upper().startswith(("README", "CHANGELOG")):
            continue
        owners = set()
        for number, line in enumerate(text.split("\n"), 1):
            if not file.endswith(".md") and line.lstrip().startswith(("#", "//", "*")):
                continue
            for found in _MACHINE_PATH.finditer(line):
                owner, before = found["owner"], line[max(found.start() - 60, 0) : found.start()]
                if owner not in owners and not _ANYONE.fullmatch(owner) and not _NOT_FOR_USE.search(before):
                    owners.add(owner)
                    message = f"The path {quote(found[0].rstrip('.'))} is of one machine. Use a relative one."
                    yield Deduction(kind="absolute_path", message=printable(message), file=file, line=number)
