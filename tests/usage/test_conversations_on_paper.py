"""Records in the agents' shapes, for damage and for what they write only in a terminal or an editor."""

import json
from copy import deepcopy
from itertools import count

import pytest

from evalcore.usage import lines
from evalcore.usage.conversations import read_conversations
from evalcore.usage.shell import commands_in, scripts_run
from evalcore.usage.turns import Load, Skipped, UserTurn

_ids = count()
both = pytest.mark.parametrize("engine", ["claude_code", "codex"])


def claude(kind, **fields):
    return {"type": kind, "uuid": f"u{next(_ids)}", "cwd": "/p", "timestamp": "2026-01-01T10:00:00.000Z", **fields}


def user(content, **fields):
    return claude("user", message={"role": "user", "content": content}, **fields)


def attachment(kind, **fields):
    return claude("attachment", attachment={"type": kind, **fields})


def tool(name, arguments, result="", **fields):
    call = {"type": "tool_use", "id": "t", "name": name, "input": arguments}
    answer = {"type": "tool_result", "tool_use_id": "t", "content": result, **fields}
    return [claude("assistant", message={"content": [call]}), user([answer])]


def codex(record_type, **payload):
    return {"timestamp": "2026-01-01T10:00:00.000Z", "type": record_type, "payload": payload}


def codex_prompt(text):
    item = {"type": "UserMessage", "content": [{"type": "text", "text": text}]}
    return codex("event_msg", type="item_completed", item=item)


def codex_message(role, text):
    return codex("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])


META = codex("session_meta", id="one", cwd="/p")
FILES = {"claude_code": ".claude/projects/-p/one.jsonl", "codex": ".codex/sessions/2026/01/01/rollout-one.jsonl"}


def as_bytes(records):
    return b"".join((each if isinstance(each, bytes) else json.dumps(each).encode()) + b"\n" for each in records)


def store(home, engine, records):
    file = home / FILES[engine]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(as_bytes(records))
    return file


def prompts(engine, *texts):
    return [META, *map(codex_prompt, texts)] if engine == "codex" else [*map(user, texts)]


def read(**options):
    skipped = Skipped()
    conversations = read_conversations(None, skipped, script_names=["go.py"], **options)
    return [turn for each in conversations for turn in each.turns], skipped


def texts_and_skipped(**options):
    turns, skipped = read(**options)
    return [turn.prompt for turn in turns], skipped


@both
def test_broken_lines_and_unknown_records_are_counted_and_the_rest_is_read(engine, home, monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 5000)
    *start, long, last = prompts(engine, "First", "x" * 12_000, "Last")
    broken = [b'{"type": "us', b"\0\xff\0", b"[1]", b"[" * 4000, long]
    file = store(home, engine, [*start, *broken, b"", {"type": "new"}, {"type": []}, last])
    file.write_bytes(file.read_bytes() + b'{"still being writ')
    assert texts_and_skipped() == (["First", "Last"], Skipped(broken_lines=6, unknown_records=2))


@both
def test_a_byte_order_mark_crlf_and_half_a_surrogate_pair_lose_nothing(engine, home):
    file = store(home, engine, prompts(engine, "Café", "Cut \ud83d"))
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert texts_and_skipped() == (["Café", "Cut ?"], Skipped())


@both
def test_a_file_of_no_known_project_is_counted_unless_it_is_empty(engine, home):
    store(home, engine, [])
    assert read() == ([], Skipped())
    store(home, engine, [b"\x89PNG"])
    assert read() == ([], Skipped(unreadable_files=1))


def test_a_folder_that_cannot_be_listed_is_counted(home):
    (home / ".codex").mkdir()
    (home / ".codex/sessions").symlink_to("sessions")
    assert read() == ([], Skipped(unreadable_files=1))


@both
def test_an_agents_folder_may_be_moved(engine, home):
    store(home, engine, prompts(engine, "Moved"))
    moved = (home / FILES[engine].split("/")[0]).rename(home / "elsewhere")
    assert read()[0] == []
    variable = "CODEX_HOME" if engine == "codex" else "CLAUDE_CONFIG_DIR"
    assert texts_and_skipped(environ={"HOME": str(home), variable: str(moved)}) == (["Moved"], Skipped())


def test_a_compressed_rollout_is_read_as_far_as_it_goes(home):
    plain = store(home, "codex", prompts("codex", "One"))
    packed, whole = plain.with_suffix(".jsonl.zst"), lines.zstd.compress(plain.read_bytes())
    packed.write_bytes(whole)
    assert texts_and_skipped() == (["One"], Skipped())
    plain.unlink()
    packed.write_bytes(whole + lines.zstd.compress(as_bytes([codex_prompt("Two")]))[:-5])
    assert texts_and_skipped() == (["One"], Skipped(unreadable_files=1))


def test_only_what_the_user_typed_into_claude_code_is_a_prompt(home):
    def blocks(*texts):
        return [{"type": "text", "text": text} for text in texts]

    store(
        home,
        "claude_code",
        [
            user(blocks("<ide_selection>CODE\nCODE</ide_selection>", "One\n<system-reminder>\nX\n</system-reminder>")),
            attachment("queued_command", prompt="Two", commandMode="prompt", origin={"kind": "human"}),
            attachment("queued_command", prompt="X", commandMode="task-notification"),
            user("<bash-input>cat secret</bash-input>"),
            user("<bash-stdout>X</bash-stdout>\nX</bash-stdout><bash-stderr></bash-stderr>"),
            user("[Request interrupted by user]"),
            user("<task-notification>\nX\n</task-notification>"),
            user("X", origin={"kind": "peer"}),
            user("X", isMeta=True),
            user("X", isSidechain=True),
            user("X", isCompactSummary=True),
            user("<command-name>/model</command-name>\n<command-args>X</command-args>"),
            user("<local-command-stdout>X</local-command-stdout>"),
            user("<div>Three</div>"),
            *tool("Bash", {"command": "python go.py"}, "The user doesn't want to proceed with this.", is_error=True),
            user([{"type": "image", "source": {}}]),
        ],
    )
    turns, _ = read()
    assert [(turn.prompt, turn.interrupted, turn.scripts) for turn in turns] == [
        ("One", False, []),
        ("Two", False, []),
        ("<div>Three</div>", True, []),
        ("", False, []),
    ]


def test_claude_codes_list_may_have_bare_names_and_descriptions_with_bullets(home):
    listing = "- kit:a: Does this:\n- b: not a skill\n- c\n- d: Cut sh…"
    store(
        home,
        "claude_code",
        [user("0"), user("1"), attachment("skill_listing", content=listing, names=["kit:a", "c", "d"])],
    )
    unknown, turn = read()[0]
    assert unknown.listed("a", "") is None
    descriptions = {"a": "Does this:\n- b: not a skill", "b": "B.", "c": "C.", "d": "Cut short."}
    assert [turn.listed(*each) for each in descriptions.items()] == ["full", "absent", "name_only", "cut"]


@pytest.mark.parametrize(
    ("shown", "listed"),
    [("Greets people.", "full"), ("Says hello", "full"), ("Greets people. Use it wh", "cut")],
)
def test_an_older_description_is_not_taken_for_a_cut_one(shown, listed):
    assert UserTurn("", offered={"a": shown}).listed("a", "Greets people. Use it when guests come.") == listed


def test_codexs_list_is_added_to_and_withdrawn(home):
    def catalogue(text):
        return codex_message("developer", f"<skills_instructions>\n{text}\n</skills_instructions>")

    records = [
        *(
            META,
            catalogue("### Available skills\n- kit:a: Does (this): well. (file: /s/a/SKILL.md)"),
            codex_prompt("1"),
        ),
        *(
            catalogue("## Host skills update\n### Added or updated skills:\n- b: (file: /b/SKILL.md)"),
            codex_prompt("2"),
        ),
        codex(
            "response_item", type="function_call", call_id="c", arguments='{"cmd": "cat SKILL.md", "workdir": "/s/a"}'
        ),
        codex("response_item", type="function_call_output", call_id="c", output="---\nname: a\ndescription: D\n---"),
        *(catalogue("## Host skills update\nNo host skills are currently available."), codex_prompt("3")),
    ]
    store(home, "codex", records)
    turns, _ = read()
    assert [turn.offered for turn in turns] == [
        {"kit:a": "Does (this): well."},
        {"kit:a": "Does (this): well.", "b": ""},
        {},
    ]
    assert turns[1].loads == [Load("kit:a")]


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("python3 -u s/go.py --out x 2>&1 | tail", "/p/s/go.py"),
        ("cd ../q && ./go.py", "/q/go.py"),
        ("A=1 timeout 60 uv run --with rich ~/s/go.py", "/home/s/go.py"),
        ('export D="${CODEX_HOME:-$HOME/.codex}/a b"\npython \\\n "$D/go.py"', "/home/.codex/a b/go.py"),
        ("for f in *.txt; do .venv/bin/python go.py $f; done", "/p/go.py"),
        ("cat > in.txt <<EOF\nit's\nEOF\npython go.py", "/p/go.py"),
        ("cat > README <<'EOF'\npython go.py\nEOF", None),
        ("cat go.py; git add go.py; echo python go.py", None),
        ("python -m py_compile go.py; python lint.py go.py; python ago.py", None),
    ],
)
def test_a_script_counts_if_it_is_run_and_not_if_it_is_only_named(command, script):
    assert list(scripts_run(commands_in(command, "/home"), "/p", ["go.py"])) == ([script] if script else [])


def _with_one_value_replaced(value):
    for other in (None, 7, "\0", [None], {"type": {}}):
        yield other
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in _with_one_value_replaced(value[key]):
            changed = deepcopy(value)
            changed[key] = other
            yield changed


@both
def test_no_value_of_the_wrong_type_ends_the_reading(engine, home):
    command = {"type": "CommandExecution", "command": ["sh", "-c", "./go.py"], "cwd": "file:///p", "exit_code": 0}
    records = {
        "claude_code": [
            user([{"type": "text", "text": "Hello"}], origin={"kind": "human"}, promptId="p"),
            attachment("skill_listing", content="- a: A.", names=["a"], isInitial=False),
            attachment("invoked_skills", skills=[{"name": "a"}]),
            attachment("queued_command", prompt=[{"type": "text", "text": "More"}]),
            *tool("Bash", {"command": "./go.py"}),
        ],
        "codex": [
            META,
            codex_prompt("Hello"),
            codex("event_msg", type="item_completed", item=command),
            codex("compacted", replacement_history=[codex_message("developer", "<skills_instructions>")["payload"]]),
            codex("response_item", type="function_call", call_id="c", arguments='{"command": ["./go.py"]}'),
            codex("response_item", type="function_call_output", call_id="c", output=[{"text": "x"}]),
        ],
    }[engine]
    *start, last = prompts(engine, "First", "Last")
    damaged = [each for changed in _with_one_value_replaced(records) if isinstance(changed, list) for each in changed]
    store(home, engine, [*start, *damaged, last])
    texts, skipped = texts_and_skipped()
    assert (texts[0], texts[-1], skipped.unreadable_files) == ("First", "Last", 0)
