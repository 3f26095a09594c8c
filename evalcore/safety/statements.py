"""What the reader of each language makes of code."""

from dataclasses import dataclass

# The text of the statement that gives a function's parameters their values.
PARAMETERS = "<parameters>"
# The text of the statement that stands for code which could not be parsed.
UNPARSED = "<unparsed>"


@dataclass(frozen=True)
class Statement:
    """`text` is what acts, and `quote` is what was written.

    `assigns` are the variables or files that get its value. `+name` adds to one, and `+name()` is a return value.
    """

    line: int
    quote: str
    text: str
    assigns: tuple[str, ...] = ()
    function: str = ""
    language: str = ""

    @property
    def shell(self) -> bool:
        return self.language == "shell"


@dataclass(frozen=True)
class Embedded:
    """Code within code, such as a command that a script starts. `quote` stands in for what was pieced together."""

    line: int
    language: str
    text: str
    quote: str = ""
    function: str = ""
