"""Reads a skill for what it may do. Nothing is executed, and nothing is stored."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.patch.interrupted import locate_after_patches
from evalcore.records.safety import SafetyFinding, Scan, Uninspected
from evalcore.reports.paging import page_of
from evalcore.review.source import fetch
from evalcore.safety.scan import scan_folder
from evalcore.wording import printable, quote, suggest


class ScanPage(Scan, frozen=True):
    """`total` counts the findings. Pages list those first, and then what was not inspected.

    `badge` and `permissions` are always those of the whole skill.
    """

    skill: str
    commit: str | None = None
    total: int
    next_offset: int | None = None


def scan_skill(
    skill: str | Path, *, path: str | None = None, revision: str | None = None, waivers: Mapping[str, str] = {}
) -> ScanPage:
    """`skill` is a folder or a git URL. `waivers` are the reviewer's reasons, by the id of a finding."""
    if os.path.exists(skill):
        locate_after_patches(skill)
    with fetch(str(skill), path, revision) as fetched:
        found = scan_folder(fetched.folder)
    _check_waivers(waivers, found)
    scan = Scan.of(found.findings, (*found.uninspected, *fetched.left_out)).waiving(waivers)
    name = printable(fetched.folder.name)
    return ScanPage(**dict(scan), skill=name, commit=fetched.source.commit, total=len(scan.findings))


def scan_page(skill: str | Path, offset: int = 0, *, path: str | None = None, revision: str | None = None) -> ScanPage:
    """As much of the scan as fits in one reply."""
    whole = scan_skill(skill, path=path, revision=revision)

    def build(items: Sequence[SafetyFinding | Uninspected], next_offset: int | None) -> ScanPage:
        findings = tuple(item for item in items if isinstance(item, SafetyFinding))
        unread = tuple(item for item in items if isinstance(item, Uninspected))
        return whole.replace(findings=findings, uninspected=unread, next_offset=next_offset)

    items: list[SafetyFinding | Uninspected] = [*whole.findings, *whole.uninspected]
    return page_of(items, offset, build)


def _check_waivers(waivers: Mapping[str, str], scan: Scan) -> None:
    known = [finding.id for finding in scan.findings]
    for finding, reason in waivers.items():
        if finding not in known:
            fix = suggest(finding, known) if known else "Nothing was found, so leave the waiver out."
            raise SkilltrialError(f"No finding has the id {quote(finding)}. {fix}")
        if not reason.strip():
            raise SkilltrialError(f"The waiver of {finding} has no reason. Give one: {finding}=REASON")
