"""The manual names only what exists, and leaves out no flag."""

import re
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from evalcore.cli import skilltrial

ROOT = Path(__file__).parent.parent
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, *sorted((ROOT / "skills/skilltrial").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    for block in MarkdownIt("gfm-like", {"linkify": False}).parse(page.read_text()):
        yield from (block, *(block.children or ()))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def flags_of(command):
    parameters = command.get_params(click.Context(command, **skilltrial.context_settings))
    return {flag for each in parameters for flag in (*each.opts, *each.secondary_opts) if flag.startswith("--")}


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for link in (token.attrs["href"] for token in tokens(page) if token.type == "link_open"):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and not (target.exists() and (not anchor or anchor in anchors(target))):
            broken.append(link)
    assert broken == []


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


def test_the_readme_links_every_page():
    linked = set(re.findall(r"docs/[\w-]+\.md", (ROOT / "README.md").read_text()))
    assert {f"docs/{page.name}" for page in MANUAL[1:]} == linked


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
