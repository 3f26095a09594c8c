"""Writes YAML for a suite: a new case's file, and one more item in the entry file's `cases.files`."""

import json
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml

from evalcore.errors import SkilltrialError
from evalcore.parsing.yaml_source import SourceError, as_json, parse_yaml
from evalcore.text import encode

# Shaped like a case file, or the text of one.
CaseContent = Mapping[str, Any] | str | bytes

_BOM = "\ufeff"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # Only double quotes keep every character. Unquoted, "1e3" would be a number among a tool's arguments.
    style = None if text[:1].isalpha() else '"'
    if "\n" in text:
        style = "|"
    if not text.replace("\n", "").isprintable():
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def cases_in(content: CaseContent) -> list[CaseContent]:
    """Each case of a text that holds a list of them. Anything else is one case, however wrong."""
    if isinstance(content, Mapping):
        return [content]
    with suppress(ValueError, RecursionError):
        items = json.loads(content)
        is_list = isinstance(items, list) and items and all(isinstance(each, dict) for each in items)
        return items if is_list else [content]
    # Nodes keep a scalar as it was written, such as 1.10.
    with suppress(yaml.YAMLError, RecursionError):
        node = yaml.compose(content, Loader=yaml.SafeLoader)
        nodes = node.value if isinstance(node, yaml.SequenceNode) else []
        if nodes and all(isinstance(each, yaml.MappingNode) for each in nodes):
            return [yaml.serialize(each, Dumper=_Dumper, allow_unicode=True, width=sys.maxsize) for each in nodes]
    return [content]


def keys_of(content: CaseContent) -> Mapping[str, Any]:
    if isinstance(content, Mapping):
        return content
    try:
        return {key: as_written(value) for key, value in parse_yaml(case_source(content, "\n")).items()}
    except SourceError as error:
        raise SkilltrialError(f"Line {error.line} of the case cannot be read. {error}") from error


def as_written(value: Any) -> Any:
    """Plain data that is dumped with the spelling that it had, so 1.10 stays a text."""
    if isinstance(value, dict):
        return {str(key): as_written(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_written(item) for item in value]
    typed = as_json(value)
    return typed if typed is None or json.dumps(typed) == value else str(value)


def case_source(case: CaseContent, line_end: str) -> bytes:
    """The bytes of the case's file. YAML text stays as it is, with its comments."""
    case = dict(case) if isinstance(case, Mapping) else case
    if isinstance(case, str | bytes):
        source = encode(case) if isinstance(case, str) else case
        try:
            case = json.loads(source)
        except (ValueError, RecursionError):
            return source
    try:
        text = yaml.dump(case, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=sys.maxsize)
    except (yaml.YAMLError, RecursionError) as error:
        raise SkilltrialError("The case is not plain data. Give an object shaped like a case file.") from error
    return text.replace("\n", line_end).encode()


def line_end_of(source: bytes) -> str:
    return "\r\n" if b"\r\n" in source else "\n"


def with_listed(entry: bytes, path: str) -> bytes | None:
    """The entry file with `path` last in `cases.files`, and every other byte kept. None if that cannot be done."""
    with suppress(UnicodeDecodeError, LookupError, SourceError, yaml.YAMLError):
        text = entry.decode()
        mark = _BOM if text.startswith(_BOM) else ""
        edited = (mark + _insert(text.removeprefix(_BOM), path, line_end_of(entry))).encode()
        wanted = parse_yaml(entry)
        wanted["cases"] = {**wanted["cases"], "files": [*wanted["cases"]["files"], path]}
        # An alias can make the list a part of something else.
        if parse_yaml(edited) == wanted:
            return edited
    return None


def _insert(text: str, path: str, line_end: str) -> str:
    node: Any = next(yaml.compose_all(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    for key in ("cases", "files"):
        node = {name.value: value for name, value in node.value}[key]
    item = path if re.fullmatch(r"\w[\w./-]*", path) and not node.flow_style else json.dumps(path, ensure_ascii=False)
    if not node.value:
        return _splice(text, node.end_mark.index - 1, item)
    start, end = node.value[-1].start_mark.index, node.value[-1].end_mark.index
    lead = text[text.rfind("\n", 0, start) + 1 : start]
    rest = re.split(r"\r?\n", text[end:], maxsplit=1)[0]
    if not node.flow_style:
        dash = lead if lead.strip() == "-" else f"{' ' * node.start_mark.column}- "
        return _splice(text, end + len(rest), f"{line_end}{dash}{item}")
    if lead.strip() or node.end_mark.index <= end + len(rest):
        return _splice(text, end, f", {item}")
    # One item a line: a comment stays beside the item that it is about.
    if rest.lstrip().startswith(","):
        return _splice(text, end + len(rest), f"{line_end}{lead}{item},")
    return _splice(_splice(text, end + len(rest), f"{line_end}{lead}{item}"), end, ",")


def _splice(text: str, index: int, addition: str) -> str:
    return text[:index] + addition + text[index:]
