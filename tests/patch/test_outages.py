"""What the provider does during the gate counts neither for an edit nor against it."""

import pytest

from evalcore.trial import rate_limiter
from tests.patch.test_gate import FAIL, PASS, play
from tests.patch.test_patch import FIX, patch, text
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, make_skill

pytestmark = pytest.mark.usefixtures("run_shell")


def test_an_outage_in_the_sweep_does_not_hide_a_broken_case():
    lucky_then_lost = iter([PASS, None, None, *[FAIL] * 30])
    before, after = {"a": lambda: FAIL, "b": lambda: PASS}, {"a": lambda: PASS, "b": lambda: next(lucky_then_lost)}
    gate, _ = play(before, after)
    assert (gate.verdict, gate.falling) == ("trade_off", ["b"])


@pytest.mark.slow
def test_an_outage_before_any_bet_does_not_raise_the_bar(tmp_path, monkeypatch):
    monkeypatch.setattr(rate_limiter, "FIRST_PAUSE", 0)
    monkeypatch.setattr(rate_limiter, "MOST_LOST_IN_A_ROW", 1)
    outage = tmp_path / "outage"
    prompt = f"[ -e {outage} ] && echo 'broken: rate_limit' >&2; {GREET}"
    skill = make_skill(tmp_path, {"bye": case(prompt, expect={"must_contain": ["BYE"]})})
    needed = patch(skill, FIX, dry_run=True).estimate.expected_runs
    outage.touch()
    lost = patch(skill, FIX)
    assert (lost.state, lost.verdict, lost.broken, text(skill)) == ("stopped", "unfinished", (), SKILL_MD)
    assert lost.reason.endswith("in a row.") and "say nothing about the edit" in lost.next_step
    assert lost.agent_runs.executed == 1 and "no verdict after 1 agent run." in lost.explanation
    outage.unlink()
    assert patch(skill, FIX, dry_run=True).estimate.expected_runs == needed
    assert "a higher max_runs" in patch(skill, FIX, max_runs=4).next_step
    # As the second edit it must reach 120, which takes five pairs and not four.
    assert patch(skill, FIX).agent_runs.executed == 11
