"""What the parts of the translation share: building values that know their line, and noting problems."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from evalcore.parsing.yaml_source import Items, Map, Scalar
from evalcore.records.finding import Finding, Severity


class At(NamedTuple):
    """A value, and the line that it came from."""

    line: int
    value: Any


def lined(value: Any, line: int) -> Any:
    """Plain data as the readers give it. None and empty lists are left out of mappings."""
    if isinstance(value, At):
        return lined(value.value, value.line)
    if isinstance(value, Map | Items | Scalar):
        return value
    if isinstance(value, dict):
        mapping = Map(line)
        for key, item in value.items():
            if (item.value if isinstance(item, At) else item) not in (None, [], {}) or isinstance(item, Map | Items):
                mapping[key], mapping.lines[key] = lined(item, line), item.line if isinstance(item, At) else line
        return mapping
    if isinstance(value, list):
        items = Items()
        for item in value:
            items.lines[len(items)] = item.line if isinstance(item, At) else line
            items.append(lined(item, line))
        return items
    scalar = Scalar(value if isinstance(value, str) else str(value).lower())
    scalar.plain = not isinstance(value, str)
    return scalar


def is_blank(value: Any) -> bool:
    return not value or (isinstance(value, Scalar) and (value.is_null or not value.strip()))


def text_of(mapping: Map, *keys: str) -> str | None:
    """The first of these keys that holds text."""
    return next((str(text) for key in keys if isinstance(text := mapping.get(key), str) and not is_blank(text)), None)


def entries_of(mapping: Map, key: str) -> list[At]:
    """A list's items. A single value counts as a list of one."""
    value = mapping.get(key)
    if isinstance(value, Items):
        return [At(value.lines[index], item) for index, item in enumerate(value)]
    return [] if is_blank(value) else [At(mapping.lines[key], value)]


def truth_of(value: Any) -> bool | None:
    return {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}.get(str(value).lower())


@dataclass
class Notes:
    """`refusals` stop a run of the case, but not its listing. `how_to_grade` is advice in case it has no checks."""

    file: Path
    findings: list[Finding] = field(default_factory=list)
    refusals: list[Finding] = field(default_factory=list)
    how_to_grade: str = 'Add "assertions".'

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def add(self, severity: Severity, line: int, message: str) -> None:
        self.findings.append(Finding(severity=severity, file=str(self.file), line=line, message=message))

    def refuse(self, line: int, message: str) -> None:
        self.refusals.append(Finding(severity="error", file=str(self.file), line=line, message=message))
