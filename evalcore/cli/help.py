"""`--help`: commands and options by what they are for, in the order that a newcomer needs them."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

_SECTIONS = {
    "Test your skill": ("doctor", "init", "validate", "run", "regrade", "library", "list-cases", "import"),
    "Read the results": ("report", "failures", "trial", "compare", "history"),
    "Improve the skill": ("usage", "propose-case", "apply-patch", "undo-patch", "ablate"),
    "Review someone else's skill": ("scan", "review", "publish", "site"),
    "Jobs and old runs": ("wait", "cancel", "clean"),
}
_WHOLE_SENTENCE = 200


class Overview(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, names in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(width), self.commands[name].get_short_help_str(_WHOLE_SENTENCE)) for name in names]
                )


class WithSections(click.Command):
    """`sections` has the options' flags by heading. Any other option is listed last."""

    def __init__(self, *args: Any, sections: Mapping[str, Sequence[str]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.sections = sections

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        rows = {each.opts[0]: row for each in options if (row := each.get_help_record(ctx))}
        for heading, flags in self.sections.items():
            with formatter.section(heading):
                formatter.write_dl([rows.pop(flag) for flag in flags])
        with formatter.section("Other options"):
            formatter.write_dl(list(rows.values()))
