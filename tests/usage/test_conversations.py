"""Every conversation here is held with a real agent CLI, in the test's own HOME."""

import json
import subprocess
from itertools import count

import pytest

from evalcore.sandboxes.folders import make_root, remove_root
from evalcore.usage.conversations import read_conversations
from evalcore.usage.turns import Load, Skipped
from tests.support import AGENT_BIN, OLD_AGENT_BIN
from tests.support.agents import skill_text, write_files
from tests.support.conversations import Chat
from tests.support.model_server import Call, LoadSkill, Say, Shell

DESCRIPTION = "Greets people."
both = pytest.mark.parametrize("engine", ["claude_code", "codex"])
old_and_new = pytest.mark.parametrize("programs", [AGENT_BIN, OLD_AGENT_BIN], ids=["pinned", "old"])


@pytest.fixture
def project(tmp_path):
    return tmp_path / "café 🙂 project"


def install(chat, name="greeter", extra=""):
    source = chat.home / "sources" / name
    write_files(source, {"SKILL.md": skill_text(name, extra), "scripts/greet.sh": "echo TOOL OUTPUT"})
    return chat.install(source)


def turns_in(project):
    """Of each conversation. An agent's own files have nothing to skip."""
    skipped = Skipped()
    found = [each.turns for each in read_conversations(project, skipped, script_names=["greet.sh"])]
    assert skipped == Skipped()
    return found


def prompts_in(project):
    return [[turn.prompt for turn in turns] for turns in turns_in(project)]


@both
@old_and_new
def test_each_turn_tells_what_was_offered_loaded_run_and_interrupted(engine, programs, model, home, project):
    chat = Chat(engine, model, home, project, programs=programs)
    install(chat, "other")
    chat.say("Before it was installed")
    folder = install(chat)
    chat.say("Wëlcome Bob\nand 🙂", LoadSkill("missing"), Shell(f"cd '{folder}' && sh scripts/greet.sh"))
    chat.say("Greet Ann", LoadSkill("greeter"), Shell(f"cat '{folder}/scripts/greet.sh'"))
    chat.interrupt(f"{chat.by_hand('greeter')} Eve")

    [turns] = turns_in(project)
    by_hand = f"{chat.by_hand('greeter')} Eve"
    assert [turn.prompt for turn in turns] == ["Before it was installed", "Wëlcome Bob\nand 🙂", "Greet Ann", by_hand]
    shown = "name_only" if (engine, programs) == ("codex", AGENT_BIN) else "full"
    assert [turn.listed("greeter", DESCRIPTION) for turn in turns] == ["absent", shown, shown, shown]
    assert [turn.listed("other", DESCRIPTION) for turn in turns] == [shown] * 4
    assert [turn.loads for turn in turns] == [[], [], [Load("greeter")], [Load("greeter", by_hand=True)]]
    assert [turn.had_loaded("greeter") for turn in turns] == [False, False, False, True]
    assert [turn.scripts for turn in turns] == [[], [f"{folder}/scripts/greet.sh"], [], []]
    # Without a terminal, the old Claude Code ends before it has stored the interruption.
    is_stored = (engine, programs) != ("claude_code", OLD_AGENT_BIN)
    assert [turn.interrupted for turn in turns] == [False, False, False, is_stored]
    assert [turn.time for turn in turns] == sorted({turn.time for turn in turns})


@both
def test_a_fork_counts_only_its_own_turns_and_keeps_what_the_model_had(engine, model, home, project):
    chat = Chat(engine, model, home, project)
    install(chat)
    chat.say("Again", LoadSkill("greeter"))
    chat.fork().say("Again")
    install(chat, "later")
    chat.say("Go on", LoadSkill("later"))

    original, [forked] = turns_in(project)
    assert [turn.prompt for turn in original] == ["Again", "Go on"]
    assert (forked.prompt, forked.loads, forked.loaded_before) == ("Again", [], {"greeter"})
    assert "greeter" in forked.offered and "later" not in forked.offered


@both
def test_only_the_project_is_read_and_never_a_trial(engine, model, home, tmp_path):
    trial = make_root(None)
    folders = {"below": tmp_path / "a-b/src", "same slug": tmp_path / "a.b/src", "trial": trial / "workspace"}
    for prompt, folder in folders.items():
        Chat(engine, model, home, folder).say(prompt)
    remove_root(trial)
    (tmp_path / "link").symlink_to(tmp_path / "a-b")

    assert prompts_in(tmp_path / "a-b") == prompts_in(tmp_path / "link") == [["below"]]
    assert prompts_in(tmp_path / "a") == []
    skipped = Skipped()
    assert [each.turns[0].prompt for each in read_conversations(None, skipped)] == ["below", "same slug"]
    assert skipped == Skipped(own_trials=1)


@both
def test_a_subagents_load_counts_but_its_task_is_no_prompt(engine, model, home, project):
    chat = Chat(engine, model, home, project)
    install(chat)
    if engine == "codex":
        start = Call("spawn_agent", {"task_name": "greet", "message": "TASK"}, "collaboration")

        # The two agents ask the model in either order.
        def by_agent(request):
            is_parent = any("/root/greet" in result for result in request.tool_results)
            return Call("wait_agent", {"timeout_ms": 30000}, "collaboration") if is_parent else LoadSkill("greeter")

        steps = [start, by_agent, by_agent]
    else:
        steps = [
            Call("Agent", {"description": "d", "prompt": "TASK", "run_in_background": False}),
            LoadSkill("greeter"),
        ]
    chat.say("Delegate", *steps)
    chat.say("Thanks")

    [turns] = turns_in(project)
    assert [(turn.prompt, turn.loads) for turn in turns] == [("Delegate", [Load("greeter")]), ("Thanks", [])]


@both
def test_working_on_a_skill_is_not_using_it(engine, model, home, project):
    chat = Chat(engine, model, home, project)
    file = install(chat, "other") / "SKILL.md"
    write_files(project, {"skills/greeter/SKILL.md": skill_text()})
    if engine == "codex":
        patch = f"*** Begin Patch\n*** Update File: {file}\n@@\n-BODY OF other\n+NEW\n*** End Patch"
        steps = [LoadSkill("other"), Shell(f"apply_patch <<'EOF'\n{patch}\nEOF")]
    else:
        edit = {"file_path": str(file), "old_string": "BODY OF other", "new_string": "NEW"}
        steps = [Call("Read", {"file_path": str(file)}), Call("Edit", edit)]
    chat.say("Edit them", Shell("cat skills/greeter/SKILL.md"), *steps)
    chat.say("Read it", Shell(f"cat '{file}'"))

    # Claude Code would ask before it changes its own folder. The attempt shows why the file was read.
    assert ("NEW" in file.read_text()) == (engine == "codex")
    assert [turn.loads for turn in turns_in(project)[0]] == [[], [Load("other")]]


@old_and_new
def test_claude_codes_own_commands_and_summary_are_no_turns(programs, model, home, project):
    chat = Chat("claude_code", model, home, project, programs=programs)
    install(chat, "forked", "context: fork\n")
    for prompt in ("Hello", "/forked Ann", "/compact", "/usr/bin is full"):
        chat.say(prompt)

    [turns] = turns_in(project)
    assert [turn.prompt for turn in turns] == ["Hello", "/forked Ann", "/usr/bin is full"]
    assert [turn.loads for turn in turns] == [[], [Load("forked", by_hand=True)], []]


def test_a_plugins_skill_has_its_full_name(model, home, project):
    plugin = home / "kit"
    write_files(plugin, {".claude-plugin/plugin.json": {"name": "kit"}, "skills/greeter/SKILL.md": skill_text()})
    chat = Chat("claude_code", model, home, project, flags=[f"--plugin-dir={plugin}"])
    chat.say("/kit:greeter Ann")

    [[turn]] = turns_in(project)
    assert turn.load_of("greeter") == turn.load_of("kit:greeter") == Load("kit:greeter", by_hand=True)
    assert turn.load_of("rival:greeter") is None
    assert turn.listed("greeter", DESCRIPTION) == "full"


class CodexApp:
    """Codex's server for editors, which can do what `codex exec` cannot."""

    def __init__(self, server, model):
        self._server, self._model, self._ids = server, model, count(1)
        self.call("initialize", clientInfo={"name": "test", "version": "1"}, capabilities={"experimentalApi": True})

    def call(self, method, *, is_turn=False, **params):
        number = next(self._ids)
        print(json.dumps({"id": number, "method": method, "params": params}), file=self._server.stdin, flush=True)
        for message in map(json.loads, self._server.stdout):
            assert "error" not in message
            if message.get("method") == "turn/completed" if is_turn else message.get("id") == number:
                return message.get("result")
        pytest.fail("The server has ended.")

    def say(self, thread, text, *steps):
        remaining = list(steps)
        self._model.script = lambda _: remaining.pop(0) if remaining else Say("Done.")
        self.call("turn/start", is_turn=True, threadId=thread, input=[{"type": "text", "text": text}])


@pytest.mark.parametrize("dialect", ["legacy", "paginated"])
def test_both_of_codexs_dialects_read_alike(dialect, model, home, project):
    chat = Chat("codex", model, home, project)
    folder = install(chat)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(["codex", "app-server"], env=chat.env, cwd=project, **pipes) as server:
        app = CodexApp(server, model)
        thread = app.call("thread/start", historyMode=dialect)["thread"]["id"]
        app.say(
            thread, "# Context from my IDE setup:\n\nSELECTION\n\n## My request for Codex:\nOne", LoadSkill("missing")
        )
        app.call("thread/shellCommand", is_turn=True, threadId=thread, command=f"cat '{folder}/SKILL.md'")
        app.say(thread, "Two", LoadSkill("greeter"), Shell("sh .agents/skills/greeter/scripts/greet.sh"))
        fork = app.call("thread/fork", threadId=thread)["thread"]["id"]
        app.say(fork, "$greeter in the fork")
        app.call("thread/archive", threadId=fork)
        app.call("thread/compact/start", is_turn=True, threadId=thread)
        app.say(thread, "Three")
        app.call("review/start", is_turn=True, threadId=thread, target={"type": "uncommittedChanges"})

    turns, [forked] = turns_in(project)
    assert [(turn.prompt, turn.loads) for turn in turns] == [("One", []), ("Two", [Load("greeter")]), ("Three", [])]
    assert turns[1].scripts == [f"{folder}/scripts/greet.sh"]
    assert not turns[2].had_loaded("greeter")
    assert (forked.loads, forked.had_loaded("greeter")) == ([Load("greeter", by_hand=True)], True)
    assert {turn.listed("greeter", DESCRIPTION) for turn in (*turns, forked)} == {"name_only"}
