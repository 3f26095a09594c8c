"""The plugin `desk`, whose skill `tickets` needs it, and a model that does what that skill says."""

import json
import re

from tests.support.model_server import LoadSkill, Say, Shell
from tests.support.suites import case, write

RUNS_SCRIPT = "Get the id with ${CLAUDE_PLUGIN_ROOT}/scripts/id.sh now."
HOOKS = {
    "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/scripts/hi.sh"}]}]}
}


def skill_md(name, body="Say little.", extra=""):
    return f"---\nname: {name}\ndescription: Handles {name}. Use for {name}.\n{extra}---\n{body}\n"


def suite(folder, cases=None, **entry):
    cases = cases or {"lamp": case("The lamp is broken.", expect={"must_contain": ["QZ-7"]})}
    usual = {"schema_version": "v1alpha1", "environment": {"type": "none"}, "engine": {"name": "claude_code"}}
    usual |= {"cases": {"files": ["evals/cases/*.yaml"]}, "benchmark": {"enabled": True}}
    write(folder, {"evals/eval.yaml": usual | entry, **{f"evals/cases/{key}.yaml": it for key, it in cases.items()}})
    return folder


def make_plugin(parent, body=RUNS_SCRIPT, files=None):
    root = parent / "desk"
    usual = {
        ".claude-plugin/plugin.json": json.dumps({"name": "desk"}),
        "skills/tickets/SKILL.md": skill_md("tickets", body),
        "skills/reports/SKILL.md": skill_md("reports"),
        "scripts/id.sh": "#!/bin/sh\necho QZ-7\n",
        "scripts/hi.sh": "#!/bin/sh\necho FROM THE HOOK\n",
        "hooks/hooks.json": json.dumps(HOOKS),
        "agents/clerk.md": skill_md("clerk"),
    }
    write(root, usual | (files or {}))
    for script in (root / "scripts").iterdir():
        script.chmod(0o755)
    return root


def obedient(request):
    """It loads `tickets` if that is on offer, runs the script that the body names, and repeats the output."""
    if found := re.search(r"Get the id with (\S+) now", request.text):
        last = request.tool_results[-1] if request.tool_results else ""
        return Say(last) if "QZ-" in last or "id.sh:" in last else Shell(found[1])
    offered = next((name for name in ("desk:tickets", "tickets") if f"- {name}: " in request.text), None)
    return LoadSkill(offered) if offered and not request.tool_results else Say("I do not know.")
