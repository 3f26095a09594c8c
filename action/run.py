"""The GitHub Action: turns its inputs into a run, and the run into outputs, annotations and a job summary."""

import argparse
import os
import secrets
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import click

from evalcore import cli
from evalcore.advice import Message
from evalcore.engines.credentials import variable_prefix
from evalcore.errors import SkilltrialError, explain
from evalcore.redaction import Redactor
from evalcore.reports import markdown, tables
from evalcore.runs.engine_choice import engine_request
from evalcore.runs.load import load_runnable
from evalcore.runs.options import RunOptions
from evalcore.runs.summary import summarise
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.model import Suite
from evalcore.text import encode
from evalcore.wording import printable, shorten

# GitHub drops a summary of over 1 MiB.
LARGEST_SUMMARY = 1_000_000
# Through these files a program changes the job's later steps. No agent is told where they are.
RUNNER_FILES = ("GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")
DASHSCOPE = {
    "anthropic": "https://dashscope.aliyuncs.com/apps/anthropic",
    "openai": "https://dashscope.aliyuncs.com/compatible-mode/v1",
}


def main() -> int:
    # The runner reads the two streams apart, so only in one can a line be kept between two others.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    names = [name for name in os.environ if name.startswith("INPUT_")]
    inputs = {name.removeprefix("INPUT_").lower(): os.environ.pop(name).strip() for name in names}
    runner = {name: os.environ.pop(name, os.devnull) for name in RUNNER_FILES}
    keys = [*inputs["api_key"].split(), *inputs["open_sandbox_api_key"].split()]
    for key in keys:
        command("add-mask", key)
    warn_of_idle_inputs(inputs)
    store = Store(Path(os.environ["GITHUB_WORKSPACE"], "skill-up-workspace"))
    try:
        flags, chosen = further_flags(inputs)
        store = Store(Path(chosen.output_dir or store.root).absolute())
        earlier = last_written(store)
        target = os.path.abspath(inputs["skill_target"])
        suite, _ = load_runnable(target, chosen.include_case_name, chosen.exclude_case_name)
        arguments = [target, f"--output-dir={store.root}", *arguments_for(inputs, chosen, suite), *flags]
        with commands_stopped():
            status = run(arguments)
        made = [path for path, time in last_written(store).items() if time != earlier.get(path)]
        summary = "\n".join(report(RunFolder.open(path), suite) for path in reversed(made))
    except (SkilltrialError, OSError) as error:
        status, message = 2, Redactor(keys).text(explain(error))
        command("error", message, title="skilltrial could not run the suite")
        lines = printable(message).splitlines()
        summary = "# skilltrial could not run the suite\n\n" + "".join(f"    {line}\n" for line in lines)
    append(runner["GITHUB_STEP_SUMMARY"], fitted(summary))
    end = secrets.token_hex(16)
    append(runner["GITHUB_OUTPUT"], f"exit-code={status}\nreport-dir<<{end}\n{store.root}\n{end}\n")
    return status


def warn_of_idle_inputs(inputs: Mapping[str, str]) -> None:
    if inputs["open_sandbox_api_key"]:
        command("warning", "open-sandbox-api-key has no effect. Choose an environment with --runtime.")
    if inputs["skill_up_version"] not in ("", "latest"):
        command("warning", "skill-up-version has no effect. The action's own ref decides the version.")


def further_flags(inputs: Mapping[str, str]) -> tuple[list[str], argparse.Namespace]:
    """The flags in skill-up-command, and the settings that matter here, in which those flags win over the inputs."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--background", action="store_true")
    for name in ("output-dir", "provider", "model"):
        parser.add_argument(f"--{name}", default=inputs.get(name) or None)
    for name in ("engine", "include-case-name", "exclude-case-name"):
        parser.add_argument(f"--{name}", action="append", default=[])
    try:
        words = shlex.split(inputs["skill_up_command"] or "skilltrial run")
        chosen, _ = parser.parse_known_args(words[2:])
    except (ValueError, argparse.ArgumentError) as error:
        raise SkilltrialError(f"skill-up-command cannot be read ({error}). Correct it.") from error
    if words[:2] not in (["skill-up", "run"], ["skilltrial", "run"]):
        raise SkilltrialError('skill-up-command must begin with "skilltrial run" or "skill-up run".')
    if chosen.background:
        raise SkilltrialError("With --background the step would end before the run. Remove it from skill-up-command.")
    return words[2:], chosen


def arguments_for(inputs: Mapping[str, str], chosen: argparse.Namespace, suite: Suite) -> list[str]:
    engines = list(filter(None, (inputs["engine"], *chosen.engine)))
    options = RunOptions(engine=next(iter(engines), None), provider=chosen.provider, model=chosen.model)
    request = engine_request(suite, options, os.environ)
    vendor = "anthropic" if request.name == "claude_code" else "openai"
    variable = f"{variable_prefix(request.provider or vendor)}_BASE_URL"
    if inputs["base_url"] and request.base_url not in (None, inputs["base_url"]):
        raise SkilltrialError("base-url differs from the suite's engine.model.base_url. Remove one of them.")
    if inputs["base_url"]:
        os.environ[variable] = inputs["base_url"]
    elif request.provider == "dashscope":
        os.environ.setdefault(variable, DASHSCOPE[vendor])
    names = ("engine", "provider", "model", "parallelism", "api_key")
    arguments = [f"--{name.replace('_', '-')}={inputs[name]}" for name in names if inputs[name]]
    if request.name == "codex" and "bypass_sandbox" not in request.kwargs:
        # Codex's own sandbox does not start on GitHub's runners.
        arguments.append("--engine-kwarg=bypass_sandbox=true")
    return [*arguments, "--format=json", "--format=junit", "--format=html"]


def run(arguments: list[str]) -> int:
    """In this process, so that the key is on no command line and in no variable that an agent inherits."""
    try:
        return int(cli.skilltrial.main(["run", *arguments], prog_name="skilltrial", standalone_mode=False) or 0)
    except click.ClickException as error:
        raise SkilltrialError(error.format_message()) from error
    except click.Abort:
        return 130


def last_written(store: Store) -> dict[Path, int]:
    """A resumed run keeps its folder, so the folders alone do not show what this step did."""
    return {path: (path / "run.json").stat().st_mtime_ns for path in store.run_paths()}


def report(folder: RunFolder, suite: Suite) -> str:
    """Annotates what went wrong, and returns the summary. Neither names a held-out case."""
    results = Results.of(folder)
    summary = summarise(results)
    files = {case.id: os.path.relpath(case.file, os.environ["GITHUB_WORKSPACE"]) for case in suite.cases}
    if summary.reason:
        command("error", summary.reason, title="The run stopped early")
    for group in summary.errors:
        command("error", group.message, title=f"{group.count} broken on {summary.engine}: {group.cause}")
    for failure in tables.failures(results):
        text = "\n".join(f"{label}: {said}" for label, said in failure.points)
        file = files.get(failure.record.trial.case_id, "")
        command("error", text, title=f"{failure.heading} failed on {summary.engine}", file=file)
    if summary.holdout and (arm := summary.holdout.arms.get("with_skill")) and arm.failed:
        command("error", f"Failed trials of held-out cases: {arm.failed}.", title="Held-out cases failed")
    command("notice", Message(summary.conclusion), title=tables.title(results, summary))
    return markdown.render(results, summary)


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


def append(path: str, text: str) -> None:
    with open(path, "a", encoding="utf-8", errors="replace") as file:
        file.write(text)


if __name__ == "__main__":
    sys.exit(main())
