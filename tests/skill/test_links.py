import pytest

from evalcore.skill.links import broken_links
from evalcore.skill.lint import lint_skill

FRONTMATTER = "---\ndescription: Sorts [lists](not/a-link.md).\n---\n"
BUNDLED = ["references/units.md", "references/my notes.md", "scripts/scale.py", "evals/eval.yaml", "docs/a.md"]


@pytest.fixture
def folder(tmp_path):
    for name in BUNDLED:
        (tmp_path / "sorter" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "sorter" / name).touch()
    (tmp_path / "outside.md").write_text("[a](gone.md)")
    return tmp_path / "sorter"


def links_in(folder, body):
    (folder / "SKILL.md").write_text(FRONTMATTER + body)
    return broken_links(folder)


@pytest.mark.parametrize(
    "body",
    [
        "[a](references/units.md) [b](./references/units.md#top) [c](references/) [d](SKILL.md) [e](./)",
        '[a](references/my%20notes.md) [b](<references/my notes.md> "Notes") [c](scripts/scale.py:12)',
        "[a](https://example.com/a.md) [b](mailto:a@example.com) [c](#top) [d](//example.com/a) [e](example.com/a)",
        "[a](url) [b]({file}.md) [c](path/to/a.md) [d](references/<topic>.md) [e](...) [f]() [g](/docs/api)",
        "[a](${CLAUDE_SKILL_DIR}/scripts/scale.py) [b](../sorter/scripts/scale.py)",
        "```\n[a](gone.md) `scripts/gone.py`\n```\n\n    [b](gone.md)\n\n`[c](gone.md)` <!-- [d](gone.md) -->",
        "[a][units][^1]\n\n[units]: references/units.md\n[^1]: Fine.",
        "`scripts/scale.py` `python scripts/scale.py --to out/a.txt` `src/main.py` `docs/plan.md` `evals/new.yaml`",
        "`scripts/*.py` `scripts/<name>.py` `scripts/{a,b}.py` `scripts/foo.py` `scripts/new` `/etc/a.conf` `../a/b.c`",
        "Save the result as `references/result.md`.\n\nAdd a helper (e.g. `scripts/rotate.py`).",
        "A data skill may need a `references/schema.md` guide.",
    ],
)
def test_sound_paths(folder, body):
    assert links_in(folder, body) == []


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("[a](gone.md) and [again](./gone.md)", 4, "names no file"),
        ("One\ntwo  \n![a](assets/gone.png)", 6, "names no file"),
        ("- `a\n  b` <b\n  id=c> and\n  [a](gone.md)", 7, "names no file"),
        ("[a][b]\n\n[b]: references/unit.md", 6, 'Did you mean "references/units.md"?'),
        ("| a |\n| - |\n| [a](references/gone%20too.md) |", 6, '"references/gone too.md"'),
        ("[a](references\\units.md)", 4, 'Did you mean "references/units.md"?'),
        ("[a](References/Units.md)", 4, 'letter case from "references/units.md"'),
        ("[a](../outside.md)", 4, "leaves the skill's folder"),
        ("[a](/home/someone/notes.md)", 4, "leaves the skill's folder"),
        ("[a](evals/eval.yaml)", 4, "not installed"),
        ("Run\n`scripts/gone.py`.", 5, "names no file"),
        ("Run `python3 ./scripts/gone.py --all`.", 4, "names no file"),
        ("Run `${CLAUDE_SKILL_DIR}/bin/gone.sh`.", 4, "names no file"),
        ("[`scripts/gone.py`](scripts/gone.py)", 4, "names no file"),
    ],
)
def test_broken_paths(folder, body, line, words):
    [finding] = links_in(folder, body)

    assert (finding.severity, finding.file, finding.line) == ("warning", str(folder / "SKILL.md"), line)
    assert words in finding.message
    assert lint_skill(folder) == [finding]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("Read `references/guide.md`, then `references/more.md`.", "has no references/ folder. Add the folder"),
        ("Read references/guide.md.", "has no references/ folder"),
        ("Read `references/units.md`.", 'Did you mean "reference/units.md"?'),
        ("Run `python scripts/id.py`.", "has no scripts/ folder"),
        ("Run the project's `scripts/test.sh`.", None),
        ("Run `scripts/shared.sh`.", None),
        ("Save it as references/out.md. See example.com/references/a.md and references/*.md.", None),
        ("A report may also contain `references/sources.md`.", None),
        ("A report may have `scripts/plot.py`.", None),
        ("A report may also contain notes. Read `references/sources.md`.", "has no references/ folder"),
        ("Look at `config/app.yaml` and `src/main.py`.", None),
    ],
)
def test_a_usual_folder_that_is_missing_altogether(tmp_path, body, words):
    for name in ("sorter/reference/units.md", "scripts/shared.sh"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()

    findings = links_in(tmp_path / "sorter", body)

    assert [words in each.message for each in findings] == ([True] if words else [])


def test_linked_pages_are_checked_once_and_others_not_at_all(folder):
    page = folder / "references/units.md"
    page.write_text("[up](../SKILL.md) [self](units.md) [from the root](scripts/scale.py)\n\n[a](gone.md)")
    (folder / "references/my notes.md").write_text("[a](gone.md)")

    [finding] = links_in(folder, "See `references/units.md`.")

    assert (finding.file, finding.line) == (str(page), 3)


def test_symbolic_links_are_not_followed_out_of_the_skill(folder):
    (folder / "shared.md").symlink_to("../outside.md")
    (folder / "dangling.md").symlink_to("nowhere.md")

    [finding] = links_in(folder, "[a](shared.md)\n[b](dangling.md)")

    assert (finding.file, finding.line) == (str(folder / "SKILL.md"), 5)
