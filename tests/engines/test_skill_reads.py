import pytest

from evalcore.engines.skill_reads import read_by_shell, read_from_file
from evalcore.records.trial import SkillSpec
from tests.support.agents import skill_text, turn_on_paper

FOLDER = ".agents/skills/greeter"
FILE = f"{FOLDER}/SKILL.md"
INSTALLED = turn_on_paper(skills=[SkillSpec(name="greeter", target=FOLDER, tree="digest", tested=True)])
WATCHED = turn_on_paper(skills=[SkillSpec(name="greeter", target=FOLDER, tree=None, tested=True)])


@pytest.mark.parametrize(
    ("command", "output", "succeeded"),
    [
        (f"/bin/bash -c \"sed -n '5,80p' ./{FILE}\"", "body", True),
        ("cd .agents && cd skills/greeter\ntail -n 3 SKILL.md", "body", True),
        (f"tail /t/workspace/{FILE} 2>/dev/null | head", "body", True),
        ("tail .agents/skills/*/SKILL.md", "body", True),
        ("cat SKILL.md", skill_text(), True),
        (f"cat {FILE}; false", skill_text(), False),
        (f"nl -ba {FILE}", "     1\t---\n     2\tname: greeter\n", True),
        (f"python3 -c 'print(open(\"{FILE}\").read())'", skill_text(), True),
    ],
)
def test_reads(command, output, succeeded):
    assert read_by_shell(INSTALLED, command, output, succeeded=succeeded) == "greeter"


@pytest.mark.parametrize(
    ("command", "output", "succeeded"),
    [
        (f"ls {FILE}", FILE, True),
        ("find . -name SKILL.md", FILE, True),
        (f"test -f {FILE} && echo yes", "yes", True),
        (f"grep ^name {FILE}", "name: greeter", True),
        (f"cat {FILE} > copy; echo ok", "ok", True),
        (f"cat {FILE} | wc -l", "5", True),
        (f"sed -i s/a/b/ {FILE}; echo ok", "ok", True),
        (f"cat {FILE}", "Permission denied", False),
        ("cat other/SKILL.md", skill_text("greeter-two"), True),
        (f"echo 'cat {FILE}", "unexpected EOF", False),
    ],
)
def test_other_commands(command, output, succeeded):
    assert read_by_shell(INSTALLED, command, output, succeeded=succeeded) is None


def test_a_hidden_failure_to_read_a_missing_skill_is_no_leak():
    assert read_by_shell(WATCHED, f"cat {FILE} 2>/dev/null; ls", "a.txt", succeeded=True) is None
    assert read_by_shell(WATCHED, "tail ~/.agents/skills/greeter/SKILL.md", "body", succeeded=True) == "greeter"


def test_only_skill_md_counts_as_loading():
    assert read_from_file(INSTALLED, FILE, "body") == "greeter"
    assert read_from_file(INSTALLED, f"{FOLDER}/references/a.md", "name: greeter") is None
