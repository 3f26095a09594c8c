"""Checks on the workspace that the agent left. They read the stored tree, so a link cannot lead them outside."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evalcore.checks import text_rules
from evalcore.checks.verdict import CannotJudge, Verdict, evidence_cut
from evalcore.parsing import globs
from evalcore.parsing.fields import compile_pattern
from evalcore.records.broken import Broken
from evalcore.records.tree import Node, Tree, folders_above, look_up
from evalcore.store.evidence import StoredEvidence
from evalcore.text import decode
from evalcore.wording import listing, quote

_FULL_LIST = "the full list of the workspace's files"


def all_exist(paths: Sequence[str], evidence: StoredEvidence) -> Verdict:
    if missing := [path for path in paths if _find(path, evidence) is None]:
        return Verdict(False, f"there is no {listing(missing)}; {_what_was_written(evidence)}")
    return Verdict(True, f"found {listing(paths)}")


def none_exists(paths: Sequence[str], evidence: StoredEvidence) -> Verdict:
    if present := [path for path in paths if _find(path, evidence) is not None]:
        return Verdict(False, f"found {listing(present)}")
    return Verdict(True, f"there is no {listing(paths)}")


def all_contain(entries: Sequence[Mapping[str, str]], evidence: StoredEvidence) -> Verdict:
    problems = [problem for entry in entries if (problem := _lack(entry["path"], entry["content"], evidence))]
    return Verdict(not problems, "; ".join(problems) or f"found in {listing(entry['path'] for entry in entries)}")


def all_match(patterns: Sequence[str], evidence: StoredEvidence) -> Verdict:
    found = {pattern: _select(pattern, evidence.files, evidence) for pattern in patterns}
    if missing := [pattern for pattern, files in found.items() if not files]:
        if not evidence.all_listed:
            raise evidence_cut(_FULL_LIST)
        return Verdict(False, f"no file matches {listing(missing)}; {_what_was_written(evidence)}")
    return Verdict(True, f"found {listing(dict.fromkeys(path for files in found.values() for path in files))}")


def text_matches(rule: Mapping[str, Any], evidence: StoredEvidence) -> Verdict:
    """One of the files must satisfy `all` and `any`, and none may have a pattern of `not`."""
    files = _select(rule["path"], evidence.files, evidence)
    unseen = [path for path, node in files.items() if node.content is None]
    if not evidence.all_listed and rule["path"] not in files:
        unseen.append(_FULL_LIST)
    fitting, lacking = [], []
    for path, node in files.items():
        if node.content is None:
            continue
        text = decode(evidence.blobs.get(node.content))
        if not (clean := _search({"not": rule.get("not", [])}, path, text)).holds:
            return clean
        if (verdict := _search(rule, path, text)).holds:
            fitting.append(verdict.found)
        else:
            lacking.append(f"{verdict.found}, and holds {quote(text)}")
    if unseen and (rule.get("not") or not fitting):
        raise evidence_cut(unseen[0])
    return Verdict(bool(fitting), listing(fitting or lacking, 3) or why_no_file(rule["path"], evidence))


def unchanged(patterns: Sequence[str], evidence: StoredEvidence) -> Verdict:
    """Only the files of the start count: running tests leaves caches beside them."""
    before: Tree = {}
    for pattern in patterns:
        files = _select(pattern, evidence.start, evidence, whole_folders=True)
        if not files and not evidence.all_listed:
            raise evidence_cut(_FULL_LIST)
        if not files:
            raise CannotJudge(Broken(cause="judge", message=not_at_start(pattern)))
        before |= files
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


def not_at_start(path: str) -> str:
    return (
        f"files_unchanged names {path}, but the workspace starts with no such file. "
        "Correct the path, or use files_not_exist to forbid making it."
    )


def read(path: str, evidence: StoredEvidence) -> bytes | None:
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


def _select(pattern: str, tree: Tree, evidence: StoredEvidence, *, whole_folders: bool = False) -> Tree:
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


def _search(matcher: text_rules.Matcher, path: str, text: str) -> Verdict:
    plain = text.replace("\r\n", "\n")

    def occurs(pattern: str) -> bool:
        # Only a pattern that asks about carriage returns sees them.
        return compile_pattern(pattern).search(text if r"\r" in pattern else plain) is not None

    return text_rules.match(matcher, occurs, text_rules.show_pattern, path)


def _lack(path: str, wanted: str, evidence: StoredEvidence) -> str | None:
    content = read(path, evidence)
    if content is None:
        return why_no_file(path, evidence)
    text = decode(content)
    found = wanted in text or wanted in text.replace("\r\n", "\n")
    return None if found else f"{path} lacks {quote(wanted)}, and holds {quote(text)}"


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
