"""`environment.packages`, as written. Only packages from an index can be named, since only their versions are known."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from evalcore.parsing.section import Section
from evalcore.records.packages import Packages
from evalcore.wording import quote

_NPM = re.compile(r"(?P<name>(@\w[\w.-]*/)?\w[\w.-]*)(?<!\.tgz)(@(?P<range>(?!.*\.tgz)[\w^~<>=*][\w.^~<>=*|+ -]*))?")
_OTHERWISE = "For a URL, a path or an option, use a set-up step."


def pip_name(requirement: str) -> str:
    """The name in its canonical spelling. Raises ValueError unless it is a package from an index."""
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    try:
        parsed = Requirement(requirement)
    except InvalidRequirement:
        parsed = None
    if parsed is None or parsed.url or parsed.name.endswith((".whl", ".zip", ".tar.gz", ".txt")):
        raise ValueError(
            f'{quote(requirement)} is not a pip package. Write it like openpyxl or "openpyxl>=3.1". {_OTHERWISE}'
        )
    return canonicalize_name(parsed.name)


def npm_name_and_range(requirement: str) -> tuple[str, str]:
    """Raises ValueError unless it is a package from a registry."""
    if not (found := _NPM.fullmatch(requirement)):
        raise ValueError(f'{quote(requirement)} is not an npm package. Write it like docx or "docx@^9". {_OTHERWISE}')
    return found["name"], found["range"] or "*"


def _for_pip(requirement: str) -> str:
    pip_name(requirement)
    return requirement.strip()


def _for_npm(requirement: str) -> str:
    npm_name_and_range(requirement.strip())
    return requirement.strip()


class PackageSettings(Section, frozen=True):
    pip: list[Annotated[str, AfterValidator(_for_pip)]] = []
    npm: list[Annotated[str, AfterValidator(_for_npm)]] = []

    @model_validator(mode="after")
    def _one_version_each(self) -> Self:
        names = [npm_name_and_range(each)[0] for each in set(self.npm)]
        if twice := sorted(name for name in names if names.count(name) > 1):
            raise ValueError(f"npm names {twice[0]} twice, and only one version can be installed. Remove one.")
        return self

    @property
    def named(self) -> Packages | None:
        """Sorted, so that the order in which they are written does not count in reuse."""
        pip, npm = (tuple(sorted(set(each))) for each in (self.pip, self.npm))
        return Packages(pip=pip, npm=npm) if pip or npm else None
