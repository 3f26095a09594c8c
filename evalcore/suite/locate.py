"""Finds a skill's folder and its suite from whatever path the user gave."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evalcore.advice import Argument, Either
from evalcore.errors import SkilltrialError
from evalcore.parsing.yaml_source import SourceError
from evalcore.skill.plugin import is_plugin
from evalcore.suite.documents import case_files_in, is_native, other_tool_of, read_document
from evalcore.suite.plugin_eval.layout import eval_folder, holds_cases, owner_of
from evalcore.wording import listing

ENTRY_NAMES = ("eval.yaml", "eval.yml")
_LEVELS_UP = 10
_LEVELS_BESIDE = 5
_SKILL_HOMES = ("", "skills", "skills/*", ".*/skills", "plugins/*/skills")
# Only the top of a repository is searched this widely, since any other folder may be as large as a disk.
_DEEP_HOMES = ("*", "*/skills", "*/*/skills", "*/*/.*/skills")
# Where a repository keeps the suite of a skill, apart from the skill.
_SUITE_FOLDERS = ("evals/{}", "evals/skills/{}", "*/evals/{}", "*/{}/evals")
_SUITE_FILES = ("evals/{}.json", "evals/cases/{}.json")


@dataclass(frozen=True)
class Location:
    """`entry` is None for a skill without a suite, or with several `trigger_sets` to choose from.

    It is a folder where each case has an eval.json, or is one of `claude plugin eval`, and there is no entry file.
    """

    root: Path
    entry: Path | None
    trigger_sets: tuple[Path, ...] = ()

    @property
    def _has_neither_skill_nor_suite(self) -> bool:
        return self.entry is None and not (self.root / "SKILL.md").is_file() and not self.is_plugin

    @property
    def has_suite(self) -> bool:
        return bool(self.entry or self.trigger_sets)

    @property
    def is_plugin(self) -> bool:
        """Whether it is a plugin's root, and not also a skill."""
        return is_plugin(self.root) and not (self.root / "SKILL.md").is_file()

    def require_skill(self) -> None:
        if self._has_neither_skill_nor_suite:
            raise SkilltrialError(f"{self.root} has no SKILL.md. Give the skill's own folder.")

    def require_entry(self) -> Path:
        if self.trigger_sets:
            names = ", ".join(os.path.relpath(file, self.root) for file in self.trigger_sets)
            raise SkilltrialError(f"{self.root} has several trigger sets: {names}. Give the path of one.")
        if self.entry is None and self.is_plugin:
            skills = listing(sorted(os.path.relpath(folder, self.root) for folder in _skills_in(self.root, "*")))
            raise SkilltrialError(
                f"The plugin {self.root} has no suite of its own. ",
                f"To test one of its skills, give that folder, such as: {skills}. " if skills else "",
                "To test the whole plugin, ",
                Either(
                    with_commands=f'create a suite: skilltrial init "{self.root}"',
                    with_tools="call propose_case with write: true, which creates the suite.",
                ),
            )
        if self._has_neither_skill_nor_suite:
            below = listing(sorted(folder.name for folder in _skills_in(self.root, "*")))
            such_as = f", such as: {below}" if below else ""
            raise SkilltrialError(f"{self.root} has no SKILL.md and no suite. Give a skill's folder{such_as}.")
        if self.entry is None and (owner := owner_of(self.root)) and holds_cases(eval_folder(owner)):
            raise SkilltrialError(
                f"{self.root} has no suite of its own. To run the cases in {eval_folder(owner)}, give {owner}."
            )
        if self.entry is None:
            raise SkilltrialError(
                f"{self.root} has no evals/eval.yaml, evals/evals.json or trigger set. ",
                Either(
                    with_commands=f'Create a suite: skilltrial init "{self.root}"',
                    with_tools="Call propose_case with write: true, which creates the suite.",
                ),
            )
        return self.entry


def locate(path: str | Path | None) -> Location:
    """`path` is a skill's folder, its SKILL.md, its evals folder or a suite's file. None searches upwards."""
    if path is None:
        return _from_here()
    # Links are not resolved: results belong beside the folder that the user named.
    given = Path(os.path.abspath(os.path.expanduser(path)))
    if not os.path.exists(given):
        raise SkilltrialError(f"{given} does not exist. Give a skill's folder or the path of its suite.")
    if given.is_file():
        return locate(given.parent) if given.name.lower() == "skill.md" else _of_plugin_eval(given) or _of_file(given)
    if entry := _entry_in(given / "evals"):
        return _of_file(entry) if is_another_tools(entry) else Location(given, entry)
    if entry := _entry_in(given):
        return _of_file(entry) if is_another_tools(entry) else Location(root_above(entry), entry)
    if not (given / "SKILL.md").is_file() and not (given / "evals").is_dir() and _holds_results(given):
        raise SkilltrialError(
            f"{given} holds results. Give the skill's folder instead. ",
            Argument("run_id"),
            " names a run, and ",
            Argument("output_dir"),
            " a store.",
        )
    has_evals_json = any((folder / "evals.json").is_file() for folder in (given / "evals", given))
    if not has_evals_json and (location := _of_plugin_eval(given)):
        return location
    found = _json_in(given / "evals") or _json_in(given) or _case_folders_of(given) or _kept_elsewhere(given)
    if not found:
        return Location(given, None)
    root = given if (given / "SKILL.md").is_file() else _of_file(found[0]).root
    return Location(root, found[0]) if len(found) == 1 else Location(root, None, tuple(found))


def _of_plugin_eval(given: Path) -> Location | None:
    if (given / "SKILL.md").is_file() or is_plugin(given):
        return Location(given, folder) if holds_cases(folder := eval_folder(given)) else None
    owner = owner_of(given)
    return Location(owner, given) if owner and holds_cases(given) else None


def _from_here() -> Location:
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / "SKILL.md").is_file():
            return locate(folder)
    return locate(here)


def _holds_results(folder: Path) -> bool:
    return (folder / "run.json").is_file() or any(folder.glob("iteration-*/run.json"))


def _entry_in(folder: Path) -> Path | None:
    """Another tool's eval.yaml gives way to a suite that can be run."""
    entry = next((folder / name for name in ENTRY_NAMES if (folder / name).is_file()), None)
    return None if entry and is_another_tools(entry) and (_json_in(folder) or _json_in(folder / "evals")) else entry


def is_another_tools(entry: Path) -> bool:
    with suppress(OSError, SourceError):
        # Every command comes here, so the usual file is not parsed.
        return b"cases:" not in entry.read_bytes() and other_tool_of(read_document(entry)) is not None
    return False


def _case_folders_of(given: Path) -> list[Path]:
    """At the top of a repository, evals/NAME/eval.json is a skill's whole suite if there is such a skill."""
    is_a_suite = "evals" in given.parts[-3:] and not (given / "SKILL.md").is_file()
    folder = given if is_a_suite and not (given / "evals").is_dir() else given / "evals"
    files = case_files_in(folder)
    of_skills = not (folder.parent / "SKILL.md").is_file() and any(
        _skills_in(folder.parent, glob.escape(file.parent.name)) for file in files
    )
    return [folder] if files and not of_skills else []


def _kept_elsewhere(skill: Path) -> list[Path]:
    """The nearest suite outside the skill that leads back to it, up to the top of its repository."""
    if not (skill / "SKILL.md").is_file() or (skill / ".git").exists():
        return []
    name = glob.escape(skill.name)
    for above in skill.parents[:_LEVELS_BESIDE]:
        is_top = (above / ".git").exists()
        # Outside a repository, the folders beside the skill's may be other projects.
        in_repository = is_top or any((each / ".git").exists() for each in above.parents)
        patterns = [each for each in _SUITE_FOLDERS if in_repository or not each.startswith("*")]
        folders = [above / path for each in patterns for path in sorted(glob.glob(each.format(name), root_dir=above))]
        choices = [
            *map(_suites_in, folders),
            *([file] for each in _SUITE_FILES if (file := above / each.format(skill.name)).is_file()),
            _json_in(above / "evals") or _case_folders_of(above),
        ]
        for files in choices:
            if own := [file for file in files if _skill_of(file) == skill]:
                return own
        if is_top:
            break
    return []


def _suites_in(folder: Path) -> list[Path]:
    single = [folder / "eval.json"] if (folder / "eval.json").is_file() else []
    refused = [entry] if (entry := _entry_in(folder)) and is_another_tools(entry) else []
    return _json_in(folder) or single or ([folder] if case_files_in(folder) else refused)


def _json_in(folder: Path) -> list[Path]:
    return [folder / "evals.json"] if (folder / "evals.json").is_file() else json_suites_in(folder)


def json_suites_in(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob("[!.]*.json")) if file.name == "evals.json" or _holds_triggers(file)]


def _holds_triggers(file: Path) -> bool:
    from evalcore.suite.evals_json import is_mostly_triggers

    try:
        return file.is_file() and is_mostly_triggers(read_document(file))
    except SourceError:
        # Reading it as the suite tells the user what is wrong with it.
        return "trigger" in file.name or file.name.startswith("eval")


def _of_file(file: Path) -> Location:
    root = root_above(file)
    if (root / "SKILL.md").is_file():
        return Location(root, file)
    with suppress(SourceError):
        if is_native(file, document := read_document(file)) and not other_tool_of(document):
            return Location(file.parent if _starts_beside(file, document, root) else root, file)
    here = Path.cwd()
    at_hand = (folder for folder in (here, *here.parents) if (folder / "SKILL.md").is_file())
    unfound = root if file.parent.name == "evals" else file.parent
    return Location(_skill_of(file, also_in=[here]) or next(at_hand, unfound), file)


def _starts_beside(file: Path, document: object, root: Path) -> bool:
    """A reviewer's suite lies in no skill, so its paths may as well start at its own folder.

    So do those of a suite that forgot the key `review`, if they lead nowhere from `root`. Its author is then told of
    the key, and not that the cases are missing.
    """
    match document:
        case {"cases": {"files": [str(first), *_]}, **rest}:
            beside, above = (glob.glob(first, root_dir=folder, recursive=True) for folder in (file.parent, root))
            return bool(beside) and ("review" in rest or not above)
    return False


def _skill_of(suite: Path, also_in: Sequence[Path] = ()) -> Path | None:
    """The skill that a suite lies in, else the one that it or a folder above it names, else the only one there is."""
    if ((root := root_above(suite)) / "SKILL.md").is_file():
        return root
    above = suite.parents[:_LEVELS_BESIDE]
    by_place = [suite.stem, *(folder.name.removesuffix("-workspace") for folder in above[:2])]
    for names in (_names_in(suite), by_place):
        for folder in (*above, *also_in):
            for name in filter(None, names):
                if len(found := _skills_in(folder, glob.escape(name))) == 1:
                    return found[0]
    folder = suite if suite.is_dir() else suite.parent
    return found[0] if folder.name == "evals" and len(found := _skills_in(folder.parent, "*")) == 1 else None


def _names_in(suite: Path) -> list[str]:
    """The name that the suite gives its skill. Case files that disagree give none."""
    from evalcore.suite.evals_json import skill_name_of

    names = set()
    for file in case_files_in(suite) if suite.is_dir() else [suite]:
        with suppress(SourceError):
            names.add(skill_name_of(read_document(file)))
    return [name for name in names if name] if len(names - {None}) == 1 else []


def _skills_in(folder: Path, pattern: str) -> list[Path]:
    """Those of the first home that has any: the later ones often hold installed copies."""
    for home in (*_SKILL_HOMES, *(_DEEP_HOMES if (folder / ".git").exists() and pattern != "*" else ())):
        if found := glob.glob(os.path.join(home, pattern, "SKILL.md"), root_dir=folder):
            return [(folder / path).parent for path in found]
    return []


def root_above(entry: Path) -> Path:
    """Where the paths in an entry file start."""
    above = entry.parents[: _LEVELS_UP + 1]
    return next((folder for folder in above if (folder / "SKILL.md").is_file()), entry.parent.parent)
