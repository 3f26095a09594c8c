"""The action's step that finds the commit to compare with, and fetches it. No other step is given GitHub's token."""

import base64
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from step import Step, command

from evalcore.errors import SkilltrialError
from evalcore.suite.locate import locate


def main(step: Step) -> int:
    if step.inputs["compare_with_base"].lower() != "true":
        raise SkilltrialError("compare-with-base must be true or false.")
    pull_request = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()).get("pull_request")
    if not pull_request:
        note = "This job has no pull request, so the suite runs without a base, and any failed trial fails the step."
        command("notice", note)
        step.summary = f"{note}\n\n"
        return 0
    checkout = Checkout(locate(step.target).root, step.inputs["github_token"])
    step.outputs["commit"] = base = base_of(pull_request, checkout)
    if not checkout.has(base):
        checkout.fetch(base, "--depth=1" if checkout.is_shallow else None)
    return 0


def base_of(pull_request: dict[str, Any], checkout: "Checkout") -> str:
    """The commit that differs from the checkout by the pull request's changes alone.

    The event's `base.sha` is not that: it can be older than the merge that GitHub made, or newer than the branch.
    """
    head = pull_request["head"]["sha"]
    # A shallow checkout hides the parents from `rev-parse`, but the commit itself still names them.
    headers = checkout.git("cat-file", "commit", "HEAD").partition("\n\n")[0]
    parents: list[str] = re.findall(r"^parent (\w+)$", headers, re.MULTILINE)
    if parents[1:] == [head]:
        return parents[0]
    # The workflow has checked out the pull request's own branch, or has made commits of its own.
    checkout.fetch(f"refs/heads/{pull_request['base']['ref']}", "--unshallow" if checkout.is_shallow else None)
    if not checkout.succeeds("merge-base", "--is-ancestor", head, "HEAD"):
        raise SkilltrialError(
            "The checkout does not hold the pull request's last commit, so there is nothing to compare with the base. "
            "Start the workflow on pull_request, and leave out the ref of actions/checkout."
        )
    return checkout.git("merge-base", "HEAD", "FETCH_HEAD")


@dataclass(frozen=True)
class Checkout:
    folder: Path
    token: str = field(repr=False)

    @property
    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def has(self, name: str) -> bool:
        return self.succeeds("cat-file", "-e", name)

    def fetch(self, name: str, depth: str | None) -> None:
        done = self._run("fetch", "--quiet", "--no-tags", *filter(None, [depth]), "origin", name)
        if done.returncode:
            raise SkilltrialError(
                f"The pull request's base could not be fetched: {done.stderr.strip()}\n"
                "Give the job the permission contents: read, or set github-token to a token that has it."
            )

    def git(self, *arguments: str) -> str:
        done = self._run(*arguments)
        if done.returncode:
            raise SkilltrialError(
                f"compare-with-base needs the skill in a git checkout, and git says: {done.stderr.strip()}"
            )
        return done.stdout.strip()

    def succeeds(self, *arguments: str) -> bool:
        return self._run(*arguments).returncode == 0

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", **self._authorization()}
        argv = ["git", *arguments]
        return subprocess.run(
            argv, cwd=self.folder, env=env, capture_output=True, text=True, errors="replace", check=False
        )

    def _authorization(self) -> dict[str, str]:
        """Settings that send the token to GitHub alone, and put it in no file and on no command line."""
        if not self.token:
            return {}
        login = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        key = f"http.{os.environ['GITHUB_SERVER_URL']}/.extraheader"
        # The empty value drops the header that actions/checkout may have saved, since GitHub refuses two.
        return {
            "GIT_CONFIG_COUNT": "2",
            "GIT_CONFIG_KEY_0": key,
            "GIT_CONFIG_VALUE_0": "",
            "GIT_CONFIG_KEY_1": key,
            "GIT_CONFIG_VALUE_1": f"Authorization: Basic {login}",
        }


if __name__ == "__main__":
    sys.exit(Step().perform(main))
