import pytest

import evalcore
from evalcore.commands.validate import validate_page
from evalcore.diagnose.weak_cases import names_skill
from evalcore.reports.paging import fits
from tests.support import REPOSITORY
from tests.support.suites import case, cli, make_skill

AHOY = {"must_contain": ["AHOY"]}
FILES = {"evals/shop/src/a.txt": "old text", "evals/golden.txt": "AHOY\n", "evals/judge.sh": "touch ran"}
SHOP = {"repo_fixture": "evals/shop"}


def rules(*success):
    return {"type": "rule_based", "success": list(success)}


@pytest.mark.parametrize(
    ("written", "said"),
    [
        (case("Use the greeter skill."), "names the skill"),
        (case("Say AHOY."), 'expected answer ("AHOY")'),
        (case("Say AHOY.", expect={"golden_file": "evals/golden.txt"}), "expected answer"),
        (case("Say AHOY.", judge=rules({"output_matches": {"all": [r"(?i)\bahoy"]}})), "expected answer"),
        (case(expect={"must_not_contain": ["Hi"], "exit_code": 0}), "only forbid"),
        (case(context=SHOP, expect={"files_exist": ["./src/a.txt", "src"]}), "pass this case"),
        (case(context={"files": {"d/a": ""}}, expect={"files_exist": ["d", "d/a"], **AHOY}), "pass this check"),
        (case(context=SHOP, expect={"file_contains": [{"path": "src/a.txt", "content": "old"}]}), "pass this case"),
        (case(judge=rules({"output_matches": {"all": ["(AHOY)?"]}})), "pass this case"),
        (case(judge=rules({"exit_code": 0}, {"output_contains": {"all": ["AHOY"]}})), "Make it a guard"),
    ],
)
def test_a_weak_case_gets_one_warning(tmp_path, written, said):
    result = evalcore.validate(make_skill(tmp_path, {"a": written}, files=FILES))
    [warning] = result.warnings
    assert result.valid and said in warning.message and warning.file.endswith("a.yaml")


@pytest.mark.parametrize(
    "written",
    [
        case("Greet Ada.", expect={"must_contain": ["Ada", "AHOY"]}),
        case("Halve 48.", expect={"must_contain": ["4"]}),
        case("Double 21.", judge=rules({"output_matches": {"all": [r"\d+"]}})),
        case("Make out.txt.", expect={"must_contain": ["out.txt"], "files_exist": ["out.txt"]}),
        case(context=SHOP, expect={"files_not_exist": ["src/a.txt"]}),
        case(context=SHOP, expect={"file_contains": [{"path": "src/a.txt", "content": "new"}]}),
        case(expect=AHOY, judge=rules({"exit_code": 0})),
        case(expect={"exit_code": 0}, judge={"type": "script", "script_path": "evals/judge.sh"}),
    ],
)
def test_a_sound_case_gets_none(tmp_path, written):
    assert evalcore.validate(make_skill(tmp_path, {"a": written}, files=FILES)).warnings == ()


def test_a_set_up_step_may_make_the_file_that_must_go(tmp_path):
    environment = {"type": "none", "setup_steps": [{"run": "touch junk"}]}
    skill = make_skill(tmp_path, {"a": case(expect={"files_not_exist": ["junk"]})}, environment=environment)
    assert evalcore.validate(skill).warnings == ()


@pytest.mark.parametrize("name", ["ticket-ids", "release-notes"])
def test_the_examples_are_sound(name):
    assert evalcore.validate(REPOSITORY / "examples" / name).warnings == ()


def test_a_name_counts_only_as_a_name():
    for prompt in ("$pdf this", "/pdf a.txt", "Use the `pdf` skill", "使用pdf技能", "Use pdf to merge them"):
        assert names_skill(prompt, "pdf"), prompt
    for prompt in ("Merge the PDF files", "Open a.pdf", "Look in docs/pdf", "Look in /pdf/a"):
        assert not names_skill(prompt, "pdf"), prompt
    assert names_skill("Follow release-notes.", "release-notes")
    assert not names_skill("Put release notes in release-notes.md", "release-notes")


def test_duplicates_share_prompt_and_files(tmp_path):
    cases = {"a": case(), "b": case("greet  me.\n"), "c": case(context={"files": {"x": "y"}}, expect=AHOY)}
    [warning] = evalcore.validate(make_skill(tmp_path, cases)).warnings
    assert warning.file.endswith("b.yaml") and 'duplicate of "a"' in warning.message and warning.line == 2


def test_an_inherited_check_is_reported_once_where_it_stands(tmp_path):
    cases = {name: case(name, context=SHOP, expect=AHOY) for name in "ab"}
    skill = make_skill(tmp_path, cases, files=FILES, settings={"defaults": {"expect": {"files_exist": ["src"]}}})
    [warning] = evalcore.validate(skill).warnings
    assert "files_exist" in (skill / "evals/eval.yaml").read_text().splitlines()[warning.line - 1]


@pytest.mark.parametrize(
    "text",
    [
        "holdout: true\ntitle: SECRET\ninput: {prompt: Say SECRET}\nexpect: {must_contain: [SECRET]}",
        "holdout: true\ninput: {prompt: a}\nexpect: {must_not_contain: [SECRET]}",
        "holdout: yes\ninput: {prompt: a}\nexpect: {must_contain: SECRET}",
        "input: {prompt: !SECRET a}\r\nholdout: true\r\n",
        "{input: {prompt: *SECRET}, holdout: true}",
    ],
)
def test_nothing_of_a_held_out_case_is_quoted(tmp_path, text):
    skill = make_skill(tmp_path, {"a": text})
    result = evalcore.validate(skill)
    assert result.total and "SECRET" not in result.model_dump_json()
    try:
        listed = evalcore.list_cases(skill).model_dump_json()
    except evalcore.SkilltrialError as error:
        listed = str(error)
    assert "SECRET" not in listed


@pytest.mark.slow
def test_the_author_can_see_held_out_cases(tmp_path):
    skill = make_skill(tmp_path, {"a": case("SECRET", holdout=True, expect=AHOY)})
    assert cli("list-cases", skill).out == "a  (held out)\n"
    assert "SECRET" in cli("list-cases", skill, "--show-holdout").out


def test_pages_hold_every_finding(tmp_path):
    keys = {f"{number}{'😀' * 900}": 1 for number in range(12)}
    skill = make_skill(tmp_path, {"a": case() | keys})
    pages = [validate_page(skill)]
    while pages[-1].next_offset:
        pages.append(validate_page(skill, pages[-1].next_offset))
    assert len(pages) > 1 and all(map(fits, pages))
    assert sum(len(page.warnings) for page in pages) == pages[0].total == 12
