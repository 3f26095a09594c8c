"""The manual names only what exists, and leaves out no flag."""

import json
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from evalcore.cli import skilltrial

ROOT = Path(__file__).resolve().parent.parent
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = sorted((ROOT / "docs/reference").glob("*.md"))
PAGES = [*MANUAL, *sorted((ROOT / "skills/skilltrial").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    for block in MarkdownIt("gfm-like", {"linkify": False}).parse(page.read_text()):
        yield from (block, *(block.children or ()))


@cache
def anchors(page):
    """As GitHub makes them from the headings. A comment in a code block is no heading."""
    headings = [
        "".join(part.content for part in text.children)
        for opening, text in pairwise(tokens(page))
        if opening.type == "heading_open"
    ]
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    """The file and the anchor of each link or picture that stays inside the repository."""
    for token in tokens(page):
        if token.type in ("html_block", "html_inline"):
            addresses = re.findall(r'(?:href|src)="(.*?)"', token.content)
        else:
            addresses = [token.attrs[key] for key in ("href", "src") if key in token.attrs]
        for path, _, anchor in (address.partition("#") for address in addresses if "://" not in address):
            yield (page.parent / path if path else page).resolve(), anchor


def resolves(target, anchor):
    return target.exists() and (not anchor or anchor in anchors(target))


def flags_of(command):
    parameters = command.get_params(click.Context(command, **skilltrial.context_settings))
    return {flag for each in parameters for flag in (*each.opts, *each.secondary_opts) if flag.startswith("--")}


@each_page
def test_links_lead_somewhere(page):
    assert [link for link in links(page) if not resolves(*link)] == []


@pytest.mark.parametrize("page", REFERENCE, ids=lambda page: page.name)
def test_no_two_headings_of_a_reference_page_share_an_anchor(page):
    assert sorted(anchors(page)) == sorted(set(anchors(page)))


def test_pages_that_the_code_names_exist():
    sources = [
        file
        for folder in ("evalcore", "server", "action", "examples", "skills", "tests")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".md", ".yaml", ".yml", ".html") and file.is_file()
    ]
    named = {
        (file.relative_to(ROOT), path, anchor)
        for file in sources
        for path, anchor in re.findall(r"\b(docs/[\w/-]+\.md)(?:#([\w-]+))?", file.read_text(errors="replace"))
        # Tests also make up files such as docs/a.md.
        if not file.is_relative_to(ROOT / "tests") or path.startswith(("docs/reference/", "docs/guides/"))
    }
    assert named
    assert [each for each in named if not resolves(ROOT / each[1], each[2])] == []


@each_page
def test_commands_and_their_flags_exist(page):
    code = [token.content for token in tokens(page) if token.type in ("fence", "code_inline")]
    unknown = []
    for name, rest in re.findall(r"^(?:\$ )?skilltrial ([a-z-]+)(.*)", "\n".join(code).replace("\\\n", ""), re.M):
        if name.startswith("--"):
            continue
        if name not in skilltrial.commands:
            unknown.append(name)
            continue
        used = set(re.findall(r"(?<= )--[a-z-]+", re.sub(r"'[^']*'|\"[^\"]*\"|#.*", "", rest)))
        unknown += [f"{name} {flag}" for flag in used - flags_of(skilltrial.commands[name])]
    assert unknown == []


def test_every_command_and_flag_is_in_the_manual():
    words = set(re.findall(r"[a-z-]+", "\n".join(page.read_text() for page in MANUAL)))
    options = [
        each for command in skilltrial.commands.values() for each in command.params if isinstance(each, click.Option)
    ]
    assert set(skilltrial.commands) - words == set()
    assert [each.opts for each in options if not each.hidden and words.isdisjoint(each.opts)] == []


def test_the_list_of_tools_has_every_tool_and_argument():
    section = (ROOT / "docs/reference/commands.md").read_text().partition("### List of tools")[2].partition("\n#")[0]
    rows = re.findall(r"^\| `(\w+)` \|(.*?)\|", section, re.MULTILINE)
    tools = [json.loads(file.read_text()) for file in (ROOT / "server/skilltrial_mcp/schemas").glob("*.json")]
    assert {name: set(re.findall(r"`(\w+)\??`", cell)) - {"skill"} for name, cell in rows} == {
        tool["name"]: set(tool["inputSchema"]["properties"]) - {"skill"} for tool in tools
    }


def test_every_page_is_reachable_from_the_index():
    index = ROOT / "docs/README.md"
    reached, waiting = set(), [index]
    while waiting:
        page = waiting.pop()
        reached.add(page)
        waiting += {target for target, _ in links(page) if target in MANUAL[1:]} - reached
    assert set(MANUAL[1:]) - reached == set()
    assert index in {target for target, _ in links(ROOT / "README.md")}


def test_the_architecture_page_shows_tested_code_and_names_real_files():
    page = (ROOT / "docs/architecture.md").read_text()
    check, _, engine = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    for example, test in ((check, "tests/checks/test_new_check.py"), (engine, "tests/engines/test_new_engine.py")):
        assert " ".join(example.split()) in " ".join((ROOT / test).read_text().split())
    assert [
        path for path in re.findall(r"`((?:evalcore|tests|server)/[\w/.]*)`", page) if not (ROOT / path).exists()
    ] == []
    for file, name in re.findall(r"^\| \d \| `(.*?)` \| `(?:\w+\.)?(\w+)`", page, re.MULTILINE):
        assert f"def {name}(" in (ROOT / file).read_text()
