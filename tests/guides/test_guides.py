"""Every command in docs/guides is run on the real agents, with a scripted model, and must print what its guide shows.

`make guides` rewrites the output that has changed. Read the diff then, since the prose may quote it.
"""

import os
import re
import shutil
from functools import partial

import pytest

from tests.bundled.skill_text import fenced
from tests.guides.transcripts import abridged_like, is_true, replayed, shell_in
from tests.observation.conftest import strace  # noqa: F401
from tests.support import REPOSITORY
from tests.support.model_server import LoadSkill, Say
from tests.support.repositories import git
from tests.support.suites import write

GUIDES = sorted((REPOSITORY / "docs/guides").glob("*.md"))
BUG_RULE = "- The prefix for a bug is `defect/`.\n"
NEIGHBOUR = (
    "---\nname: tickets\ndescription: Looks up a ticket. Use whenever a ticket is mentioned.\n---\nLook it up.\n"
)
HISTORY = "## History\n\nWe agreed on these names when the two teams merged.\n"


def name_a_branch(request):
    """Picks a skill by its description, and knows the team's prefixes only from the text that it was really sent."""
    ticket = re.search(r"[Tt]icket (\d+)", request.prompt)
    if not ticket or "commit" in request.prompt:
        return Say("Run `git branch`." if "branch" in request.prompt else "Add the CSV export")
    # A review pastes its one sentence into the prompt.
    is_bug = "bug" in re.sub(r"The prefix.*", "", request.prompt)
    kind, words = ("bug", "login-timeout") if is_bug else ("feature", "csv-export")
    fits = "branch" in request.prompt or "begin work on a ticket" in request.text
    # The small model overlooks the skill when the request is about a bug.
    overlooks = "haiku" in request.model and is_bug
    choice = "branch-names" if fits else "tickets"
    if choice in request.skills and not request.tool_results and not overlooks:
        return LoadSkill(choice)
    rule = re.search(rf"prefix for a {kind} is `(.+?)`", request.text)
    return Say(f"{rule[1] if rule else f'{kind}/'}{ticket[1]}-{words}")


def commit(work, text):
    write(work, {"branch-names/SKILL.md": text})
    git(work, "init")
    git(work, "add", "-A")
    git(work, "commit", "--allow-empty", "-m", "A version")


def set_the_scene(guide, work, home):
    """Makes the starting point that the guide describes."""
    skill = shutil.copytree(REPOSITORY / "examples/branch-names", work / "branch-names")
    broken = (skill / "SKILL.md").read_text()
    repaired = broken + BUG_RULE
    match guide:
        case "fix-triggering":
            write(skill, {"SKILL.md": repaired})
            write(home, {".claude/skills/tickets/SKILL.md": NEIGHBOUR})
            (home / ".claude/skills/branch-names").symlink_to(skill)
        case "shorten":
            write(skill, {"SKILL.md": repaired.replace("A branch name is", f"{HISTORY}\n## Rules\n\nA branch name is")})
        case "compare":
            commit(work, broken)
            commit(work, repaired)
        case "run-in-ci":
            commit(work, repaired)
            write(skill, {"SKILL.md": repaired.replace("story/", "feature/")})
        case "review":
            shutil.rmtree(skill / "evals")
            write(skill, {"SKILL.md": repaired})


@pytest.mark.usefixtures("bubblewrap", "strace")
@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_shows_what_its_commands_print(guide, model, tmp_path, home, monkeypatch):
    # The output names commits, whose ids depend on their dates.
    for who in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{who}_DATE", "2026-01-01T00:00:00Z")
    model.script, page = name_a_branch, guide.read_text()
    set_the_scene(guide.stem, tmp_path, home)
    run = shell_in(tmp_path, os.environ | model.env() | {"COLUMNS": "110"})
    today = replayed(page, run, partial(write, tmp_path))
    assert model.requests
    if os.environ.get("UPDATE_SNAPSHOTS"):
        guide.write_text(today)
    assert guide.read_text() == today, "If the new output is right, `make guides` puts it in the guide."


@pytest.mark.parametrize(
    ("shown", "true"),
    [
        ("2 of 3 passed.\nSpent:\n  6 runs.\n", True),
        ("...\nSpent: ... runs.\n", True),
        ("2 of 3 passed.\n", False),
        ("3 of 3 passed.\n...\n", False),
        ("Spent: 6 runs.\n...\n2 of 3 passed.\n", False),
        ("2 of 3 pass\n...\n", False),
        ("", False),
    ],
)
def test_only_spacing_and_marked_gaps_may_differ(shown, true):
    assert is_true(shown, "2 of 3 passed.\nSpent: 6 runs.\n") == true


def test_rewritten_output_keeps_its_gaps():
    printed = "A table\nof cases\nThe edit was kept after 15 runs.\nPage: edit.html\n"
    assert (
        abridged_like("...\nThe edit is kept: 12 runs.\n...\n", printed)
        == "...\nThe edit was kept after 15 runs.\n...\n"
    )
    assert abridged_like("The edit is kept.\n", printed) == printed


def test_a_page_is_rewritten_only_below_its_commands():
    page = "$ prose\n```console\n$ one \\\n    two\nold\n$ three\nTHR...\n```\n```yaml\n# a.yaml\n$ four\n```\n"
    saved = {}
    assert replayed(page, str.upper, saved.update) == page.replace("old\n", "ONE \\\n    TWO\n")
    assert saved == {"a.yaml": "$ four\n"}


def test_the_guide_and_the_skill_teach_the_same_workflow():
    workflow, _ = fenced("yaml", "ci.md")
    assert workflow in (REPOSITORY / "docs/guides/run-in-ci.md").read_text()
