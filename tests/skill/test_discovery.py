import pytest

from evalcore.errors import SkilltrialError
from evalcore.skill.discovery import find_skills
from evalcore.skill.plugin import plugin_of
from tests.support.suites import SKILL_MD, write

SKILLS = ("skills/a", "skills/group/b", ".claude/skills/c", "desk/skills/d", "desk/more/e", "odd [1]/f")
NOT_SKILLS = ("skills/a/examples/inner", "desk/templates/g", "node_modules/h", "evals/fixtures/i")


@pytest.fixture
def repository(tmp_path):
    write(tmp_path, {f"{folder}/SKILL.md": SKILL_MD for folder in (*SKILLS, *NOT_SKILLS)})
    write(
        tmp_path,
        {"desk/.claude-plugin/plugin.json": '\ufeff{"name": "help-desk", "skills": ["./more/e", "../skills"]}'},
    )
    return tmp_path


@pytest.mark.parametrize(
    ("sources", "names"),
    [
        (["skills/a"], "a"),
        (["skills/a/SKILL.md"], "a"),
        (["skills"], "ab"),
        (["desk"], "de"),
        (["*/skills/*", "skills/a", "skills"], "dab"),
        (["odd [1]"], "f"),
        (["."], "cdefab"),
    ],
)
def test_each_kind_of_source(repository, sources, names):
    assert "".join(folder.name for folder in find_skills(sources, repository)) == names


def test_a_linked_skill_is_found_once(repository):
    (repository / "skills/z").symlink_to(repository / "skills/a")
    assert [folder.name for folder in find_skills([repository / "skills"])] == ["a", "b"]


@pytest.mark.parametrize(
    ("source", "said"), [("gone/*", "does not exist"), ("desk/.claude-plugin", "holds no SKILL.md")]
)
def test_a_source_without_skills_is_an_error(repository, source, said):
    with pytest.raises(SkilltrialError, match=said):
        find_skills([source], repository)


def test_a_skill_belongs_to_the_plugin_that_has_it(repository):
    assert plugin_of(repository / "desk/more/e").name == "help-desk"
    assert plugin_of(repository / "desk/templates/g") is None and plugin_of(repository / "skills/a") is None


def test_a_damaged_manifest_is_named(repository):
    write(repository, {"desk/.claude-plugin/plugin.json": "{"})
    with pytest.raises(SkilltrialError, match=r"plugin\.json cannot be read"):
        find_skills(["desk"], repository)
