"""`run --against`: today's skill beside an earlier version, from git, a folder or a run."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import evalcore
from evalcore.errors import SkilltrialError
from evalcore.records.evidence import Usage
from evalcore.reports.html import run_report
from evalcore.reports.previous import changes
from evalcore.reports.tables import cost_rows
from evalcore.runs.previous.regressions import verdict_after
from evalcore.runs.previous.wording import changes_in_words
from evalcore.runs.summary import summarise
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder
from tests.support.shell_engine import GREET, SKILL
from tests.support.suites import SKILL_MD, case, make_skill, write

HOWDY = SKILL_MD.replace("AHOY", "HOWDY")


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(repository):
    git(repository, "add", "-A")
    git(repository, "commit", "-qm", "Change")
    return git(repository, "rev-parse", "HEAD")


def says(word, prompt=GREET, **keys):
    return case(prompt, expect={"must_contain": [word]}, **keys)


@pytest.fixture
def repository(tmp_path):
    git(tmp_path, "init", "-q", "-b", "main", "repo")
    return tmp_path / "repo"


@pytest.fixture
def skill(repository):
    """It said AHOY at HEAD, and says HOWDY today."""
    skill = make_skill(repository / "skills", {"ahoy": says("AHOY"), "howdy": says("HOWDY")})
    commit(repository)
    write(skill, {"SKILL.md": HOWDY})
    return skill


def state_of(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and "greeter-workspace" not in file.parts)
    return {file: (hashlib.sha256(file.read_bytes()).digest(), file.stat().st_mtime_ns) for file in files}


def answer(skill, trial):
    return evalcore.read_trial(skill, trial).text


def test_a_revision_is_run_on_todays_cases_and_git_is_left_alone(skill, repository, run_shell):
    write(skill, {"notes.md": "staged\n"})
    git(repository, "add", "skills/greeter/notes.md")
    before = state_of(repository)
    summary = run_shell(skill, against="HEAD", baseline=True)
    assert state_of(repository) == before
    assert list(summary.arms) == ["with_skill", "previous", "without_skill"]
    assert (summary.fixed, summary.broken) == (("howdy",), ("ahoy",))
    assert (summary.lift_over_previous.value, summary.lift.value) == (0, 0.5)
    assert (summary.previous.commit, summary.previous.source) == (git(repository, "rev-parse", "HEAD"), "git")
    assert summary.previous.changed_files == ("SKILL.md", "notes.md")
    assert "+++ b/notes.md\n@@ -0,0 +1 @@\n+staged\n" in summary.previous.diff
    assert "Fixed: howdy. With so few trials, the rise in howdy could be chance. Broken: ahoy." in summary.conclusion
    assert "No case was seen to break" not in summary.conclusion


@pytest.mark.parametrize(
    ("before", "after", "change", "said"),
    [
        ([25_500, 25_500, 12_000], [25_000] * 3, -500, "500 tokens fewer than before."),
        ([25_000] * 3, [25_010, 25_010, 12_000], 10, "10 tokens more than before."),
        ([20_000, 25_000, 30_000], [21_000, 26_000, 31_000], 1000, "more than before, but that may be chance."),
    ],
)
def test_a_trial_that_missed_the_skill_is_no_saving(skill, run_shell, before, after, change, said):
    ran = run_shell(skill, against="HEAD", repeats=3, baseline=False)

    def counted(record):
        tokens = (before if record.trial.arm == "previous" else after)[record.trial.repeat - 1]
        usage = Usage(input_tokens=tokens, output_tokens=0)
        return record.replace(evidence=record.evidence.replace(usage=usage, loaded=tokens != 12_000))

    folder = RunFolder.open(Path(ran.dir))
    for record in folder.load_trials():
        folder.save_trial(counted(record))
    summary = summarise(Results.of(folder))
    assert (summary.token_change, said in summary.conclusion) == (change, True), summary.conclusion
    *_, compared, _ = cost_rows(Results.of(folder), summary).values()
    assert compared["with_skill"][0] - compared["previous"][0] == change


def test_trials_that_stop_on_loading_are_not_compared_in_tokens_or_time(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"wave": {"input": {"prompt": GREET}, "should_trigger": True}})
    run_shell(skill)
    write(skill, {"SKILL.md": HOWDY})
    folder = RunFolder.open(Path(run_shell(skill, against="iteration-1").dir))
    for record in folder.load_trials():
        usage = Usage(input_tokens=22_389 if record.trial.arm == "previous" else 19_232, output_tokens=0)
        folder.save_trial(record.replace(evidence=record.evidence.replace(usage=usage)))
    results = Results.of(folder)
    page = run_report.render(results, summarise(results), results)
    spent = page.split('<section id="spent">')[1].split("</section>")[0]
    assert "19,232" in spent and "22,389" not in spent and spent.count("not compared") == 2


def test_only_trials_of_previous_are_reused_for_it(skill, run_shell):
    write(skill, {"SKILL.md": SKILL_MD})
    run_shell(skill)
    write(skill, {"SKILL.md": HOWDY})
    first = run_shell(skill, against="iteration-1")
    assert (first.agent_runs.executed, first.agent_runs.reused, first.broken) == (4, 0, ("ahoy",))
    same_version_from_git = run_shell(skill, against="HEAD")
    assert (same_version_from_git.agent_runs.executed, same_version_from_git.agent_runs.reused) == (2, 2)
    assert run_shell(skill, against="HEAD", fresh=True).agent_runs.reused == 0


def test_a_folder_of_any_name_gives_its_skill_and_never_its_cases(tmp_path, run_shell):
    listing = f"{GREET}; ls -R {Path(SKILL).parent}"
    skill = make_skill(tmp_path, {"hello": says("HOWDY", listing)}, files={"SKILL.md": HOWDY})
    old = make_skill(tmp_path / "old", files={"helper.py": "pass\n"}).rename(tmp_path / "version one")
    assert run_shell(skill, against=old).fixed == ("hello",)
    seen = answer(skill, "hello/previous/1")
    assert "helper.py" in seen
    assert "hello.yaml" not in seen


def test_the_copy_is_gone_before_an_agent_starts(skill, tmp_path, run_shell, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    write(
        skill,
        {
            "evals/cases/ahoy.yaml": says(
                "copies: 0", f"echo copies: $(find {scratch} -name eval.yaml | wc -l | tr -d ' ')"
            )
        },
    )
    assert run_shell(skill, against="HEAD", cases=["ahoy"]).arms["previous"].passed == 1


def test_an_identical_version_is_not_paid_for(skill, repository, run_shell):
    commit(repository)
    write(skill, {"evals/cases/howdy.yaml": says("HOW")})
    summary = run_shell(skill, against="HEAD")
    assert (list(summary.arms), summary.previous.state, summary.agent_runs.executed) == (["with_skill"], "same", 2)
    assert any("HEAD~1" in warning for warning in summary.warnings)


def test_a_rehearsal_prices_a_change_and_names_no_commit_that_is_missing(skill, repository, run_shell):
    git(repository, "checkout", ".")
    said = " ".join(run_shell(skill, against="HEAD", fail_on_regression=True, dry_run=True).warnings)
    assert "each case that broke takes 8 more" in said and "HEAD~1" not in said


def test_a_skill_that_is_new_is_refused_except_in_ci(repository, run_shell):
    write(repository, {"README.md": "Hello\n"})
    commit(repository)
    skill = make_skill(repository, {"hello": says("AHOY")})
    with pytest.raises(SkilltrialError, match="greeter did not exist at HEAD"):
        run_shell(skill, against="HEAD")
    summary = run_shell(skill, against="HEAD", fail_on_regression=True)
    assert (summary.previous.state, summary.all_is_well) == ("missing", True)


def test_a_moved_skill_is_followed(skill, repository, run_shell):
    git(repository, "checkout", ".")
    git(repository, "mv", "skills", "moved")
    moved = repository / "moved/greeter"
    write(moved, {"notes.md": "New\n"})
    assert run_shell(moved, against="HEAD", dry_run=True).previous.changed_files == ("notes.md",)


def test_the_earlier_version_is_as_a_checkout_would_leave_it(repository, run_shell):
    files = {".gitignore": "built.txt\n", ".gitattributes": "*.bat eol=crlf\nkept.md export-ignore\n"}
    skill = make_skill(repository, files={**files, "kept.md": "Kept\n", "built.txt": "Built\n"})
    (skill / "run.bat").write_bytes(b"dir\r\n")
    write(repository, {"shared/style.md": "Old style\n"})
    (skill / "shared").symlink_to("../shared")
    commit(repository)
    write(repository, {"shared/style.md": "New style\n"})
    previous = run_shell(skill, against="HEAD", dry_run=True).previous
    assert previous.changed_files == ("shared/style.md",)
    assert "-Old style\n+New style\n" in previous.diff


def test_a_name_with_two_meanings_is_refused_with_both_spellings(skill, repository, run_shell):
    shutil.copytree(skill, "main")
    with pytest.raises(SkilltrialError, match=r"both a git revision and a folder.*\./main.*main~0"):
        run_shell(skill, against="main")
    sources = [run_shell(skill, against=ref, dry_run=True).previous.source for ref in ("./main", "main~0")]
    assert sources == ["folder", "git"]
    Path("main/SKILL.md").unlink()
    assert run_shell(skill, against="main", dry_run=True).previous.source == "git"


def test_a_run_and_a_folder_serve_where_git_cannot_read_the_repository(skill, repository, run_shell):
    shutil.copytree(skill, "old")
    run_id = run_shell(skill).run_id
    shutil.rmtree(repository / ".git")
    (repository / ".git").mkdir()
    assert [run_shell(skill, against=ref, dry_run=True).previous.source for ref in (run_id, "old")] == ["run", "folder"]
    with pytest.raises(SkilltrialError, match="compare with a folder or a run"):
        run_shell(skill, against="HEAD", dry_run=True)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"against": "--output=x"}, "Give a git revision such as HEAD~1"),
        ({"against": ""}, "Give a git revision such as HEAD~1"),
        ({"against": "HEAD~5"}, "has no such revision"),
        ({"against": "x" * 300}, "has no such revision"),
        ({"against": "iteration-9"}, 'There is no run "iteration-9"'),
        ({"against": "."}, "has no SKILL.md"),
        ({"fail_on_regression": True}, "needs a version to compare with"),
    ],
)
def test_what_names_no_version_is_refused_before_anything_is_stored(skill, run_shell, options, said):
    with pytest.raises(SkilltrialError, match=said):
        run_shell(skill, **options)
    assert not skill.with_name("greeter-workspace").exists()


def test_a_shallow_clone_says_how_to_get_the_revision(skill, repository, tmp_path, run_shell):
    commit(repository)
    git(tmp_path, "clone", "-q", "--depth=1", repository.as_uri(), "clone")
    with pytest.raises(SkilltrialError, match=r"shallow clone.*fetch-depth: 0"):
        run_shell(tmp_path / "clone/skills/greeter", against="HEAD~1")


def test_a_fall_is_confirmed_by_pairs_that_stay_out_of_the_lift(skill, run_shell):
    plain, summary = run_shell(skill, against="HEAD"), run_shell(skill, against="HEAD", fail_on_regression=True)
    [fall] = summary.regression.falls
    assert (fall.case_id, fall.verdict, fall.pairs, fall.worse) == ("ahoy", "confirmed", 4, 4)
    assert (summary.agent_runs.executed, summary.all_is_well) == (2 + 8, False)
    assert (summary.lift_over_previous, summary.arms["with_skill"].failed) == (plain.lift_over_previous, 1)
    assert not any("Partial" in warning for warning in summary.warnings)
    assert summary.conclusion.count("A regression is confirmed") == 1
    assert '. A regression is confirmed in "ahoy"' in evalcore.history(skill).events[0].summary[:150]
    assert "HOWDY" in answer(skill, "ahoy/with_skill/5")


def test_a_check_gives_one_verdict_with_its_trials_and_does_not_doubt_it(skill, run_shell):
    summary = run_shell(skill, against="HEAD", fail_on_regression=True, cases=["ahoy"])
    assert summary.conclusion.startswith(
        'A regression is confirmed in "ahoy": both versions ran 4 more times, and this one did worse in 4. '
        'In all, "ahoy" passed 0 of 5 trials with this version, and 5 of 5 with the earlier one. '
        "With this version, 0 of 1 planned trial passed. With the earlier one, 1 of 1 planned trial passed."
    )
    assert not any(words in summary.conclusion for words in ("uncertain", "chance", "Too few", "settle"))
    page = Path(summary.page).read_text()
    assert "higher the score is with this version" in page and "does not put the regression check in doubt" in page


def test_the_dry_run_of_a_check_tells_of_its_further_trials_and_asks_for_no_repeats(skill, run_shell):
    options = {"against": "HEAD", "cases": ["ahoy"], "dry_run": True}
    design = run_shell(skill, fail_on_regression=True, **options).estimate.design
    assert "adds at least 8 agent runs if it broke" in design and "Add repeats" not in design
    assert "Add repeats" in run_shell(skill, **options).estimate.design
    assert "Add repeats" in run_shell(skill, fail_on_regression=True, baseline=True, **options).estimate.design


def test_a_stopped_check_leads_with_one_verdict_and_a_limit_that_is_enough(skill, run_shell):
    said = run_shell(skill, against="HEAD", fail_on_regression=True, max_runs=6).conclusion
    assert said.startswith('The regression check fails: "ahoy" did worse than before, and the run stopped before')
    assert "takes about 12 agent runs, of which 8 repeat" in said and "leave out 2 further trials" in said
    assert not any(words in said for words in ("Too few", "Broken", "ruled out"))
    again = run_shell(skill, against="HEAD", fail_on_regression=True, max_runs=12, fresh=True)
    assert (again.state, again.regression.falls[0].verdict) == ("finished", "confirmed")


def test_one_flaky_trial_does_not_fail_the_run(skill, tmp_path, run_shell):
    once = f"if grep -q HOWDY {SKILL} && mkdir {tmp_path}/flaked; then echo oops; else echo fine; fi"
    write(skill, {"evals/cases/ahoy.yaml": says("fine", once)})
    summary = run_shell(skill, against="HEAD", fail_on_regression=True)
    assert [(fall.verdict, fall.pairs) for fall in summary.regression.falls] == [("not_confirmed", 2)]
    assert summary.conclusion.startswith("The regression check passes: no fall was confirmed.")
    assert (summary.arms["with_skill"].failed, summary.broken, summary.all_is_well) == (1, (), True)


def test_a_held_out_case_is_confirmed_and_not_named(skill, run_shell):
    write(skill, {"evals/cases/ahoy.yaml": says("AHOY", holdout=True)})
    summary = run_shell(skill, against="HEAD", fail_on_regression=True)
    assert (summary.broken, summary.all_is_well, summary.holdout.lift_over_previous.value) == ((), False, -1)
    assert "A regression is confirmed in a held-out case" in summary.conclusion
    assert "ahoy" not in summary.model_dump_json()


@pytest.mark.parametrize("max_runs", [1, 4, 7])
def test_a_resumed_run_keeps_its_earlier_version_though_head_has_moved(skill, repository, run_shell, max_runs):
    stopped = run_shell(skill, against="HEAD", fail_on_regression=True, max_runs=max_runs)
    assert (stopped.state, stopped.all_is_well) == ("stopped", False)
    commit(repository)
    with pytest.raises(SkilltrialError, match="It was compared with HEAD"):
        run_shell(skill, resume=True, against="HEAD~1")
    summary = run_shell(skill, resume=True)
    assert (summary.run_id, summary.state, summary.agent_runs.executed) == (stopped.run_id, "finished", 12)
    assert [fall.verdict for fall in summary.regression.falls] == ["confirmed"]


def test_a_regrade_compares_the_versions_by_todays_checks(skill, run_shell):
    run_shell(skill, against="HEAD", fail_on_regression=True)
    write(skill, {"evals/cases/ahoy.yaml": says("HO")})
    summary = evalcore.regrade(skill)
    assert (summary.agent_runs.executed, summary.broken, summary.lift_over_previous.value) == (0, (), 0.5)
    assert summary.all_is_well


def test_every_report_has_the_comparison(skill, run_shell):
    write(skill, {"notes.md": "````\n<script>alert(1)</script>\n"})
    options = {"against": "HEAD", "fail_on_regression": True, "event_log": "events.jsonl"}
    summary = run_shell(skill, formats=["html", "junit", "markdown"], **options)
    folder = Path(summary.dir)
    markdown, page = (folder / "benchmark.md").read_text(), (folder / "report.html").read_text()
    assert "| ahoy | FAIL (0.00) | PASS (1.00) | regression |" in markdown
    assert "`````diff\n--- a/SKILL.md\n" in markdown
    assert "<ins>+&lt;script&gt;alert(1)&lt;/script&gt;</ins>" in page
    assert 'id="answer">A regression is confirmed in &#34;ahoy&#34;' in page
    assert "Lift over the earlier version" in page
    assert "-previous-2" not in page
    suite = ElementTree.parse(folder / "report.xml").find("testsuite")
    assert {test.get("name"): [each.tag for each in test] for test in suite.iter("testcase")} == {
        "ahoy": ["failure"],
        "howdy": [],
    }
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.find("properties/property[@name='broken']").get("value") == "ahoy"
    progress = json.loads(Path("events.jsonl").read_text().splitlines()[-2])["payload"]
    assert (progress["completed_tasks"], progress["task_total"]) == (12, 12)


def test_a_case_that_failed_before_too_is_no_regression_in_junit_either(skill, run_shell):
    write(skill, {"evals/cases/ahoy.yaml": says("NEVER")})
    summary = run_shell(skill, against="HEAD", fail_on_regression=True, formats=["junit"])
    assert (summary.all_is_well, summary.agent_runs.executed) == (True, 4)
    assert ElementTree.parse(Path(summary.dir, "report.xml")).getroot().get("failures") == "0"


def test_a_case_whose_trials_all_break_is_not_passed(skill, run_shell):
    broken = case(GREET, judge={"type": "script", "script_path": "evals/judge.sh"})
    write(skill, {"evals/cases/ahoy.yaml": broken, "evals/judge.sh": "#!/bin/sh\nkill -9 $$\n"})
    summary = run_shell(skill, against="HEAD", fail_on_regression=True)
    assert ([fall.verdict for fall in summary.regression.falls], summary.all_is_well) == (["undecided"], False)


def chance_to_confirm(before, after, pairs=0, lead=0):
    """Exactly, for a case with these chances of passing."""
    if (verdict := verdict_after(pairs, lead)) != "undecided":
        return float(verdict == "confirmed")
    worse, better = before * (1 - after), after * (1 - before)
    steps = {1: worse, -1: better, 0: 1 - worse - better}
    return sum(chance * chance_to_confirm(before, after, pairs + 1, lead + step) for step, chance in steps.items())


@pytest.mark.parametrize(
    ("before", "after", "percent"), [(0.95, 0.95, 0), (0.5, 0.5, 0.5), (1, 0.5, 16.4), (0.95, 0.05, 87.8), (1, 0, 100)]
)
def test_the_rates_in_the_docs(before, after, percent):
    falls_in_one_repeat = before * (1 - after)
    assert round(100 * falls_in_one_repeat * chance_to_confirm(before, after), 1) == percent


@pytest.fixture
def plugin(repository):
    """Since HEAD, its greeter has changed, a second skill is gone, and a script has come, which this engine lacks."""
    plugin = repository / "desk"
    entry = {"schema_version": "v1alpha1", "environment": {"type": "none"}, "engine": {"name": "claude_code"}}
    files = {
        ".claude-plugin/plugin.json": '{"name": "desk"}',
        "skills/greeter/SKILL.md": SKILL_MD,
        "skills/other/SKILL.md": SKILL_MD.replace("greeter", "other"),
        "evals/eval.yaml": entry | {"cases": {"files": ["evals/cases/*.yaml"]}},
        "evals/cases/hello.yaml": says("AHOY"),
    }
    write(plugin, files)
    commit(repository)
    shutil.rmtree(plugin / "skills/other")
    write(plugin, {"skills/greeter/SKILL.md": HOWDY, "scripts/new.sh": "true\n"})
    return plugin


def test_a_plugin_is_compared_as_a_whole_and_resumed(plugin, run_shell):
    stopped = run_shell(plugin, against="HEAD", max_runs=1)
    assert stopped.previous.changed_files == ("skills/greeter/SKILL.md", "skills/other/SKILL.md")
    assert "-The greeting is AHOY.\n+The greeting is HOWDY." in stopped.previous.diff
    assert run_shell(plugin, resume=True).broken == ("hello",)
    assert run_shell(plugin, against="iteration-1", dry_run=True).previous.state == "same"


def test_a_skill_that_is_its_repository_has_its_submodule_as_it_was(tmp_path, run_shell):
    skill, library = make_skill(tmp_path), tmp_path / "greeter/library"
    write(library, {"words.md": "Old\n"})
    for folder in (library, skill):
        git(folder, "init", "-q")
        commit(folder)
    write(library, {"words.md": "New\n"})
    commit(library)
    summary = run_shell(skill, against="HEAD", dry_run=True)
    assert summary.previous.diff.endswith("+++ b/library/words.md\n@@ -1 +1 @@\n-Old\n+New\n")
    assert summary.previous.changed_files == ("library/words.md",)


def test_cleaning_keeps_what_a_kept_run_needs_and_a_cleaned_run_says_so(skill, run_shell):
    run_shell(skill)
    write(skill, {"SKILL.md": SKILL_MD.replace("AHOY", "HOWDY, AHOY")})
    run_shell(skill, against="HEAD", max_runs=1)
    evalcore.clean(skill, keep=1, older_than=0)
    with pytest.raises(SkilltrialError, match="iteration-1 was cleaned"):
        run_shell(skill, against="iteration-1")
    assert run_shell(skill, resume=True).fixed == ("howdy",)


@pytest.mark.parametrize(("refused", "passes"), [("AHOY", True), ("HOWDY", False)])
def test_a_version_that_the_agent_refuses_gets_no_further_pairs(skill, run_shell, refused, passes):
    prompt = f"if grep -qs {refused} {SKILL}; then echo 'broken: skill_not_offered' >&2; else echo fine; fi"
    write(skill, {"evals/cases/ahoy.yaml": says("fine", prompt)})
    summary = run_shell(skill, against="HEAD", fail_on_regression=True, baseline=passes, cases=["ahoy"])
    assert (summary.all_is_well, summary.agent_runs.executed) == (passes, len(summary.arms))


def test_a_case_that_still_fails_at_times_is_not_called_fixed(skill, tmp_path, run_shell):
    once = f"grep -qs HOWDY {SKILL} && mkdir {tmp_path}/once && echo HOWDY"
    write(skill, {"evals/cases/howdy.yaml": says("HOWDY", f"{once}; echo Done")})
    summary = run_shell(skill, against="HEAD", repeats=2)
    assert (summary.fixed, summary.improved) == ((), ("howdy",))
    said = " ".join(changes_in_words(summary))
    assert "Improved, but still failing at times: howdy." in said and "Fixed" not in said
    assert changes(summary) == {"howdy": "improved", "ahoy": "broken"}


def test_a_clear_fix_is_not_played_down(skill, run_shell):
    summary = run_shell(skill, against="HEAD", repeats=3, cases=["howdy"])
    assert "Fixed: howdy." in summary.conclusion and "could be chance" not in summary.conclusion


def test_versions_that_do_alike_are_said_to_break_no_case(skill, run_shell):
    write(skill, {"evals/cases/ahoy.yaml": says("fine", "echo fine")})
    summary = run_shell(skill, against="HEAD", repeats=2, cases=["ahoy"])
    assert summary.lift_over_previous.reading == "too_few_trials"
    assert "No case was seen to break." in summary.conclusion


def test_with_nothing_to_compare_the_passes_are_the_answer(skill, repository, run_shell):
    commit(repository)
    assert run_shell(skill, against="HEAD").conclusion.startswith("With the skill, 1 of 2 trials passed.")
