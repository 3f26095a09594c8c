"""Translates one case's folder into the document of a case file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from evalcore.parsing.fields import InnerPath, Text
from evalcore.parsing.markdown_source import read_markdown
from evalcore.parsing.section import Section, Source, parse
from evalcore.parsing.yaml_source import Items, Map, SourceError, line_of, read_yaml
from evalcore.suite.evals_json.values import At, Notes, lined
from evalcore.suite.plugin_eval.graders import Grader, Setting, judges_of
from evalcore.suite.plugin_eval.layout import CASE_FILE, GRADERS, MOCKS, PROMPT_FILE

_Keys = TypeVar("_Keys", bound=Section)
_PATH_UPWARDS = re.compile(r"(?<![\w.])((?:\.\./)*\.\.)(?:/([\w@+-][\w.@+-]*))?(?![\w.])")
_NOT_APPLIED = {
    "allowed_tools": "allowed_tools is not applied: the agent has its usual tools, the shell included, in every trial.",
    "max_turns": "max_turns is not applied: only timeout_seconds limits the agent's steps.",
}


class _About(Section, frozen=True):
    schema_version: Literal["1.0", "1.1"] | None = None
    name: Text | None = None
    description: str = ""
    expected_outcome: str = ""
    tags: list[str] = []
    plugins: list[Text] = []
    runs: Annotated[int, Field(ge=1, le=50)] = 3


class _Limits(Section, frozen=True):
    model: Text | None = None
    max_turns: Annotated[int, Field(ge=1, le=200)] = 10
    timeout_seconds: Annotated[int, Field(ge=1, le=3600)] = 300
    allowed_tools: list[str] = []
    append_system_prompt: str | None = None
    env: dict[str, str] = {}


class _Frontmatter(_About, _Limits, frozen=True):
    pass


class _Execution(_Limits, frozen=True):
    strict = False

    prompt: Text | None = None


class _Context(Section, frozen=True):
    scaffold_script: InnerPath | None = None
    history_file: Text | None = None
    add_dirs: list[InnerPath] = []


class _CaseYaml(_About, frozen=True):
    strict = False

    execution: _Execution = _Execution.model_construct()
    context: _Context = _Context.model_construct()
    graders: list[Any] = []


@dataclass(frozen=True)
class Place:
    """`owner` is the skill or plugin under test, and `root` is where the paths of the result start.

    `servers` are the plugin's own MCP servers, each with the name that its tools have.
    """

    owner: Path
    root: Path
    suite_folder: Path
    plugin: str | None
    servers: dict[str, str]

    def path(self, file: Path) -> str:
        return os.path.relpath(file, self.root)


class CaseFolder:
    """`files` are all that tell the answers. What is wrong with any of them is in `notes`."""

    def __init__(self, folder: Path, place: Place) -> None:
        self.folder, self._place = folder, place
        self.files = [file for name in (CASE_FILE, PROMPT_FILE) if os.path.isfile(file := folder / name)]
        self.notes = Notes(self.files[0])
        self._origins: dict[str, tuple[Path, int]] = {}
        self._graders: list[Grader] = []
        self._context, self._prompt = _Context.model_construct(), ""
        self.settings = _Frontmatter.model_construct()
        if os.path.isfile(folder / CASE_FILE):
            self._read_case_file(folder / CASE_FILE)
        if os.path.isfile(folder / PROMPT_FILE):
            self._read_prompt_file(folder / PROMPT_FILE)
        for file in sorted((folder / GRADERS).glob("[!.]*.md")):
            self._read_grader(file)

    @property
    def name(self) -> str:
        return self.settings.name or self.folder.name

    def document(self, case_id: str) -> Map:
        """Call it once, since it adds to the notes."""
        self._report_problems()
        settings, mocks = self.settings, self._mock_folders()
        unmocked = [name for name in self._place.servers if name not in mocks]
        whose: Literal["none", "plugin", "other"] = "plugin" if mocks.keys() <= self._place.servers.keys() else "other"
        setting = Setting(self._place.root, self.folder, self._place.plugin, whose if mocks else "none")
        case = {
            "id": self._at("name", case_id),
            "title": settings.description.strip().partition("\n")[0] or None,
            "description": "\n\n".join(filter(None, (settings.description, settings.expected_outcome))) or None,
            "tag": ", ".join(settings.tags) or None,
            "input": self._at("prompt", {"prompt": self._prompt or "(missing)"}),
            "context": lined(self._context_keys(), 1) or None,
            "constraints": {"timeout_seconds": settings.timeout_seconds}
            if "timeout_seconds" in self._origins
            else None,
            # As in `claude plugin eval`, a real server never starts. A mock without tools takes its place.
            "mcp": {"servers": [self._server(name, mocks.get(name, [])) for name in (*mocks, *unmocked)]}
            if mocks or unmocked
            else None,
            "judges": self._at("graders", judges_of(self._graders, setting)),
        }
        document: Map = lined(case, 1)
        return document

    def note(self, key: str, message: str, severity: Literal["warning", "error", "refusal"] = "warning") -> None:
        """At the file and line that gave the key its value."""
        file, line = self._origins.get(key, (self.notes.file, 1))
        if severity == "refusal":
            self._notes_of(file).refuse(line, message)
        else:
            self._notes_of(file).add(severity, line, message)

    def _read_case_file(self, file: Path) -> None:
        try:
            document = read_yaml(file)
        except SourceError as error:
            return self._notes_of(file).add("error", error.line, str(error))
        if not (written := self._parse(_CaseYaml, file, document)):
            return None
        self._take(written, file, document)
        self._take(written.execution, file, document, "execution")
        self._take(written.context, file, document, "context")
        self._context, self._prompt = written.context, written.execution.prompt or ""
        for index, grader in enumerate(written.graders):
            if isinstance(grader, Map):
                self._graders.append(Grader(grader, self._notes_of(file)))
            else:
                line = line_of(document, ("graders", index))
                self._notes_of(file).add("error", line, 'A grader must hold keys and values, as in "type: regex".')
        return None

    def _read_prompt_file(self, file: Path) -> None:
        try:
            keys, body = read_markdown(file)
        except SourceError as error:
            self._notes_of(file).add("error", error.line, str(error))
            return
        self._prompt = body or self._prompt
        if written := self._parse(_Frontmatter, file, keys):
            self._take(written, file, keys)

    def _read_grader(self, file: Path) -> None:
        self.files.append(file)
        try:
            keys, body = read_markdown(file)
        except SourceError as error:
            self._notes_of(file).add("error", error.line, str(error))
            return
        if keys:
            self._graders.append(Grader(keys, self._notes_of(file), file.stem, body))
        else:
            message = 'This file has no frontmatter, so it is no grader. To make it one, add "type" there.'
            self._notes_of(file).add("warning", 1, message)

    def _parse(self, model: type[_Keys], file: Path, document: Map) -> _Keys | None:
        return parse(model, Source(file, document, None, self.notes.findings))

    def _take(self, section: Section, file: Path, document: Map, *within: str) -> None:
        given = section.model_fields_set
        self._origins |= {key: (file, line_of(document, (*within, key))) for key in given}
        known = given & _Frontmatter.model_fields.keys()
        self.settings = self.settings.replace(**{key: getattr(section, key) for key in known})

    def _notes_of(self, file: Path) -> Notes:
        return Notes(file, self.notes.findings, self.notes.refusals)

    def _at(self, key: str, value: Any) -> At:
        file, line = self._origins.get(key, (self.notes.file, 1))
        return At(line if file == self.notes.file else 1, value)

    def _report_problems(self) -> None:
        if not self.notes.has_errors:
            if not self._prompt.strip():
                self.note("prompt", "The case has no prompt. Write it in prompt.md, or in execution.prompt.", "error")
            if not self._graders:
                self.note("graders", "The case has no grader. Add one, such as graders/answer.md.", "error")
        for name in [name for name in self.settings.env if not re.fullmatch(r"EVAL_[A-Z0-9_]*", name)]:
            self.note("env", f'env: "{name}" is not allowed. Use a name in capitals that starts with EVAL_.', "error")
        if self._context.history_file:
            message = (
                "context.history_file is not supported, since no agent can be given another's session. Move this "
                "case out of the suite's folder, or import the suite and write the earlier messages as input.turns."
            )
            self.note("history_file", message, "refusal")
        for path in self.settings.plugins:
            if (self.folder / path).resolve() != self._place.owner.resolve():
                message = (
                    f'plugins: "{path}" is not supported, since all cases test {self._place.owner.name}. Move this '
                    "case out of the suite's folder, or import the suite and list that plugin under skills."
                )
                self.note("plugins", message, "refusal")
        for key in [key for key in _NOT_APPLIED if key in self._origins]:
            self.note(key, _NOT_APPLIED[key])

    def _context_keys(self) -> dict[str, Any]:
        path, script = self._place.path, self._context.scaffold_script
        folders = {os.path.normpath(folder): path(self.folder / folder) for folder in self._context.add_dirs}
        return {
            "setup_script": script and self._at("scaffold_script", path(self.folder / script)),
            "setup_files": script and [path(file) for file in self._read_by(self.folder / script)],
            "inputs": self._at("add_dirs", folders),
            "env": self.settings.env,
            "system_prompt": self.settings.append_system_prompt,
        }

    def _read_by(self, script: Path) -> list[Path]:
        """What the script may read beyond its own folder. Cases often share a helper, as in ../shared/repo.sh."""
        text = script.read_text(errors="replace") if os.path.isfile(script) else ""
        named = (Path(os.path.normpath(script.parent / up / name)) for up, name in _PATH_UPWARDS.findall(text))
        owner = self._place.owner
        inside = (path for path in (self.folder, *named) if path.is_relative_to(owner) and path != owner)
        return [path for path in dict.fromkeys(inside) if path != script.parent and os.path.exists(path)]

    def _mock_folders(self) -> dict[str, list[Path]]:
        """By server, from the suite's folder down to the case's, which wins."""
        levels = [each for each in (self.folder, *self.folder.parents) if each.is_relative_to(self._place.suite_folder)]
        found: dict[str, list[Path]] = {}
        for level in reversed(levels):
            for folder in sorted(filter(os.path.isdir, (level / MOCKS).glob("[!.]*"))):
                named = next((own for own, full in self._place.servers.items() if full == folder.name), folder.name)
                found.setdefault(named, []).append(folder)
        return found

    def _server(self, name: str, folders: list[Path]) -> dict[str, Any]:
        paths = lined([self._place.path(folder) for folder in folders], 1) or Items()
        return {"name": self._place.servers.get(name, name), "mode": "mocked", "tool_folders": paths}
