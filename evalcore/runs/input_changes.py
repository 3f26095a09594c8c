"""Compares the frozen inputs of two moments: whether more than litter differs, and which files do."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from evalcore.errors import SkilltrialError
from evalcore.records.run import CaseRecord
from evalcore.records.tree import Tree
from evalcore.records.trial import TrialSpec
from evalcore.redaction import Redactor
from evalcore.runs.inputs import Inputs
from evalcore.skill.leftovers import without_litter
from evalcore.store.blobs import Blobs, Digests
from evalcore.suite.model import Suite
from evalcore.wording import listing, printable


class Outline(Digests):
    """Stores nothing on disk, but can give back its trees and records, so that they can be compared."""

    def __init__(self) -> None:
        super().__init__()
        self._contents: dict[str, bytes] = {}

    def put(self, content: bytes) -> str:
        digest = super().put(content)
        self._contents[digest] = content
        return digest

    def get(self, digest: str) -> bytes:
        return self._contents[digest]


class Frozen:
    """Inputs as `blobs` holds them, read without litter.

    Fixtures are stored with their litter, and the first release stored skills with theirs. What cannot be read back
    keeps its digest, and so equals nothing else.
    """

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._trees: dict[str, Tree | None] = {}
        self._specs: dict[str, str] = {}

    def tree(self, digest: str | None) -> Tree | None:
        if digest is None:
            return {}
        if digest not in self._trees:
            self._trees[digest] = None
            with suppress(SkilltrialError):
                self._trees[digest] = without_litter(self._blobs.get_tree(digest))
        return self._trees[digest]

    def tree_digest(self, digest: str | None) -> str | None:
        tree = self.tree(digest)
        return digest if digest is None or tree is None else Digests().put_tree(tree)

    def skill_digest(self, digest: str | None) -> str | None:
        return digest and "+".join(self.tree_digest(part) or part for part in digest.split("+"))

    def spec(self, digest: str) -> TrialSpec:
        return TrialSpec.model_validate_json(self._blobs.get(digest))

    def spec_digest(self, digest: str) -> str:
        """The digest that the same trial has when it is planned today. Its fixture stays as the agent had it."""
        if digest not in self._specs:
            self._specs[digest] = digest
            with suppress(SkilltrialError, ValueError):
                spec = self.spec(digest)
                if (tidied := self._with_tidy_skills(spec)) != spec:
                    self._specs[digest] = Digests().put_record(tidied, Redactor())
        return self._specs[digest]

    def experiment(self, digest: str) -> TrialSpec:
        """A specification without any litter. It serves only to be compared."""
        spec = self._with_tidy_skills(self.spec(digest))
        task = spec.task.replace(fixture=self.tree_digest(spec.task.fixture), files=self.tree_digest(spec.task.files))
        return spec.replace(task=task)

    def case(self, case: CaseRecord) -> CaseRecord:
        """With the skills of its model judges as they are frozen today."""
        checks = []
        for check in case.checks:
            skills = check.judge.skills if check.judge else ()
            tidied = tuple(replace(each, tree=self.tree_digest(each.tree)) for each in skills)
            checks.append(replace(check, judge=check.judge and replace(check.judge, skills=tidied)))
        return case.replace(checks=tuple(checks))

    def _with_tidy_skills(self, spec: TrialSpec) -> TrialSpec:
        return spec.replace(skills=tuple(each.replace(tree=self.tree_digest(each.tree)) for each in spec.skills))


def changed_files(before: Tree | None, after: Tree | None) -> str:
    """Such as " (SKILL.md was edited; a.md was added)", to end a clause with. It is empty if no file can be named."""
    if before is None or after is None:
        return ""
    old, new = ({path: node for path, node in tree.items() if node.kind != "folder"} for tree in (before, after))
    groups = {
        "edited": [path for path in old.keys() & new.keys() if old[path] != new[path]],
        "added": list(new.keys() - old.keys()),
        "removed": list(old.keys() - new.keys()),
    }
    said = [
        f"{listing(sorted(paths))} {'was' if len(paths) == 1 else 'were'} {verb}"
        for verb, paths in groups.items()
        if paths
    ]
    return printable(f" ({'; '.join(said)})") if said else ""


def changed_skills(then: Frozen, before: TrialSpec, now: Frozen, after: TrialSpec) -> Iterator[tuple[str | None, str]]:
    """For each installed skill that differs, its name (None for a tested one) and its `changed_files`."""
    today = {skill.target: skill for skill in after.skills}
    for old in before.skills:
        new = today.get(old.target)
        if new and then.tree_digest(old.tree) != now.tree_digest(new.tree):
            yield None if old.tested else printable(old.name), changed_files(then.tree(old.tree), now.tree(new.tree))


def skill_change(suite: Suite, recorded_digest: str | None, blobs: Blobs) -> str | None:
    """None if the tested skill is the one on record, and otherwise its `changed_files`."""
    outline, then = Outline(), Frozen(blobs)
    trees = Inputs(suite, outline, Redactor()).tested_trees()
    digest = "+".join(trees) or None
    if digest == recorded_digest or digest == then.skill_digest(recorded_digest):
        return None
    pairs = zip(recorded_digest.split("+") if recorded_digest else (), trees, strict=False)
    return "".join(changed_files(then.tree(old), outline.get_tree(new)) for old, new in pairs)
