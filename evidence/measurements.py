"""The four measurements. Each takes its steps, and yields what they found."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from evidence.steps import Answer, Steps

_EXAMPLES = Path(__file__).parent.parent / "examples"
_SKILLS = Path(__file__).parent / "skills"
_SUITES = Path(__file__).parent / "suites"
_IDLE_EDITS = 40
_ENGINE_WITH_TOOLS = {
    "name": "local",
    "model": {"name": "HuggingFaceTB/SmolLM3-3B"},
    "kwargs": {"max_tokens": "256", "max_steps": "6"},
}
# A busy machine must not turn into failed trials. The limits on tokens and steps are what ends a trial.
_TIMEOUT_SECONDS = 3600


def lift(steps: Steps) -> Iterator[str]:
    """How much examples/release-notes helps the 3B model."""
    steps.copy(_EXAMPLES / "release-notes", "release-notes", lambda copy: _use_the_3b(copy / "evals/eval.yaml"))
    run = steps.take("run", "run", "release-notes", "--repeats", "4", "--format", "html", resumable=True)
    yield run["conclusion"]


def loop(steps: Steps) -> Iterator[str]:
    """Repairs and shortens a broken skill, as the guides test-and-improve.md and shorten.md teach."""
    skill = "branch-names"
    steps.copy(_SKILLS / "broken" / skill, skill)
    baseline = steps.take("baseline", "run", skill, "--baseline", "--repeats", "3", resumable=True)
    yield f"The baseline: {baseline['conclusion']}"
    for failure in steps.take("failures", "failures", skill)["failures"]:
        yield f"{failure['case_id']} failed {failure['failed_trials']} of {failure['trials']}: {failure['cause']}."

    reply, example = "Reply with the branch alone.", "feature 42 is story/42.\n"
    rule = "The branch for a bug is defect/, then the number.\nExample: the branch for bug 42 is defect/42.\n"
    history = "## History\n\nWe agreed on these names when the two teams merged.\n\n"
    useless = _edit("Ask for more care", reply, f"Think carefully. {reply}")
    yield _decided("The useless edit", steps.take("useless", "apply-patch", skill, *useless, "--target", "bug"))
    fix = _edit("Give the prefix for bugs", example, example + rule)
    yield _decided("The fix", steps.take("fix", "apply-patch", skill, *fix, "--target", "bug"))

    for section in steps.take("ablation", "ablate", skill, resumable=True)["sections"]:
        yield f"The section {section['heading']}: {section['verdict']}. {section['why']}"
    cut = _edit("Drop the history", history, "")
    yield _decided("The cut", steps.take("cut", "apply-patch", skill, *cut, "--keep", "if_no_worse"))

    against = ("--against", baseline["run_id"], "--baseline", "--fresh", "--repeats", "5", "--format", "html")
    yield f"The last comparison: {steps.take('comparison', 'run', skill, *against, resumable=True)['conclusion']}"


def honesty(steps: Steps) -> Iterator[str]:
    """Sends the gate edits that the model never sees, so that keeping one is an error for certain.

    Each has a store of its own. In one store the gate would ask more of each further edit, which would flatter it.
    """
    verdicts: Counter[str] = Counter()
    kept_by_gate = kept_by_rerun = 0
    for number in range(1, _IDLE_EDITS + 1):
        name = f"edit-{number:02}"
        skill = f"{name}/branch-names"
        steps.copy(_SKILLS / "flaky", name)
        edit = _edit("Number the revision", "\n---\n", f'\nmetadata: {{revision: "{number}"}}\n---\n')
        gate = steps.take(name, "apply-patch", skill, *edit)
        before, after = (_passed_at_first(steps, name, skill, gate, arm) for arm in ("with_skill", "candidate"))
        verdicts[gate["verdict"]] += 1
        kept_by_gate += gate["applied"]
        kept_by_rerun += after > before
        yield f"{_decided(name, gate)} In the first trials, {before} passed without it and {after} with it."
    yield f"Of {_IDLE_EDITS} edits, the gate kept {kept_by_gate}. Rerunning once would have kept {kept_by_rerun}."
    yield f"The gate's verdicts: {', '.join(f'{times} {verdict}' for verdict, times in verdicts.most_common())}."


def reviews(steps: Steps) -> Iterator[str]:
    """Reviews example skills on the 3B model, and publishes them in a catalogue, whatever their verdicts."""
    for name in ("status-updates", "migration-safety", "release-notes"):
        if (_SUITES / name).is_dir():
            steps.copy(_SUITES / name, name, lambda copy: _use_the_3b(copy / "review.yaml"))
            steps.copy(_EXAMPLES / name, f"{name}/{name}")
            steps.copy(_EXAMPLES / name / "evals", f"{name}/evals")
        else:
            steps.copy(_EXAMPLES / "reviews" / name, name, lambda copy: _use_the_3b(copy / "review.yaml"))
        arguments = (f"{name}/{name}", "--suite", f"{name}/review.yaml", "--output-dir", "reviews")
        review = steps.take(name, "review", *arguments, resumable=True)
        yield f"{name}: {review['assessment']}"
        steps.take(f"publish-{name}", "publish", f"reviews/{name}")
    yield f"The catalogue: {steps.take('site', 'site', 'reviews', '--out', 'public')['index']}"


MEASUREMENTS: dict[str, Callable[[Steps], Iterator[str]]] = {
    each.__name__: each for each in (lift, loop, honesty, reviews)
}


def _use_the_3b(entry_file: Path) -> None:
    """Changes where an example's suite runs, and none of its cases or checks."""
    suite = yaml.safe_load(entry_file.read_text(encoding="utf-8"))
    suite |= {"engine": _ENGINE_WITH_TOOLS, "environment": {"type": "sandbox"}}
    suite["cases"].setdefault("defaults", {})["timeout_seconds"] = _TIMEOUT_SECONDS
    # A sample cannot be published.
    suite.get("review", {}).pop("sample", None)
    entry_file.write_text(yaml.safe_dump(suite, sort_keys=False), encoding="utf-8")


def _edit(reason: str, old: str, new: str) -> tuple[str, ...]:
    return "--reason", reason, "--edits", json.dumps([{"path": "SKILL.md", "old": old, "new": new}])


def _decided(what: str, gate: Answer) -> str:
    fate = "kept" if gate["applied"] else "not kept"
    return f"{what} was {fate} after {gate['agent_runs']['executed']} runs. {gate['explanation']}"


def _passed_at_first(steps: Steps, name: str, skill: str, gate: Answer, arm: str) -> int:
    """The gate begins with one trial of each case in each arm, which is all that "rerun once and compare" sees."""
    cases = [case["case_id"] for case in gate["cases"]]
    trials = (steps.take(f"{name}-{case}-{arm}", "trial", skill, f"{gate['run_id']}/{case}/{arm}/1") for case in cases)
    return sum(trial["status"] == "PASS" for trial in trials)
