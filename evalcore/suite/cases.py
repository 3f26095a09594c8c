"""Applies the entry file's defaults to a case."""

from collections.abc import Iterator, Sequence

from evalcore.checks.check import Check, expect_checks
from evalcore.parsing.section import Source
from evalcore.suite.case_file import CaseFile
from evalcore.suite.dialogue import dialogue_of, max_turns_of
from evalcore.suite.entry_file import EntryFile
from evalcore.suite.judging import judges_checks
from evalcore.suite.mcp_servers import servers_of
from evalcore.suite.model import Case
from evalcore.suite.turn_file import TurnEntry
from evalcore.wording import quote

DEFAULT_TIMEOUT_SECONDS = 300
_LONGEST_ID_BYTES = 200
_RUN_FILES = ("run", "result", "report", "benchmark", "cleaned")
_LITERAL_PATHS = {"files_exist": "Use files_match.", "files_not_exist": "Use files_match among the failure rules."}


def resolve_case(source: Source, case_id: str, written: CaseFile, settings: EntryFile) -> Case:
    defaults = settings.cases.defaults
    dialogue = dialogue_of(source, written, settings)
    checks = (*expect_checks(defaults.expect, written.expect), *judges_checks(source, written, settings))
    if not checks and written.should_trigger is None:
        checks = tuple(post_condition_checks(written.input.turns))
    timeout = max(written.constraints.timeout_seconds, 0) or defaults.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
    case = Case(
        id=case_id,
        file=source.path,
        title=written.title,
        tag=written.tag,
        prompt=written.input.prompt or (dialogue.opening if dialogue else ""),
        context=written.context,
        checks=checks,
        timeout_seconds=timeout if timeout > 0 else None,
        collect_artifacts=(*defaults.collect_artifacts, *written.collect_artifacts),
        holdout=written.holdout,
        should_trigger=written.should_trigger,
        max_turns=max_turns_of(written, settings),
        dialogue=dialogue,
        mcp_servers=servers_of(source, written, settings),
        document=source.document,
    )
    _report_case(source, written, case)
    return case


def id_problem(case_id: str) -> str | None:
    stem, _, suffix = case_id.lower().partition(".")
    if (
        any(part in case_id for part in ("/", "\\", ".."))
        or case_id.startswith(".")
        or not case_id.isprintable()
        or len(case_id.encode()) > _LONGEST_ID_BYTES
        or (stem in _RUN_FILES and suffix in ("json", "xml", "md", "html", "txt"))
    ):
        return f'The id {case_id!r} cannot name the folder of its results. Use a short one such as "add-up-bill".'
    return None


def _report_case(source: Source, written: CaseFile, case: Case) -> None:
    if (
        not case.checks
        and case.should_trigger is None
        and not source.partial
        and not any(found.severity == "error" for found in source.findings)
    ):
        keys = '"assertions"' if source.translated else '"expect" or "judge"'
        source.report("warning", (), f'Case "{case.id}" has no checks, so it is ungraded. Add {keys}.')
    if case.prompt.startswith("TODO:"):
        source.report("warning", ("input", "prompt"), "The prompt is still a placeholder. Write a real request.")
    turns = len(written.input.turns) or 1
    for check in case.checks:
        if isinstance(check.value, dict) and check.value.get("turn", 1) > turns and not written.user_simulator:
            message = f"{check.kind} looks at turn {check.value['turn']}, but the last turn is {turns}. Correct it."
            source.report("error", ("judge", check.stage), message)
        if check.kind in _LITERAL_PATHS and (starred := [path for path in check.value if "*" in path]):
            where = ("expect", check.kind) if check.stage == "expect" else ("judge", check.stage)
            message = f"{check.kind} takes no globs, so it looks for a file named {quote(starred[0])}."
            source.report("warning", where, f"{message} {_LITERAL_PATHS[check.kind]}")
    for place, path in written.context.inputs.items():
        if source.root and (source.root / path).resolve() == (source.root / "SKILL.md").resolve():
            message = "The skill's own SKILL.md is an input, so the baseline can read it too and the lift shrinks."
            source.report("warning", ("context", "inputs", place), f"{message} Give another file.")
    git = written.context.git
    if git.remotes and not git.init:
        source.report("warning", ("context", "git", "remotes"), "Remotes are added only with init: true. Add that.")


def post_condition_checks(turns: Sequence[TurnEntry]) -> Iterator[Check]:
    """For a case with no other check, which could otherwise fail and never pass."""
    for number, condition in enumerate((turn.post_condition for turn in turns), 1):
        if not condition or condition.on_fail != "fail":
            continue
        wanted = {"contains_all": condition.must_contain_all, "contains_any": condition.must_contain_any}
        if given := {key: texts for key, texts in wanted.items() if texts}:
            yield Check("success", "turn_response_contains", {"turn": number, **given})
        if banned := condition.must_not_contain:
            yield Check("success", "turn_response_not_contains", {"turn": number, "not_contains": banned})
