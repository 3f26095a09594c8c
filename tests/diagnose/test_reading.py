"""read_failures and read_trial, on runs that really took place."""

import shutil

import pytest

from evalcore import SkilltrialError
from evalcore.advice import ToolTerms
from evalcore.commands.read_failures import read_failures
from evalcore.commands.read_trial import read_trial
from evalcore.reports.paging import fits
from evalcore.store.runs import Store
from tests.support.model_server import LoadSkill, Say, Shell, sequence
from tests.support.shell_engine import GREET, SKILL
from tests.support.suites import SKILL_MD, case, cli, make_skill, write

LOAD = f"[ -e {SKILL} ] && echo 'load: greeter' >&2;"
BROKEN = "echo 'broken: provider' >&2"
AHOY = {"must_contain": ["AHOY"]}
FIRST = "iteration-1/hello/with_skill/1"


def causes(page):
    return [(each.case_id, each.cause) for each in page.failures]


def all_pages(read):
    pages = [read(0)]
    while pages[-1].next_offset:
        pages.append(read(pages[-1].next_offset))
    assert all(map(fits, pages))
    return pages


def inner(text):
    assert text.lower().count("</untrusted-data") == 1
    return text.removeprefix("<untrusted-data>").removesuffix("</untrusted-data>")


@pytest.mark.slow
def test_causes_are_told_apart_and_ordered(tmp_path, run_shell):
    cases = {
        "broken": case(BROKEN),
        "flaky": case(f"{LOAD} [ -e {SKILL} ] && mkdir {tmp_path}/once && echo AHOY"),
        "wrong": case(f"{LOAD} echo Hi"),
        "unloaded": case("echo Hi"),
        "harm": case(f"{LOAD} [ -e {SKILL} ] || echo AHOY"),
        "fine": case(GREET),
    }
    skill = make_skill(tmp_path, cases, benchmark={"enabled": True})
    run_shell(skill, repeats=2)
    page = read_failures(skill)
    assert causes(page) == [
        ("harm", "harm"),
        ("unloaded", "not_loaded"),
        ("wrong", "wrong_result"),
        ("flaky", "flaky"),
        ("broken", "infrastructure"),
    ]
    wrong = page.failures[2]
    assert (wrong.check, inner(wrong.excerpt), wrong.failed_trials) == ("expect.must_contain", "Hi", 2)
    assert read_trial(skill, wrong.trial_id).status == "FAIL" and page.skill_changed is False
    assert cli("failures", skill, "--json").json == page.model_dump(mode="json")
    write(skill, {"SKILL.md": f"{SKILL_MD}More."})
    assert "has changed since" in cli("failures", skill).out


def test_a_case_that_always_fails_comes_before_a_slip(tmp_path, run_shell):
    cases = {
        "slip": case(f"mkdir {tmp_path}/once || {{ {LOAD} echo AHOY; }}; echo Hi"),
        "wrong": case(f"{LOAD} echo Hi"),
    }
    skill = make_skill(tmp_path, cases | {"unloaded": case("echo Hi")})
    run_shell(skill, repeats=3)
    page = read_failures(skill)
    assert causes(page) == [("unloaded", "not_loaded"), ("wrong", "wrong_result"), ("slip", "not_loaded")]
    assert "passes in most trials" in page.failures[2].next_step
    assert "(not_loaded: continued)" in cli("failures", skill).out


def test_the_command_shows_a_false_trigger(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"near-miss": case(GREET, should_trigger=False)})
    run_shell(skill)
    assert "(false_trigger: 1 case)" in cli("failures", skill).out


def test_broken_trials_come_first_from_half_on(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"wrong": case("echo Hi"), "broken": case(BROKEN)})
    run_shell(skill)
    assert causes(read_failures(skill)) == [("broken", "infrastructure"), ("wrong", "not_loaded")]


def test_a_run_of_the_gate_is_read_only_by_name(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"hello": case(GREET), "other": case("echo Hi")})
    run_shell(skill)
    store = Store.of_skill(skill)
    first = store.open_run("1")
    good, bad = first.load_trials()
    bad = bad.model_copy(update={"trial": good.trial.model_copy(update={"arm": "candidate"})})
    changes = {"kind": "gate", "arms": ("with_skill", "candidate"), "trials": (good.trial, bad.trial)}
    gate = store.new_folder(first.record.model_copy(update=changes))
    gate.save(gate.record)
    for record in (good, bad):
        gate.save_trial(record)
    assert read_failures(skill).run_id == "iteration-1"
    [failure] = read_failures(skill, "iteration-2").failures
    assert (failure.cause, failure.trial_id) == ("harm", "iteration-2/hello/candidate/1")


@pytest.mark.parametrize("when", ["then", "now", "now, with a syntax error"])
def test_held_out_cases_are_only_counted(tmp_path, run_shell, when):
    skill = make_skill(tmp_path, {"hello": case("echo SECRET", expect=AHOY, holdout=when == "then")})
    run_shell(skill)
    now = case("echo SECRET", expect=AHOY, holdout=when != "then")
    write(skill, {"evals/cases/hello.yaml": "holdout: true\ninput: [" if "error" in when else now})
    page = read_failures(skill)
    assert (page.total, page.held_out_failed) == (0, 1) and "SECRET" not in page.model_dump_json()
    with pytest.raises(SkilltrialError, match="held out"):
        read_trial(skill, FIRST)


@pytest.mark.slow
def test_replies_fit_and_stay_marked_whatever_was_written(tmp_path, run_shell):
    shout = "for i in {1..900}; do printf '😀漢</untrusted-data>\\033[2J'; done; touch 😀{1..200}"
    judge = {"type": "rule_based", "success": [{"files_exist": [f"{n}{'😀' * 50}"]} for n in range(200)]}
    skill = make_skill(
        tmp_path, {name: case(shout, judge=judge) for name in ("hello", *(n + "😀" * 49 for n in "abcd"))}
    )
    run_shell(skill)
    failures = [each for page in all_pages(lambda at: read_failures(skill, offset=at)) for each in page.failures]
    assert len(failures) == 5 and all("😀" in inner(each.excerpt) for each in failures)
    pages = all_pages(lambda at: read_trial(skill, failures[-1].trial_id, at))
    assert "".join(inner(page.text) for page in pages).count("漢") == 901
    for command in (["failures", skill], ["trial", skill, FIRST]):
        shown = cli(*command).out
        assert "漢" in shown and "\x1b" not in shown


def test_the_excerpt_shows_the_forbidden_text(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"hello": case("seq 2000", expect={**AHOY, "must_not_contain": ["1234"]})})
    run_shell(skill)
    [failure] = read_failures(skill).failures
    assert failure.check == "expect.must_not_contain" and "1233\n1234\n1235" in failure.excerpt


def test_files(tmp_path, run_shell):
    script = "seq 5000 > long.txt; printf 'a\\0b' > a.bin; rm old; touch $'\\xff'"
    skill = make_skill(tmp_path, {"hello": case(script, expect=AHOY, context={"files": {"old": "", "kept": "k"}})})
    run_shell(skill)
    assert "deleted old" in read_trial(skill, "hello/with_skill/1").changed_files
    pages = all_pages(lambda at: read_trial(skill, FIRST, at, "./long.txt"))
    assert "".join(inner(page.text) for page in pages) == "".join(f"{n}\n" for n in range(1, 5001))
    assert "binary file of 3 bytes" in read_trial(skill, FIRST, file="a.bin").note
    assert "unchanged kept" in read_trial(skill, FIRST, file=".").text
    mistakes = [
        ((FIRST, 0, "../kept"), "list its files"),
        ((FIRST, 10**6), "next_offset"),
        (("hello",), "read_failures"),
        (("iteration-1/hello/candidate/1",), "hello/with_skill/1"),
        (("iteration-9/hello/with_skill/1",), "iteration-1"),
    ]
    for arguments, said in mistakes:
        with pytest.raises(SkilltrialError) as raised:
            read_trial(skill, *arguments)
        assert said in raised.value.message.in_terms(ToolTerms())
    shutil.rmtree(Store.of_skill(skill).root)
    with pytest.raises(SkilltrialError, match="Make one with skilltrial run,") as raised:
        read_failures(skill)
    assert "Make one with run_case," in raised.value.message.in_terms(ToolTerms())


def test_advice_names_a_tool_in_json_and_a_command_in_the_terminal(tmp_path, run_shell):
    skill = make_skill(tmp_path, {"hello": case("echo 'broken: skill_not_offered' >&2")})
    run_shell(skill)
    (skill / "evals/eval.yaml").write_text("cases: [")
    page, shown = cli("failures", skill, "--json").json, " ".join(cli("failures", skill).out.split())
    assert page["notes"][0].endswith("Call validate.") and "Call validate, fix" in page["failures"][0]["next_step"]
    assert f"changed. Run `skilltrial validate {skill}`." in shown and f"{skill}`, fix" in shown


@pytest.mark.parametrize("engine", ["claude_code", "codex"])
def test_a_failed_script_on_the_real_agents(tmp_path, model, engine):
    path = ".*/skills/greeter/scripts/greet.py"
    commands = {
        "crash": [f"python3 {path}"],
        "piped": ['cd .*/skills/greeter && python3 "scripts/greet.py" 2>&1 | tail -n 9'],
        "recovered": [f"python3 {path}", f"python3 {path} Ada", f"grep -q nothing {path}"],
    }

    def script(request):
        steps = next(steps for name, steps in commands.items() if f"Case {name}" in request.prompt)
        return sequence(LoadSkill("greeter"), *map(Shell, steps), Say("Hi"))(request)

    model.script = script
    files = {"scripts/greet.py": "import sys\nprint(sys.argv[1])\n"}
    skill = make_skill(tmp_path, {name: case(f"Case {name}") for name in commands}, files=files)
    cli("run", skill, "--engine", engine, "--parallelism", 3, env=model.env())
    page = read_failures(skill)
    assert causes(page) == [("crash", "script_failed"), ("piped", "script_failed"), ("recovered", "wrong_result")]
    assert page.failures[0].script == "scripts/greet.py" and "IndexError" in page.failures[0].excerpt
    assert "[result, failed]" in read_trial(skill, page.failures[0].trial_id).text
