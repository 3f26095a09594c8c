import json
import sys
import threading
from email import message_from_bytes
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import evalcore
from evalcore.commands.validate import list_cases, validate
from evalcore.engines import connect
from evalcore.engines.custom_settings import Custom
from evalcore.engines.protocol import EngineRequest
from evalcore.errors import NeedsHost, SkilltrialError
from evalcore.runs.probes import first_missing
from evalcore.suite.entry_file import EnvironmentSettings
from tests.support.suites import case, entries, make_skill

AGENT = Path(__file__).parents[1] / "support/custom_agent.py"
KEY = "a-dummy-key-0123456789"
AHOY = "result['final_message'] = 'AHOY'"


def local(version=None, local=(), **custom):
    command = {"command": sys.executable, "args": [str(AGENT), "${input_file}"], **dict(local)}
    return {"name": "mine", "version": version, "custom": {"transport": "local", "local": command, **custom}}


def http(url, http=(), **custom):
    return {"name": "mine", "custom": {"transport": "http", "http": {"url": url, **dict(http)}, **custom}}


def run(skill, **options):
    summary = evalcore.run(skill, evalcore.RunOptions(**options))
    return summary, {name.removesuffix("/1").removesuffix("/with_skill"): v for name, v in entries(summary).items()}


def stored(summary):
    return b"".join(path.read_bytes() for path in Path(summary.dir).parent.rglob("*") if path.is_file()).decode()


def script(text):
    return {"files": {"evals/check.sh": f"#!/bin/bash\nset -ex\n{text}\n"}}


SCRIPT = {"type": "script", "script_path": "evals/check.sh"}


@pytest.fixture
def service():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.calls.append(self)
            status, answer = server.answer(self)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.answer = lambda call: (200, {"exit_code": 0, "final_message": "AHOY"})
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_engine_is_told_the_trial_and_only_a_version_makes_it_reusable(tmp_path):
    prompt = """# ${api_key} é
texts = [open(skill["path"] + "/SKILL.md").read() for skill in given["skills"]]
facts = [given[key] for key in ("case_id", "variant", "model", "timeout_seconds")]
result.update(final_message=json.dumps([*facts, os.environ["SKILL_UP_VARIANT"], sys.argv[2:], texts]))
result.update(input_tokens=5, output_tokens=2)"""
    arguments = {"args": [str(AGENT), "${input_file}", "${kwargs.mode}", "${UNSET:-plain}", "${prompt}"]}
    executed = []
    for version in (None, None, "build 7", "build 7"):
        engine = local(version, arguments, kwargs={"mode": "for ${case_id}"}, timeout_seconds=40)
        skill = make_skill(tmp_path, {"hello": case(prompt)}, engine=engine)
        summary, trials = run(skill, baseline=True, provider="acme", model="m1", api_key=KEY)
        executed.append(summary.agent_runs.executed)
    assert executed == [2, 2, 2, 1]
    assert not any("version" in warning for warning in summary.warnings)
    told = ["hello", "without_skill", "acme/m1", 40, "without_skill", ["for hello", "plain", prompt], []]
    assert json.loads(trials["hello/without_skill"]["response"]) == told
    assert [trials["hello"][key] for key in ("status", "input_tokens", "skill_loaded")] == ["PASS", 5, None]


def test_each_way_to_break_is_an_error_with_its_cause(tmp_path):
    (outside := tmp_path / "outside.json").write_text('{"exit_code": 0, "final_message": "AHOY"}')
    ways = {
        "sys.exit('no model')": 'exit code 1: "no model"',
        "sys.exit()": "returned nothing",
        "print('starting')": "returned no JSON",
        "result.clear()": "exit_code: Field required",
        "result.update(exit_code=3, stderr='quota')": 'exit_code 3: "quota"',
        f"os.symlink({str(outside)!r}, 'out/r.json')": "cannot use local.output_file",
        f"os.rmdir('out'); os.symlink({str(tmp_path)!r}, 'out')": "cannot use local.output_file",
        "os.mkfifo('out/r.json')": "Not a regular file",
    }
    (bystander := tmp_path / "r.json").write_text("mine")
    cases = {f"way{index}": case(prompt) for index, prompt in enumerate(ways)}
    _, trials = run(make_skill(tmp_path, cases, engine=local(local={"output_file": "out/r.json"})))
    for name, words in zip(cases, ways.values(), strict=True):
        assert (trials[name]["status"], trials[name]["error_cause"]) == ("ERROR", "engine")
        assert words in trials[name]["error"]
    assert bystander.read_text() == "mine"


@pytest.mark.slow
def test_its_own_time_limit_is_a_timeout_and_a_missing_program_stops_the_run(tmp_path):
    skill = make_skill(tmp_path, {"slow": case("import time; time.sleep(60)")}, engine=local(timeout_seconds=1))
    assert run(skill)[1]["slow"]["timed_out"]
    summary, _ = run(make_skill(tmp_path, engine=local(local={"command": "no-such-agent"})))
    assert summary.errors[0].cause == "missing_program"
    assert summary.state == "stopped" and "starts in the trial's workspace" in summary.reason


def test_input_and_output_files_leave_no_trace(tmp_path, environment):
    prompt = """
open(sys.argv[2], "w").write('\\ufeff{"exit_code": 0, "final_message": "AHOY"}')
open("made.txt", "w").write("x")
os.system("git add -A && git commit -qm work")"""
    files = {"sub/agent.py": AGENT.read_text(), "sub/old.json": "the case's own"}
    cases = {"hello": case(prompt, context={"files": files, "git": {"init": True}}, judge=SCRIPT)}
    arguments = ["agent.py", "${input_file}", "${output_file}"]
    engine = local(local={"command": "python3", "args": arguments, "cwd": "sub", "output_file": "sub/old.json"})
    check = script("""test "$EVAL_FINAL_MESSAGE" = AHOY; test "$(ls)" = sub; grep -q own sub/old.json
test "$(git -c safe.directory='*' ls-files | xargs)" = 'sub/agent.py sub/made.txt'""")
    _, trials = run(make_skill(tmp_path, cases, engine=engine, environment=environment.settings, **check))
    assert trials["hello"]["status"] == "PASS", trials


def test_secrets_are_masked_and_keep_an_engine_out_of_a_sandbox(tmp_path, bubblewrap):
    env = {"AUTH": "${api_key}", "DATABASE": "pg://app:pw-0123456@db.internal/app", "ARM": "${variant}"}
    prompt = "result['final_message'] = ' '.join(os.environ[name] for name in ('AUTH', 'DATABASE', 'ARM'))"
    cases = {"hello": case(f"{prompt}; open('left', 'w').write(os.environ['AUTH'])")}
    skill = make_skill(tmp_path, cases, engine=local(env=env), environment={"type": "auto"})
    summary, trials = run(skill, api_key=KEY)
    assert summary.environment == "none"
    assert trials["hello"]["response"] == "***REDACTED*** pg://app:***REDACTED***@db.internal/app with_skill"
    assert KEY not in stored(summary)
    with pytest.raises(NeedsHost, match=r"custom\.env\.AUTH"):
        run(skill, api_key=KEY, runtime="sandbox")


def test_a_sandbox_that_lacks_the_program_is_refused(isolated):
    def connected(*words):
        custom = Custom.model_validate({"transport": "local", "local": {"command": words[0], "args": list(words[1:])}})
        missing = partial(
            first_missing,
            settings=EnvironmentSettings.model_construct(),
            environment=isolated.kind,
            isolation=isolated.isolation,
        )
        return connect(EngineRequest("mine", custom=custom, isolated=True, first_missing=missing), {})

    assert connected("python3", "agent.py").spec.name == "mine"
    with pytest.raises(NeedsHost, match=r"custom_agent\.py"):
        connected("python3", str(AGENT))


@pytest.mark.parametrize(
    ("engine", "words"),
    [
        (local(local={"args": ["${api_key}"]}), "may hold a secret"),
        (local(local={"args": ["${myToken}"]}), "may hold a secret"),
        (local(kwargs={"a": "sk-" + "x" * 30}), "looks like a key"),
        (local(kwargs={"prompt": "x"}), "built-in variable"),
        (local(local={"args": ["${kwargs.nope}"]}), "not among custom.kwargs"),
        (local(local={"args": ["${session_id}"]}), "only in http.request_body"),
        (local(conversation_mode="stateful", response_format="text"), "Use session_result"),
        (local(transport="http"), "needs http.url"),
        (http("http://localhost/${api_key}"), "http.headers"),
        (http("http://localhost", {"files": [{"path": "../x"}]}), "leads outside"),
    ],
)
def test_validate_refuses(tmp_path, engine, words):
    [error] = validate(make_skill(tmp_path, engine=engine)).errors
    assert words in error.message


def test_variables_are_needed_only_to_run(tmp_path, monkeypatch):
    skill = make_skill(tmp_path, engine=local(local={"command": "${AGENT_BIN?Build it.}"}, http={"url": "${UNUSED}"}))
    assert validate(skill).valid and len(list_cases(skill).cases) == 1
    with pytest.raises(SkilltrialError, match=r"AGENT_BIN, which is not set\. Build it\."):
        run(skill)
    monkeypatch.setenv("AGENT_BIN", "ghp_" + "x" * 30)
    with pytest.raises(SkilltrialError, match="AGENT_BIN holds a key"):
        run(skill)
    built_in = validate(make_skill(tmp_path, engine=local() | {"name": "codex"}))
    assert any("custom has no effect" in warning.message for warning in built_in.warnings)


def test_tool_calls_and_loads_come_from_the_transcript(tmp_path):
    def calling(path):
        called = {"role": "tool", "tool_call": {"name": "read", "arguments": json.dumps({"path": path})}}
        return f"result['transcript'] = {[called, {'role': 'assistant', 'content': 'AHOY'}]}"

    rules = {"type": "rule_based", "success": [{"tool_called": {"name": "read"}}]}
    cases = {
        "reads": case(calling(".agents/skills/greeter/SKILL.md"), judge=rules),
        "other": case(calling("notes.txt")),
        "tells": case(f"{AHOY}; result['skills_loaded'] = ['greeter']"),
        "silent": case(AHOY),
    }
    _, trials = run(make_skill(tmp_path, cases, engine=local()))
    assert [trials[name]["skill_loaded"] for name in cases] == [True, False, True, None]
    assert {trial["status"] for trial in trials.values()} == {"PASS"}


def test_no_judge_is_paid_for_a_trial_whose_load_is_needed_and_unknown(tmp_path):
    own = case(AHOY, should_trigger=True, judge={"type": "agent_judge", "criteria": ["Is kind"]})
    summary, _ = run(make_skill(tmp_path, {"a": own}, engine=local()))
    assert (summary.errors[0].cause, summary.spent.judge_runs) == ("loading_unknown", 0)


def test_http_sends_the_body_and_keeps_artifacts(tmp_path, service, monkeypatch):
    files = [
        {"name": "a.txt", "content": "one"},
        {"name": "b.txt", "content_base64": "dHdv"},
        {"name": "c.txt", "url": f"{service.url}/c"},
        {"name": "../d.txt", "content": "x"},
        {"name": "e.txt", "path": str(AGENT)},
    ]
    result = {"exit_code": 0, "final_message": KEY, "artifacts": {"files": files}}
    service.answer = lambda call: (200, "three" if call.path == "/c" else result)
    monkeypatch.setenv("ENDPOINT", service.url)
    monkeypatch.setenv("ACME_API_KEY", KEY)
    body = {"all": "${messages}", "text": "Say: ${prompt}", "n": 3, "quoted": "3"}
    engine = http("${ENDPOINT}/run?q=${prompt}", {"headers": {"X-Auth": "Bearer ${api_key}"}, "request_body": body})
    check = script('test "$(cat artifacts/*)" = onetwothree; test "$(ls)" = artifacts')
    skill = make_skill(tmp_path, {"hello": case('a&"b"', judge=SCRIPT)}, engine=engine, **check)
    summary, trials = run(skill, provider="acme")
    call, messages = service.calls[0], [{"role": "user", "content": 'a&"b"'}]
    assert (call.path, call.headers["X-Auth"]) == ("/run?q=a%26%22b%22", f"Bearer {KEY}")
    assert json.loads(call.body) == {"all": messages, "text": 'Say: a&"b"', "n": 3, "quoted": "3"}
    assert trials["hello"]["status"] == "PASS"
    assert KEY not in stored(summary) and "files[3] was skipped" in stored(summary)
    assert "files[4] was skipped: its path leads outside" in stored(summary)


def test_http_uploads_files_and_a_baseline_may_lack_the_skill(tmp_path, service):
    service.answer = lambda call: (200, " AHOY\n")
    uploads = {"files": [{"path": ".agents/skills/**"}, {"path": "*.txt"}], "headers": {"Content-Type": "text/json"}}
    cases = {"hello": case(context={"files": {"a.txt": "A"}}, expect={"must_contain": ["AHOY"]}), "bare": case()}
    summary, trials = run(
        make_skill(tmp_path, cases, engine=http(service.url, uploads, response_format="text")), baseline=True
    )
    sent = {}
    for call in service.calls:
        form = message_from_bytes(f"Content-Type: {call.headers['Content-Type']}\n\n".encode() + call.body)
        payload, *parts = form.get_payload()
        sent[json.loads(payload.get_payload())["variant"]] = [part.get_filename() for part in parts]
    assert sent == {"with_skill": [".agents/skills/greeter/SKILL.md", "a.txt"], "without_skill": ["a.txt"]}
    assert (trials["hello"]["response"], trials["bare"]["error_cause"]) == ("AHOY", "setup")
    assert any("neither contained nor observed" in warning for warning in summary.warnings)


@pytest.mark.parametrize(("status", "cause"), [(401, "credentials"), (500, "provider"), (307, "engine")])
def test_http_statuses(tmp_path, service, status, cause):
    service.answer = lambda call: (status, "no")
    summary, _ = run(make_skill(tmp_path, engine=http(service.url)))
    assert summary.errors[0].cause == cause
    assert {call.path for call in service.calls} == {"/"}


def test_http_is_given_no_advice_on_isolation_that_it_cannot_take(tmp_path, service):
    skill = make_skill(tmp_path, engine=http(service.url), environment={"type": "auto"})
    said = " ".join(evalcore.run(skill, evalcore.RunOptions(dry_run=True)).warnings)
    assert "No sandbox can be used" in said and "--runtime none" not in said and "deny_all" not in said


def test_http_is_never_called_isolated(tmp_path, service, bubblewrap):
    with pytest.raises(NeedsHost, match="no sandbox contains it"):
        run(make_skill(tmp_path, engine=http(service.url), environment=bubblewrap.settings))


@pytest.mark.parametrize(
    ("mode", "inputs"), [("stateful", [(None, ["one"]), ("s1", ["two"])]), ("batch", [(None, ["one", "two"])])]
)
def test_conversations(tmp_path, service, mode, inputs):
    service.answer = lambda _: (200, {"exit_code": 0, "final_message": "AHOY", "session_id": f"s{len(service.calls)}"})
    talk = case() | {"input": {"turns": [{"role": "user", "content": text} for text in ("one", "two")]}}
    _, trials = run(make_skill(tmp_path, {"talk": talk}, engine=http(service.url, conversation_mode=mode)))
    bodies = [json.loads(call.body) for call in service.calls]
    assert [(body.get("session_id"), [each["content"] for each in body["messages"]]) for body in bodies] == inputs
    assert trials["talk"]["status"] == "PASS"
