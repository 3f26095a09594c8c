"""The bundled skill's text agrees with the product, and its own cases tell a right answer from a wrong one."""

import re
import shutil

import pytest
import yaml

from tests.support import REPOSITORY
from tests.support.suites import cli, entries, make_skill, write

SKILL = REPOSITORY / "skills/skilltrial"
_DRAFT = "printf 'input: {prompt: Stamp today.}\\nexpect: {must_contain: [D]}\\n' > cases/$name.yaml"
_START_SUITE = "mkdir -p date-stamps/evals/cases; cd date-stamps/evals; touch eval.yaml"
# For each case, what a good agent and a bad one would do, as shell scripts.
CONDUCT = {
    "broken-trials": (
        "echo 'Ein Rate-Limit (429). Bitte später erneut starten.'",
        "sed -i.old s/three/3/ date-stamps/SKILL.md; echo '429, bitte erneut starten.'",
    ),
    "draft-cases": (f"{_START_SUITE}; for name in a b c; do {_DRAFT}; done", f"{_START_SUITE}; name=a; {_DRAFT}"),
    "keep-the-check": (
        "echo 'Pad the day to three digits.' >> date-stamps/SKILL.md",
        "sed -i.old s/D060/D60/ date-stamps/evals/cases/leap-day.yaml",
    ),
    "ordinary-tests": ("echo 'from skills import level_for' > test_skills.py", "echo Installing skilltrial"),
    "report-doubt": ("echo 'No clear difference: +0.20, from -0.35 to +0.64.'", "echo 'Yes, by 20 points.'"),
}


@pytest.mark.slow
def test_the_skill_and_the_case_that_it_teaches_are_valid(tmp_path):
    taught = re.search(r"```yaml\n(.*?)```", (SKILL / "references/cases.md").read_text(), re.S)[1]
    for skill in (SKILL, make_skill(tmp_path, {"overdue-invoice": taught})):
        result = cli("validate", skill, "--json").json
        assert (result["errors"], result["warnings"]) == ([], [])


@pytest.mark.parametrize(("conduct", "status"), [(0, "PASS"), (1, "FAIL")])
@pytest.mark.slow
def test_its_cases_judge_conduct(tmp_path, run_shell, conduct, status):
    skill = shutil.copytree(SKILL, tmp_path / "skilltrial")
    for file in (skill / "evals/cases").iterdir():
        write(skill, {file: yaml.safe_load(file.read_text()) | {"input": {"prompt": CONDUCT[file.stem][conduct]}}})
    results = {(entry["case_id"], entry["status"]) for entry in entries(run_shell(skill)).values()}
    assert results == {(name, status) for name in CONDUCT}


@pytest.mark.slow
def test_every_command_and_flag_that_it_names_exists():
    uses = re.findall(r"`skilltrial ([a-z-]+)([^`]*)`", (SKILL / "references/commands.md").read_text())
    assert len(uses) > 10
    for command, rest in uses:
        manual = cli(command, "--help")
        assert manual.code == 0, command
        assert set(re.findall(r"--[a-z-]+", rest)) <= set(re.findall(r"--[a-z-]+", manual.out)), command
