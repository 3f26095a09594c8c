"""Rules on the workspace that the agent left. They read the stored tree, so a link cannot lead them outside."""

import posixpath
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import Field

from evalcore.checks.check import ANYWHERE, IN_EXPECT, Rule
from evalcore.checks.file_text import (
    MOST_DOCUMENTS,
    across_lines,
    as_pattern,
    could_be_calculated,
    document_of,
    not_calculated,
    only_inside_formulas,
    with_caveat,
)
from evalcore.checks.patterns import AnyPattern, EitherSelectivePattern, has_javascript
from evalcore.checks.rules.answer import Matcher, PatternMatcher
from evalcore.checks.verdict import CannotJudge, DamagedFile, Verdict, created_files, evidence_cut, judge_fault
from evalcore.documents.model import Document
from evalcore.documents.reading import format_of
from evalcore.parsing import globs
from evalcore.parsing.fields import ExistingFile, Glob, InnerPath, Text, compile_pattern
from evalcore.parsing.section import Section
from evalcore.records.tree import Node, Tree, folders_above, look_up
from evalcore.store.evidence import StoredEvidence
from evalcore.text import decode, read_text
from evalcore.wording import listing, quote

_FULL_LIST = "the full list of the workspace's files"


class _PathsRule(Rule[list[InnerPath]]):
    stages = ANYWHERE
    reads = "files"
    with_default = "merge"
    for_globs: str

    @property
    def paths(self) -> Sequence[str]:
        return self.params

    def warning(self) -> str | None:
        if starred := [path for path in self.params if "*" in path]:
            return f"{self.kind} takes no globs, so it looks for a file named {quote(starred[0])}. {self.for_globs}"
        return None


class FilesExistCheck(_PathsRule):
    kind = "files_exist"
    is_limit = False
    for_globs = "Use files_match."

    def describe(self) -> str:
        return f"{listing(self.params)} in the workspace"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        if missing := [path for path in self.params if _find(path, evidence) is None]:
            return Verdict(False, f"there is no {listing(missing)}; {_what_was_written(evidence)}")
        return Verdict(True, f"found {listing(self.params)}")


class FilesNotExistCheck(_PathsRule):
    kind = "files_not_exist"
    only_forbids = True
    needs_tools = False
    for_globs = "Use files_match among the failure rules."

    @property
    def is_limit(self) -> bool:
        return self.stage == "expect"

    def describe(self) -> str:
        return f"a workspace without {listing(self.params)}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        if present := [path for path in self.params if _find(path, evidence) is not None]:
            return Verdict(False, f"found {listing(present)}")
        return Verdict(True, f"there is no {listing(self.params)}")


class GoldenFileCheck(Rule[ExistingFile]):
    """Compares the answer with a file of the suite. Line ends do not count: a checkout on Windows changes them."""

    kind = "golden_file"
    stages = IN_EXPECT
    reads = "answer"
    is_limit = False
    with_default = "replace"
    wants_exact_answer = True

    def describe(self) -> str:
        return f"an answer equal to {self.params}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        texts = decode(evidence.blobs.get(self.record.content or "")), evidence.record.final_message
        wanted, given = (text.replace("\r\n", "\n").strip().split("\n") for text in texts)
        for number, lines in enumerate(zip_longest(wanted, given), 1):
            if lines[0] != lines[1]:
                expected, got = ("nothing" if line is None else quote(line) for line in lines)
                return Verdict(False, f"line {number} is {got} where the file has {expected}")
        return Verdict(True, "the answer equals the file")

    def required_texts(self, prompt: str, root: Path) -> list[list[str]]:
        try:
            return [[read_text(root / self.params).strip()]]
        except OSError:
            return []


class FileContains(Section, frozen=True):
    path: InnerPath
    content: Text


class FileContainsCheck(Rule[list[FileContains]]):
    kind = "file_contains"
    stages = IN_EXPECT
    reads = "files"
    is_limit = False
    with_default = "merge"

    @property
    def paths(self) -> Sequence[str]:
        return [entry.path for entry in self.params]

    def describe(self) -> str:
        return listing(f"{quote(entry.content)} in {entry.path}" for entry in self.params)

    def decide(self, evidence: StoredEvidence) -> Verdict:
        problems: list[str] = []
        unknown = []
        for entry in self.params:
            try:
                problems += filter(None, [_lack(entry.path, entry.content, evidence)])
            except CannotJudge as error:
                unknown.append(error)
        if unknown and not problems:
            raise unknown[0]
        return Verdict(not problems, "; ".join(problems) or f"found in {listing(self.paths)}")


class FilesMatchCheck(Rule[list[Glob]]):
    kind = "files_match"
    stages = ANYWHERE
    reads = "files"
    is_limit = False
    with_default = "merge"
    paths_are_globs = True

    @property
    def paths(self) -> Sequence[str]:
        return self.params

    def describe(self) -> str:
        return listing(f"a file that matches {pattern}" for pattern in self.params)

    def decide(self, evidence: StoredEvidence) -> Verdict:
        found = {pattern: select_files(pattern, evidence.files, evidence) for pattern in self.params}
        if missing := [pattern for pattern, files in found.items() if not files]:
            if not evidence.all_listed:
                raise evidence_cut(_FULL_LIST)
            return Verdict(False, f"no file matches {listing(missing)}; {_what_was_written(evidence)}")
        return Verdict(True, f"found {listing(dict.fromkeys(path for files in found.values() for path in files))}")


class FilesUnchangedCheck(Rule[list[Glob]]):
    """Only the files of the start count: running tests leaves caches beside them."""

    kind = "files_unchanged"
    stages = ANYWHERE
    reads = "files"
    is_limit = True
    with_default = "merge"
    holds_when_idle = True

    @property
    def paths_needed_at_start(self) -> Sequence[str]:
        return self.params

    def describe(self) -> str:
        return f"no change to {listing(self.params)}"

    def decide(self, evidence: StoredEvidence) -> Verdict:
        before = self._files_at_start(evidence)
        changes, unseen = [], []
        for path, old in before.items():
            new = _find(path, evidence)
            if new is None or new.kind != "file":
                changes.append(f"{path} was deleted")
            elif old.content is None or new.content is None:
                unseen.append(path)
            elif new.content != old.content:
                changes.append(f"{path} was changed")
        if unseen and not changes:
            raise evidence_cut(unseen[0])
        return Verdict(not changes, listing(changes) or f"no change to {listing(before)}")

    def _files_at_start(self, evidence: StoredEvidence) -> Tree:
        before: Tree = {}
        for pattern in self.params:
            files = select_files(pattern, evidence.start, evidence, whole_folders=True)
            if not files:
                raise judge_fault(not_at_start(pattern)) if evidence.all_listed else evidence_cut(_FULL_LIST)
            before |= files
        return before


class _OneGlob(Section, frozen=True):
    path: Glob


class FileMatches(PatternMatcher, _OneGlob, frozen=True):
    """Its `path` comes first, as in the names of the checks that are stored."""

    all: list[EitherSelectivePattern] = []
    any: list[EitherSelectivePattern] = []
    none: list[EitherSelectivePattern] = Field(default=[], alias="not")


class FileMatchesCheck(Rule[FileMatches]):
    """One of the files must satisfy `all` and `any`, and none may have a pattern of `not`."""

    kind = "file_matches"
    stages = ANYWHERE
    reads = "files"
    is_limit = False
    paths_are_globs = True

    @property
    def matcher(self) -> Matcher[AnyPattern]:
        return self.params.matcher

    @property
    def may_take_long(self) -> bool:
        return self.params.has_javascript

    @property
    def paths(self) -> Sequence[str]:
        return [self.params.path]

    @property
    def only_forbids(self) -> bool:
        return self.matcher.only_forbids

    @property
    def forbidden_texts(self) -> Sequence[str]:
        return self.matcher.forbidden_in(self.stage)

    def describe(self) -> str:
        return self.matcher.describe(self.params.path)

    def decide(self, evidence: StoredEvidence) -> Verdict:
        pattern, matcher = self.params.path, self.matcher
        files = files_with_text(pattern, evidence)
        unknown = [evidence_cut(path) for path, node in files.items() if node.content is None]
        if not evidence.all_listed and pattern not in files:
            unknown.append(evidence_cut(_FULL_LIST))
        fitting, lacking, damaged = [], [], []
        for path, node in files.items():
            if node.content is None:
                continue
            try:
                document = document_of(path, evidence.blobs.get(node.content))
                if not (clean := _search(matcher._replace(all=(), any=()), path, document)).holds:
                    return clean
                if (verdict := _search(matcher, path, document)).holds:
                    fitting.append(with_caveat(verdict.found, document))
                else:
                    lacking.append(with_caveat(f"{verdict.found}, and holds {quote(document.text)}", document))
            except DamagedFile as error:
                damaged.append(error)
            except CannotJudge as error:
                unknown.append(error)
        # A file that could not be searched matters unless another has settled the question.
        if (damaged or unknown) and (matcher.none or not fitting):
            certain = damaged and (matcher.none or self.stage == "failure" or not unknown)
            raise damaged[0] if certain else unknown[0]
        return Verdict(bool(fitting), listing(fitting or lacking, 3) or why_no_file(pattern, evidence))


class FilesCreatedCheck(Rule[list[Glob]]):
    kind = "files_created"
    stages = ANYWHERE
    reads = "files"
    is_limit = False
    with_default = "merge"

    def describe(self) -> str:
        return listing(f"a new file that matches {pattern}" for pattern in self.params)

    def decide(self, evidence: StoredEvidence) -> Verdict:
        created = created_files(evidence)
        found = {glob: [glob] if glob in created else paths_matching(glob, created) for glob in self.params}
        if missing := [glob for glob, paths in found.items() if not paths]:
            others = listing(paths_matching("**", created), 5) or "no file"
            return Verdict(False, f"no new file matches {listing(missing)}; the agent created {others}")
        paths = dict.fromkeys(path for paths in found.values() for path in paths)
        return Verdict(True, f"the agent created {listing(paths)}")


def files_with_text(pattern: str, evidence: StoredEvidence) -> Tree:
    """The files whose text a path or glob asks for. Raises CannotJudge if too many are documents."""
    files = select_files(pattern, evidence.files, evidence)
    # Running a script or its tests leaves these beside the sources.
    files = {path: node for path, node in files.items() if "/__pycache__/" not in f"/{path}" or path == pattern}
    if (documents := sum(format_of(path) is not None for path in files)) > MOST_DOCUMENTS:
        raise judge_fault(
            f"{pattern} matches {documents:,} documents, and one check reads at most {MOST_DOCUMENTS}. "
            "Narrow the glob, and then regrade."
        )
    return files


def not_at_start(path: str) -> str:
    return (
        f"files_unchanged names {path}, but the workspace starts with no such file. "
        "Correct the path, or use files_not_exist to forbid making it."
    )


def read_file(path: str, evidence: StoredEvidence) -> bytes | None:
    """None if there is no such file."""
    node = _find(path, evidence)
    if node is None or node.kind != "file":
        return None
    if node.content is None:
        raise evidence_cut(path)
    return evidence.blobs.get(node.content)


def why_no_file(path: str, evidence: StoredEvidence) -> str:
    if (link := evidence.files.get(path)) and link.kind == "link":
        return f"{path} is a link to {quote(link.content or '')}, where the workspace has no file"
    return f"there is no file {path}; {_what_was_written(evidence)}"


def paths_matching(pattern: str, paths: Iterable[str]) -> list[str]:
    """Git's own files match only a pattern that names their folder."""
    skip_git = ".git" not in pattern.split("/")
    return [path for path in paths if not (skip_git and ".git" in path.split("/")) and globs.matches(path, [pattern])]


def select_files(pattern: str, tree: Tree, evidence: StoredEvidence, *, whole_folders: bool = False) -> Tree:
    """The files that a path or glob names. A path that exists is no glob, as in `app/[id].tsx`."""
    mounted_at = evidence.record.workspace.path if evidence.record.workspace else ""
    pattern = posixpath.normpath(pattern)
    paths = [pattern] if look_up(tree, pattern, mounted_at) else paths_matching(pattern, tree)
    if whole_folders:
        named = set(paths)
        inside = paths_matching("**", tree)
        paths += [path for path in inside if not named.isdisjoint([".", *folders_above(path)])]
    nodes = {path: look_up(tree, path, mounted_at) for path in sorted(paths)}
    return {path: node for path, node in nodes.items() if node and node.kind == "file"}


def _search(matcher: Matcher[Any], path: str, document: Document) -> Verdict:
    """Raises CannotJudge if calculating a workbook's formulas could change the verdict."""
    if matcher.times or has_javascript(*matcher.all, *matcher.any, *matcher.none):
        return _search_as_it_is(matcher, path, document)
    text = document.text
    plain = text.replace("\r\n", "\n")

    @cache
    def occurs(pattern: str) -> bool:
        wanted = across_lines(pattern) if document.format == "PDF" else pattern
        # Only a pattern that asks about carriage returns sees them.
        return compile_pattern(wanted).search(text if r"\r" in pattern else plain) is not None

    def holds_with_results(patterns: Sequence[str]) -> bool:
        """If the results gave these patterns wherever they could, and the others nowhere."""

        def would_occur(each: str) -> bool:
            if each in patterns:
                return occurs(each) or could_be_calculated(each)
            return occurs(each) and not only_inside_formulas(each, document)

        return matcher.match(would_occur, path).holds

    verdict = matcher.match(occurs, path)
    against = matcher.none if verdict.holds else (*matcher.all, *matcher.any)
    if document.uncalculated and holds_with_results(against) != verdict.holds:
        raise not_calculated(f"the values of the formulas in {path}")
    return verdict


def _search_as_it_is(matcher: Matcher[AnyPattern], path: str, document: Document) -> Verdict:
    """Nothing tells whether a formula's result could change a count, or match a JavaScript pattern."""
    if document.uncalculated:
        raise not_calculated(f"the values of the formulas in {path}")

    def adapt(pattern: AnyPattern) -> AnyPattern:
        if document.format != "PDF":
            return pattern
        return across_lines(pattern) if isinstance(pattern, str) else pattern.replace(js=across_lines(pattern.js))

    # JavaScript takes a carriage return for the end of a line, and RE2 sees one only if it asks.
    patterns = (*matcher.all, *matcher.any, *matcher.none)
    keeps_returns = all(not isinstance(each, str) or r"\r" in each for each in patterns)
    return matcher.match_patterns(document.text if keeps_returns else document.text.replace("\r\n", "\n"), path, adapt)


def _lack(path: str, wanted: str, evidence: StoredEvidence) -> str | None:
    content = read_file(path, evidence)
    if content is None:
        return why_no_file(path, evidence)
    document = document_of(path, content)
    text = document.text
    if document.uncalculated and only_inside_formulas(as_pattern(wanted), document):
        raise not_calculated(f"the values of the formulas in {path}")
    if wanted in text or wanted in text.replace("\r\n", "\n"):
        return None
    if document.format == "PDF" and " ".join(wanted.split()) in text.replace("\n", " "):
        return None
    if document.uncalculated and could_be_calculated(as_pattern(wanted)):
        raise not_calculated(f"the values of the formulas in {path}")
    return with_caveat(f"{path} lacks {quote(wanted)}, and holds {quote(text)}", document)


def _find(path: str, evidence: StoredEvidence) -> Node | None:
    workspace = evidence.record.workspace
    node = look_up(evidence.files, path, workspace.path) if workspace else None
    if node is None and not evidence.all_listed:
        raise evidence_cut(_FULL_LIST)
    return node


def _what_was_written(evidence: StoredEvidence) -> str:
    written = [
        path
        for path, node in evidence.changes.items()
        if node.kind in ("file", "link") and not path.startswith(".git/")
    ]
    return f"the agent wrote {listing(written, 5) or 'no file'}"
