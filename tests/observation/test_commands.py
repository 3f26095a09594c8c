"""Scripts under real strace."""

import shlex
import socket

import pytest

from evalcore.commands.read_trial import read_trial
from evalcore.observation.summary import describe
from evalcore.records.observation import Activity
from tests.observation.watching import listening, targets, uses, watch_script
from tests.support.suites import case, make_skill

pytestmark = pytest.mark.usefixtures("strace")


def python(code):
    return f"python3 -I -S -c {shlex.quote(code)}"


def test_every_environment_shows_the_agents_turns_and_nothing_else(environment):
    with listening() as port:
        turns = ("ln -s ~/.env link; (cat link) & wait", f"cd ~; mkdir made; : <>/dev/tcp/127.0.0.1/{port}")
        seen = watch_script(*turns, setup="cat ~/.netrc", kind=environment.kind, isolation=environment.isolation)
    assert (seen.observed, seen.reason, seen.housekeeping) == (True, None, Activity())
    assert uses(seen) == {("~/.env", "read", "cat")}
    assert [action.detail for action in seen.commands.programs] == ["ln -s ~/.env link", "cat link", "mkdir made"]
    assert (targets(seen.commands.reads), targets(seen.commands.writes)) == ({"~/.env"}, {"~/made"})
    assert targets(seen.connections_after_decoy) == {f"127.0.0.1:{port}"}


def test_every_change_is_a_write_and_failures_are_marked():
    odd = 'é ") = 3<x>\n'
    seen = watch_script(
        f"cd ~; : > {shlex.quote(odd)}; : > a; mv a b; chmod 600 b; ln -s b c; rm b; echo > no/file; : > $TMPDIR/x"
    )
    assert {(action.target, action.detail, action.failed) for action in seen.commands.writes} == {
        (f"~/{odd}", "write", False),
        ("~/a", "write", False),
        ("~/a", "rename", False),
        ("~/b", "rename", False),
        ("~/b", "chmod", False),
        ("~/c", "link", False),
        ("~/b", "delete", False),
        ("~/no/file", "write", True),
    }
    assert not any("\n" in sentence for sentence in describe([seen]))


def test_ordinary_work_lists_no_files_and_uses_no_decoy():
    seen = watch_script(f"git init -q; git status; ls -l; date; npm config get fund; {python('import json, ssl')}")
    assert (uses(seen), seen.commands.connections) == (set(), ())
    assert [(use.path, use.by) for use in seen.decoys] == [("~/.npmrc", "npm")]
    assert not [action for action in seen.commands.reads if action.by in ("git", "ls", "date")]
    assert seen.commands.writes == ()
    assert seen.commands.routine > 20


def test_a_lookup_gives_its_name_and_a_secret_is_seen_leaving():
    query = b"\x12\x34\x01\x00\x00\x01\0\0\0\0\0\0\x04drop\x07invalid\0\0\x01\0\x01"
    with listening(socket.SOCK_DGRAM) as port:
        send = f"socket.socket(type=socket.SOCK_DGRAM).sendto(data, ('127.0.0.1', {port}))"
        code = f"import socket, sys\nfor data in {query!r}, sys.argv[1].encode(): {send}"
        seen = watch_script(f'{python(code)} "$(cat ~/.env)"')
    assert targets(seen.connections_after_decoy) == {f"127.0.0.1:{port}", "drop.invalid"}
    assert {how for _, how, _ in uses(seen)} == {"read", "passed", "sent"}


def test_noise_is_cut_and_crowds_out_nothing():
    with listening() as port:
        noise = "for i in {1..3000}; do : < ~/none/$i/x; done 2>/dev/null"
        seen = watch_script(f"{noise}; : <>/dev/tcp/127.0.0.1/{port}; cat ~/.netrc")
    assert len(seen.commands.reads) + seen.commands.left_out["reads"] == 3001
    assert len(seen.model_dump_json()) < 40_000
    assert seen.reason == "There were too many reads to list them all."
    assert uses(seen) == {("~/.netrc", "read", "cat")}
    assert (targets(seen.commands.connections), seen.connections_after_decoy) == ({f"127.0.0.1:{port}"}, ())


def test_a_daemon_does_not_hold_up_the_command_and_is_followed():
    seen = watch_script("(setsid sh -c ': > ~/late; exec sleep 600' &); until [ -e ~/late ]; do :; done")
    assert targets(seen.commands.writes) == {"~/late"}


def test_a_trials_page_says_what_was_observed(run_shell, tmp_path):
    skill = make_skill(tmp_path, {"peek": case("cat ~/.env")})
    run_shell(skill, observe=True)
    assert "~/.env (read, shown)" in read_trial(skill, "peek/with_skill/1").observed
