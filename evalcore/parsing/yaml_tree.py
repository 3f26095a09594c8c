"""YAML as a tree with line numbers, for suites and for frontmatter. Repeated keys are kept, and aliases are shared."""

from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

NULLS = ("", "~", "null", "Null", "NULL")
# Codex uses libyaml too. PyYAML's own parser is slower, and refuses some tabs that libyaml accepts.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass(eq=False, slots=True)
class Node:
    """A mapping's `children` are its keys and values in turn. `end_line` is 0 until the node's end has been read.

    `enclosed` marks quotes or brackets, and `plain` marks text with neither quotes nor a block indicator.
    `child_lines` says where each child stands, which for an alias is not the child's own line.
    """

    kind: Literal["text", "list", "mapping"]
    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0
    text: str = ""
    tag: str | None = None
    plain: bool = False
    enclosed: bool = False
    children: list["Node"] = field(default_factory=list)
    child_lines: list[int] = field(default_factory=list)

    @property
    def is_null(self) -> bool:
        return self.plain and self.text in NULLS

    def pairs(self) -> list[tuple["Node", "Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=False)) if self.kind == "mapping" else []

    def get(self, key: str) -> "Node | None":
        """The key's last value, unless that is null."""
        value = next((value for name, value in reversed(self.pairs()) if name.text == key), None)
        return None if value is None or value.is_null else value

    def text_of(self, key: str) -> str:
        value = self.get(key)
        return value.text.strip() if value else ""

    def line_of(self, key: str) -> int:
        return next((name.line for name, _ in reversed(self.pairs()) if name.text == key), 1)


class InvalidSyntax(Exception):
    """`problem` is in the parser's words."""

    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


class InvalidCharacter(Exception):
    def __init__(self, position: int, reason: str) -> None:
        self.position, self.reason = position, reason


class UnknownAnchor(Exception):
    def __init__(self, line: int, anchor: str) -> None:
        self.line, self.anchor = line, anchor


class TreeBuilder:
    """Works on the parser's events, so that a subclass can enforce its limits before anything is expanded."""

    def __init__(self) -> None:
        # Its children are the documents. After an error, it holds what was read up to there.
        self.root = Node("list", 1)
        # The number of values so far if every alias were expanded, and how many of them come from aliases.
        self.values = 0
        self.aliased_values = 0
        # The collections that have not ended, each with its anchor and the number of values before it.
        self._open: list[tuple[Node, str | None, int]] = []
        self._anchors: dict[str, tuple[Node, int]] = {}

    @property
    def depth(self) -> int:
        return len(self._open)

    def check_limits(self, node: Node, line: int, *, is_alias: bool) -> None:
        """Called for each value once it is counted, and before it is added. Raise to stop the reading."""
        raise NotImplementedError

    def build(self, source: str | bytes) -> list[Node]:
        """Returns the documents. Raises `InvalidSyntax`, `InvalidCharacter` or `UnknownAnchor`."""
        try:
            for event in yaml.parse(source, _LOADER):
                if isinstance(event, yaml.AliasEvent):
                    self._alias(event)
                elif isinstance(event, yaml.NodeEvent):
                    self._start(event)
                if isinstance(event, (yaml.ScalarEvent, yaml.CollectionEndEvent)):
                    self._end(event)
        except yaml.MarkedYAMLError as error:
            # An unclosed quote or bracket is noticed far below the line that needs mending.
            unclosed = any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
            mark = (unclosed and error.context_mark) or error.problem_mark
            raise InvalidSyntax(mark.line + 1 if mark else 1, error.problem or "") from error
        except yaml.reader.ReaderError as error:
            raise InvalidCharacter(error.position, error.reason) from error
        return self.root.children

    def _start(self, event: Any) -> None:
        line, column = event.start_mark.line + 1, event.start_mark.column
        if isinstance(event, yaml.ScalarEvent):
            quoted = event.style in ("'", '"')
            node = Node("text", line, column, text=event.value, tag=event.tag, plain=not event.style, enclosed=quoted)
        else:
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            node = Node("mapping" if is_mapping else "list", line, column, enclosed=bool(event.flow_style))
        self.values += 1
        self._add(node, line, is_alias=False)
        self._open.append((node, event.anchor, self.values - 1))

    def _end(self, event: Any) -> None:
        node, anchor, values_before = self._open.pop()
        mark = event.end_mark if node.kind == "text" else event.start_mark
        node.end_line, node.end_column = mark.line + 1, mark.column
        # An anchor counts only once its value has ended, so the tree has no cycles.
        if anchor:
            self._anchors[anchor] = (node, self.values - values_before)

    def _alias(self, event: Any) -> None:
        line = event.start_mark.line + 1
        if event.anchor not in self._anchors:
            raise UnknownAnchor(line, event.anchor)
        node, size = self._anchors[event.anchor]
        self.values += size
        self.aliased_values += size
        self._add(node, line, is_alias=True)

    def _add(self, node: Node, line: int, *, is_alias: bool) -> None:
        self.check_limits(node, line, is_alias=is_alias)
        parent = self._open[-1][0] if self._open else self.root
        parent.children.append(node)
        parent.child_lines.append(line)
