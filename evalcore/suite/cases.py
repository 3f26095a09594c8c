"""Applies the entry file's defaults to a case, and makes one flat list of its checks."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from evalcore.checks.check import Check
from evalcore.checks.rules.turns import TurnContains, TurnLacks, TurnResponseContainsCheck, TurnResponseNotContainsCheck
from evalcore.parsing.section import Source
from evalcore.records.trial import DEFAULT_MAX_TURNS, Dialogue, McpServer
from evalcore.suite.case_file import CaseFile
from evalcore.suite.entry_file import EntryFile
from evalcore.suite.model import Case
from evalcore.suite.optional_sections import CommandMockEntry, Judge, TurnEntry
from evalcore.suite.rules import expect_checks

if TYPE_CHECKING:
    from evalcore.suite.case_file import CaseFile
    from evalcore.suite.entry_file import EntryFile

DEFAULT_TIMEOUT_SECONDS = 300
_LONGEST_ID_BYTES = 200
_RUN_FILES = ("run", "result", "report", "benchmark", "cleaned")


def resolve_case(source: Source, case_id: str, written: CaseFile, settings: EntryFile) -> Case:
    defaults = settings.cases.defaults
    dialogue = _dialogue(source, written, settings)
    checks = (*expect_checks(defaults.expect, written.expect), *_judges_checks(source, written, settings))
    if not checks and written.should_trigger is None:
        checks = tuple(_post_condition_checks(written.input.turns))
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
        max_turns=_max_turns(written, settings),
        dialogue=dialogue,
        mcp_servers=_mcp_servers(source, written, settings),
        command_mocks=_command_mocks(source, written, settings),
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


def _dialogue(source: Source, written: CaseFile, settings: EntryFile) -> Dialogue | None:
    if not (written.input.turns or written.user_simulator):
        return None
    from evalcore.suite.dialogue import dialogue_of

    return dialogue_of(source, written, settings, _max_turns(written, settings))


def _mcp_servers(source: Source, written: CaseFile, settings: EntryFile) -> tuple[McpServer, ...]:
    if not (written.mcp or settings.mcp):
        return ()
    from evalcore.suite.mcp import servers_of

    return servers_of(source, written.mcp, settings.mcp)


def _command_mocks(source: Source, written: CaseFile, settings: EntryFile) -> tuple[CommandMockEntry, ...]:
    if not (written.command_mocks or settings.command_mocks):
        return ()
    from evalcore.suite.command_mocks import joined_mocks, report_mocks

    report_mocks(source, written.command_mocks)
    return joined_mocks(written.command_mocks, settings.command_mocks)


def _report_case(source: Source, written: CaseFile, case: Case) -> None:
    if (
        not case.checks
        and case.should_trigger is None
        and not source.partial
        and not any(found.severity == "error" for found in source.findings)
    ):
        source.report("warning", (), f'Case "{case.id}" has no checks, so it is ungraded. {source.how_to_grade}')
    if case.checks and all(check.record.with_skill_only for check in case.checks):
        message = 'Every check is "with_skill_only", which leaves nothing to score. Add a check, or remove that key.'
        source.report("error", ("judges" if written.judges else "judge",), message)
    if case.prompt.startswith("TODO:"):
        source.report("warning", ("input", "prompt"), "The prompt is still a placeholder. Write a real request.")
    turns = len(written.input.turns) or 1
    for check in case.checks:
        where = ("expect", check.kind) if check.stage == "expect" else ("judge", check.stage)
        if check.turn and check.turn > turns and not written.user_simulator:
            message = f"{check.kind} looks at turn {check.turn}, but the last turn is {turns}. Correct it."
            source.report("error", where, message)
        if warning := check.warning():
            source.report("warning", where, warning)
    for place, path in written.context.inputs.items():
        if source.root and (source.root / path).resolve() == (source.root / "SKILL.md").resolve():
            message = "The skill's own SKILL.md is an input, so the baseline can read it too and the lift shrinks."
            source.report("warning", ("context", "inputs", place), f"{message} Give another file.")
    git = written.context.git
    if git.remotes and not git.init:
        source.report("warning", ("context", "git", "remotes"), "Remotes are added only with init: true. Add that.")


def _post_condition_checks(turns: Sequence[TurnEntry]) -> Iterator[Check]:
    """For a case with no other check, which could otherwise fail and never pass."""
    for number, condition in enumerate((turn.post_condition for turn in turns), 1):
        if not condition or condition.on_fail != "fail":
            continue
        every, some = condition.must_contain_all, condition.must_contain_any
        if every or some:
            wanted = TurnContains.model_construct(turn=number, contains_all=every, contains_any=some)
            yield TurnResponseContainsCheck.of(wanted)
        if banned := condition.must_not_contain:
            yield TurnResponseNotContainsCheck.of(TurnLacks.model_construct(turn=number, not_contains=banned))


def _judges_checks(source: Source, written: CaseFile, settings: EntryFile) -> list[Check]:
    _report_choice(source, written, settings)
    if listed := _listed_judges(written, settings):
        _report_listed(source, listed, own=bool(written.judges))
        return [check.replace(member=judge.id) for judge in listed for check in judge.checks()]
    if not (judge := _single_judge(written, settings)):
        return []
    for problem in judge.missing_settings():
        source.report("error", ("judge",), problem)
    return judge.checks()


def _listed_judges(written: CaseFile, settings: EntryFile) -> list[Judge]:
    return written.judges or ([] if written.judge and written.judge.type else settings.judges)


def _single_judge(written: CaseFile, settings: EntryFile) -> Judge | None:
    """A case's judge replaces the suite's."""
    own, inherited = (judge if judge and judge.type else None for judge in (written.judge, settings.judge))
    return own.with_defaults(inherited) if own and inherited else own or inherited


def _report_choice(source: Source, written: CaseFile, settings: EntryFile) -> None:
    own = written.judge
    if own and own.type and written.judges:
        source.report("error", ("judge",), 'The case has both "judge" and "judges". Move this judge into the list.')
    elif settings.judges and settings.judge and settings.judge.type:
        source.report("error", (), 'The entry file has both "judge" and "judges". Move its judge into the list.')
    if own and not own.type and own.model_fields_set:
        source.report(
            "error" if _listed_judges(written, settings) else "warning",
            ("judge",),
            "This judge has no type, so it is ignored. Add one, such as type: rule_based.",
        )
    placed: list[tuple[tuple[str | int, ...], Judge]] = [(("judge",), own)] if own else []
    for where, judge in placed + [(("judges", index), each) for index, each in enumerate(written.judges)]:
        if judge.type not in (None, "agent_judge"):
            for key in sorted(judge.model_fields_set & {"model", "pass_threshold", "context"}):
                source.report("warning", (*where, key), f'A {judge.type} judge does not use "{key}". Remove it.')


def _report_listed(source: Source, judges: list[Judge], *, own: bool) -> None:
    for index, judge in enumerate(judges):
        problems = list(judge.missing_settings())
        if not (judge.type and judge.id):
            problems.append('Each member needs an "id" and a "type". Add what is missing.')
        elif any(judge.id == earlier.id for earlier in judges[:index]):
            problems.append(f'The id "{judge.id}" is used twice. Choose another.')
        elif not judge.checks() and not problems:
            problems.append("This member has no rule, so it would always pass. Add one, or remove the member.")
        for problem in problems:
            place = f"judges[{index}]" if own else f"judges[{index}] of the entry file"
            source.report("error", ("judges", index) if own else (), f"{place}: {problem}")


def _max_turns(written: CaseFile, settings: EntryFile) -> int:
    return max(written.constraints.max_turns, 0) or max(settings.cases.defaults.max_turns, 0) or DEFAULT_MAX_TURNS
