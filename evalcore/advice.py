"""What a message tells its reader to do, kept as data so that each front end can word it.

A person at a terminal has commands and flags, and an agent has tools and their arguments:

    message = Message("Nothing was spent. ", Advice("apply-patch", verb="Call"), " without ", Argument("dry_run"), ".")
    message                           # Nothing was spent. Run skilltrial apply-patch without --dry-run.
    message.in_terms(ToolTerms())     # Nothing was spent. Call apply_patch without dry_run.
"""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self, get_args

# The commands that are tools too. Any other is the same for every reader, so a message names it in plain text.
Action = Literal[
    "validate",
    "run",
    "library",
    "failures",
    "trial",
    "usage",
    "propose-case",
    "apply-patch",
    "undo-patch",
    "ablate",
    "history",
    "scan",
    "review",
    "wait",
    "cancel",
]
TOOL_NAMES: Mapping[Action, str] = {action: action.replace("-", "_") for action in get_args(Action)} | {
    "run": "run_case",
    "library": "check_library",
    "failures": "read_failures",
    "trial": "read_trial",
    "usage": "read_usage",
    "ablate": "ablate_skill",
    "scan": "scan_skill",
    "review": "review_skill",
}
_OF_ANY_SOURCE: tuple[Action, ...] = ("library", "scan", "review")
_WITHOUT_STORE: tuple[Action, ...] = ("validate", "usage", "propose-case")
_ON_A_CHOSEN_AGENT: tuple[Action, ...] = ("run", "apply-patch", "ablate")


class Argument(NamedTuple):
    """A flag, or a tool's argument. `name` is in the tool's spelling: max_runs stands for --max-runs."""

    name: str
    value: str | None = None

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"


class Advice(NamedTuple):
    """An action with its arguments. With a `verb`, it is an order: to call the tool, or to run the command."""

    action: Action
    arguments: Mapping[str, str] = {}
    verb: Literal["Call", "call"] | None = None


class Either(NamedTuple):
    """For a remedy that is not the same action in both front ends."""

    with_commands: str = ""
    with_tools: str = ""


class FromAgent(NamedTuple):
    """Text of the agent under test, within a sentence of ours. records/untrusted.py marks it for an agent to read."""

    text: str


Part = str | Argument | Advice | Either | FromAgent
_KINDS_OF_PART = {kind.__name__: kind for kind in (Argument, Advice, Either, FromAgent)}


class Terms:
    """The words of one front end."""

    verbs: Mapping[str, str]

    def action(self, action: Action) -> str:
        raise NotImplementedError

    def argument(self, argument: Argument) -> str:
        raise NotImplementedError

    def either(self, remedies: Either) -> str:
        raise NotImplementedError

    def call(self, action: Action, arguments: Sequence[Argument]) -> str:
        given = " and ".join(map(self.argument, arguments))
        return f"{self.action(action)} with {given}" if given else self.action(action)

    def word(self, part: Part) -> str:
        match part:
            case Argument():
                return self.argument(part)
            case FromAgent(text):
                return text
            case Either():
                return self.either(part)
            case Advice(action, arguments, verb):
                named = self.call(action, [Argument(*each) for each in arguments.items()])
                return f"{self.verbs[verb]} {named}" if verb else named
        return part


class CommandTerms(Terms):
    """Given the `skill` and the `output_dir` that its reader named, advice is a command that works where they are."""

    verbs = {"Call": "Run", "call": "run"}

    def __init__(self, skill: str | None = None, output_dir: str | None = None) -> None:
        self._skill, self._output_dir = skill, output_dir

    def call(self, action: Action, arguments: Sequence[Argument]) -> str:
        words = [self._skill] if self._skill and action not in _OF_ANY_SOURCE else []
        words += [word for each in arguments for word in (each.flag, each.value) if word is not None]
        if self._output_dir and action not in (*_OF_ANY_SOURCE, *_WITHOUT_STORE):
            words += ["--output-dir", self._output_dir]
        return f"`{self.action(action)} {shlex.join(words)}`" if words else self.action(action)

    def action(self, action: Action) -> str:
        return f"skilltrial {action}"

    def argument(self, argument: Argument) -> str:
        return argument.flag if argument.value is None else f"{argument.flag} {argument.value}"

    def either(self, remedies: Either) -> str:
        return remedies.with_commands


class ToolTerms(Terms):
    verbs = {"Call": "Call", "call": "call"}

    def action(self, action: Action) -> str:
        return TOOL_NAMES[action]

    def call(self, action: Action, arguments: Sequence[Argument]) -> str:
        # No tool takes it: only the suite and the user's own commands choose how far an agent is isolated.
        return super().call(action, [each for each in arguments if each.name != "runtime"])

    def argument(self, argument: Argument) -> str:
        return argument.name if argument.value is None else f'{argument.name} "{argument.value}"'

    def either(self, remedies: Either) -> str:
        return remedies.with_tools


class Message(str):
    """Text that remembers its advice and the agent's words. It is in the command line's terms unless given others.

    An f-string or `+` gives plain text, which can no longer be reworded or marked. Nest messages instead.
    """

    parts: tuple[Part, ...]
    _words: tuple[str, ...]

    def __new__(cls, *parts: Part, terms: Terms | None = None) -> Self:
        flat = tuple(each for part in parts for each in (part.parts if isinstance(part, Message) else [part]))
        words = tuple(map((terms or CommandTerms()).word, flat))
        message = super().__new__(cls, "".join(words))
        message.parts, message._words = flat, words
        return message

    def worded_parts(self) -> Iterable[tuple[Part, str]]:
        return zip(self.parts, self._words, strict=True)

    def as_worded(self) -> "Message":
        """The same text, with advice that keeps its wording when it is nested in another message."""
        return self.cut(0, len(self))

    def cut(self, start: int, end: int) -> "Message":
        """Like a slice, but the agent's words are still known. Advice keeps the wording that it has now."""
        kept: list[Part] = []
        for part, words in self.worded_parts():
            if piece := words[max(start, 0) : max(end, 0)]:
                kept.append(FromAgent(piece) if isinstance(part, FromAgent) else piece)
            start, end = start - len(words), end - len(words)
        return Message(*kept)

    def in_terms(self, terms: Terms) -> "Message":
        return Message(self, terms=terms)

    @classmethod
    def keeping(cls, text: str, **choices: str | None) -> Self:
        """Advice to start agents gains these arguments, such as the engine, or it would measure something else."""
        chosen = {name: value for name, value in choices.items() if value}
        return cls(
            *(
                part._replace(arguments={**part.arguments, **chosen})
                if isinstance(part, Advice) and part.action in _ON_A_CHOSEN_AGENT
                else part
                for part in cls(text).parts
            )
        )

    @classmethod
    def joined(cls, separator: str, messages: Iterable[str]) -> Self:
        return cls(*[part for message in messages for part in (separator, message)][1:])

    @classmethod
    def quoting(cls, text: str, from_agent: str) -> Self:
        """For a sentence that was stored as plain text, and is known to hold these words of the agent's."""
        if not from_agent:
            return cls(text)
        return cls.joined(cls(FromAgent(from_agent)), text.split(from_agent))

    def to_json(self) -> list[Any]:
        """For a message on its way to another process, which may belong to either front end."""
        return [part if isinstance(part, str) else [type(part).__name__, part._asdict()] for part in self.parts]

    @classmethod
    def from_json(cls, parts: list[Any]) -> Self:
        return cls(*(part if isinstance(part, str) else _KINDS_OF_PART[part[0]](**part[1]) for part in parts))
