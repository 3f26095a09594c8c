"""Checks that the files which a skill points to are bundled with it."""

import os
import posixpath
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from evalcore.records.finding import Finding
from evalcore.skill.source import composed, names_in, read_start, spelling_on_disk, split_source
from evalcore.wording import nearest, quote

if TYPE_CHECKING:
    from markdown_it.token import Token

# In inline code, these more likely mean the user's project than the skill's folder of the same name.
_PROJECT_FOLDERS = {"app", "build", "config", "dist", "doc", "docs", "evals", "lib", "output", "src", "test", "tests"}
# These mean the skill's own folder even where it has none, as when only SKILL.md was copied. A project may have the
# second kind too.
_OWN_FOLDERS = ("references", "reference")
_USUAL_FOLDERS = (*_OWN_FOLDERS, "scripts", "assets", "templates", "examples", "resources")
_LEVELS_UP = 5

# Every run lints its skill, and many skills name no path, so these are compiled only when first used.
_MAY_HOLD_A_PATH = r"\]\(|\]:|`[^`\n/]*/|references?/"
_PLAIN_PATH = r"(?<![^\s(\"'@])(?:\./)?references?/[\w./-]*\w\.[A-Za-z]\w*(?![\w/*{<-])"
_OF_THE_PROJECT = r"(?i)\b(project|repo|repository|codebase|workspace|app|user)s?\b"
_SKILL_FOLDER = r"^(\$\{?(CLAUDE_)?SKILL_DIR\}?|\{baseDir\})/"
_URL = r"(?i)[a-z][a-z0-9+.-]*:|//|www\.|[\w.-]+\.(com|org|net|io|dev|ai)(/|$)"
_PLACEHOLDER = r"[{}<>$*|\[\]\u2026\x00-\x1f]|\.\.\.|(^|/)path/to/|\b(XXX+|NNN+|YYYY)|^[^./]*$"
_SAMPLE_NAME = r"(?i)/(foo|bar|name|x|your[\w-]*|my[_-][\w-]*)\.\w+$"
_CODE_PATH = r"(?:(?:python3?|bash|sh|node|ruby|cat|source|uv run) )?(\S+/\S+\.[A-Za-z]\w*)(?: .*)?"
# A file that the text gives as an example, or tells the agent to make, need not exist.
_NOT_BUNDLED = (
    r"(?i)\b(e\.g\.|may (also )?(contain|have|hold)\b"
    r"|(for example|examples?:?|such as|like|if|creat\w+|writ\w+|sav\w+|generat\w+|produc\w+|add)\b)"
    r"([^.;]|\.\S){0,80}$|\ban? +$"
)


class Mention(NamedTuple):
    """A mention is `certain` if it has to mean a file of the skill; a path in inline code may mean any file."""

    line: int
    path: str
    certain: bool
    speaks_of_project: bool = False


class BrokenLink(NamedTuple):
    """`page` is the file that holds the mention, by its path from the skill's folder.

    It is `doubtful` if the path may as well mean a file of the user's project.
    """

    page: str
    mention: Mention
    message: str
    doubtful: bool = False


def broken_links(folder: Path) -> list[Finding]:
    return [
        Finding(severity="warning", file=str(folder / link.page), line=link.mention.line, message=link.message)
        for link in find_broken_links(folder)
    ]


def find_broken_links(folder: Path) -> Iterator[BrokenLink]:
    """Follows SKILL.md and the Markdown files that it leads to, and gives each target once for each file."""
    waiting, seen = deque(["SKILL.md"]), {"SKILL.md"}
    while waiting:
        page = waiting.popleft()
        for path, mention in _targets(folder, page).items():
            top = path.partition("/")[0]
            if not mention.certain and not spelling_on_disk(folder, top):
                # One missing folder is one cause, however many of its files are named.
                if top not in seen:
                    seen.add(top)
                    yield BrokenLink(page, mention, _missing_folder(folder, path), doubtful=top not in _OWN_FOLDERS)
            elif message := _problem(folder, path, mention):
                yield BrokenLink(page, mention, message)
            elif path not in seen and _is_own_markdown(folder, path):
                seen.add(path)
                waiting.append(path)


def _targets(folder: Path, page: str) -> dict[str, Mention]:
    """The first mention of each path, by its path from the skill's folder."""
    try:
        source = split_source(read_start(folder / page))
    except OSError:
        return {}
    targets: dict[str, Mention] = {}
    for mention in _find_mentions(source.body if page == "SKILL.md" else source.text):
        path = _locate(folder, page, mention)
        if mention.certain or _is_in_own_folder(folder, path) or _is_in_usual_folder(folder, page, path, mention):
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


def _is_in_usual_folder(folder: Path, page: str, path: str, mention: Mention) -> bool:
    top = path.partition("/")[0]
    if top in _OWN_FOLDERS:
        return True
    if top not in _USUAL_FOLDERS or page != "SKILL.md" or mention.speaks_of_project:
        return False
    # A skill that lives in a project or a plugin may mean a file there.
    return not any(os.path.exists(above / path) for above in Path(os.path.abspath(folder)).parents[:_LEVELS_UP])


def _missing_folder(folder: Path, path: str) -> str:
    top, _, rest = path.partition("/")
    cause = f"The path {quote(path)} names no file in the skill, which has no {top}/ folder."
    moved = (posixpath.join(other, rest) for other in ("", *names_in(folder)) if other != "evals")
    if found := next((other for other in moved if os.path.isfile(folder / other)), None):
        return f"{cause} Did you mean {quote(found)}?"
    if top in _OWN_FOLDERS:
        return f"{cause} Add the folder, or correct the path."
    return f"{cause} Add the folder. If the file is the project's, say so in that sentence."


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
    near = nearest(name, names_in(folder / parent), cutoff=0.8)
    if near and os.path.exists(folder / parent / near):
        return f"Did you mean {quote(posixpath.join(parent, near))}?"
    return "Add the file, or correct the path."


def _find_mentions(text: str) -> list[Mention]:
    """The file paths that a Markdown page points to, without URLs, samples and placeholders."""
    if not re.search(_MAY_HOLD_A_PATH, text):
        return []
    # The import takes longer than all the rest of a lint.
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"inline_definitions": True, "store_labels": True})
    return [mention for token in parser.parse(text) for mention in _in_block(token) if mention]


def _in_block(block: "Token") -> Iterator[Mention | None]:
    first_line = block.map[0] + 1 if block.map else 1
    if block.type == "definition" and not block.meta["label"].startswith("^"):
        yield _from_link(first_line, block.meta["url"])
    position, line, prose, in_link = 0, first_line, "", False
    words = " ".join(token.content for token in block.children or [] if token.type == "text")
    of_project = bool(re.search(_OF_THE_PROJECT, words))
    for token in block.children or []:
        in_link = token.type == "link_open" or (in_link and token.type != "link_close")
        if token.type == "code_inline":
            yield _from_code(line, token.content, prose, of_project=of_project)
        elif token.type == "text" and not in_link:
            for found in re.finditer(_PLAIN_PATH, token.content):
                before = prose + token.content[max(found.start() - 100, 0) : found.start()]
                yield _from_code(line, found[0], before, of_project=of_project)
        elif token.type in ("link_open", "image") and "label" not in token.meta:
            yield _from_link(line, str(token.attrs.get("href") or token.attrs.get("src", "")))
        end = _skip(token, block.content, position)
        position, line = end, line + block.content.count("\n", position, end)
        prose = (prose + (token.content if token.type == "text" else " "))[-100:]


def _skip(token: "Token", content: str, start: int) -> int:
    """Inline tokens have no position, so lines are counted by passing over the tokens that can hold a line end."""
    if token.type in ("softbreak", "hardbreak"):
        return content.find("\n", start) + 1 or start
    if token.type == "html_inline":
        return max(start, content.find(token.content, start) + len(token.content))
    if token.type != "code_inline":
        return start
    opening = content.find(token.markup, start)
    closing = content.find(token.markup, opening + len(token.markup))
    return closing + len(token.markup) if 0 <= opening < closing else start


def _from_link(line: int, target: str) -> Mention | None:
    path = re.sub(_SKILL_FOLDER, "./", unquote(re.split("[#?]", target)[0]))
    is_site_route = path.startswith("/") and "." not in path.rpartition("/")[2]
    if re.match(_URL, path) or re.search(_PLACEHOLDER, path) or is_site_route:
        return None
    return Mention(line, re.sub(r":\d+(-\d+)?$", "", path), certain=True)


def _from_code(line: int, code: str, prose_before: str, *, of_project: bool) -> Mention | None:
    match = re.fullmatch(_CODE_PATH, code) if len(code) < 300 else None
    if match is None or re.search(_NOT_BUNDLED, prose_before):
        return None
    path, anchored = re.subn(_SKILL_FOLDER, "", match[1])
    if re.match(_URL, path) or re.search(_PLACEHOLDER, path) or re.search(_SAMPLE_NAME, path) or "?" in path:
        return None
    return Mention(line, path, certain=bool(anchored), speaks_of_project=of_project)
