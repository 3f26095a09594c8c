"""What one agent makes of a skill, and the comparisons with what the author wrote that hold for any agent."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from evalcore.parsing.yaml_tree import Node
from evalcore.skill.frontmatter import ODD_CHARACTER, QUOTE_IT, Fields, last_entry, one_line, split_entries
from evalcore.skill.source import Cause, line_at
from evalcore.wording import quote


class Effect(NamedTuple):
    """What an agent does about a cause. The verb is in its base form, since the subject may be plural."""

    verb: str
    rest: str


class Fault(NamedTuple):
    """A `fatal` fault costs the skill or its description."""

    cause: Cause
    effect: Effect
    fatal: bool = False


@dataclass(frozen=True)
class Reading:
    """`description` is the text in the agent's catalogue, provided that the skill `loads` and is not `hidden`."""

    faults: list[Fault] = field(default_factory=list)
    description: str = ""
    hidden: bool = False

    @property
    def loads(self) -> bool:
        return not any(fault.fatal for fault in self.faults)

    def with_faults(self, faults: list[Fault]) -> "Reading":
        return Reading(faults + self.faults, self.description, self.hidden)


def read_until(end: re.Pattern[str], block: str, read_block: Callable[[str], Reading], failure: Effect) -> Reading:
    """The reading of an agent that takes the first match of `end` for the close of the frontmatter."""
    whole = read_block(block)
    early = end.search(block)
    if early is None:
        return whole
    cause = Cause(
        line_at(block, early.start()),
        "Three hyphens inside the frontmatter end it early.",
        "Remove them, or write a dash in their place.",
    )
    cut = read_block(block[: early.start()])
    if not cut.loads:
        return whole.with_faults([Fault(cause, failure, fatal=True)] if whole.loads else [])
    if cut.description == whole.description or not whole.loads:
        effect = Effect("ignore", "the rest of the frontmatter")
    else:
        effect = Effect("read", f"the description as {quote(cut.description)}")
    return cut.with_faults([Fault(cause, effect)])


def odd_character(block: str) -> Cause | None:
    odd = ODD_CHARACTER.search(block)
    if odd is None:
        return None
    text = f"The frontmatter holds the invisible character U+{ord(odd[0]):04X}."
    return Cause(line_at(block, odd.start()), text, "Remove it.")


def not_text(root: Node, key: str, kind: str) -> Cause:
    return Cause(root.line_of(key), f"YAML reads the {key} as a {kind}, not as text.", QUOTE_IT)


def missing_description(block: str, fields: Fields) -> Cause | None:
    """None if there is a description, or if a slip that is already known hides it."""
    root = fields.root
    nothing_parsed = fields.causes and not root.children
    if root.text_of("description") or "description" in fields.unread or nothing_parsed:
        return None
    value, entry = root.get("description"), last_entry(block, "description")
    if value and value.kind != "text":
        return not_text(root, "description", value.kind)
    if entry and entry.value.startswith("#"):
        return Cause(entry.line, "The description starts with #, which makes it a YAML comment.", QUOTE_IT)
    say = "Say what the skill does and when to use it"
    if entry:
        return Cause(entry.line, "The description is empty.", f"{say}.")
    for key, _ in root.pairs():
        if key.text.lower().startswith("desc") and key.text != "description":
            return Cause(key.line, f"There is no description, only {quote(key.text)}.", 'Name the key "description".')
    return Cause(1, "The frontmatter has no description.", f'{say}, in a line "description: ...".')


def misreadings(block: str, root: Node, key: str) -> list[Fault]:
    """Where YAML's syntax swallows a part of text that has no quotes."""
    value, line = root.get(key), root.line_of(key)
    entry = next((entry for entry in split_entries(block) if (entry.key, entry.line) == (key, line)), None)
    if value is None or entry is None or value.kind != "text":
        return []
    read, written = one_line(value.text), _without_markup(entry.value, block)
    if read == written or written.startswith(("'", '"', "|", ">", "*")):
        return []
    if written.startswith(("&", "!")):
        cause = Cause(entry.line, f"YAML takes the leading {quote(written.split()[0])} for markup.", QUOTE_IT)
    elif written.removeprefix(read).startswith(" #"):
        cause = Cause(value.end_line, f'A space and "#" start a YAML comment in the middle of the {key}.', QUOTE_IT)
    else:
        cause = Cause(value.end_line + 1, f"YAML takes this line for a new key, not for the {key}.", "Indent it.")
    return [Fault(cause, Effect("read", f"the {key} as {quote(read)}"))]


def too_long(root: Node) -> Cause:
    length = len(one_line(root.text_of("description")))
    return Cause(root.line_of("description"), f"The description has {length:,} characters.", "Shorten it to 1,024.")


def _without_markup(written: str, block: str) -> str:
    """An anchor that an alias uses, or a standard tag, is there on purpose."""
    first, _, rest = written.partition(" ")
    deliberate = first.startswith("!!") or (first.startswith("&") and len(first) > 1 and f"*{first[1:]}" in block)
    return rest if deliberate else written
