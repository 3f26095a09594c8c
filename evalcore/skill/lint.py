"""Lints a skill by comparing what each agent would read with what its author wrote. Nothing is executed."""

import os
import re
from collections import defaultdict
from pathlib import Path

from evalcore.records.finding import Finding, Severity
from evalcore.skill import claude_code, codex
from evalcore.skill.arguments import replaced_text
from evalcore.skill.document import folder_name
from evalcore.skill.frontmatter import sound_entries
from evalcore.skill.keys import idle_keys
from evalcore.skill.links import broken_links
from evalcore.skill.plugin import MANIFESTS
from evalcore.skill.reading import Fault, Reading
from evalcore.skill.source import (
    LARGEST_FILE,
    Cause,
    Rejected,
    Source,
    TooLarge,
    composed,
    names_in,
    read_start,
    spelling_on_disk,
    split_source,
)
from evalcore.wording import listing, quote

AGENTS = (codex.NAME, claude_code.NAME)


def lint_skill(folder: Path) -> list[Finding]:
    """Errors where no agent loads the skill as written; warnings where one does not, and for broken links."""
    try:
        source = _read_source(folder)
        readings = _readings(source, folder)
    except Rejected as absent:
        return [_finding(folder, "error", absent.cause, "No agent finds the skill.")]
    except TooLarge as excess:
        return [
            _finding(folder, "error", excess.cause, "That is too much to check, and Claude Code may skip the skill.")
        ]
    findings = [*_agent_findings(folder, readings), *_name_findings(folder, source), *_nesting_findings(folder)]
    findings += [*_command_findings(folder, source), *broken_links(folder), *_slips(folder, source)]
    return sorted(findings, key=lambda found: (found.file != str(folder / "SKILL.md"), found.file, found.line))


def agents_that_cannot_load(folder: Path) -> list[str]:
    """Those of `AGENTS` that skip the skill or lose its description. Hiding a skill on request does not count."""
    try:
        return [agent for agent, reading in read_as_agents(folder).items() if not reading.loads]
    except Rejected:
        return list(AGENTS)
    except TooLarge:
        return [claude_code.NAME]


def read_as_agents(folder: Path) -> dict[str, Reading]:
    """Each agent's reading. Raises `Rejected` if there is no SKILL.md to read, or `TooLarge`."""
    return _readings(_read_source(folder), folder)


def _readings(source: Source, folder: Path) -> dict[str, Reading]:
    return {codex.NAME: codex.read(source, folder), claude_code.NAME: claude_code.read(source)}


def _read_source(folder: Path) -> Source:
    name = spelling_on_disk(folder, "SKILL.md")
    if name is None:
        raise Rejected(Cause(1, "There is no SKILL.md.", _missing_fix(folder)))
    if name != "SKILL.md":
        raise Rejected(Cause(1, f"The file is named {name}, and letter case counts.", "Rename it to SKILL.md.", name))
    try:
        content = read_start(folder / name)
    except OSError as error:
        raise Rejected(Cause(1, f"SKILL.md cannot be read: {error.strerror}.", "Make it a readable file.")) from error
    if len(content) > LARGEST_FILE:
        fix = "Move the bulk to other files, and link to them."
        raise TooLarge(Cause(1, f"SKILL.md has over {LARGEST_FILE:,} bytes.", fix))
    return split_source(content)


def _missing_fix(folder: Path) -> str:
    below = [name for name in names_in(folder) if "SKILL.md" in names_in(folder / name)]
    return f"Name a folder that holds one: {listing(below)}." if below else "Create it, or name the skill's own folder."


def _finding(folder: Path, severity: Severity, cause: Cause, consequence: str) -> Finding:
    message = f"{cause.text} {consequence} {cause.fix}"
    return Finding(severity=severity, file=str(folder / cause.file), line=cause.line, message=message)


def _agent_findings(folder: Path, readings: dict[str, Reading]) -> list[Finding]:
    """One finding for each cause, however many agents it affects."""
    by_cause: dict[Cause, dict[str, Fault]] = defaultdict(dict)
    for agent, reading in readings.items():
        for fault in reading.faults:
            by_cause[fault.cause][agent] = fault
    stopped = {cause: sum(fault.fatal for fault in faults.values()) for cause, faults in by_cause.items()}
    # Causes that stop one agent each can add up to a skill that none loads.
    add_up = not any(reading.loads for reading in readings.values()) and len(AGENTS) not in stopped.values()
    findings = []
    for cause, faults in by_cause.items():
        if stopped[cause] == len(AGENTS):
            findings.append(_finding(folder, "error", cause, f"{_effects(faults)}, so no agent loads it as written."))
        elif stopped[cause] and add_up:
            consequence = f"{_effects(faults)}; with the other errors, no agent loads it as written."
            findings.append(_finding(folder, "error", cause, consequence))
        else:
            findings.append(_finding(folder, "warning", cause, f"{_effects(faults)}."))
    return findings


def _effects(faults: dict[str, Fault]) -> str:
    effects = {fault.effect for fault in faults.values()}
    if len(faults) > 1 and len(effects) == 1:
        verb, rest = effects.pop()
        return f"{' and '.join(faults)} {verb} {rest}"
    return " and ".join(f"{agent} {fault.effect.verb}s {fault.effect.rest}" for agent, fault in faults.items())


def _name_findings(folder: Path, source: Source) -> list[Finding]:
    root = sound_entries(source.block or "")
    name, line = root.text_of("name"), root.line_of("name")
    if not name or len(name) > codex.LONGEST_NAME:
        return []
    if name != name.lower() or not re.fullmatch(r"[^\W_]+(-[^\W_]+)*", composed(name)):
        fix = "Use lowercase letters, digits and single hyphens, for the folder too."
        cause = Cause(line, f"The name {quote(name)} breaks the Agent Skills specification.", fix)
        return [_finding(folder, "warning", cause, "Codex and Claude Code accept it, but validators do not.")]
    if composed(name) != composed(folder_name(folder)):
        text = f"The name {quote(name)} differs from the folder's, {quote(folder_name(folder))}."
        consequence = "Codex lists the skill by its name and Claude Code by its folder."
        return [_finding(folder, "warning", Cause(line, text, "Make the two the same."), consequence)]
    return []


def _slips(folder: Path, source: Source) -> list[Finding]:
    """What loads without complaint, and does not do what its author meant."""
    slips = [(cause, "Claude Code and Codex ignore it.") for cause in idle_keys(sound_entries(source.block or ""))]
    slips += filter(None, [replaced_text(source)])
    return [_finding(folder, "warning", cause, consequence) for cause, consequence in slips]


def _command_findings(folder: Path, source: Source) -> list[Finding]:
    """A plugin's skill is called as /plugin:skill, which no command is."""
    name, above = folder_name(folder), Path(os.path.realpath(folder)).parents
    if name not in claude_code.BUILT_IN_COMMANDS or any(os.path.isfile(at / it) for at in above for it in MANIFESTS):
        return []
    line = sound_entries(source.block or "").line_of("name")
    cause = Cause(line, f"Claude Code has a built-in command /{name}.", "Rename the skill and its folder.")
    return [_finding(folder, "warning", cause, f"Where the skill is installed, /{name} can reach only one of the two.")]


def _nesting_findings(folder: Path) -> list[Finding]:
    _, skills, below = os.path.abspath(folder).rpartition("/.claude/skills/")
    if not skills or "/" not in below:
        return []
    cause = Cause(
        1, f"The skill lies at {below}, below a subfolder of .claude/skills.", "Move it directly under skills."
    )
    return [_finding(folder, "warning", cause, "Claude Code does not find it there.")]
