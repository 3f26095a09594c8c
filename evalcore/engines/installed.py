"""The skills that the user has installed for an agent: in its usual folders, and in its enabled plugins.

This reads the user's own settings, so it is called only when the user asks for `installed`.
"""

import json
import os
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from evalcore.engines import entry_of
from evalcore.errors import SkilltrialError
from evalcore.skill.discovery import find_skills
from evalcore.skill.plugin import read_plugin
from evalcore.text import decode

INSTALLED = "installed"
# The variables that move an agent's folder away from HOME.
_MOVED_BY = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME", ".config": "XDG_CONFIG_HOME"}


class InstalledSkill(NamedTuple):
    """`plugin` is the name of the plugin that brings it."""

    folder: Path
    plugin: str | None = None


@dataclass
class Installed:
    """`problems` has a sentence on each file that could not be read, and whose skills are therefore missing."""

    skills: list[InstalledSkill] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def installed_skills(engine: str, starts: Iterable[Path], environ: Mapping[str, str] = os.environ) -> Installed:
    """Each skill once: the user's, then those of the projects around `starts`, then the plugins'."""
    return _Search(starts, environ).of(engine)


class _Search:
    def __init__(self, starts: Iterable[Path], environ: Mapping[str, str]) -> None:
        self._environ, self._problems = environ, list[str]()
        self._home = Path(environ.get("HOME") or Path.home())
        self._projects = list(dict.fromkeys(folder for start in starts for folder in self._project_folders(start)))

    def of(self, engine: str) -> Installed:
        entry = entry_of(engine)
        homes = [*map(self._in_home, entry.user_skills)]
        homes += [project / folder for project in self._projects for folder in entry.project_skills]
        skills = [InstalledSkill(folder) for home in homes for folder in self._skills_in(home)]
        if by_settings := {"claude_code": self._as_claude_code_is_set, "codex": self._as_codex_is_set}.get(engine):
            skills = list(by_settings(skills))
        once: dict[str, InstalledSkill] = {}
        for skill in skills:
            once.setdefault(os.path.realpath(skill.folder), skill)
        return Installed(list(once.values()), self._problems)

    def _project_folders(self, start: Path) -> list[Path]:
        """From `start` up to the top of its repository. HOME is no project, even where it is a repository."""
        real, home = Path(os.path.realpath(start)), Path(os.path.realpath(self._home))
        above = [folder for folder in (real, *real.parents) if not home.is_relative_to(folder)]
        if top := next((folder for folder in above if os.path.exists(folder / ".git")), None):
            return above[: above.index(top) + 1]
        return above[:1]

    def _in_home(self, path: str) -> Path:
        first, _, rest = path.partition("/")
        return Path(self._environ.get(_MOVED_BY.get(first, "")) or self._home / first, rest)

    def _skills_in(self, home: Path) -> Iterator[Path]:
        # An agent keeps its built-in skills in a hidden folder, such as .system.
        for name in self._names_in(home):
            if not name.startswith(".") and os.path.isdir(home / name):
                try:
                    yield from find_skills([home / name], problems=self._problems)
                except SkilltrialError:
                    continue

    def _names_in(self, folder: Path) -> list[str]:
        try:
            return sorted(os.listdir(folder))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self._problems.append(f"{folder} cannot be read: {error.strerror}.")
            return []

    def _as_claude_code_is_set(self, skills: Sequence[InstalledSkill]) -> Iterator[InstalledSkill]:
        own = self._in_home(".claude")
        files = [own / "settings.json"]
        for project in reversed(self._projects):
            files += [project / ".claude/settings.json", project / ".claude/settings.local.json"]
        settings = [self._read(file, json.loads) for file in files]
        enabled, overrides = (
            {name: value for each in settings for name, value in _table(each, key).items()}
            for key in ("enabledPlugins", "skillOverrides")
        )
        # It looks no deeper than one folder.
        found = (skill for skill in skills if skill.folder.parent.name == "skills")
        yield from (skill for skill in found if overrides.get(skill.folder.name) != "off")
        if not any(enabled.values()):
            return
        for key, installs in _table(self._read(own / "plugins/installed_plugins.json", json.loads), "plugins").items():
            # The first version of the file had one installation for each plugin.
            listed = installs if isinstance(installs, list) else [installs]
            usable = [each for each in listed if isinstance(each, dict) and isinstance(each.get("installPath"), str)]
            if usable and enabled.get(key):
                install = min(usable, key=self._distance)
                named = _table(install, "entryDeclarations").get("skills")
                yield from self._of_plugin(key, Path(install["installPath"]), named)

    def _distance(self, install: Mapping[str, Any]) -> int:
        """This project's installation comes before the user's, and that before another project's."""
        project = install.get("projectPath")
        return 1 if not isinstance(project, str) else 0 if Path(os.path.realpath(project)) in self._projects else 2

    def _as_codex_is_set(self, skills: Sequence[InstalledSkill]) -> Iterator[InstalledSkill]:
        own = self._in_home(".codex")
        settings, found = self._read(own / "config.toml", tomllib.loads), list(skills)
        for key, plugin in _table(settings, "plugins").items():
            name, _, marketplace = key.partition("@")
            cache = own / "plugins/cache" / marketplace / name
            versions = [cache / version for version in self._names_in(cache) if os.path.isdir(cache / version)]
            if versions and isinstance(plugin, dict) and plugin.get("enabled", True):
                found += self._of_plugin(key, max(versions, key=os.path.getmtime))
        rules = _table(settings, "skills").get("config")
        off = [rule for rule in (rules if isinstance(rules, list) else ()) if isinstance(rule, dict)]
        off = [rule for rule in off if rule.get("enabled") is False]
        paths = {os.path.realpath(str(rule["path"]).removesuffix("/SKILL.md")) for rule in off if "path" in rule}
        names = [rule.get("name") for rule in off]
        yield from (
            each for each in found if os.path.realpath(each.folder) not in paths and each.folder.name not in names
        )

    def _of_plugin(self, key: str, root: Path, named: object = None) -> list[InstalledSkill]:
        """A plugin needs no manifest. Its entry in the marketplace may name its skills instead."""
        if not os.path.isdir(root):
            self._problems.append(f"The plugin {key} is enabled, but {root} does not exist.")
            return []
        try:
            plugin = read_plugin(root)
        except SkilltrialError as error:
            self._problems.append(str(error))
            return []
        folders = list(plugin.skills) if plugin else []
        for path in named if isinstance(named, list) else [named or "skills"]:
            home = Path(os.path.normpath(root / str(path)))
            if home.is_relative_to(root):
                folders += [home] if os.path.isfile(home / "SKILL.md") else self._skills_in(home)
        return [InstalledSkill(folder, plugin.name if plugin else key.partition("@")[0]) for folder in folders]

    def _read(self, file: Path, parse: Callable[[str], object]) -> object:
        try:
            return parse(text) if (text := decode(file.read_bytes())).strip() else {}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError) as error:
            self._problems.append(f"{file} cannot be read: {error}.")
            return {}


def _table(settings: object, key: str) -> dict[str, Any]:
    value = settings.get(key) if isinstance(settings, dict) else None
    return value if isinstance(value, dict) else {}
