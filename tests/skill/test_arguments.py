import pytest

from evalcore.skill.lint import lint_skill

HINT = "argument-hint: ISSUE\n"


def findings(tmp_path, body, keys=""):
    (tmp_path / "SKILL.md").write_text(f"---\ndescription: Costs $5.\n{keys}---\n{body}\n")
    return lint_skill(tmp_path)


@pytest.mark.parametrize("keys", ["", HINT])
@pytest.mark.parametrize(
    ("body", "line", "fix"),
    [
        ("Add up with `awk '{s+=$2}'`.", 1, "write $(2)"),
        ("Add up with awk '{s+=$1}' as usual.", 1, "write $(1)"),
        ("```sh\nawk -F',' '\n  { print $1 }\n' a.csv\n```", 3, "write $(1)"),
        ('```bash\nlog() {\n  echo "$1"\n}\n```', 3, r"Write \$1"),
        ("```sql\nselect * from t where id = $1\n```", 2, r"Write \$1"),
        ("Use `text.replace(/(a)/, '$1')`.", 1, r"Write \$1"),
        ("A seat is $1 per month.", 1, r"Write \$1"),
        ("One.\nUse =B5*$B$6.", 2, r"Write \$6"),
    ],
)
def test_a_placeholder_that_means_something_else_is_a_warning(tmp_path, keys, body, line, fix):
    [finding] = findings(tmp_path, body, keys)

    assert (finding.severity, finding.line) == ("warning", 3 + bool(keys) + line)
    assert fix in finding.message and "argument-hint" not in finding.message


@pytest.mark.parametrize(
    ("body", "keys"),
    [
        (r"`awk '{s+=\$2}'` `awk '{s+=$(2)}'` `echo ${1}` $1.50 $1,000 $20 $5K", ""),
        ("Move ticket $0 to the queue $1, as $2.", ""),
        ("Run `gh issue view $0`.", HINT),
        ("```sh\nawk '{print}' a.csv | grep $0\n```\nThen do $ARGUMENTS.", ""),
    ],
)
def test_arguments_that_are_meant_and_signs_that_stay_are_not(tmp_path, body, keys):
    assert findings(tmp_path, body, keys) == []


def test_many_give_one_warning_that_says_how_to_declare_arguments(tmp_path):
    [finding] = findings(tmp_path, "```sh\ncp $1 $2\nls $2\nrm $1\n```")

    assert "on 2 more lines" in finding.message and "add argument-hint" in finding.message
