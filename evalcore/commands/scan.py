"""Reads skills and plugins for what they may do. Nothing is executed, and nothing is stored."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from evalcore.errors import SkilltrialError
from evalcore.patch.interrupted import locate_after_patches
from evalcore.records.base import Record
from evalcore.records.safety import Badge, SafetyFinding, Scan, Uninspected
from evalcore.reports.paging import page_of
from evalcore.review.source import fetch, files_in
from evalcore.safety.scan import scan_folder
from evalcore.skill.discovery import find_skills, has_skills_below
from evalcore.skill.document import folder_name
from evalcore.skill.plugin import MANIFESTS, is_plugin, plugin_of
from evalcore.store.runs import without_stores
from evalcore.wording import count, printable, quote, suggest


class ScannedSkill(Record, frozen=True):
    """One skill among several, or one plugin. The names of its files begin with `path`."""

    path: str
    badge: Badge


class ScanPage(Scan, frozen=True):
    """`total` counts the findings. Pages list `skills` first, then the findings, and then what was not inspected.

    `badge` and `permissions` are always those of all that was scanned. `skills` is empty for one skill or one plugin.
    """

    skill: str
    commit: str | None = None
    total: int
    next_offset: int | None = None
    skills: tuple[ScannedSkill, ...] = ()


class _Scanned(NamedTuple):
    """What was found in one source, by the path of each skill or plugin in it. The source's own is empty."""

    name: str
    parts: dict[str, Scan]
    commit: str | None = None


def scan_skill(
    skill: str | Path | Sequence[str | Path],
    *,
    path: str | None = None,
    revision: str | None = None,
    waivers: Mapping[str, str] = {},
) -> ScanPage:
    """`skill` is a skill's folder, a plugin, a folder of skills or a git URL, or a list of those.

    `waivers` are the reviewer's reasons, by the id of a finding.
    """
    sources = list(map(str, [skill] if isinstance(skill, str | Path) else without_stores(skill)))
    scanned = [_scan_source(source, path, revision) for source in dict.fromkeys(sources)]
    name, parts, commit = scanned[0] if len(scanned) == 1 else _together(scanned)
    _check_waivers(waivers, _joined(parts))
    parts = {place: scan.waiving(waivers) for place, scan in parts.items()}
    whole = _joined(parts)
    skills = tuple(ScannedSkill(path=printable(place), badge=scan.badge) for place, scan in parts.items() if place)
    return ScanPage(**dict(whole), skill=printable(name), commit=commit, total=len(whole.findings), skills=skills)


def scan_page(skill: str | Path, offset: int = 0, *, path: str | None = None, revision: str | None = None) -> ScanPage:
    """As much of the scan as fits in one reply."""
    whole = scan_skill(skill, path=path, revision=revision)

    def build(items: Sequence[Record], next_offset: int | None) -> ScanPage:
        return whole.replace(
            skills=tuple(item for item in items if isinstance(item, ScannedSkill)),
            findings=tuple(item for item in items if isinstance(item, SafetyFinding)),
            uninspected=tuple(item for item in items if isinstance(item, Uninspected)),
            next_offset=next_offset,
        )

    items: list[Record] = [*whole.skills, *whole.findings, *whole.uninspected]
    return page_of(items, offset, build)


def _scan_source(source: str, path: str | None, revision: str | None) -> _Scanned:
    folder = Path(os.path.abspath(os.path.expanduser(source)))
    if not (path or revision) and (is_plugin(folder) or has_skills_below(folder)):
        return _Scanned(folder_name(folder), _scan_each(folder, _installed_units(folder)))
    if os.path.exists(source):
        locate_after_patches(source)
    with fetch(source, path, revision, several=True) as fetched:
        parts = _scan_each(fetched.folder, _units_in_copy(fetched.folder))
    for unread in fetched.left_out:
        place = next((place for place in parts if unread.file.startswith(f"{place}/")), "")
        inside, found = unread.replace(file=unread.file.removeprefix(f"{place}/")), parts.get(place, Scan.of((), ()))
        parts[place] = Scan.of(found.findings, (*found.uninspected, inside))
    return _Scanned(fetched.folder.name, parts, fetched.source.commit)


def _installed_units(folder: Path) -> Iterator[Path]:
    """A skill is installed with its plugin, so that is read whole. A folder of skills often holds links to them."""
    if is_plugin(folder):
        yield folder
        return
    for skill in find_skills([folder]):
        plugin = plugin_of(skill)
        is_inside = plugin and plugin.root.is_relative_to(folder.resolve())
        yield folder / plugin.root.relative_to(folder.resolve()) if plugin and is_inside else skill


def _units_in_copy(folder: Path) -> list[Path]:
    """The outermost skills and plugins. A stranger's links are not followed to find them."""
    marked = {
        (folder / file).parents[name.count("/")]
        for file in files_in(folder)
        for name in ("skill.md", *MANIFESTS)
        if f"/{file.lower()}".endswith(f"/{name}")
    }
    return sorted(unit for unit in marked if marked.isdisjoint(unit.parents)) or [folder]


def _scan_each(folder: Path, units: Iterable[Path]) -> dict[str, Scan]:
    places = {"" if unit == folder else unit.relative_to(folder).as_posix(): unit for unit in units}
    return {place: scan_folder(unit) for place, unit in places.items()}


def _together(sources: Sequence[_Scanned]) -> _Scanned:
    parts: dict[str, Scan] = {}
    for number, (name, own, _) in enumerate(sources):
        namesakes = sum(earlier.name == name for earlier in sources[:number])
        start = f"{name} ({namesakes + 1})" if namesakes else name
        parts |= {f"{start}/{place}".rstrip("/"): scan for place, scan in own.items()}
    return _Scanned(count(len(sources), "path"), parts)


def _joined(parts: Mapping[str, Scan]) -> Scan:
    def under(place: str, file: str | None) -> str | None:
        return f"{printable(place)}/{file}" if place and file else file

    return Scan.of(
        (each.replace(file=under(place, each.file)) for place, scan in parts.items() for each in scan.findings),
        (each.replace(file=under(place, each.file)) for place, scan in parts.items() for each in scan.uninspected),
    )


def _check_waivers(waivers: Mapping[str, str], scan: Scan) -> None:
    known = [finding.id for finding in scan.findings]
    for finding, reason in waivers.items():
        if finding not in known:
            fix = suggest(finding, known) if known else "Nothing was found, so leave the waiver out."
            raise SkilltrialError(f"No finding has the id {quote(finding)}. {fix}")
        if not reason.strip():
            raise SkilltrialError(f"The waiver of {finding} has no reason. Give one: {finding}=REASON")
