"""Has a run's packages installed before it is planned, so that their versions are part of each trial."""

from evalcore.events import Progress
from evalcore.packages.cache import resolve
from evalcore.packages.runtimes import Place
from evalcore.records.packages import Packages
from evalcore.records.trial import Isolation
from evalcore.suite.model import Suite
from evalcore.suite.packages import npm_name_and_range, pip_name
from evalcore.wording import count, listing


def with_versions(
    suite: Suite, environment: str, isolation: Isolation, progress: Progress, *, dry_run: bool, exactly: bool = True
) -> Isolation:
    """Raises SkilltrialError if they cannot be installed."""
    assert isolation.packages
    place = Place(environment, isolation, suite.settings.environment.env)
    return isolation.replace(packages=resolve(isolation.packages, place, progress, dry_run=dry_run, exactly=exactly))


def packages_notice(packages: Packages) -> str:
    if packages.versions is None:
        names = listing((*packages.pip, *packages.npm))
        return f"The run will first install {names}. Until then, it is not known which trials can be reused."
    named = (
        *(f"{pip_name(each)}==" for each in packages.pip),
        *(f"{npm_name_and_range(each)[0]}@" for each in packages.npm),
    )
    own = [version for version in packages.versions if version.startswith(named)]
    others = len(packages.versions) - len(own)
    rest = (
        f", with {count(others, 'more package')} that {'it needs' if len(own) == 1 else 'they need'}" if others else ""
    )
    return f"Every trial has {listing(own, 20) or 'no package'} for {' and '.join(packages.runtimes)}{rest}."
