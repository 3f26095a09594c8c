"""The action's last step: turns its inputs into a run, and the run into outputs, annotations and a job summary."""

import argparse
import os
import sys
from collections.abc import Mapping
from pathlib import Path

import click
from step import Step, command, commands_stopped

from evalcore import cli
from evalcore.advice import Message
from evalcore.engines.credentials import variable_prefix
from evalcore.errors import SkilltrialError
from evalcore.records.summary import Summary
from evalcore.reports import markdown, tables
from evalcore.runs.engine_choice import engine_request
from evalcore.runs.options import RunOptions
from evalcore.runs.summary import summarise
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.model import Suite

DASHSCOPE = {
    "anthropic": "https://dashscope.aliyuncs.com/apps/anthropic",
    "openai": "https://dashscope.aliyuncs.com/compatible-mode/v1",
}


def main(step: Step) -> int:
    inputs = step.inputs
    warn_of_idle_inputs(inputs)
    if inputs["agents_path"]:
        os.environ["PATH"] = os.pathsep.join([inputs["agents_path"], os.environ["PATH"]])
    step.outputs["report-dir"] = root = Path(os.environ["GITHUB_WORKSPACE"], "skill-up-workspace")
    flags, chosen = step.further_flags()
    store = Store(Path(chosen.output_dir or root).absolute())
    step.outputs["report-dir"] = store.root
    earlier = last_written(store)
    suite = step.suite(chosen)
    arguments = [step.target, f"--output-dir={store.root}", *arguments_for(inputs, chosen, suite)]
    with commands_stopped():
        status = run([*arguments, *with_comparison(flags, inputs, chosen)])
    made = [path for path, time in last_written(store).items() if time != earlier.get(path)]
    step.summary = "\n".join(report(RunFolder.open(path), suite) for path in reversed(made))
    step.outputs["exit-code"] = status
    return status


def warn_of_idle_inputs(inputs: Mapping[str, str]) -> None:
    if inputs["open_sandbox_api_key"]:
        command("warning", "open-sandbox-api-key has no effect. Choose an environment with --runtime.")
    if inputs["skill_up_version"] not in ("", "latest"):
        command("warning", "skill-up-version has no effect. The action's own ref decides the version.")


def with_comparison(flags: list[str], inputs: Mapping[str, str], chosen: argparse.Namespace) -> list[str]:
    if inputs["compare_with_base"].lower() != "true":
        return flags
    if chosen.against:
        raise SkilltrialError("compare-with-base and --against each name a version to compare with. Remove one.")
    if inputs["base_commit"]:
        return [f"--against={inputs['base_commit']}", "--fail-on-regression", *flags]
    return [flag for flag in flags if flag != "--fail-on-regression"]


def arguments_for(inputs: Mapping[str, str], chosen: argparse.Namespace, suite: Suite) -> list[str]:
    provider, model = (getattr(chosen, name) or inputs[name] or None for name in ("provider", "model"))
    options = RunOptions(engine=next(iter(chosen.engine), None), provider=provider, model=model)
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
    # --model repeats, so the input would otherwise be run beside the flag that overrides it.
    given = {**inputs, "model": "" if chosen.model else inputs["model"]}
    arguments = [f"--{name.replace('_', '-')}={given[name]}" for name in names if given[name]]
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
        level = level_of(failure.record.trial.case_id, summary)
        command(level, text, title=f"{failure.heading} failed on {summary.engine}", file=file)
    if summary.holdout and (arm := summary.holdout.arms.get("with_skill")) and arm.failed:
        level = level_of(None, summary)
        command(level, f"Failed trials of held-out cases: {arm.failed}.", title="Held-out cases failed")
    command("notice", Message(summary.conclusion), title=tables.title(results, summary))
    return markdown.render(results, summary)


def level_of(case_id: str | None, summary: Summary) -> str:
    """A failed case is an error only if it fails the step. None stands for the held-out cases."""
    if not summary.regression:
        return "error"
    falls = (fall for fall in summary.regression.falls if fall.case_id == case_id)
    return "error" if any(fall.verdict != "not_confirmed" for fall in falls) else "warning"


if __name__ == "__main__":
    sys.exit(Step().perform(main))
