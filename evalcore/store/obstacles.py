"""Finds the obstacles that a trial's stored evidence shows. It needs no engine, so it also serves earlier runs."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

from evalcore.obstacles.denials import tool_denied
from evalcore.obstacles.dependencies import missing_dependency
from evalcore.obstacles.loading import load_failed, manual_only
from evalcore.obstacles.questions import asked_user
from evalcore.obstacles.trial_view import TrialView
from evalcore.records.evidence import Evidence
from evalcore.records.obstacle import Obstacle
from evalcore.records.trial import TrialSpec
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import listing

_FINDERS = (load_failed, manual_only, missing_dependency, tool_denied, asked_user)


def with_obstacles(evidence: Evidence, spec: TrialSpec, blobs: Blobs) -> Evidence:
    """Those that the evidence has already are kept."""
    if evidence.broken:
        return evidence
    trial = TrialView(spec, evidence, StoredEvidence(evidence, blobs).transcript, cache(blobs.get_tree), blobs.get)
    # One of each cause is enough to act on.
    found = [obstacle for find in _FINDERS for obstacle in islice(find(trial), 1)]
    found += _of_plugin(evidence, spec)
    return evidence.replace(obstacles=(*evidence.obstacles, *found))


def _of_plugin(evidence: Evidence, spec: TrialSpec) -> Iterator[Obstacle]:
    tested = [skill for skill in spec.skills if skill.tested and skill.tree]
    if tested and evidence.loaded is False and all(skill.shadowed for skill in tested):
        yield Obstacle(
            cause="not_listed",
            evidence=f"The plugin {tested[0].plugin} has a command with the name of the skill.",
            remedy="Claude Code loads the command in place of the skill. Rename or remove the command.",
        )
    if lacks := next((skill.lacks for skill in tested if skill.lacks), ()):
        yield Obstacle(
            cause="missing_plugin",
            evidence=f"On {spec.engine.name}, the trial lacked {listing(lacks)}.",
            remedy="Before you edit the skill, run the case on the engine claude_code, which installs the plugin. "
            f"To work on {spec.engine.name} too, the skill must have all that it needs in its own folder.",
        )
