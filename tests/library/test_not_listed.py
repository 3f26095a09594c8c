"""A run finds out, before it spends, whether the tested description reaches the model."""

import re

import pytest
import yaml

import evalcore
from tests.library.support import add_crowd, add_skill
from tests.support.model_server import Say, sequence
from tests.support.suites import cli, read_json, write

DESCRIPTION = "Files tickets for broken office equipment. " * 20


@pytest.fixture
def tickets(tmp_path, model):
    model.script = sequence(Say("No idea."))
    return add_skill(tmp_path, "tickets", DESCRIPTION, cases=[("My lamp is broken.", True)])


def test_a_crowded_out_description_is_the_cause_until_the_advice_is_taken(tmp_path, tickets, model):
    flags = ("run", tickets, "--among", add_crowd(tmp_path / "others", 60), "--json")
    planned = cli(*flags, "--dry-run", env=model.env()).json
    assert "the name tickets without the description" in str(planned["warnings"]) and model.requests == []

    summary = cli(*flags, env=model.env()).json
    assert DESCRIPTION.strip() not in model.requests[-1].text
    assert read_json(summary["dir"], "run.json")["listings"][0]["listed"] == "name_only"
    evalcore.regrade(tickets)
    [failure] = evalcore.read_failures(tickets).failures
    assert failure.cause == "not_listed" and "Of the 61 skills" in failure.model_dump_json()

    entry = yaml.safe_load((tickets / "evals/eval.yaml").read_text())
    entry["environment"]["env"] = yaml.safe_load(re.search(r'\w+: "\d+"', failure.next_step)[0])
    write(tickets, {"evals/eval.yaml": entry})
    assert "without the description" not in str(cli(*flags, env=model.env()).json["warnings"])
    assert DESCRIPTION.strip() in model.requests[-1].text
    assert [each.cause for each in evalcore.read_failures(tickets).failures] == ["not_loaded"]


def test_a_long_description_is_cut_even_alone(tmp_path, tickets, model):
    add_skill(tmp_path, "tickets", DESCRIPTION * 2)
    cli("run", tickets, env=model.env())
    [failure] = evalcore.read_failures(tickets).failures
    assert failure.cause == "not_listed" and "Shorten the description to 1,024" in failure.next_step


def test_a_skill_that_keeps_itself_out_of_the_list_has_its_own_cause(tmp_path, tickets, model):
    add_skill(tmp_path, "tickets", DESCRIPTION, "disable-model-invocation: true\n")
    cli("run", tickets, "--among", add_crowd(tmp_path / "others", 1), env=model.env())
    assert [each.cause for each in evalcore.read_failures(tickets).failures] == ["manual_only"]
