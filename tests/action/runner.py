"""Runs action.yml's own steps, with the variables and files that GitHub's runner would give them."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["name"]: step for step in ACTION["runs"]["steps"] if "run" in step}
KEY = "a-dummy-key-for-the-action"
TOKEN = "a-dummy-token-of-github"
LOCAL = {"command": sys.executable, "args": [str(ROOT / "tests/support/custom_agent.py"), "${input_file}"]}


def engine(**custom):
    return {"name": "mine", "custom": {"transport": "local", "local": LOCAL, **custom}}


def step(name, checkout, inputs=(), python=sys.executable, earlier=()):
    """`earlier` has the outputs of earlier steps, as in `{"base.outputs.commit": ...}`."""
    values = {f"inputs.{key}": about.get("default", "") for key, about in ACTION["inputs"].items()}
    values |= {"inputs.github-token": TOKEN, "steps.base.outputs.commit": "", "steps.agents.outputs.path": ""}
    values |= {f"steps.{key}": value for key, value in dict(earlier).items()}
    values |= {f"inputs.{key}": value for key, value in dict(inputs).items()}
    values |= {"steps.python.outputs.python-path": python, "steps.install.outputs.python": python}
    files = {key: checkout / f".{key}" for key in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_ENV")}
    for file in files.values():
        file.write_text("")
    env = {key: values[text.strip("${} ")] for key, text in STEPS[name]["env"].items()}
    env |= files | {"GITHUB_ACTION_PATH": ROOT, "GITHUB_WORKSPACE": checkout, "RUNNER_TEMP": checkout / ".temp"}
    argv = ["bash", "-eo", "pipefail", "-c", STEPS[name]["run"]]
    done = subprocess.run(argv, cwd=checkout, env=os.environ | env, capture_output=True, text=True)
    assert "Traceback" not in done.stdout + done.stderr, done.stdout + done.stderr
    written = re.findall(r"^([\w-]+)(?:=(.*)|<<(\w+)\n(.*)\n\3)$", files["GITHUB_OUTPUT"].read_text(), re.MULTILINE)
    heeded = re.sub(r"(?ms)^::stop-commands::(\w+)$.*^::\1::$", "", done.stdout)
    return SimpleNamespace(
        code=done.returncode,
        log=done.stdout + done.stderr,
        commands=[line for line in (heeded + done.stderr).splitlines() if line],
        outputs={key: short or long for key, short, _, long in written},
        summary=files["GITHUB_STEP_SUMMARY"].read_text(),
    )
