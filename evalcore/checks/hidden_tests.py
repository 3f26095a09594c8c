"""The `tests` judge, for Python. The tests lie outside the workspace, where no file of the agent's configures them."""

import json
from collections.abc import Callable
from importlib import resources
from typing import Protocol

from evalcore.checks.check import Check
from evalcore.checks.script import AddFile, Finished
from evalcore.checks.verdict import CannotJudge, Verdict
from evalcore.records.broken import Broken
from evalcore.records.command import Command
from evalcore.store.evidence import StoredEvidence
from evalcore.suite.hidden_tests import list_tests
from evalcore.wording import count, listing, shorten


class Run(Protocol):
    async def __call__(self, build: Callable[[AddFile], Command], seconds: int, *, keep: bool) -> Finished: ...


async def judge_by_python(check: Check, evidence: StoredEvidence, run: Run) -> Verdict:
    files = {
        path: evidence.blobs.get(node.content or "")
        for path, node in evidence.blobs.get_tree(check.content or "").items()
    }
    try:
        listed = list_tests(files)
    except ValueError as error:
        raise own_fault(str(error)) from error

    def command(add_file: AddFile) -> Command:
        for path, content in files.items():
            add_file(f"judge/hidden/{path}", content)
        runner = add_file("judge/run.py", resources.files("evalcore.checks").joinpath("python_runner.py").read_bytes())
        # Without -E, a PYTHONPATH that names the workspace would load its sitecustomize.py.
        return Command(("env", "python3", "-E", "-B", str(runner)), stdin=json.dumps(listed._asdict()))

    finished = await run(command, check.value["timeout_seconds"], keep=False)
    said: dict[str, list[str]] = {"ready": [], "pass": [], "fail": [], "note": [], "fault": []}
    for word, _, rest in (line.partition(" ") for line in finished.stdout.splitlines()):
        said.setdefault(word, []).append(rest)
    if said["fault"] or not said["ready"]:
        raise own_fault(next(iter(said["fault"]), shorten(finished.stderr.strip(), 500) or "python3 did not start"))
    reasons: dict[str, str] = {}
    for number, _, why in (line.partition(" ") for line in said["fail"]):
        reasons[number] = max(reasons.get(number, ""), why, key=len)
    tests = {str(number): name for number, name in enumerate(listed.tests)}
    passed = (tests.keys() & set(said["pass"])) - reasons.keys()
    failures = [f"{name} ({reasons[number] or 'failed'})" for number, name in tests.items() if number in reasons]
    unrun = len(passed) + len(failures) < len(tests)
    return share_passed(len(passed), failures, len(tests), finished, listing(said["note"], 2) if unrun else "")


def share_passed(passed: int, failures: list[str], total: int, finished: Finished, note: str) -> Verdict:
    parts = [f"{passed} of {count(total, 'hidden test')} passed"]
    if failures:
        parts.append(f"not passed: {listing(failures, 5)}")
    if (unrun := total - passed - len(failures)) > 0:
        why = "time ran out" if finished.exit_code is None else note or "the process ended early"
        parts.append(f"{unrun} did not run ({why})")
    return Verdict(passed == total, "; ".join(parts), passed / total)


def own_fault(why: str) -> CannotJudge:
    message = f"The hidden tests cannot run: {why.rstrip('.')}. Mend them or install what they need, then regrade."
    return CannotJudge(Broken(cause="judge", message=message))
