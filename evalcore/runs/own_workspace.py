"""The conditions of `--workspace`."""

from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.runs.limits import Policy
from evalcore.runs.plan import Design, Plan
from evalcore.store.runs import Store
from evalcore.suite.model import Suite
from evalcore.trial.lent_folder import check_room_for_skills


def check_conditions(design: Design, policy: Policy, store: Store) -> None:
    folder, results = Path(design.workspace or ""), store.root.resolve()
    unmet = {
        f"an existing folder, which {folder} is not": not folder.is_dir(),
        "the environment none. Add --runtime none": design.environment != "none",
        "one trial at a time. Add --parallelism 1": policy.parallelism > 1,
        "a run without control arms, which would see each other's files. Add --no-baseline": len(design.arms) > 1,
        f"the results elsewhere than {results}. Give another --output-dir": (
            results.is_relative_to(folder) or folder.is_relative_to(results)
        ),
    }
    if needs := [f"--workspace needs {need}." for need, is_unmet in unmet.items() if is_unmet]:
        raise SkilltrialError(" ".join(needs))


def check_plan(suite: Suite, design: Design, plan: Plan) -> list[str]:
    """Refuses a skill whose place is taken, and returns what the user should know."""
    for spec in plan.specs.values():
        check_room_for_skills(spec)
    folder = Path(design.workspace or "")
    warnings = [f"Trials work in {folder}, where each finds what the earlier ones left."]
    if any(spec.task.fixture or spec.task.files for spec in plan.specs.values()):
        warnings.append("The cases' own files are written there, over files of the same name.")
    if suite.file.resolve().is_relative_to(folder):
        warnings.append("The suite lies in that folder, so the agent can read its checks.")
    return [" ".join(warnings)]
