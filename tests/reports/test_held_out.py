"""What a held-out case holds reaches nobody who has not asked for it."""

from pathlib import Path

import pytest

from evalcore import SkilltrialError, cli
from evalcore.records.broken import Broken
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from tests.support import shell_engine
from tests.support.shell_engine import GREET
from tests.support.suites import case, make_skill

PLACES = ("MARKER-title", "MARKER-prompt", "MARKER-check", "MARKER-answer", "MARKER-error")
# These are the record of the whole run, as skill-up's are.
WHOLE_RUN = {"run.json", "result.json", "report.json", "report.xml"}
FORMATS = [f"--format={name}" for name in ("json", "junit", "markdown", "html")]


@pytest.fixture
def skill(tmp_path, run_shell, monkeypatch):
    monkeypatch.setattr(shell_engine, "Broken", lambda cause, message: Broken(cause=cause, message="MARKER-error"))
    # The answer is put together, so that its marker is not in the prompt too.
    fails = case("printf 'MARKER-%s' answer | tee out.txt # MARKER-prompt", expect={"must_contain": ["MARKER-check"]})
    cases = {
        "open": case(GREET),
        "fails": fails | {"title": "MARKER-title", "holdout": True},
        "breaks": case("echo 'broken: engine' >&2") | {"holdout": True},
    }
    return make_skill(tmp_path, cases)


@pytest.fixture
def printed(capsys):
    def run(*arguments):
        try:
            cli.skilltrial.main(list(map(str, arguments)), standalone_mode=False)
        except SkilltrialError as error:
            print(error)
        return "".join(capsys.readouterr())

    return run


def test_no_command_and_no_report_gives_a_held_out_case_away(skill, printed, tmp_path):
    first, second = (Store.of_skill(skill).root / f"iteration-{number}" for number in (1, 2))
    run = ["run", skill, "--engine=shell", "--baseline", *FORMATS]
    shown = {"first run": printed(*run, "-vv", "--event-log", tmp_path / "events.jsonl")}
    (skill / "SKILL.md").write_text((skill / "SKILL.md").read_text().replace("AHOY", "HI"))
    commands = [
        run,
        [*run, "--dry-run"],
        [*run, "--iteration=2"],
        ["regrade", skill, *FORMATS],
        ["report", first, *FORMATS],
        ["compare", first, second],
        ["failures", skill],
        ["history", skill],
        ["validate", skill],
        ["list-cases", skill],
        *(
            ["trial", skill, f"{name}/with_skill/1", *more]
            for name in ("fails", "breaks")
            for more in ([], ["--file=."])
        ),
    ]
    commands += [[*command, "--json"] for command in commands]
    commands += [["compare", first, second, f"--format={name}"] for name in ("markdown", "html")]
    shown |= {" ".join(map(str, command)): printed(*command) for command in commands}
    reports = [file for file in first.parent.glob("iteration-*/*.*") if file.name not in WHOLE_RUN]
    assert {"benchmark.json", "benchmark.md", "report.md", "report.html"} <= {file.name for file in reports}
    assert all(shown.values()) and "A held-out case broke (engine)" in shown["first run"]
    shown |= {str(file): file.read_text() for file in (*reports, tmp_path / "events.jsonl")}
    assert [where for where, text in shown.items() if "MARKER" in text] == []

    asked = printed("report", first, "--format=html", "--show-holdout")
    assert all(place in asked for place in PLACES[2:])
    for name in ("report.html", "result.json"):
        assert all(place in (first / name).read_text() for place in PLACES)


def test_a_reader_of_results_has_only_the_figures_of_a_held_out_case(skill, run_shell):
    results = Results.of(RunFolder.open(Path(run_shell(skill).dir)))
    assert [record.trial.case_id for record in results.trials] == [case.id for case in results.cases] == ["open"]
    assert [record.status for record in results.held_out.trials] == ["FAIL", "ERROR"]
    for view in (results, results.held_out, results.overall, results.only(["fails"])):
        assert "MARKER" not in repr([value for name, value in vars(view).items() if not name.startswith("_")])
    revealed = results.reveal_held_out()
    assert all(place in repr([revealed.cases, revealed.trials]) for place in PLACES)
