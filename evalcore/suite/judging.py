"""Which judges grade a case, as a flat list of checks."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from evalcore.checks.check import Check, Stage
from evalcore.parsing.section import Section, Source
from evalcore.records.model_judge import Attachment, JudgeEngine, JudgeSkill, Material, ModelJudge
from evalcore.suite.case_file import CaseFile
from evalcore.suite.engine_file import EngineSettings
from evalcore.suite.entry_file import EntryFile
from evalcore.suite.grading import Rule, checks_in
from evalcore.suite.judge_file import Judge, JudgeContext
from evalcore.suite.render_file import render_checks
from evalcore.wording import shorten

SCRIPT_TIMEOUT_SECONDS = 30
TESTS_TIMEOUT_SECONDS = 120
_MINIMAL = Material(final_message="truncate", transcript="omit", workspace_diff="omit", generated_files="omit")

S = TypeVar("S", bound=Section)


def judges_checks(source: Source, written: CaseFile, settings: EntryFile) -> list[Check]:
    judge, members = judge_of(written, settings), members_of(written, settings)
    _report_choice(source, written, settings)
    if judge:
        for problem in _lacks(judge):
            source.report("error", ("judge",), problem)
    _report_members(source, members, own=bool(written.judges))
    return judge_checks(judge) + [replace(check, member=each.id) for each in members for check in judge_checks(each)]


def members_of(written: CaseFile, settings: EntryFile) -> list[Judge]:
    return written.judges or ([] if written.judge and written.judge.type else settings.judges)


def judge_of(written: CaseFile, settings: EntryFile) -> Judge | None:
    """A case's judge replaces the suite's, and takes from it only the settings that it lacks, never a check."""
    inherited = settings.judge if settings.judge and settings.judge.type else None
    if members_of(written, settings):
        return None
    own = written.judge
    if not (own and own.type):
        return inherited
    if not inherited:
        return own
    asked = own if own.model or own.engine else inherited
    limits = _over(own.context.limits, inherited.context.limits)
    return own.replace(
        timeout_seconds=own.timeout_seconds or inherited.timeout_seconds,
        model=asked.model,
        engine=asked.engine,
        pass_threshold=inherited.pass_threshold if own.pass_threshold is None else own.pass_threshold,
        output=own.output or inherited.output,
        context=_over(own.context, inherited.context).replace(limits=limits),
    )


def judge_checks(judge: Judge | None) -> list[Check]:
    return _CHECKS_OF[judge.type](judge) if judge and judge.type else []


def _over(own: S, inherited: S) -> S:
    return inherited.replace(**{key: getattr(own, key) for key in own.model_fields_set})


def _rule_checks(judge: Judge) -> list[Check]:
    stages: dict[Stage, list[Rule]] = {"failure": judge.failure, "success": judge.success}
    return [
        Check(stage, kind, value, rule.weight or judge.weight or 1.0)
        for stage, rules in stages.items()
        for rule in rules
        for kind, value in checks_in(rule).items()
    ]


def _script_checks(judge: Judge) -> list[Check]:
    script = {"path": judge.script_path, "timeout_seconds": judge.timeout_seconds or SCRIPT_TIMEOUT_SECONDS}
    if judge.command:
        script |= {"path": shorten(" ".join(judge.command.split()), 200), "command": judge.command}
    return [Check("script", "script", script, judge.weight or 1.0)]


def _tests_checks(judge: Judge) -> list[Check]:
    tests = {"files": judge.test_files, "timeout_seconds": judge.timeout_seconds or TESTS_TIMEOUT_SECONDS}
    if judge.command:
        tests |= {"command": judge.command, "count": judge.count, "into": judge.into or "."}
    return [Check("tests", "tests", tests, judge.weight or 1.0)]


def _findings_checks(judge: Judge) -> list[Check]:
    planted = judge.model_dump(include={"findings", "decoys"})
    where = {"path": judge.answer_file} if judge.answer_file else {}
    return [Check("findings", "findings", planted | where, judge.weight or 1.0)]


def _criteria_checks(judge: Judge) -> list[Check]:
    asked = ModelJudge(
        model=judge.model,
        engine=_engine(judge.engine) if judge.engine else None,
        pass_threshold=ModelJudge.pass_threshold if judge.pass_threshold is None else judge.pass_threshold,
        timeout_seconds=judge.timeout_seconds,
        output=judge.output.mode if judge.output else "final_message",
        material=_material(judge.context),
        skills=tuple(JudgeSkill(s.path, s.target, tuple(s.include), tuple(s.exclude)) for s in judge.skills),
    )
    return [Check("model", "criterion", text, judge.weight or 1.0, judge=asked) for text in judge.criteria]


_CHECKS_OF: dict[str, Callable[[Judge], list[Check]]] = {
    "rule_based": _rule_checks,
    "script": _script_checks,
    "tests": _tests_checks,
    "findings": _findings_checks,
    "agent_judge": _criteria_checks,
    "render": lambda judge: render_checks(judge.render, judge.weight, judge.timeout_seconds),
}


def _engine(settings: EngineSettings) -> JudgeEngine:
    digest = hashlib.sha256(settings.model_dump_json(exclude_defaults=True).encode()).hexdigest()
    return JudgeEngine(settings.name, settings.model.name, digest, settings)


def _material(context: JudgeContext) -> Material:
    given: dict[str, Any] = context.model_dump(exclude_none=True, exclude={"profile", "limits", "attachments"})
    given |= {key: limit for key, limit in context.limits if limit}
    attachments = tuple(Attachment(each.path, each.label) for each in context.attachments)
    return replace(_MINIMAL if context.profile == "minimal" else Material(), **given, attachments=attachments)


def _lacks(judge: Judge) -> Iterator[str]:
    if judge.type == "script" and not (judge.script_path or judge.command):
        yield "A script judge needs script_path or command. Add one; a path starts at the skill's folder."
    if judge.type == "tests" and not judge.test_files:
        yield "A tests judge needs test_files. List the hidden tests, and the files that they need."
    if judge.type == "findings" and not judge.findings:
        yield "A findings judge needs findings. List the planted problems, each with a name and contains or matches."
    if judge.type == "render" and not judge.render:
        yield "A render judge needs files to look at. List them, as in render: [{path: index.html, text: [Welcome]}]."
    if judge.type == "agent_judge" and not judge.criteria:
        yield "An agent_judge needs criteria. List what a good answer does, one statement each."


def _report_choice(source: Source, written: CaseFile, settings: EntryFile) -> None:
    own = written.judge
    if own and own.type and written.judges:
        source.report("error", ("judge",), 'The case has both "judge" and "judges". Move this judge into the list.')
    elif settings.judges and settings.judge and settings.judge.type:
        source.report("error", (), 'The entry file has both "judge" and "judges". Move its judge into the list.')
    if own and not own.type and own.model_fields_set:
        source.report(
            "error" if members_of(written, settings) else "warning",
            ("judge",),
            "This judge has no type, so it is ignored. Add one, such as type: rule_based.",
        )
    placed: list[tuple[tuple[str | int, ...], Judge]] = [(("judge",), own)] if own else []
    for where, judge in placed + [(("judges", index), each) for index, each in enumerate(written.judges)]:
        if judge.type not in (None, "agent_judge"):
            for key in sorted(judge.model_fields_set & {"model", "pass_threshold", "context"}):
                source.report("warning", (*where, key), f'A {judge.type} judge does not use "{key}". Remove it.')


def _report_members(source: Source, members: list[Judge], *, own: bool) -> None:
    for index, member in enumerate(members):
        problems = list(_lacks(member))
        if not (member.type and member.id):
            problems.append('Each member needs an "id" and a "type". Add what is missing.')
        elif any(member.id == earlier.id for earlier in members[:index]):
            problems.append(f'The id "{member.id}" is used twice. Choose another.')
        elif not judge_checks(member) and not problems:
            problems.append("This member has no rule, so it would always pass. Add one, or remove the member.")
        for problem in problems:
            place = f"judges[{index}]" if own else f"judges[{index}] of the entry file"
            source.report("error", ("judges", index) if own else (), f"{place}: {problem}")
