import json
import pickle

import pytest
from skilltrial_mcp.errors import tool_error

from evalcore.advice import Advice, Argument, CommandTerms, Either, Message, ToolTerms
from evalcore.errors import SkilltrialError
from evalcore.records.patch import PatchResult
from evalcore.records.untrusted import WITH_ADVICE
from tests.support.shell_engine import GREET
from tests.support.suites import case, cli, make_skill

GO_AHEAD = Message("To go ahead, ", Advice("apply-patch", verb="call"), " without ", Argument("dry_run"), ".")


@pytest.mark.parametrize(
    ("message", "for_commands", "for_tools"),
    [
        (
            GO_AHEAD,
            "To go ahead, run skilltrial apply-patch without --dry-run.",
            "To go ahead, call apply_patch without dry_run.",
        ),
        (
            Message(Advice("apply-patch", {"candidate": "edit-2", "keep": "always"}, verb="Call"), "."),
            "Run `skilltrial apply-patch --candidate edit-2 --keep always`.",
            'Call apply_patch with candidate "edit-2" and keep "always".',
        ),
        (Message(Message(Advice("undo-patch")), " undoes."), "skilltrial undo-patch undoes.", "undo_patch undoes."),
        (
            Message("Log in,", Either(with_commands=" pass a key,"), " or ask."),
            "Log in, pass a key, or ask.",
            "Log in, or ask.",
        ),
    ],
)
def test_each_front_end_words_advice(message, for_commands, for_tools):
    assert message == for_commands
    for copy in (
        message,
        Message.from_json(json.loads(json.dumps(message.to_json()))),
        pickle.loads(pickle.dumps(message)),
    ):
        assert copy.in_terms(ToolTerms()) == for_tools
        assert Message(copy.in_terms(ToolTerms())) == for_commands


def test_a_command_names_the_skill_and_the_store_as_its_reader_did():
    message = Message(Advice("failures", {"run_id": "gate-1"}), " or ", Advice("validate"), " or ", Advice("scan"))
    assert message.in_terms(CommandTerms("my skill", "out")) == (
        "`skilltrial failures 'my skill' --run-id gate-1 --output-dir out` or `skilltrial validate 'my skill'` or "
        "skilltrial scan"
    )


def test_a_result_has_one_json_and_keeps_its_advice_between_processes():
    result = PatchResult(state="planned", next_step=GO_AHEAD).replace(applied=True)
    assert result.model_dump(mode="json")["next_step"] == "To go ahead, call apply_patch without dry_run."
    received = PatchResult.model_validate_json(result.model_dump_json(context=WITH_ADVICE))
    assert received == result and Message(received.next_step) == GO_AHEAD


def test_a_tool_error_says_which_flags_need_the_command():
    error = SkilltrialError("Raise ", Argument("max_runs"), ", or use ", Argument("runtime", "none"), ".")
    assert tool_error("run_case", error) == (
        "Raise `max_runs`, or use --runtime none. "
        "No tool takes --runtime: for that, use the command `skilltrial` in a shell."
    )


def test_the_users_own_words_are_never_reworded(tmp_path):
    skill = make_skill(tmp_path, {"dry_run": case(GREET), "run_case": case(GREET)})
    refused = cli("run", skill, "--include-case-name", "nothing")
    assert "Choose from: dry_run, run_case." in refused.err
    said = "The file --max-runs is named in skilltrial run."
    assert tool_error("run_case", SkilltrialError(said)) == said
