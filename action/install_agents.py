"""The action's step that installs the agents of the run and of its judges. It is not given the model's key."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from step import Step

from evalcore.engines import canonical_name, entry_of
from evalcore.errors import SkilltrialError
from evalcore.runs.engine_choice import exact_version
from evalcore.suite.model import Suite
from evalcore.wording import listing, quote

# The versions that this skilltrial is tested with.
PINNED = {
    "claude_code": "2.1.358",
    "codex": "0.177.3",
    "opencode": "1.19.5",
    "qodercli": "1.1.52",
    "qwen_code": "0.24.4",
}


def main(step: Step) -> int:
    _, chosen = step.further_flags()
    suite = step.suite(chosen)
    engines = list(dict.fromkeys(map(canonical_name, chosen.engine or [suite.settings.engine.name])))
    asked = asked_version(step.inputs["agent_version"], engines)
    folders = []
    for name in dict.fromkeys([*engines, *judges_engines(suite)]):
        if not (program := entry_of(name).program):
            continue
        if asked and name in engines:
            folders.append(install(name, asked))
        elif shutil.which(program):
            print(f"{program} is on PATH already, so it is used as it is. To install another, set agent-version.")
        else:
            configured = suite.settings.engine
            of_suite = exact_version(configured.version or "") if name == configured.name else None
            folders.append(install(name, of_suite or PINNED[name]))
    step.outputs["path"] = os.pathsep.join(map(str, folders))
    return 0


def asked_version(text: str, engines: list[str]) -> str | None:
    if not text:
        return None
    if len(engines) > 1:
        raise SkilltrialError(
            f"agent-version is one version, and the run has several engines: {listing(engines)}. "
            "Remove it, or give each engine a job of its own."
        )
    if engines[0] not in PINNED:
        raise SkilltrialError(f"The action does not install {quote(engines[0], 60)}. Remove agent-version.")
    if version := exact_version(text):
        return version
    raise SkilltrialError(f"agent-version must be an exact version, such as {PINNED[engines[0]]}.")


def judges_engines(suite: Suite) -> list[str]:
    judges = (check.judge for case in suite.cases for check in case.checks)
    return [judge.engine.name for judge in judges if judge and judge.engine]


def install(engine: str, version: str) -> Path:
    """The folder with its command. It lies apart from the job's own packages."""
    if not shutil.which("npm"):
        raise SkilltrialError(f"Installing {engine} needs npm. Add actions/setup-node as an earlier step.")
    package = f"{entry_of(engine).package}@{version}"
    prefix = Path(os.environ["RUNNER_TEMP"], "skilltrial-agents", f"{engine}-{version}")
    prefix.mkdir(parents=True, exist_ok=True)
    argv = ["npm", "install", f"--prefix={prefix}", "--no-audit", "--no-fund", "--loglevel=error", package]
    if engine == "qodercli":
        # Its install script edits the shell's start-up files.
        argv.append("--ignore-scripts")
    done = subprocess.run(argv, cwd=prefix, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise SkilltrialError(f"npm could not install {package}:\n{done.stderr.strip()}")
    print(f"Installed {package}.")
    return prefix / "node_modules/.bin"


if __name__ == "__main__":
    sys.exit(Step().perform(main))
