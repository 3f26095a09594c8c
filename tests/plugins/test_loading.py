"""Claude Code knows a plugin's skill as `plugin:skill`, and a load is claimed only where the model got its body."""

import anyio
import pytest

from evalcore.records.tree import Node
from evalcore.records.trial import SkillSpec, Task, TrialSpec, plugin_folder
from evalcore.redaction import Redactor
from evalcore.store.blobs import Blobs
from evalcore.trial.run_trial import Attempt, TrialContext, run_trial
from tests.support.agents import engine_for
from tests.support.model_server import Call, Say, Shell, sequence

pytestmark = pytest.mark.slow


def skill(blobs, plugin, *, tested=False):
    text = f"---\nname: tickets\ndescription: Files tickets.\n---\nBODY OF {plugin}\n"
    return SkillSpec(
        name="tickets" if tested else f"{plugin}:tickets",
        target=f"{plugin_folder(plugin)}/skills/tickets" if plugin else ".claude/skills/tickets",
        tree=blobs.put_tree({"SKILL.md": Node("file", 0o644, blobs.put(text.encode()))}),
        tested=tested,
        plugin=plugin,
    )


@pytest.mark.parametrize(
    ("own", "prompt", "step", "bodies"),
    [
        ("desk", "/desk:tickets lamp", None, ["desk"]),
        ("desk", "/shop:tickets lamp", None, ["shop"]),
        ("desk", "/tickets lamp", None, ["desk"]),
        ("work", "/tickets lamp", None, ["work"]),
        ("desk", "Hello", Call("Skill", {"skill": "shop:tickets"}), ["shop"]),
        ("desk", "Hello", Shell("cat $HOME/.plugins/desk/skills/tickets/SKILL.md"), ["desk"]),
        (None, "/desk:tickets lamp", None, []),
        (None, "/tickets lamp", None, [None]),
    ],
)
def test_two_skills_of_one_name_are_told_apart(tmp_path, model, own, prompt, step, bodies):
    engine, blobs = engine_for("claude_code", model.env()), Blobs(tmp_path / "blobs")
    model.script = sequence(*filter(None, [step]), Say("Done."))
    spec = TrialSpec(
        task=Task(prompt=prompt),
        arm="with_skill",
        engine=engine.spec,
        environment="none",
        timeout_seconds=120,
        skills=(skill(blobs, own, tested=True), skill(blobs, "shop")),
    )
    attempt = Attempt(lambda: None, lambda _: None)
    evidence = anyio.run(run_trial, TrialContext(engine, blobs, Redactor()), spec, attempt)

    assert evidence.broken is None and evidence.offered
    assert [each for each in (own, "shop") if f"BODY OF {each}" in model.requests[-1].text] == bodies
    assert evidence.loaded == (own in bodies)
    assert evidence.other_skills_loaded == (("shop:tickets",) if "shop" in bodies else ())
    assert blobs.get_tree(evidence.workspace.changes) == {}
