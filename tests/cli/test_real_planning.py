"""`--repeats auto` on the real CLIs. Claude Code reports a cost, and Codex does not."""

import json
import shutil

import pytest

from tests.support import REPOSITORY
from tests.support.model_server import LoadSkill, Say, sequence
from tests.support.suites import cli


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_a_plan_from_a_first_run(tmp_path, model, engine):
    def script(request):
        if "ticket-ids" not in request.skills:
            return Say("I do not know.")
        numbers = [word for word in request.prompt.replace(".", " ").replace("?", " ").split() if word.isdigit()]
        return sequence(LoadSkill("ticket-ids"), Say(" ".join(f"ZEB-{n}-QX" for n in numbers)))(request)

    def run(*flags):
        return json.loads(cli("run", skill, "--engine", engine, "--json", *flags, env=model.env()).out)

    model.script = script
    skill = shutil.copytree(REPOSITORY / "examples/ticket-ids", tmp_path / "ticket-ids")
    first = run("--repeats", 1, "--parallelism", 2)
    estimate = run("--repeats", "auto", "--dry-run")["estimate"]
    assert estimate["chance_of_answer"] >= 0.8 and estimate["expected_runs"] == 8 * estimate["repeats"]
    if engine == "codex":
        assert estimate["cost_usd"] is None
    else:
        assert estimate["cost_usd"] == pytest.approx(first["spent"]["cost_usd"] * estimate["repeats"], abs=1e-4)
