"""Finds the cases whose result would say little about the skill. Nothing is executed.

A case is weak if its prompt gives away the skill's name or the answer, if it repeats another case, or if an agent
that does nothing would earn credit in it.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path

from evalcore.checks.check import Check, Rule
from evalcore.checks.rules.files import not_at_start, paths_matching
from evalcore.checks.verdict import CannotJudge
from evalcore.parsing import globs
from evalcore.parsing.yaml_source import Map, line_of
from evalcore.records.evidence import Evidence, TurnRecord, WorkspaceRecord
from evalcore.records.finding import Finding
from evalcore.records.tree import FOLDER, Node, Tree, folders_above
from evalcore.store.blobs import Digests
from evalcore.store.evidence import StoredEvidence
from evalcore.suite.model import Case, Suite
from evalcore.wording import listing, quote, shorten

_PROMPT = ("input", "prompt")
_WORD = "A-Za-z0-9"


def weak_cases(suite: Suite, unread: Collection[Finding] = ()) -> list[Finding]:
    """`unread` names checks that could not be read. Nothing is said of what the cases in those files lack."""
    partly_read = {finding.file for finding in unread}
    firsts: dict[tuple[str, str], Case] = {}
    findings: list[Finding] = []
    # Held-out cases come last, so that no warning says which open case one of them equals.
    for case in sorted(suite.cases, key=lambda each: each.holdout):
        first = firsts.setdefault(task_of(case), case)
        whole = str(case.file) not in partly_read
        findings += Weaknesses(suite, case).find(None if first is case else first, whole=whole)
    return list(dict.fromkeys(findings))


def task_of(case: Case) -> tuple[str, str]:
    """Equal for cases that give the agent the same thing to do."""
    context = case.context
    files = (sorted(context.files.items()), sorted(context.inputs.items()))
    start = (context.repo_fixture and Path(context.repo_fixture), files, context.git)
    added = (context.setup_script, sorted(context.env.items()), context.system_prompt)
    return " ".join(case.prompt.casefold().split()), repr(
        (start, added, case.mcp_servers, case.command_mocks, case.dialogue)
    )


class Weaknesses:
    """Of one case. The warnings about a held-out case quote nothing of it."""

    def __init__(self, suite: Suite, case: Case) -> None:
        self._suite, self._case, self._document, self._entry = suite, case, case.document, suite.document
        self._idle = IdleAgent(
            suite.root, case, has_setup_steps=bool(suite.settings.environment.setup_steps or case.context.setup_script)
        )

    def find(self, duplicate_of: Case | None, *, whole: bool) -> list[Finding]:
        return [*self._in_prompt(duplicate_of, whole), *self._idle_passes(whole)]

    def _in_prompt(self, duplicate_of: Case | None, whole: bool) -> Iterator[Finding]:
        case = self._case
        # A skill that the agent is not offered can only be called by name.
        names = [each.skill.name for each in self._suite.skills if each.tested and not each.skill.conditional]
        # Naming the skill is a fair way to tempt an agent that should leave it alone.
        if case.should_trigger is not False and any(names_skill(case.prompt, name) for name in names):
            baseline = "" if case.trigger_only else ", and the baseline is asked for something that it lacks"
            yield self._warn(
                _PROMPT,
                f"The prompt names the skill, so it does not test whether an agent finds it{baseline}. "
                "Ask as a user would who does not know of the skill.",
            )
        given = answer_in_prompt(case.prompt, case.checks, self._suite.root)
        # Beside a check that takes real work, a text from the prompt only shows that the answer is on topic.
        earning = [check for check in case.checks if not check.guard and not check.wants_exact_answer]
        if given and whole and all(self._idle.passes(check, case.prompt) for check in earning):
            yield self._warn(
                _PROMPT,
                f"The prompt contains the expected answer{self._detail(listing((quote(t, 60) for t in given), 3))}, "
                "so an agent can pass by repeating it. Take it out, or check for something that only the skill gives.",
            )
        if duplicate_of and case.prompt:
            other = "another case" if case.holdout or duplicate_of.holdout else f'"{duplicate_of.id}"'
            harm = (
                "One wants the skill loaded and the other does not, so one of them must fail. Correct should_trigger."
                if {case.should_trigger, duplicate_of.should_trigger} == {True, False}
                else "It costs runs and makes the result look surer than it is. "
                "Merge their checks, or vary the request."
            )
            yield self._warn(_PROMPT, f"This is a duplicate of {other}: the same prompt and starting files. {harm}")

    def _idle_passes(self, whole: bool) -> Iterator[Finding]:
        case = self._case
        for path in (path for check in case.checks for path in self._idle.never_there(check)):
            yield self._warn((), not_at_start("a path" if case.holdout else path))
        results = [(check, self._idle.passes(check)) for check in case.checks]
        if whole and results and all(passed for _, passed in results):
            only_guards = all(check.guard or _is_scored_prohibition(check) for check in case.checks)
            # Such a case is about triggering, and its guards say what else must not happen.
            if only_guards and case.should_trigger is not None:
                return
            why = "its checks only forbid things" if only_guards else "its checks are met before it starts"
            yield self._warn(
                [key for key in ("expect", "judge", "judges") if key in self._document][:1],
                f"An agent that does nothing would pass this case: {why}{self._detail(_described(case.checks))}. "
                "Add a check for something that the agent must say or make.",
            )
            return
        failed = [check for check, passed in results if passed is False]
        earns = not any(check.guard or check.stage == "expect" for check in failed)
        for check, passed in results:
            # The author has said what it is to earn.
            if check.record.with_skill_only or not check.record.may_guard:
                continue
            # A prohibition among the success rules is sound while an idle agent cannot collect its share.
            if passed and not check.guard and (not _only_forbids(check) or (earns and whole)):
                yield self._free_credit(check)

    def _free_credit(self, check: Check) -> Finding:
        fix = (
            'Make it a guard, which earns nothing: put it under "expect", or its opposite under "failure".'
            if _only_forbids(check)
            else "Check for something that the agent must add or change."
        )
        own = _place(self._document, ("expect",), check, self._case.checks)
        inherited = not own and _place(self._entry, ("cases", "defaults", "expect"), check, self._case.checks)
        what = f" ({_described([check])})" if inherited else self._detail(_described([check]))
        message = f"An agent that does nothing would pass this check{what}, and earn part of the score. {fix}"
        if inherited:
            line = line_of(self._entry, inherited)
            return Finding(severity="warning", file=str(self._suite.file), line=line, message=message)
        return self._warn(own, message)

    def _detail(self, text: str) -> str:
        return "" if self._case.holdout else f" ({text})"

    def _warn(self, where: Sequence[str | int], message: str) -> Finding:
        line = line_of(self._document, where)
        return Finding(severity="warning", file=str(self._case.file), line=line, message=message)


def _described(checks: Sequence[Check]) -> str:
    return shorten("; ".join(check.expected for check in checks), 200)


def _only_forbids(check: Check) -> bool:
    return isinstance(check, Rule) and check.only_forbids


def _is_scored_prohibition(check: Check) -> bool:
    return not check.record.may_guard and (check.stage == "failure" or _only_forbids(check))


def _place(document: Map, expect: tuple[str, ...], check: Check, checks: Sequence[Check]) -> tuple[str | int, ...]:
    """Where the file has this check. Empty if it does not."""
    if check.stage == "expect":
        return (*expect, check.kind) if _at(document, (*expect, check.kind)) else ()
    listed = document.get("judges")
    judges: list[tuple[tuple[str | int, ...], object]] = [(("judge",), document.get("judge"))]
    judges += [(("judges", index), judge) for index, judge in enumerate(listed if isinstance(listed, list) else [])]
    places = [
        (*where, check.stage, index)
        for where, judge in judges
        if _at(judge, ("type",)) and isinstance(rules := _at(judge, (check.stage,)), list)
        for index, rule in enumerate(rules)
        if _at(rule, (check.kind,))
    ]
    alike = [each for each in checks if (each.stage, each.kind) == (check.stage, check.kind)]
    return next((place for place, each in zip(places, alike, strict=False) if each is check), ())


def _at(value: object, path: Sequence[str]) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def names_skill(prompt: str, name: str) -> bool:
    """A name that is an ordinary word, such as "pdf", counts only where it is used as a skill's name."""
    exact = re.escape(name)
    spaced = "[-_ ]".join(map(re.escape, re.split("[-_ ]", name)))
    start, end = rf"(?<![{_WORD}_./-])", rf"(?![{_WORD}_/-]|\.[{_WORD}])"
    mark = "[`'\"*]*"
    forms = [
        rf"(?<![^\s`(])[$/]{exact}{end}",
        rf"{start}{spaced}{mark} ?(skill(?![a-z])|技能|スキル)",
        rf"\bskill(:| called| named)? {mark}{exact}{end}",
        rf"\b(use|using|invoke|load) {mark}{exact}{mark}( to\b|[,:]|\.?$|\. )",
        rf"skills/{exact}/",
    ]
    if re.search("[-_]", name):
        forms.append(f"{start}{exact}{end}")
    return re.search("|".join(forms), prompt, re.IGNORECASE | re.MULTILINE) is not None


def answer_in_prompt(prompt: str, checks: Sequence[Check], root: Path) -> list[str]:
    """The texts that the answer must have, if the prompt has them all. It is normal for an answer to repeat some."""
    found = []
    for check in checks:
        for options in [] if check.guard else check.required_texts(prompt, root):
            given = [text for text in options if _occurs(text, prompt)]
            if not given:
                return []
            found.append(given[0])
    return list(dict.fromkeys(found))


def _occurs(wanted: str, prompt: str) -> bool:
    if not wanted or wanted not in prompt:
        return False
    # "4" is not given away by "42", nor "no" by "note".
    before, after = (re.match(f"[{_WORD}]", edge) for edge in (wanted[0], wanted[-1]))
    whole = f"{f'(?<![{_WORD}])' if before else ''}{re.escape(wanted)}{f'(?![{_WORD}])' if after else ''}"
    return re.search(whole, prompt) is not None


class IdleAgent:
    """What the rules make of an agent that only says a given text, and touches nothing."""

    def __init__(self, root: Path, case: Case, *, has_setup_steps: bool) -> None:
        self._root, self._case, self._has_setup_steps = root, case, has_setup_steps

    def passes(self, check: Check, answer: str = "") -> bool | None:
        """None where only running something could tell."""
        if not isinstance(check, Rule):
            return None
        if check.holds_when_idle:
            return check.stage != "failure"
        paths = [posixpath.normpath(path) for path in check.paths]
        if check.reads == "files" and (not paths or self._is_unknown(paths)):
            return None
        if check.paths_are_globs:
            paths += [path for pattern in paths for path in self._matching(pattern)]
        files = _Files()
        record = Evidence.model_construct(
            id="",
            recorded_at=datetime.min,
            final_message=answer,
            exit_code=0,
            turns=(TurnRecord(turn_number=check.turn or 1, content="", response=answer, status="completed"),),
            workspace=WorkspaceRecord.model_construct(sandbox="", path="/workspace", start="", changes=""),
        )
        evidence = StoredEvidence(record, files)
        evidence.changes, evidence.files = {}, self._start(paths, files)
        if check.file:
            check = check.replace(content=files.add(self._root / check.file))
        try:
            return check.check(evidence).passed
        except (OSError, CannotJudge):
            return None

    def never_there(self, check: Check) -> list[str]:
        """The paths that the check needs at the start, and that the workspace is known to start without."""
        paths = map(posixpath.normpath, check.paths_needed_at_start if isinstance(check, Rule) else ())
        return [
            path
            for path in paths
            if path != "." and not (self._is_unknown([path]) or self._start([path], _Files()) or self._matching(path))
        ]

    def _is_unknown(self, paths: list[str]) -> bool:
        context = self._case.context
        if context.git.apply_diff or (context.git.checkout and context.repo_fixture):
            return True
        # Set-up steps come before the fixture, so they can add to it and take nothing away.
        may_be_made = self._has_setup_steps or (context.git.init and any(path.startswith(".git") for path in paths))
        return may_be_made and not self._start(paths, _Files()).keys() >= set(paths)

    @cached_property
    def _inputs(self) -> dict[str, Path]:
        """Each file of `context.inputs`, by its path in the workspace."""
        return {
            posixpath.normpath(f"{place}/{file.relative_to(source).as_posix()}"): file
            for place, path in self._case.context.inputs.items()
            for source in [self._root / path]
            for file in (globs.find_files(source, "**") if source.is_dir() else [source])
        }

    def _matching(self, pattern: str) -> list[str]:
        context = self._case.context
        known = [*context.files, *self._inputs]
        if context.repo_fixture:
            fixture = self._root / context.repo_fixture
            found = [file for glob in (pattern, f"{pattern}/**") for file in globs.find_files(fixture, glob)]
            known += [file.relative_to(fixture).as_posix() for file in found]
        paths = [path for file in known for path in (*folders_above(file), file)]
        return paths_matching(pattern, dict.fromkeys(paths))

    def _start(self, paths: list[str], files: "_Files") -> Tree:
        """Only the paths that a check names, since a fixture may be a whole repository."""
        context = self._case.context
        tree: Tree = {}
        folders = {above for path in (*context.files, *self._inputs) for above in folders_above(path)}
        for path in paths:
            in_fixture = self._root / context.repo_fixture / path if context.repo_fixture else None
            if path in context.files:
                tree[path] = Node("file", content=files.add(context.files[path].encode()))
            elif path in self._inputs:
                tree[path] = Node("file", content=files.add(self._inputs[path]))
            elif in_fixture and os.path.isfile(in_fixture):
                tree[path] = Node("file", content=files.add(in_fixture))
            elif (in_fixture and os.path.isdir(in_fixture)) or path in folders:
                tree[path] = FOLDER
        return {above: FOLDER for path in tree for above in folders_above(path)} | tree


class _Files(Digests):
    """Stands for the store, and reads a file only when a rule asks for it."""

    def __init__(self) -> None:
        super().__init__()
        self._contents: list[bytes | Path] = []

    def add(self, content: bytes | Path) -> str:
        self._contents.append(content)
        return str(len(self._contents) - 1)

    def get(self, digest: str) -> bytes:
        content = self._contents[int(digest)]
        return content.read_bytes() if isinstance(content, Path) else content
