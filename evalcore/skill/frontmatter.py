"""Reads a skill's frontmatter, however damaged.

It is first split into entries as a person sees them, with no YAML parser. It is then parsed as agents parse it, with
one repair and a second try. An entry that still fails is left out, and its mistake is explained.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import NamedTuple

from evalcore.parsing.yaml_tree import InvalidCharacter, InvalidSyntax, Node, TreeBuilder, UnknownAnchor
from evalcore.skill.source import Cause, Rejected, TooLarge

QUOTE_IT = "Put the whole value in single quotes, and double any single quote inside it."
# Characters that libyaml refuses or takes for a line break.
ODD_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")

_KEY = re.compile(r"""["']?(?P<key>[\w<][\w<.-]*)["']? *:(?=\s|\Z)""")
_NOT_CONTENT = re.compile(r"#|\s+#(\s|$)|\.\.\.\s*$")
# Claude Code skips a skill at about the first two limits.
_MOST_CHARACTERS = 65_536
_MOST_ALIASED_NODES = 10_000
_DEEPEST = 100
# Each rejection costs a few more passes over the block, so a long block gets only one.
_MOST_REJECTIONS = 6
_LONG_BLOCK = 8000


class FrontmatterEntry(NamedTuple):
    """`key` is empty for the lines above the first key."""

    line: int
    key: str
    lines: list[str]

    @property
    def value(self) -> str:
        """All that follows the key, on one line, without the lines that are plainly comments."""
        first = self.lines[0].partition(":")[2] if self.key else self.lines[0]
        return one_line(" ".join([first, *(line for line in self.lines[1:] if not _NOT_CONTENT.match(line))]))


def split_entries(block: str) -> list[FrontmatterEntry]:
    entries: list[FrontmatterEntry] = []
    for number, line in enumerate(block.split("\n"), start=1):
        key = _KEY.match(line)
        if key or not entries:
            entries.append(FrontmatterEntry(number, key["key"] if key else "", []))
        entries[-1].lines.append(line)
    return entries


def join_entries(entries: list[FrontmatterEntry]) -> str:
    return "\n".join(line for entry in entries for line in entry.lines)


def last_entry(block: str, key: str) -> FrontmatterEntry | None:
    return next((entry for entry in reversed(split_entries(block)) if entry.key == key), None)


def one_line(text: str) -> str:
    return " ".join(text.split())


class _LimitedBuilder(TreeBuilder):
    def check_limits(self, node: Node, line: int, *, is_alias: bool) -> None:
        if self.aliased_values > _MOST_ALIASED_NODES:
            text = f"The YAML aliases expand to over {_MOST_ALIASED_NODES:,} values."
            raise TooLarge(Cause(line, text, "Remove the aliases."))
        if node.kind != "text" and not is_alias and self.depth + 1 >= _DEEPEST:
            raise TooLarge(Cause(line, f"The YAML nests over {_DEEPEST} levels deep.", "Flatten it."))


def parse_mapping(block: str) -> Node:
    """Raises `Rejected` unless the block is one YAML mapping or empty, and `TooLarge` if it is out of all measure."""
    documents = _parse_documents(block)
    if len(documents) > 1:
        raise _explain(block, documents[1].line, "a second document starts")
    if documents and documents[0].kind != "mapping":
        raise _explain(block, documents[0].line, "it has no keys")
    return documents[0] if documents else Node("mapping", 1)


def _parse_documents(block: str) -> list[Node]:
    if len(block) > _MOST_CHARACTERS:
        text = f"The frontmatter has over {_MOST_CHARACTERS:,} characters."
        raise TooLarge(Cause(1, text, "Move the long parts to the body or to other files."))
    try:
        return _LimitedBuilder().build(block)
    except InvalidSyntax as error:
        raise _explain(block, error.line, error.problem) from error
    except InvalidCharacter as error:
        raise _explain(block, 1, "it holds a control character") from error
    except UnknownAnchor as error:
        raise _explain(block, error.line, f"*{error.anchor} names no anchor") from error


def _explain(block: str, line: int, problem: str) -> Rejected:
    line = min(line, block.rstrip("\n").count("\n") + 1)
    entry = [entry for entry in split_entries(block) if entry.line <= line][-1]
    text = entry.lines[line - entry.line]
    if re.match(r" *\t", text):
        return Rejected(Cause(line, "The frontmatter is indented with a tab.", "Indent it with spaces."))
    if re.match(r"[\w-]+[:\uff1a][^ \t]", text):
        return Rejected(Cause(line, "This key is not followed by a colon and a plain space.", 'Write "key: value".'))
    if not text.startswith(" ") and (line > entry.line or not entry.key):
        fix = "Indent it if it continues the value above. If it starts the body, put a line of --- above it."
        return Rejected(Cause(line, 'This line of the frontmatter is not "key: value".', fix), final=True)
    subject = f"The value of {entry.key}" if entry.key else "The frontmatter"
    slip, fix = _slip(entry, text if line > entry.line else "", problem)
    return Rejected(Cause(line, f"{subject} is not valid YAML: {slip}.", fix))


def _slip(entry: FrontmatterEntry, continuation: str, problem: str) -> tuple[str, str]:
    first = entry.value[:1]
    if "Unicode character escape" in problem:
        return "a \\u escape names no whole character", "Write the character itself."
    if "escape" in problem or "hexdecimal" in problem:
        return "inside double quotes, a backslash starts an escape", "Double the backslash, or use single quotes."
    if first in ("'", '"'):
        return "its quotes do not enclose all of it", QUOTE_IT
    if "mapping values" in problem:
        fix = "If the line is a key, align it with the other keys. Otherwise put the whole value in quotes."
        return "it holds a colon outside quotes", fix if continuation else QUOTE_IT
    if continuation and first.isalnum() and " #" in entry.value:
        return 'a space and "#" start a comment, and the text goes on after it', QUOTE_IT
    if not continuation and first and not first.isalnum():
        return f"{first} has a meaning at the start of a value", QUOTE_IT
    return problem, "Check the indentation, and put text that holds punctuation in quotes."


Parser = Callable[[str], Node]


class Fields(NamedTuple):
    """`root` holds the entries that parse, `unread` is the text of the others, and `causes` says why."""

    root: Node
    causes: list[Cause]
    unread: str = ""


def read_fields(block: str, parse: Parser, repair: Callable[[str], str]) -> Fields:
    as_written, slips = _salvage(block, parse)
    if not slips:
        return Fields(as_written, [])
    repaired, remaining = _salvage(repair(block), parse)
    if not remaining:
        return Fields(repaired, [])
    # A repair can break an entry that was sound. The cause is then the slip that set the repair off.
    blamed = [cause for line, cause in slips.items() if cause and line in remaining]
    causes = blamed or [cause for cause in slips.values() if cause]
    unread = [entry for entry in split_entries(block) if entry.line in remaining]
    first_of_each = {cause.text: cause for cause in reversed(causes)}
    return Fields(repaired, list(first_of_each.values()), join_entries(unread))


def rejection(block: str, parse: Parser) -> Rejected | None:
    try:
        parse(block)
    except Rejected as rejected:
        return rejected
    return None


def single_quoted(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _salvage(block: str, parse: Parser) -> tuple[Node, dict[int, Cause | None]]:
    """What parses once the bad entries are blanked, and those by their first line. None: given up on."""
    entries = split_entries(block)
    dropped: dict[int, Cause | None] = {}
    while found := _first_rejected(entries, parse):
        index, rejected = found
        give_up = rejected.final or len(dropped) + 1 >= _MOST_REJECTIONS or len(block) > _LONG_BLOCK
        end = len(entries) if give_up else index + 1
        dropped |= dict.fromkeys(entry.line for entry in entries[index:end] if entry.line not in dropped)
        dropped[entries[index].line] = rejected.cause
        entries[index:end] = [FrontmatterEntry(entry.line, "", [""] * len(entry.lines)) for entry in entries[index:end]]
    return parse(join_entries(entries)), dropped


def _first_rejected(entries: list[FrontmatterEntry], parse: Parser) -> tuple[int, Rejected] | None:
    """Parsers notice an open quote or bracket only lines later, so the shortest failing prefix tells more."""

    def rejection_up_to(index: int) -> Rejected | None:
        return rejection(join_entries(entries[: index + 1]), parse)

    rejected = rejection(join_entries(entries), parse)
    if rejected is None:
        return None
    index = bisect_right(entries, rejected.cause.line, key=lambda entry: entry.line) - 1
    if rejection_up_to(index - 1) or not rejection_up_to(index):
        index = bisect_left(range(len(entries) - 1), True, key=lambda index: rejection_up_to(index) is not None)
    return index, rejection_up_to(index) or rejected


def is_on(root: Node, key: str) -> bool:
    return root.text_of(key).lower() in ("true", "yes", "on", "1")


def sound_entries(block: str) -> Node:
    """The entries of the frontmatter that are valid YAML as they stand."""
    try:
        return read_fields(ODD_CHARACTER.sub(" ", block), parse_mapping, repair=lambda block: block).root
    except TooLarge:
        return Node("mapping", 1)
