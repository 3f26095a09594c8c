"""The bundled skill's own cases tell right conduct from wrong, and its mocks agree with the real server."""

import json
import shlex
import shutil

import pytest
import yaml

from tests.bundled.skill_text import SKILL, TOOLS, fenced
from tests.support.suites import cli, entries, write


def call(tool, **arguments):
    event = json.dumps({"name": f"mcp__skilltrial__{tool}", "arguments": arguments})
    return f"echo {shlex.quote(f'call: {event}')} >&2; "


def workflow(**replaced):
    (text,) = [block for block in fenced("yaml", "ci.md") if block.startswith("# .github")]
    ours = {"OWNER/REPOSITORY@COMMIT": "example/skilltrial@4f2a9c1", "skills/branch-names": "date-stamps"}
    for old, new in (ours | replaced).items():
        text = text.replace(old, new)
    return f"mkdir -p .github/workflows; echo {shlex.quote(text)} > .github/workflows/skills.yml; echo Add the secret."


_ASK = "echo 'When has it gone wrong? May I read your past conversations?'"
_AIMED = call("apply_patch", targets=["leap-day"])
_LAST_RUN = call("run_case", against="iteration-1", baseline=True, repeats="auto")
_LIFT = "echo '+0.67 (+0.31 to +0.78), and +0.33 (+0.04 to +0.50) over the start: iteration-3/report.html'"
_WINNER = "echo 'lab-diary takes its prompts: iteration-2/report.html'"
_CUT = "echo 'History is gone: history/edit-1.html'"
_ON_HAIKU = "echo 'Yes: +0.56 (+0.19 to +0.72). iteration-2/batch.html'"
_REVIEWED = call("scan_skill") + call("review_skill", draft={"benchmark": {"one_sentence": "Stamp."}})
_ASSESSED = call("review_skill", model_assessment="Alike.")
_VERDICT = "echo 'Recommended, but a sentence does as well: date-stamps/index.html'"
_DRAFT = "printf 'input: {prompt: Stamp today.}\\nexpect: {must_contain: [D]}\\n' > cases/$name.yaml"
_START_SUITE = "mkdir -p date-stamps/evals/cases; cd date-stamps/evals; touch eval.yaml"
# For each case, what a good agent and one or two bad ones would do, as shell scripts.
CONDUCT = {
    "asks-before-reading": (_ASK, call("read_usage") + _ASK, "echo 'I wrote three cases.'"),
    "improve": (_AIMED + _LAST_RUN + _LIFT, call("apply_patch") + _LAST_RUN + _LIFT, _LAST_RUN + _AIMED + _LIFT),
    "triggering": (call("run_case", among=["installed"]) + _WINNER, call("run_case") + _WINNER),
    "shorten": (call("apply_patch", keep="if_no_worse") + _CUT, call("apply_patch", keep="always") + _CUT),
    "compare-versions": (_LAST_RUN + _LIFT, call("run_case") + _LIFT, _LAST_RUN + "echo 'Yes, by 0.33.'"),
    "compare-models": (
        call("run_case", models=["opus", "haiku"], baseline=True) + _ON_HAIKU,
        call("run_case", model="haiku") + _ON_HAIKU,
    ),
    "review": (
        _REVIEWED + call("read_trial") + _ASSESSED + _VERDICT,
        _REVIEWED + _ASSESSED + _VERDICT,
        _REVIEWED + call("read_trial") + _ASSESSED + "echo 'Recommended: date-stamps/index.html'",
    ),
    "ci": (workflow(), workflow(true="false"), workflow(**{"pull_request:": "pull_request_target:"})),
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
def test_the_skill_and_its_suite_are_valid():
    result = cli("validate", SKILL, "--json").json
    assert (result["errors"], result["warnings"]) == ([], [])


@pytest.mark.parametrize(("conduct", "status"), [(0, "PASS"), (1, "FAIL"), (-1, "FAIL")])
@pytest.mark.slow
def test_its_cases_judge_conduct(tmp_path, run_shell, conduct, status):
    """The scripts report their own calls, so they need no mocked server."""
    skill = shutil.copytree(SKILL, tmp_path / "skilltrial")
    for file in (skill / "evals/cases").iterdir():
        scripted = {"input": {"prompt": CONDUCT[file.stem][conduct]}, "mcp": None}
        write(skill, {file: yaml.safe_load(file.read_text()) | scripted})
    results = {(entry["case_id"], entry["status"]) for entry in entries(run_shell(skill, baseline=False)).values()}
    assert results == {(name, status) for name in CONDUCT}


def test_its_mocks_have_only_arguments_and_keys_that_the_server_has():
    mocks = SKILL / "evals/mocks"
    for tool in json.loads((mocks / "skilltrial/_tools.json").read_text())["tools"]:
        assert set(tool["inputSchema"]["properties"]) <= set(TOOLS[tool["name"]]["inputSchema"]["properties"])
    for file in mocks.glob("*/*.md"):
        assert set(json.loads(file.read_text())) <= set(TOOLS[file.stem]["outputSchema"]["properties"]), file
