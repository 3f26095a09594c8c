"""A reviewer's suite that is given as one object, by an agent that cannot write files. It is read as files."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalcore.advice import Message
from evalcore.errors import SkilltrialError
from evalcore.parsing.fields import InnerPath
from evalcore.parsing.yaml_source import SourceError, parse_yaml
from evalcore.records.base import Record
from evalcore.store.atomic import write_atomically
from evalcore.suite.case_text import as_written, case_source
from evalcore.text import encode
from evalcore.wording import quote

_ENTRY = "review.yaml"
EXAMPLE = (
    '{"cases": [{"id": "invoice", "input": {"prompt": "..."}, "expect": {"must_contain": ["..."]}}, and two more], '
    '"benchmark": {"one_sentence": "the skill\'s core rule"}, "review": {"category": "Documents"}}'
)


class _Parts(Record, frozen=True):
    """What becomes files of their own. All other keys are the entry file's."""

    cases: list[dict[str, Any]]
    files: dict[InnerPath, str] = {}


@dataclass(frozen=True)
class Draft:
    folder: Path

    @property
    def entry(self) -> Path:
        return self.folder / _ENTRY

    def keep_in(self, review: Path) -> Path:
        """Returns the entry file of the copy, which overwrites neither an earlier draft nor the user's edits of it."""
        for number in count(1):
            kept = review / ("suite" if number == 1 else f"suite-{number}")
            if not kept.exists():
                shutil.copytree(self.folder, kept)
            if _contents(kept) == _contents(self.folder):
                break
        return kept / _ENTRY

    def without_folder(self, message: str) -> Message:
        """The scratch folder is gone by the time that anyone reads a message."""
        parts = Message(message).parts
        return Message(*(each.replace(str(self.folder), "draft") if isinstance(each, str) else each for each in parts))


def read_draft(source: bytes) -> Mapping[str, Any]:
    """From JSON or YAML."""
    with suppress(ValueError, RecursionError):
        if isinstance(draft := json.loads(source), dict):
            return draft
    try:
        return {str(key): as_written(value) for key, value in parse_yaml(source).items()}
    except SourceError as error:
        raise SkilltrialError(
            f"Line {error.line} of the draft cannot be read. {error} For example: {EXAMPLE}"
        ) from error


@contextmanager
def written(draft: Mapping[str, Any]) -> Iterator[Draft]:
    with tempfile.TemporaryDirectory(prefix="skilltrial-draft-") as scratch:
        files = Draft(Path(scratch).resolve() / "suite")
        _write(draft, files.folder)
        try:
            yield files
        except SkilltrialError as error:
            error.args = (files.without_folder(error.message),)
            raise


def _contents(folder: Path) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def _write(draft: Mapping[str, Any], folder: Path) -> None:
    try:
        parts = _Parts.model_validate(draft)
    except ValidationError as error:
        fault = error.errors()[0]
        fix = f"Write it like this: {EXAMPLE}" if fault["loc"][0] == "cases" else "Give each file's path and its text."
        raise SkilltrialError(f"In the draft, {fault['loc'][0]} is wrong ({fault['msg']}). {fix}") from error
    if not parts.cases:
        raise SkilltrialError(f"The draft has no cases. Write it like this: {EXAMPLE}")
    # An id may be anything until the reader has checked it, so it names no file.
    cases = {f"cases/task-{number}.yaml": case for number, case in enumerate(parts.cases, 1)}
    settings = {key: value for key, value in draft.items() if key not in _Parts.model_fields}
    entry = {"schema_version": "v1alpha1", "cases": {"files": list(cases)}, "review": {}, **settings}
    for path, content in {**cases, _ENTRY: entry}.items():
        write_atomically(folder / path, case_source(content, "\n"))
    for path, text in parts.files.items():
        file = folder / path
        if file.exists() or any(above.is_file() for above in file.parents):
            raise SkilltrialError(f"In the draft's files, {quote(path)} clashes with another file. Rename it.")
        write_atomically(file, encode(text))
        file.chmod(0o755 if text.startswith("#!") else 0o644)
