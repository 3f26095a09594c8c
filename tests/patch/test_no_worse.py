"""`if_no_worse`: the rule on made-up outcomes and through the runner, and what a reply says of removed text."""

import random
from statistics import fmean

import pytest

import evalcore
from evalcore import Edit
from evalcore.patch.edits import patch_from_edits
from evalcore.patch.no_worse import NoWorse
from evalcore.patch.removed_text import removed_from
from evalcore.patch.rule import FAIL, PASS, Outcome
from tests.patch.test_patch import patch, text
from tests.support.model_server import LoadSkill, Say, sequence
from tests.support.shell_engine import SKILL
from tests.support.suites import SKILL_MD, case, cli, make_skill, write

BASE = [0.05] * 3 + [0.5] * 2 + [0.95] * 5
SECTIONS = f"{SKILL_MD}\n## Farewell\n\nSay BYE.\nWave twice, and slowly.\n\n## History\n\nSailors said it first.\n"
DEAD = Edit(path="SKILL.md", old="\n## History\n\nSailors said it first.\n", new="")
NEEDED = Edit(path="SKILL.md", old="Say BYE.\n", new="")


def decide(before, after, cases, stored=3, max_runs=None):
    """`before` and `after` give the outcome of one run of a case."""
    names = [str(number) for number in range(cases)]
    rule = NoWorse({name: [before(int(name)) for _ in range(stored)] for name in names}, max_runs)
    for step in rule.steps():
        rule.record(step, [before(int(it)) for it in step.incumbent], [after(int(it)) for it in step.candidate])
    return rule


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after", "kept", "runs"),
    [
        ([1] * 3, [1] * 3, 100, 27),
        ([1] * 3, [0.6, 1, 1], 7, 43),
        ([0.95] * 5, [0.95] * 5, 85, 30),
        ([0.95] * 5, [0.6] + [0.95] * 4, 29, 43),
        ([0.95] * 5, [0.8] * 5, 15, 50),
        ([0.95] * 5, [0.05] + [0.95] * 4, 0, 32),
        (BASE, BASE, 85, 43),
    ],
)
def test_the_documented_table(before, after, kept, runs):
    rng = random.Random(1)

    def drawing(chances):
        return lambda case: PASS if rng.random() < chances[case] else FAIL

    rules = [decide(drawing(before), drawing(after), len(before)) for _ in range(2000)]
    found = 100 * fmean(rule.verdict == "no_clear_difference" for rule in rules), fmean(rule.runs for rule in rules)
    assert found == pytest.approx((kept, runs), abs=3)


def test_a_kept_edit_says_what_could_have_slipped_through():
    rule = decide(*[lambda case: PASS if case else FAIL] * 2, cases=10)
    said = " ".join(rule.findings(rule.runs))
    assert (rule.verdict, rule.runs) == ("no_clear_difference", 30)
    assert "if the edit made a case fail 42% of the time, 3 runs would miss that one time in five" in said
    assert "No harm could show in 0, where the skill scored 0" in said


@pytest.mark.parametrize(("score", "broken", "runs"), [(0.9, [], 25), (0.7, ["0"], 25 + 10 + 12), (0.1, ["0"], 27)])
def test_lower_scores_count_though_the_cases_pass(score, broken, runs):
    rule = decide(lambda _: PASS, lambda case: Outcome(True, score if case == 0 or score == 0.9 else 1), cases=5)
    assert (rule.verdict, rule.broken, rule.runs) == ("worse", broken, runs)
    assert ("may be chance" in " ".join(rule.findings(runs))) == (not broken)


def test_a_case_whose_runs_break_is_given_up_and_the_edit_is_not_kept():
    rule = decide(lambda _: PASS, lambda case: PASS if case else None, cases=10)
    assert (rule.verdict, rule.runs) == ("unverified", 33)


def test_a_run_that_broke_is_made_again():
    outcomes = iter([None])
    rule = decide(lambda _: PASS, lambda _: next(outcomes, PASS), cases=5)
    assert (rule.verdict, rule.runs) == ("no_clear_difference", 26)


def test_a_spent_budget_keeps_nothing():
    rule = decide(lambda _: PASS, lambda case: PASS if case else Outcome(False, 0.5), cases=5, max_runs=30)
    assert (rule.verdict, rule.runs) == ("unfinished", 29)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("path", "old", "new", "places"),
    [
        ("SKILL.md", DEAD.old, "", ['"History"']),
        ("SKILL.md", ", and slowly.\n\n## History\n\nSailors said it first.", ".", ['"Farewell"', '"History"']),
        ("SKILL.md", " Use for greetings.", "", ["the frontmatter"]),
        ("SKILL.md", "The greeting is AHOY.", "Say AHOY.", ["the opening of SKILL.md"]),
        ("more.md", "Say BYE.\n", "", ['"Farewell" in more.md']),
        ("run.sh", "Say BYE.\n", "", ["run.sh"]),
        ("SKILL.md", "slowly", "fast", []),
        ("SKILL.md", "Say BYE.", "Say BYE.\nSmile.", []),
        ("SKILL.md", "Say BYE.\nWave twice, and slowly.", "Wave twice, and slowly.\nSay BYE.", []),
    ],
)
def test_where_text_is_removed(tmp_path, line_end, path, old, new, places):
    write(tmp_path, {path: SECTIONS.replace("\n", line_end)})
    assert list(removed_from(patch_from_edits(tmp_path, [Edit(path=path, old=old, new=new)], {}))) == places


@pytest.mark.slow
def test_a_needed_section_stays_and_a_dead_one_goes(tmp_path, run_shell):
    cases = {word: case(f"grep {word} {SKILL}", expect={"must_contain": [word]}) for word in ("AHOY", "BYE")}
    skill = make_skill(tmp_path, cases, files={"SKILL.md": SECTIONS}, settings={"parallelism": 2})
    run_shell(skill, repeats=3)
    planned = patch(skill, DEAD, keep="if_no_worse", dry_run=True)
    assert (planned.estimate.largest_runs, planned.removed_from) == (100, ('"History"',))
    refused = patch(skill, NEEDED, keep="if_no_worse")
    assert (refused.verdict, refused.broken, text(skill)) == ("worse", ("BYE",), SECTIONS)
    again = patch(skill, NEEDED, keep="if_no_worse")
    assert (again.applied, again.agent_runs.executed) == (False, 0)
    # One look at each case does not stand in for this rule's.
    looked_once = patch(skill, DEAD)
    assert looked_once.verdict == "no_clear_difference" and "if_no_worse" in looked_once.next_step
    # Without the rule's name, following the advice would look for a gain.
    assert "if_no_worse" in patch(skill, DEAD, keep="if_no_worse", max_runs=2).next_step
    kept = patch(skill, DEAD, keep="if_no_worse")
    assert (kept.applied, kept.agent_runs.executed, "History" in text(skill)) == (True, 26, False)
    assert 'removes text from "History". The cases show only what they test' in kept.explanation


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_a_cut_on_the_real_agents(model, tmp_path, engine):
    def agent(request):
        return sequence(LoadSkill("greeter"), Say("BYE" if "Say BYE." in request.text else "Later."))(request)

    model.script = agent
    cases = {"bye": case(expect={"must_contain": ["BYE"]})}
    skill = make_skill(tmp_path, cases, files={"SKILL.md": SECTIONS}, settings={"parallelism": 2})
    options = "--reason", "Shorter.", "--keep", "if_no_worse", "--engine", engine, "--json"
    ran = cli("apply-patch", skill, "--edits", f"[{DEAD.model_dump_json()}]", *options, env=model.env())
    assert (ran.code, ran.json["removed_from"], ran.json["agent_runs"]["executed"]) == (0, ['"History"'], 26)
    assert ran.json["size"]["after"] < ran.json["size"]["before"]


def test_a_cut_that_is_kept_names_the_case_that_scored_lower():
    slips = iter([FAIL])
    rule = decide(lambda _: PASS, lambda number: PASS if number else next(slips, PASS), cases=3)
    assert rule.verdict == "no_clear_difference"
    assert "It scored a little lower in 0, but that may be chance." in rule.findings(27)
    assert not [each for each in decide(lambda _: PASS, lambda _: PASS, cases=3).findings(27) if "lower" in each]


def slipping_skill(tmp_path):
    """Its one case fails twice in the edit's 25 runs, and the first time the skill is not loaded."""
    slips = (
        f"if ! grep -q Sailors {SKILL} && mkdir {tmp_path}/first; then echo Oops; exit; fi; echo 'load: greeter' >&2; "
        f"if ! grep -q Sailors {SKILL} && mkdir {tmp_path}/second; then echo Oops; else echo AHOY; fi"
    )
    return make_skill(tmp_path, {"hello": case(slips, expect={"must_contain": ["AHOY"]})}, files={"SKILL.md": SECTIONS})


@pytest.mark.slow
def test_a_cut_that_is_refused_on_the_mean_alone_has_a_way_on(tmp_path, run_shell):
    skill = slipping_skill(tmp_path)
    refused = patch(skill, DEAD, keep="if_no_worse")
    assert (refused.verdict, refused.broken, refused.applied) == ("worse", (), False)
    assert refused.explanation.startswith("The edit was not shown to be safe.")
    assert "about 15% of harmless cuts were refused" in refused.explanation
    first, second = (f"iteration-1/hello/candidate/{number}" for number in (1, 2))
    assert f"these trials failed: {first}, {second}. In {first} the agent did not load" in refused.explanation
    assert cli("trial", skill, first).code == 0
    listed = cli("history", skill).out
    assert "rejected: it was not shown to be safe" in listed and "Only the mean score fell" in listed
    planned = patch(skill, candidate="edit-1", keep="if_no_worse", dry_run=True)
    assert "it was not shown to be safe" in planned.explanation
    assert planned.next_step == f"Nothing was spent or changed. {refused.next_step}"
    for advice in ('run_id "iteration-1"', 'candidate "edit-1" and keep "always"', 'against "iteration-1"'):
        assert advice in refused.next_step
    assert patch(skill, candidate="edit-1", keep="always").applied
    (tmp_path / "second").rmdir()
    compared = run_shell(skill, against="iteration-1", fresh=True, baseline=False, repeats=1)
    assert compared.lift_over_previous.value == -1
    evalcore.undo_patch(skill)
    assert text(skill) == SECTIONS


@pytest.mark.slow
def test_a_missed_load_is_not_excused_where_the_description_changed(tmp_path, run_shell):
    shorter = Edit(path="SKILL.md", old=" Use for greetings.", new="")
    said = patch(slipping_skill(tmp_path), DEAD, shorter, keep="if_no_worse").explanation
    assert "not shown to be safe" in said and "did not load" not in said


def test_a_dry_run_of_an_edit_that_no_run_could_show_does_not_say_to_go_ahead(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"unchecked": {"input": {"prompt": "true"}}}, files={"SKILL.md": SECTIONS})
    planned = patch(skill, DEAD, keep="if_no_worse", dry_run=True)
    assert planned.next_step == 'Nothing was spent or changed. To apply it without a test, use keep "always".'
