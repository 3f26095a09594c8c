"""Finds the obstacles that a trial's stored evidence shows. It needs no engine, so it also serves earlier runs."""

from collections.abc import Iterator

from evalcore.records.evidence import Evidence
from evalcore.records.obstacle import Obstacle
from evalcore.records.trial import TrialSpec
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import listing


def with_obstacles(evidence: Evidence, spec: TrialSpec, blobs: Blobs) -> Evidence:
    """Those that the evidence has already are kept."""
    found = () if evidence.broken else (*_manual_only(StoredEvidence(evidence, blobs), spec), *_missing_plugin(spec))
    return evidence.replace(obstacles=(*evidence.obstacles, *found))


def _missing_plugin(spec: TrialSpec) -> Iterator[Obstacle]:
    if lacks := next((skill.lacks for skill in spec.skills if skill.tested and skill.lacks), ()):
        yield Obstacle(
            cause="missing_plugin",
            evidence=f"On {spec.engine.name}, the trial lacked {listing(lacks)}.",
            remedy="Before you edit the skill, run the case on the engine claude_code, which installs the plugin. "
            f"To work on {spec.engine.name} too, the skill must have all that it needs in its own folder.",
        )


def _manual_only(evidence: StoredEvidence, spec: TrialSpec) -> Iterator[Obstacle]:
    from evalcore.skill.frontmatter import is_on, sound_entries
    from evalcore.skill.source import split_source

    if evidence.record.loaded is not False or spec.engine.name != "claude_code":
        return
    for skill in spec.skills:
        node = evidence.blobs.get_tree(skill.tree).get("SKILL.md") if skill.tested and skill.tree else None
        if not (node and node.content and skill.conditional):
            continue
        if is_on(sound_entries(split_source(evidence.blobs.get(node.content)).block or ""), "disable-model-invocation"):
            command = ":".join(filter(None, (skill.plugin, skill.target.rpartition("/")[2])))
            yield Obstacle(
                cause="manual_only",
                evidence="SKILL.md has disable-model-invocation: true.",
                remedy=f"Start the case's prompt with /{command}, as a user would. If the "
                "agent should choose the skill by itself, remove disable-model-invocation from SKILL.md.",
            )
