import pytest

import evalcore
from tests.support.suites import case, make_skill


@pytest.mark.parametrize("in_case", [False, True])
@pytest.mark.parametrize(
    ("mocks", "severity", "said"),
    [
        ([{"name": "/usr/bin/gh"}], "error", "without a path or arguments"),
        ([{"name": "bash"}], "error", "agents need the real one"),
        ([{"name": "echo"}], "error", "built into the shell"),
        ([{"name": "gh"}, {"name": "gh"}], "error", "mocked twice"),
        ([{"name": "gh", "stdout": "x"}], "error", 'Move it under "responses"'),
        ([{"args": "a", "args_regex": "a"}], "error", 'either "args" or "args_regex"'),
        ([{"stdout": "a", "fixture": "SKILL.md"}], "error", 'either "stdout" or "fixture"'),
        ([{"fixture": "gone.json"}], "error", 'there is no file "gone.json"'),
        ([{"args": "say 'a"}], "error", "a quote is not closed"),
        ([{"args_regex": "("}], "error", "not a valid regular expression"),
        ([{"exit_code": 256}], "error", "255"),
        ([{"stdot": "a"}], "error", 'Did you mean "stdout"'),
        ([{"args": "gh pr list"}], "warning", 'Remove "gh" from its start'),
        ([{"args_regex": "^pr"}, {"args": "pr list"}], "warning", "never given"),
        ([{"stdout": "a"}, {"args_regex": "^pr"}], "warning", "never given"),
        ([{"name": "git"}], "warning", "also call git by themselves"),
    ],
)
def test_a_mistake_is_reported_once_in_its_file(tmp_path, in_case, mocks, severity, said):
    section = {"command_mocks": mocks if "name" in mocks[0] else [{"name": "gh", "responses": mocks}]}
    checks = {"expect": {"must_contain": ["AHOY"]}}
    cases = {"one": case(**checks, **(section if in_case else {})), "two": case("Hail me.")}
    result = evalcore.validate(make_skill(tmp_path, cases, **({} if in_case else section)))
    (finding,) = (*result.errors, *result.warnings)
    assert (finding.severity, finding.file.rpartition("/")[2]) == (severity, "one.yaml" if in_case else "eval.yaml")
    assert said in finding.message
