"""Several models in one command. The shell engine's trials see their model in $MODEL, and cost what it says."""

from dataclasses import replace
from pathlib import Path

import pytest

import evalcore
from evalcore import RunOptions, SkilltrialError
from evalcore.records.evidence import Usage
from evalcore.reports.terminal import print_batch
from evalcore.runs.several_models import for_each_model
from evalcore.suite.engine_file import Model
from tests.checks.test_model_judges import judge, stand_in  # noqa: F401
from tests.support import shell_engine
from tests.support.repositories import git
from tests.support.shell_engine import GREET, SKILL
from tests.support.suites import case, entries, make_skill, write

PRICES = {"small": 0.01, "large": 0.25, "twin": 0.25, "silent": None}
LARGE_KNOWS = f'if [ "$MODEL" = large ]; then echo AHOY; else {GREET}; fi'


class Priced(shell_engine.ShellEngine):
    def command(self, turn):
        command = super().command(turn)
        return replace(command, env={**command.env, "MODEL": self.spec.model or ""})

    def reader(self, turn):
        reader = super().reader(turn)
        finish, usage = reader.finish, Usage(input_tokens=90, output_tokens=10, cost_usd=PRICES.get(self.spec.model))
        reader.finish = lambda exit_code: replace(finish(exit_code), usage=usage)
        return reader


@pytest.fixture
def run(run_shell, monkeypatch):
    monkeypatch.setattr(shell_engine, "connect", lambda request, _: Priced(request))
    return run_shell


def pairs(written=None, **options):
    return [(each.engine, each.model) for each in for_each_model(RunOptions(**options), written or Model(), {})]


def test_a_model_goes_to_the_engines_that_can_use_it():
    both = ["claude_code", "codex"]
    models = ["haiku", "gpt-5", "anthropic/claude-opus-4-5", "o3", "haiku"]
    assert pairs(engines=both, models=models) == [
        ("claude_code", "haiku"),
        ("claude_code", "anthropic/claude-opus-4-5"),
        ("codex", "gpt-5"),
        ("codex", "o3"),
    ]
    assert pairs(engines=both, model="haiku") == [("claude_code", "haiku"), ("codex", None)]
    assert pairs(engines=both, model="qwen3") == [("claude_code", "qwen3"), ("codex", "qwen3")]
    assert pairs(engine="codex", model="haiku") == [("codex", "haiku")]
    everywhere = [("claude_code", "gpt-5"), ("codex", "gpt-5")]
    assert pairs(engines=both, model="gpt-5", provider="proxy") == everywhere
    assert pairs(Model(base_url="http://127.0.0.1:1"), engines=both, model="gpt-5") == everywhere
    with pytest.raises(SkilltrialError, match=r'None of the engines .* can use the model "haiku"'):
        pairs(engines=["codex", "qwen_code"], models=["gpt-5", "haiku"])
    with pytest.raises(SkilltrialError, match="different providers"):
        pairs(engine="opencode", models=["openai/gpt-5", "anthropic/haiku"], api_key="k")


def test_the_cheaper_model_is_set_against_the_dearer_without_the_skill(tmp_path, run, capsys):
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(f"{GREET} # b")})
    batch = run(skill, models=["large", "small"], baseline=True, repeats=2)
    assert [each.model for each in batch.runs] == list(batch.models) == ["large", "small"] and not batch.arms
    [found] = batch.model_comparisons
    assert (found.with_skill, found.without_skill, found.is_cheaper, found.verdict) == ("small", "large", True, "beats")
    assert "small is cheaper than large: $0.0100 against $0.2500 per trial" in batch.conclusion
    assert "small with the skill beats large without it: difference +1.00" in batch.conclusion
    assert batch.runs[0].cases[0].model_dump()["arms"] == {
        "with_skill": {"passed": 2, "graded": 2},
        "without_skill": {"passed": 0, "graded": 2},
    }
    print_batch(batch)
    row = next(line.split() for line in capsys.readouterr().out.splitlines() if "iteration-2" in line)
    assert (row[0], *row[2:6], *row[-2:]) == ("small", "1.00", "4/4", "0.00", "+1.00", "100", "$0.0100")


@pytest.mark.parametrize("baseline", [False, True])
def test_the_answer_leads_with_whether_the_skill_does_as_well_on_the_other_model(tmp_path, run, capsys, baseline):
    skill = make_skill(tmp_path, {"a": case('[ "$MODEL" = large ] && echo AHOY || echo Hello')})
    batch = run(skill, models=["large", "small"], baseline=baseline, repeats=3)
    [found] = batch.model_differences
    assert (found.model, found.reference, found.verdict, found.worse_cases) == ("small", "large", "falls_short", ("a",))
    assert (found.difference.value, found.difference.high) == (-1, pytest.approx(-0.1042, abs=1e-4))
    answer = "The skill does worse on small than on large: the score is 0.00 on small and 1.00 on large."
    assert batch.conclusion.startswith(answer) and "a (0 of 3 against 3 of 3)" in batch.conclusion
    print_batch(batch)
    page = Path(batch.page).read_text()
    assert answer in capsys.readouterr().out and page.index(answer) < page.index("small minus large")
    assert page.index("small minus large") < page.index("is cheaper")


def test_too_few_trials_on_two_models_name_the_run_that_settles_it(tmp_path, run):
    batch = run(make_skill(tmp_path, {"a": case(GREET)}), models=["large", "small"], repeats=2)
    [found] = batch.model_differences
    advised = found.difference.to_settle
    assert (found.verdict, found.difference.value, advised.agent_runs) == ("too_few_trials", 0, 2 * advised.repeats)
    assert batch.conclusion.startswith("Too few trials to tell whether the skill does as well on small as on large")
    assert f"repeats {advised.repeats} and fresh true" in batch.conclusion and "baseline" not in batch.conclusion


@pytest.mark.parametrize(
    ("prompt", "repeats", "verdict"),
    [
        (LARGE_KNOWS, 2, "too_few_trials"),
        pytest.param(LARGE_KNOWS, 18, "reaches", marks=pytest.mark.slow),
        ('[ "$MODEL" = large ] && echo AHOY || echo Hello', 4, "falls_short"),
        (f"[ -e {SKILL} ] && echo AHOY || echo 'broken: engine' >&2", 2, "unknown"),
    ],
)
def test_reaching_takes_enough_trials(tmp_path, run, prompt, repeats, verdict):
    batch = run(make_skill(tmp_path, {"a": case(prompt)}), models=["small", "large"], baseline=True, repeats=repeats)
    assert [each.verdict for each in batch.model_comparisons] == [verdict]


@pytest.mark.parametrize(
    ("other", "repeats", "said"),
    [("silent", 2, "not reported for every trial of silent"), ("twin", 2, "do not show"), ("small", 1, "do not show")],
)
def test_neither_is_called_cheaper_without_proof(tmp_path, run, other, repeats, said):
    batch = run(make_skill(tmp_path, {"a": case(GREET)}), models=["large", other], baseline=True, repeats=repeats)
    assert [(each.with_skill, each.is_cheaper) for each in batch.model_comparisons] == [("large", None), (other, None)]
    assert said in batch.conclusion and "cheaper than" not in batch.conclusion


def test_a_model_that_does_not_exist_stops_no_other(tmp_path, run):
    skill = make_skill(tmp_path, {"a": case("[ $MODEL = typo ] && echo 'broken: model' >&2 || echo AHOY")})
    batch = run(skill, models=["typo", "small"])
    assert [each.arms["with_skill"].passed for each in batch.runs] == [0, 1] and not batch.model_comparisons
    assert [(each.verdict, each.difference) for each in batch.model_differences] == [("unknown", None)]


def test_each_model_resumes_its_own_run(tmp_path, run):
    skill = make_skill(tmp_path, {"a": case(GREET)})
    run(skill, model="large")
    assert run(skill, models=["small", "large"], repeats=2, max_runs=1).state == "stopped"
    batch = run(skill, models=["small", "large"], resume=True)
    assert [(each.run_id, each.model, each.arms["with_skill"].passed) for each in batch.runs] == [
        ("iteration-2", "small", 2),
        ("iteration-3", "large", 2),
    ]


@pytest.mark.slow
def test_one_judge_grades_all_and_also_what_is_reused_or_regraded(tmp_path, run_shell, stand_in):  # noqa: F811
    def judges(summary):
        found = str([entry["grading"] for entry in entries(summary).values()])
        return [name for name in ("small", "large") if name in found]

    skill = make_skill(tmp_path, {"a": case("echo hi", judge=judge())})
    assert judges(run_shell(skill, model="small", baseline=True)) == ["small"]
    batch = run_shell(skill, models=["large", "small"], baseline=True)
    assert batch.runs[1].agent_runs.reused == 1 and [judges(each) for each in batch.runs] == [["large"], ["large"]]
    make_skill(tmp_path, {"a": case("echo hi", judge=judge("It is short."))})
    assert judges(evalcore.regrade(skill, run_id=batch.runs[1].run_id)) == ["large"]
    assert judges(run_shell(skill, model="small", baseline=True)) == ["small"]


def test_failures_stay_with_the_usual_model(tmp_path, run):
    skill = make_skill(tmp_path, {"a": case("echo Hello")})
    run(skill, models=["large", "small"])
    assert evalcore.read_failures(skill).run_id == "iteration-1"
    run(skill, model="small")
    assert evalcore.read_failures(skill).run_id == "iteration-3"
    run(skill)
    run(skill, model="small")
    page = evalcore.read_failures(skill)
    assert page.run_id == "iteration-4" and "other models: iteration-5 (small)" in page.notes[-1]
    assert evalcore.read_trial(skill, "a/with_skill/1").trial_id.startswith("iteration-4/")
    assert evalcore.read_failures(skill, "iteration-5").notes == ()


def test_history_names_the_model_and_the_commit(tmp_path, run):
    skill = make_skill(tmp_path)
    git(tmp_path, "init")
    git(tmp_path, "commit", "--allow-empty", "-m", "Start")
    run(skill)
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "Add the skill")
    run(skill, model="small")
    write(skill, {"notes.md": "New."})
    run(skill, model="large")
    head, events = git(tmp_path, "rev-parse", "HEAD"), evalcore.history(skill).events
    found = [(each.model, each.commit, each.uncommitted_changes) for each in events]
    assert found == [("large", head, True), ("small", head, False), (None, None, False)]
    assert events[1].summary.startswith(f"1 case on shell with small, at commit {head[:7]}. ")


def test_a_stopped_run_is_to_be_resumed_and_not_bought_again(tmp_path, run):
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(f"{GREET} # b", holdout=True)})
    batch = run(skill, models=["small", "twin"], baseline=True, max_runs=6)
    finished, stopped = batch.runs
    assert (stopped.lift.reading, stopped.lift.to_settle) == ("too_few_trials", None)
    assert "settle" not in stopped.conclusion and "counted separately, no trial was graded" in stopped.conclusion
    assert [each.difference.to_settle for each in batch.model_comparisons] == [None, None]
    assert finished.lift.to_settle and batch.conclusion.count("settle") == 1
    assert "Running only small again with" in batch.conclusion


def test_a_dry_run_gives_what_the_plan_needs_and_says_which_limit_is_too_low(tmp_path, run):
    skill = make_skill(tmp_path, {"a": case(GREET)})
    run(skill, model="large")
    batch = run(skill, models=["large", "small"], repeats=3, max_runs=5, max_cost=0.5, dry_run=True)
    assert [each.estimate.expected_runs for each in (batch, *batch.runs)] == [6, 3, 3]
    assert batch.estimate.largest_runs == 5 and "no earlier run reported a cost for small." in batch.conclusion
    runs, cost = batch.warnings[:2]
    assert "needs 6 agent runs" in runs and "1 short" in runs and "repeats 2" in runs and "1 short" in batch.conclusion
    assert "$0.75" in cost
    alone = run(skill, repeats=3, max_runs=2, dry_run=True)
    assert alone.estimate.expected_runs == 3 and "needs 3 agent runs" in alone.conclusion
    assert run(skill, repeats=3, max_runs=3, dry_run=True).conclusion == "Nothing was run."


@pytest.mark.parametrize(("repeats", "is_doubted"), [(2, True), (3, False)])
def test_a_tagged_version_is_named_and_a_clear_break_is_not_played_down(tmp_path, run, repeats, is_doubted):
    skill = make_skill(tmp_path, {"a": case(f"[ -e $(dirname {SKILL})/new.md ] && echo Hello || echo AHOY")})
    git(tmp_path, "init")
    for tag in ("v1", "v2"):
        write(skill, {"new.md": "New."} if tag == "v2" else {})
        git(tmp_path, "add", ".")
        git(tmp_path, "commit", "-m", tag)
        git(tmp_path, "tag", tag)
    summary = run(skill, against="v1", repeats=repeats)
    assert f"a passed {repeats} of {repeats} trials before and 0 of {repeats} now" in summary.conclusion
    assert ("could be chance" in summary.conclusion) == is_doubted and "version (v2) is" in summary.conclusion
    assert "This version, v2" in Path(summary.page).read_text()


def test_auto_says_when_the_limits_chose_the_repeats(tmp_path, run):
    skill = make_skill(tmp_path, {"a": case(GREET)})
    batch = run(skill, models=["small", "large"], baseline=True, repeats="auto", max_runs=5, dry_run=True)
    assert "has 1 repeat, which is the most that the limits allow" in batch.runs[0].estimate.design


def test_the_models_trials_are_counted_together_and_a_waiting_run_is_not_called_stopped(tmp_path, run):
    class Counts(evalcore.Progress):
        def advance(self, task, done, total, *, in_bytes=False):
            heard.append((done, total))

    heard, skill = [], make_skill(tmp_path, {"a": case(GREET), "b": case(f"{GREET} # b")})
    batch = evalcore.run(skill, RunOptions(engine="shell", models=["large", "small"]), progress=Counts())
    assert list(dict.fromkeys(heard)) == [(done, 4) for done in range(5)]
    first, second = (Path(each.page).read_text() for each in batch.runs)
    assert "stopped early" not in first and "iteration-1" in second


def test_a_batch_says_what_its_size_can_show_and_which_run_to_repeat(tmp_path, run):
    skill = make_skill(tmp_path, {"a": case(GREET), "b": case(f"{GREET} # b")})
    planned = run(skill, models=["large", "small"], baseline=True, dry_run=True)
    assert planned.estimate.design == planned.runs[0].estimate.design is not None
    assert "Running only small again with" in run(skill, models=["large", "small"], baseline=True).conclusion
