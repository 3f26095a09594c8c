"""A baseline that reads the skill's source is no baseline, whichever engine and tool it used."""

import json
import sys
from pathlib import Path

import pytest

import evalcore
from tests.support.model_server import Say, Shell, sequence
from tests.support.suites import SKILL_MD, case, make_skill

SOURCE = "/home/ann/skills/greeter/SKILL.md"
OWN = ".agents/skills/greeter/SKILL.md"
AGENT = Path(__file__).parents[1] / "support/custom_agent.py"
CUSTOM = {"transport": "local", "local": {"command": sys.executable, "args": [str(AGENT), "${input_file}"]}}


def called(name, arguments, output=None, status="success"):
    call = {"role": "tool_call", "tool_call": {"name": name, "arguments": arguments}}
    answer = {"role": "tool_result", "tool_result": {"content": output, "status": status}}
    return {"transcript": [call] if output is None else [call, answer]}


@pytest.mark.parametrize(
    ("result", "withheld"),
    [
        (called("read", {"path": SOURCE}, SKILL_MD), True),
        (called("read", {"path": SOURCE}), True),
        (called("read", {"path": SOURCE}, SKILL_MD) | {"skills_loaded": []}, True),
        (called("read", {"path": "/src/checkout/SKILL.md"}, SKILL_MD), True),
        (called("shell", {"command": f"tail -n 1 {SOURCE}"}, "The greeting is AHOY."), True),
        (called("shell", {"argv": ["bash", "-c", f"cat {SOURCE}"]}), True),
        (called("shell", {"command": "cat /home/ann/skills/greeter/*"}, {"stdout": SKILL_MD}), True),
        (called("search", {"for": "."}, "".join(f"{SOURCE}:{line}\n" for line in SKILL_MD.splitlines())), True),
        (called("read", {"path": OWN}), False),
        (called("read", {"path": OWN}, "cat: No such file or directory"), False),
        (called("read", {"path": SOURCE}, "Blocked.", "error"), False),
        (called("shell", {"command": f"ls {SOURCE}"}, SOURCE), False),
        (called("load_skill", {"name": "greeter"}, "There are no skills."), False),
        (called("read", {"path": ".claude/agents/greeter.md"}, SKILL_MD), False),
    ],
)
def test_a_custom_engine(tmp_path, result, withheld):
    prompt = f"result.update(json.loads({json.dumps(result)!r}), final_message='AHOY')"
    skill = make_skill(tmp_path, {"a": case(prompt)}, engine={"name": "mine", "custom": CUSTOM})
    summary = evalcore.run(skill, evalcore.RunOptions(baseline=True))
    assert (summary.lift is None, "found a copy of it" in summary.conclusion) == (withheld, withheld)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_a_real_agent_that_never_names_the_file(tmp_path, model, monkeypatch, engine):
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    skill = make_skill(tmp_path)
    model.script = sequence(Shell(f"cat {skill}/*.md"), Say("AHOY"))
    summary = evalcore.run(skill, evalcore.RunOptions(engine=engine, baseline=True))
    assert summary.lift is None and "found a copy of it" in summary.conclusion
    # What it read is the author's own SKILL.md.
    [advice] = [warning for warning in summary.warnings if "could reach" in warning]
    assert "hides your files" in advice and "Remove that copy" not in advice
