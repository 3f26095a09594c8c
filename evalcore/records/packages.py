"""The pip and npm packages that every arm of a run has."""

from evalcore.records.base import Record


class Packages(Record, frozen=True):
    """`pip` and `npm` are as the suite names them. The rest is known once they are installed.

    `versions` has their dependencies too, as in "openpyxl==3.1.5" and "docx@9.5.1". `runtimes` is what they were
    installed for, as in "Python 3.12".
    """

    pip: tuple[str, ...] = ()
    npm: tuple[str, ...] = ()
    versions: tuple[str, ...] | None = None
    runtimes: tuple[str, ...] = ()

    @property
    def as_named(self) -> "Packages":
        return Packages(pip=self.pip, npm=self.npm)
