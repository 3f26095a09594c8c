"""`ablate`, on the engine whose prompt is a shell script."""

import pytest

import evalcore
from evalcore.records.untrusted import for_agent
from tests.support.agents import scripted_model  # noqa: F401
from tests.support.model_server import LoadSkill, Say
from tests.support.repositories import git
from tests.support.shell_engine import SKILL
from tests.support.suites import case, cli, make_skill, write

FRONTMATTER = "---\nname: greeter\ndescription: Greets people. Use for greetings.\n---\n"
BODY = "# Greeter\n\n## Greeting\nSay AHOY.\n\n## History\nSailors have long done so.\n\n## Parting\nSay ADIEU.\n"
RECITE = f"echo 'load: greeter' >&2; cat {SKILL}"
pytestmark = pytest.mark.slow


def needs(word, prompt=RECITE, **keys):
    return case(prompt, expect={"must_contain": [word]}, **keys)


def skill_with(tmp_path, **cases):
    cases = cases or {"hello": needs("AHOY"), "bye": needs("ADIEU")}
    return make_skill(tmp_path, cases, files={"SKILL.md": FRONTMATTER + BODY})


def verdicts(result):
    return {each.heading: (each.verdict, *each.broken) for each in result.sections}


DECIDED = {"Greeting": ("needed", "hello"), "History": ("not_needed_by_cases",), "Parting": ("needed", "bye")}


@pytest.fixture
def ablate(run_shell):
    return lambda skill, **options: evalcore.ablate_skill(skill, evalcore.RunOptions(engine="shell", **options))


def test_it_tells_needed_sections_from_the_rest_and_edits_nothing(tmp_path, ablate):
    skill = skill_with(tmp_path)
    result = ablate(skill)
    assert verdicts(result) == DECIDED
    assert 'apply_patch with keep "if_no_worse" and engine "shell"' in result.next_step
    # Two with the whole skill, five first looks since Greeting stops at its first case, and twice four pairs.
    assert (result.state, result.agent_runs.executed, result.spent.cost_usd) == ("finished", 23, 5.75)
    assert (skill / "SKILL.md").read_text() == FRONTMATTER + BODY
    seen = evalcore.read_trial(skill, result.sections[0].trial_id).text
    assert "ADIEU" in seen and "AHOY" not in seen


def test_a_dry_run_stores_nothing_and_counts_stored_trials(tmp_path, ablate, run_shell):
    skill = skill_with(tmp_path)
    planned = ablate(skill, dry_run=True)
    assert [(each.line, each.tokens) for each in planned.sections] == [(7, 6), (10, 10), (13, 6)]
    assert (planned.state, planned.estimate.expected_runs) == ("planned", 28)
    assert not (tmp_path / "greeter-workspace").exists()
    run_shell(skill)
    estimate = ablate(skill, dry_run=True).estimate
    assert (estimate.expected_runs, estimate.cost_usd) == (26, 6.5)
    assert dict(ablate(skill).agent_runs) == {"executed": 21, "reused": 2}


@pytest.mark.parametrize("limit", [{"max_runs": 1}, {"max_runs": 8}, {"max_cost": 1.0}, {"max_tokens": 1500}])
def test_a_limit_leaves_sections_undecided_and_resuming_pays_for_nothing_twice(tmp_path, ablate, limit):
    skill = skill_with(tmp_path)
    stopped = ablate(skill, **limit)
    assert (stopped.state, stopped.stop_cause, stopped.all_is_well) == ("stopped", "limit", False)
    assert verdicts(stopped)["Parting"] == ("undecided",)
    assert all(found in (DECIDED[heading], ("undecided",)) for heading, found in verdicts(stopped).items())
    assert ablate(skill, resume=True, dry_run=True).estimate.expected_runs >= 23 - stopped.agent_runs.executed
    for _ in range(2):
        resumed = ablate(skill, resume=True)
        assert (verdicts(resumed), resumed.run_id, resumed.agent_runs.executed) == (DECIDED, stopped.run_id, 23)


def test_an_edited_skill_is_not_resumed(tmp_path, ablate):
    skill = skill_with(tmp_path)
    ablate(skill, max_runs=3)
    write(skill, {"SKILL.md": f"{FRONTMATTER}## New\nText.\n{BODY}"})
    with pytest.raises(evalcore.SkilltrialError, match="The skill has changed since"):
        ablate(skill, resume=True)


def test_it_is_not_the_latest_run_and_gives_no_lift(tmp_path, ablate, run_shell):
    skill = skill_with(tmp_path)
    ordinary = run_shell(skill, baseline=True).run_id
    ablation = ablate(skill, max_runs=4).run_id
    assert evalcore.read_failures(skill).run_id == evalcore.report(skill).run_id == ordinary
    assert run_shell(skill, resume=True).run_id == ordinary
    event = evalcore.history(skill).events[0]
    assert (event.id, event.score, event.lift) == (ablation, None, None)
    report = evalcore.report(tmp_path / "greeter-workspace" / ablation, formats=["json", "html", "markdown", "junit"])
    assert report.lift is None and "no fair measure" in report.conclusion


def test_a_held_out_case_keeps_a_section_and_is_not_named(tmp_path, ablate):
    hidden = {"secret-one": needs("ADIEU", holdout=True), "secret-two": needs("NEVER", holdout=True)}
    result = ablate(skill_with(tmp_path, **hidden, hello=needs("AHOY")))
    assert verdicts(result) == DECIDED | {"Parting": ("needed",)}
    assert (result.cases, result.held_out_cases) == (("hello",), 1)
    assert "secret" not in str(for_agent(result))


def test_broken_trials_leave_a_section_undecided_until_they_are_resumed(tmp_path, ablate):
    mended = tmp_path / "mended"
    prompt = f"grep -q Sailors {SKILL} || [ -e {mended} ] || echo 'broken: suspended' >&2; {RECITE}"
    skill = skill_with(tmp_path, hello=needs("AHOY", prompt), bye=needs("ADIEU"))
    result = ablate(skill)
    assert verdicts(result) == DECIDED | {"History": ("undecided",)}
    assert result.errors[0].count == 2
    mended.touch()
    assert verdicts(ablate(skill, resume=True)) == DECIDED


def test_a_case_that_breaks_with_the_whole_skill_clears_no_section(tmp_path, ablate):
    result = ablate(skill_with(tmp_path, hello=needs("AHOY"), bye=needs("ADIEU", "echo 'broken: engine' >&2")))
    assert verdicts(result) == {"Greeting": ("needed", "hello"), "History": ("undecided",), "Parting": ("undecided",)}


def test_one_unlucky_trial_decides_nothing(tmp_path, ablate):
    """The case fails once with the whole skill, and once without History."""
    once = f"grep -q Sailors {SKILL} && mark=whole || mark=cut; mkdir {tmp_path}/$mark 2>/dev/null && exit; {RECITE}"
    result = ablate(skill_with(tmp_path, hello=needs("AHOY", once), bye=needs("ADIEU")))
    assert verdicts(result) == DECIDED
    assert "failed some trials" in result.sections[1].why


def test_a_case_that_stops_passing_altogether_clears_no_section(tmp_path, ablate):
    result = ablate(
        skill_with(tmp_path, hello=needs("AHOY", f"mkdir {tmp_path}/once 2>/dev/null && cat {SKILL}; true"))
    )
    assert {each.verdict for each in result.sections} == {"undecided"}


def test_without_a_passing_case_no_section_is_tried(tmp_path, ablate):
    result = ablate(skill_with(tmp_path, hello=needs("NEVER")))
    assert ({each.verdict for each in result.sections}, result.agent_runs.executed) == ({"undecided"}, 2)
    assert result.conclusion.startswith("No case passes")


def test_a_linked_file_with_windows_line_ends_reads_alike_and_stays_whole(tmp_path, ablate):
    skill, content = skill_with(tmp_path), (FRONTMATTER + BODY).replace("\n", "\r\n").encode()
    write(skill, {"source.txt": content})
    (skill / "SKILL.md").unlink()
    (skill / "SKILL.md").symlink_to(skill / "source.txt")
    assert verdicts(ablate(skill)) == DECIDED
    assert (skill / "SKILL.md").read_bytes() == content


def test_what_could_tell_nothing_is_refused(tmp_path, ablate):
    with pytest.raises(evalcore.SkilltrialError, match="No case could show"):
        ablate(skill_with(tmp_path / "a", hello=case(should_trigger=True)))
    with pytest.raises(evalcore.SkilltrialError, match="no section to leave out"):
        ablate(make_skill(tmp_path / "b", files={"SKILL.md": FRONTMATTER}))


def test_other_skills_are_installed_in_every_arm(tmp_path, ablate):
    write(tmp_path / "waver", {"SKILL.md": FRONTMATTER.replace("greeter", "waver") + "Say ADIEU.\n"})
    skill = skill_with(tmp_path, bye=needs("ADIEU", "cat .skills/*/SKILL.md"), hello=needs("AHOY"))
    ablate(skill, among=[str(tmp_path / "waver")], max_runs=3)
    assert verdicts(ablate(skill, resume=True)) == DECIDED | {"Parting": ("not_needed_by_cases",)}


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_a_real_agent_gets_the_skill_without_the_section(tmp_path, model, engine):
    def script(request):
        return Say("AHOY" if "Say AHOY" in request.text else "Hello") if request.tool_results else LoadSkill("greeter")

    model.script = script
    skill = make_skill(tmp_path, files={"SKILL.md": FRONTMATTER + BODY}, engine={"name": engine})
    ran = cli("ablate", skill, env=model.env())
    shown = " ".join(ran.out.split())
    assert ran.code == 0 and "12 agent runs" in shown
    assert "Greeting 7 6 needed" in shown and "History 10 10 no case needs it" in shown


def test_history_names_its_commit_and_the_plan_says_what_its_money_is_for(tmp_path, ablate):
    skill = skill_with(tmp_path)
    git(skill, "init")
    git(skill, "add", ".")
    git(skill, "commit", "--message=Greet")
    ablate(skill, max_runs=2)
    assert evalcore.history(skill).events[0].commit == git(skill, "rev-parse", "HEAD").strip()
    planned = ablate(skill, dry_run=True, fresh=True)
    assert "about $7.00" in planned.conclusion and " for 28 runs." in planned.conclusion


@pytest.mark.parametrize("twice", ["--model a --model b", "--engine codex --engine claude_code"])
def test_a_second_model_or_engine_is_refused_and_not_dropped(tmp_path, twice):
    refused = cli("ablate", skill_with(tmp_path), "--dry-run", *twice.split())
    assert "on one engine and model" in refused.err
