"""How a reader gets a reviewed skill, and what it needs. It is read from the runs, so old reviews have it too."""

import posixpath
import re
import shlex
from dataclasses import dataclass

from evalcore.engines import ENGINES
from evalcore.records.trial import SkillSpec, TrialSpec
from evalcore.review.site.catalogue import CatalogueEntry
from evalcore.skill.document import frontmatter_text
from evalcore.store.blobs import Blobs
from evalcore.store.results import Results
from evalcore.wording import shorten

_AGENTS = {"Codex": "codex", "Claude Code": "claude_code"}


@dataclass(frozen=True)
class Installing:
    """`fetch` gets the tested commit, and is empty without a public address. `copy` has a command for each agent.

    `compatibility` is the skill's own word on what it needs, and None where that is not stored. `packages` and `mocks`
    are what the reviewer supplied.
    """

    fetch: str
    copy: dict[str, str]
    compatibility: str | None
    plugin: str | None
    packages: tuple[str, ...]
    mocks: tuple[str, ...]

    @classmethod
    def of(cls, entry: CatalogueEntry, results: Results) -> "Installing":
        blobs, source = entry.folder.store.blobs, entry.review.subject.source
        digests = dict.fromkeys(trial.spec for trial in results.run.trials if trial.arm == "with_skill")
        specs = [TrialSpec.model_validate_json(blobs.get(digest)) for digest in digests]
        skill = next((each for spec in specs for each in spec.skills if each.tested and not each.is_plugin), None)
        # The name is a stranger's text, and becomes part of a path in the reader's home.
        name = re.sub(r"[^\w-]+", "-", posixpath.basename(skill.target) if skill else entry.slug).strip("-") or "skill"
        fetch, folder = "", "FOLDER"
        if entry.link and source.commit:
            clone = f"{name}-source"
            steps = (["git", "clone", entry.link, clone], ["git", "-C", clone, "checkout", source.commit])
            fetch, folder = "\n".join(map(shlex.join, steps)), posixpath.join(clone, source.path or "").rstrip("/")
        homes = {agent: f"~/{ENGINES[engine].user_skills[0]}/{name}" for agent, engine in _AGENTS.items()}
        packages = results.run.isolation.packages
        return cls(
            fetch=fetch,
            copy={
                agent: f"mkdir -p {home}\ncp -R {shlex.quote(f'{folder}/.')} {home}" for agent, home in homes.items()
            },
            compatibility=_compatibility(skill, blobs) if skill else None,
            plugin=next((each.plugin for spec in specs for each in spec.skills if each.is_plugin), None),
            packages=(*(f"{each} (pip)" for each in packages.pip), *(f"{each} (npm)" for each in packages.npm))
            if packages
            else (),
            mocks=tuple(dict.fromkeys(mock.name for spec in specs for mock in spec.task.command_mocks)),
        )


def _compatibility(skill: SkillSpec, blobs: Blobs) -> str | None:
    if skill.tree and (node := blobs.get_tree(skill.tree).get("SKILL.md")) and node.kind == "file" and node.content:
        return shorten(frontmatter_text(blobs.get(node.content), "compatibility"), 1000)
    return None
