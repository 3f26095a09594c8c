"""What the action's steps share: their inputs, and the ways in which a step speaks to GitHub's runner."""

import argparse
import os
import secrets
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evalcore.errors import SkilltrialError, explain
from evalcore.redaction import Redactor
from evalcore.runs.load import load_runnable
from evalcore.suite.model import Suite
from evalcore.text import encode
from evalcore.wording import printable, shorten

# GitHub drops a summary of over 1 MiB.
LARGEST_SUMMARY = 1_000_000
# Through these files a program changes the job's later steps. No agent is told where they are.
RUNNER_FILES = ("GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")
SECRET_INPUTS = ("api_key", "open_sandbox_api_key", "github_token")


class Step:
    """Takes the inputs and the runner's files out of the environment, so that no program inherits them."""

    def __init__(self) -> None:
        names = [name for name in os.environ if name.startswith("INPUT_")]
        self.inputs = {name.removeprefix("INPUT_").lower(): os.environ.pop(name).strip() for name in names}
        self.outputs: dict[str, object] = {}
        self.summary = ""
        self._files = {name: os.environ.pop(name, os.devnull) for name in RUNNER_FILES}

    def perform(self, work: Callable[["Step"], int]) -> int:
        """The exit status, which is 2 if `work` is refused."""
        # The runner reads the two streams apart, so only in one can a line be kept between two others.
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
        keys = [key for name in SECRET_INPUTS for key in self.inputs.get(name, "").split()]
        for key in keys:
            command("add-mask", key)
        try:
            status = work(self)
        except (SkilltrialError, OSError) as error:
            status, message = 2, Redactor(keys).text(explain(error))
            command("error", message, title="skilltrial could not run the suite")
            lines = printable(message).splitlines()
            self.summary = "# skilltrial could not run the suite\n\n" + "".join(f"    {line}\n" for line in lines)
            self.outputs["exit-code"] = status
        end = secrets.token_hex(16)
        self._append("GITHUB_STEP_SUMMARY", fitted(self.summary))
        for name, value in self.outputs.items():
            self._append("GITHUB_OUTPUT", f"{name}<<{end}\n{value}\n{end}\n")
        return status

    @property
    def target(self) -> str:
        return os.path.abspath(self.inputs["skill_target"])

    def further_flags(self) -> tuple[list[str], argparse.Namespace]:
        """The flags in skill-up-command, and the values of those that matter here. `engine` includes the input's."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("--background", action="store_true")
        for name in ("output-dir", "provider", "model", "against"):
            parser.add_argument(f"--{name}")
        for name in ("engine", "include-case-name", "exclude-case-name"):
            parser.add_argument(f"--{name}", action="append", default=[])
        try:
            words = shlex.split(self.inputs["skill_up_command"] or "skilltrial run")
            chosen, _ = parser.parse_known_args(words[2:])
        except (ValueError, argparse.ArgumentError) as error:
            raise SkilltrialError(f"skill-up-command cannot be read ({error}). Correct it.") from error
        if words[:2] not in (["skill-up", "run"], ["skilltrial", "run"]):
            raise SkilltrialError('skill-up-command must begin with "skilltrial run" or "skill-up run".')
        if chosen.background:
            raise SkilltrialError(
                "With --background the step would end before the run. Remove it from skill-up-command."
            )
        chosen.engine = list(filter(None, (self.inputs["engine"], *chosen.engine)))
        return words[2:], chosen

    def suite(self, chosen: argparse.Namespace) -> Suite:
        return load_runnable(self.target, chosen.include_case_name, chosen.exclude_case_name)[0]

    def _append(self, name: str, text: str) -> None:
        with open(self._files[name], "a", encoding="utf-8", errors="replace") as file:
            file.write(text)


def fitted(summary: str) -> str:
    if len(content := encode(summary)) <= LARGEST_SUMMARY:
        return summary
    return content[:LARGEST_SUMMARY].rpartition(b"\n")[0].decode() + "\n\nThe rest is in the run's benchmark.md.\n"


@contextmanager
def commands_stopped() -> Iterator[None]:
    """Meanwhile the runner takes no line of the log for a command."""
    token = secrets.token_hex(16)
    command("stop-commands", token)
    try:
        yield
    finally:
        sys.stderr.flush()
        print(flush=True)
        command(token, "")


def command(name: str, message: str, **properties: str) -> None:
    def escaped(text: str) -> str:
        return shorten(printable(text), 4000).replace("%", "%25").replace("\n", "%0A")

    listed = ",".join(
        f"{key}={escaped(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items() if value
    )
    print(f"::{f'{name} {listed}'.strip()}::{escaped(message)}", flush=True)
