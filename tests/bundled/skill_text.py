"""The examples in the bundled skill's pages, and the tools that they are about."""

import json
import re

from tests.support import REPOSITORY

SKILL = REPOSITORY / "skills/skilltrial"
PAGES = {page.name: page.read_text() for page in (SKILL / "SKILL.md", *sorted(SKILL.glob("references/*.md")))}
TOOLS = {file.stem: json.loads(file.read_text()) for file in REPOSITORY.glob("server/skilltrial_mcp/schemas/*.json")}


def fenced(language, page):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.M | re.S)


def calls_in(page, work="/work"):
    """Each tool's name with its arguments, in the page's order. `work` is the folder that holds the example's skill."""
    text = "".join(fenced("call", page)).replace('"/work', f'"{work}')
    parts = re.split(r"^(\w+) ", text, flags=re.M)
    assert not parts[0]
    return [(tool, json.loads(arguments)) for tool, arguments in zip(parts[1::2], parts[2::2], strict=True)]
