"""Reads a suite's file in whichever notation it has."""

import codecs
from pathlib import Path

from evalcore.parsing.yaml_source import Items, Map, SourceError, parse_yaml, read_bytes


def read_document(path: Path) -> Map | Items:
    """Raises SourceError."""
    source = read_bytes(path)
    opens_like_json = source.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"[", b"{"))
    if path.suffix.lower() == ".json" or (opens_like_json and not is_yaml(path)):
        from evalcore.parsing.json_source import parse_json

        return parse_json(source)
    return parse_yaml(source)


def case_files_in(folder: Path) -> list[Path]:
    """Of a suite that has no entry file, but a folder with an eval.json for each case."""
    return sorted(file for file in folder.glob("[!.]*/eval.json") if file.is_file())


def refuse_other_tools(document: Map | Items) -> None:
    """Raises SourceError for a suite in a format that is known and not read."""
    if tool := other_tool_of(document):
        raise SourceError(
            1,
            f"This is a {tool} suite, a format that skilltrial cannot run or import. Run it with {tool}. To run "
            "it here too, put the prompts and checks into the skill's evals/evals.json, "
            'as in {"evals": [{"prompt": "...", "assertions": ["..."]}]}.',
        )


def other_tool_of(document: Map | Items) -> str | None:
    """The tool whose suite this is, if it is in a format that is not read here."""
    if not isinstance(document, Map) or document.keys() & {"cases", "input", "evals"}:
        return None
    if "skill" in document and document.keys() & {"tasks", "tasks_from"}:
        return "waza"
    return "promptfoo" if {"prompts", "providers"} <= document.keys() else None


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def is_native(path: Path, document: Map | Items) -> bool:
    """Whether this is an entry file or a case file, and not evals.json or a trigger set."""
    if not isinstance(document, Map) or isinstance(document.get("evals"), Items):
        return False
    return is_yaml(path) or any(isinstance(document.get(key), Map) for key in ("cases", "input"))
