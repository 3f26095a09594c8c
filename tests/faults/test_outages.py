import threading
import time
from datetime import datetime, timedelta
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

import evalcore
from evalcore.commands.compare import compare
from evalcore.engines.codex.events import pause_of
from evalcore.engines.failures import retry_after
from evalcore.records.broken import Broken
from evalcore.trial.run_trial import new_evidence, run_trial
from tests.checks.test_model_judges import judge, stand_in  # noqa: F401
from tests.runs.test_schedule import Recorder
from tests.support.agents import engine_for, feed, turn_on_paper
from tests.support.model_server import KEY, Cut, Fail, Say
from tests.support.shell_engine import GREET
from tests.support.suites import case, cli, entries, make_skill

FINE = (200, {})
DOWN = "echo 'broken: provider' >&2"


@pytest.fixture
def service():
    """A custom engine. `answer` is given a call's number, from 1, and `times` has when each call came."""
    state, lock = SimpleNamespace(times=[], answer=None), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            with lock:
                state.times.append(time.monotonic())
                number = len(state.times)
            status, headers = state.answer(number)
            self.send_response(status)
            for name, value in {"content-length": "4", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"AHOY")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        http = {"url": f"http://127.0.0.1:{server.server_port}"}
        state.engine = {"name": "mine", "custom": {"transport": "http", "http": http, "response_format": "text"}}
        yield state
        server.shutdown()


def run(skill, progress=None, **options):
    return evalcore.run(skill, evalcore.RunOptions(**options), progress=progress or Recorder())


def play(model, monkeypatch, *steps):
    """The model takes these steps and stays on the last. Gives when each request came."""
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)
    times = []
    model.script = lambda _: (times.append(time.monotonic()), steps[min(len(times), len(steps)) - 1])[1]
    return times


@pytest.mark.slow
def test_one_retry_after_holds_every_worker_and_the_user_is_told(tmp_path, service):
    seen, told = Recorder(), threading.Event()
    seen.note = lambda message: (seen.notes.append(message), "No agent starts" in message and told.set())

    def answer(number):
        if number == 1:
            told.wait(10)
        return (429, {"retry-after": "2"}) if number == 2 else FINE

    service.answer = answer
    summary = run(make_skill(tmp_path, engine=service.engine), seen, repeats=4, parallelism=2)
    assert (summary.arms["with_skill"].passed, summary.agent_runs.executed, summary.errors) == (4, 5, ())
    assert min(service.times[2:]) - service.times[1] >= 2
    assert sum("No agent starts for" in note for note in seen.notes) == 1


def test_the_pause_grows_and_a_cut_answer_is_an_outage_too(tmp_path, service, monkeypatch):
    monkeypatch.setattr("evalcore.trial.rate_limiter.FIRST_PAUSE", 0.2)
    service.answer = lambda number: {1: (500, {}), 2: (200, {"content-length": "99"})}.get(number, FINE)
    assert run(make_skill(tmp_path, engine=service.engine)).arms["with_skill"].passed == 1
    first, second, third = service.times
    assert second - first >= 0.2 and third - second >= 0.4


def test_a_lasting_outage_stops_the_run_within_the_stated_bound(tmp_path, service, monkeypatch):
    monkeypatch.setattr("evalcore.trial.rate_limiter.LONGEST_OWN_PAUSE", 0.01)
    service.answer = lambda _: (503, {})
    skill = make_skill(tmp_path, engine=service.engine)
    assert run(skill, repeats=20, dry_run=True).estimate.largest_runs == 26
    summary = run(skill, repeats=20, parallelism=1)
    tested = summary.arms["with_skill"]
    assert (summary.state, tested.errors, tested.failed, tested.score, len(service.times)) == (
        "stopped",
        8,
        0,
        None,
        14,
    )
    assert "8 trials in a row" in summary.reason and "--resume" in summary.reason


def test_a_long_pause_stops_the_run_instead_of_being_waited_for(tmp_path, service):
    service.answer = lambda number: FINE if number == 1 else (429, {"retry-after": formatdate(time.time() + 7170)})
    summary = run(make_skill(tmp_path, engine=service.engine), repeats=5, parallelism=1)
    assert (summary.state, summary.arms["with_skill"].passed, len(service.times)) == ("stopped", 1, 2)
    assert "a pause of 120 minutes" in summary.reason


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("1.5", 1.5),
        ("-3", 0),
        ("Wed, 21 Oct 2015 07:28:30 GMT", 30),
        ("Wednesday, 21-Oct-15 07:29:00 GMT", 60),
        ("Wed Oct 21 07:28:05 2015", 5),
        *((odd, None) for odd in ("", "soon", "nan", "inf", "Wed, 21 Oct 99999999999 07:28:30 GMT")),
    ],
)
def test_retry_after_is_read_against_the_servers_clock(value, seconds):
    assert retry_after({"retry-after": value, "date": "Wed, 21 Oct 2015 07:28:00 GMT"}) == seconds


def test_codex_words_for_a_pause():
    assert [pause_of(f"Please try again in {text}.") for text in ("1m30s", "250ms", "2 seconds")] == [90, 0.25, 2]
    then = datetime.now().astimezone() + timedelta(days=3)
    assert pause_of(f"or try again at {then:%b} {then.day}th, {then:%Y %-I:%M %p}.") == pytest.approx(259200, abs=3700)
    assert pause_of("Try again later.") is None


@pytest.mark.parametrize(
    ("more", "pauses"), [({}, True), ({"isUsingOverage": True}, False), ({"status": "allowed"}, False)]
)
@pytest.mark.needs("agent")
def test_claude_codes_usage_limit(more, pauses):
    limit = {"status": "rejected", "resetsAt": int(time.time()) + 3600, "overageStatus": "rejected", **more}
    reader = engine_for("claude_code", api_key=KEY).reader(turn_on_paper())
    failed = feed(reader, {"type": "rate_limit_event", "rate_limit_info": limit}).failed_request
    assert bool(failed and failed.seconds > 3000) == pauses


@pytest.mark.slow
def test_over_a_fifth_lost_withholds_the_lift_everywhere(tmp_path, run_shell):
    def losing(count):
        cases = {f"c{n}": case(f"{GREET}; [ -e .skills ] && {DOWN}" if n < count else GREET) for n in range(5)}
        return run_shell(make_skill(tmp_path / str(count), cases), baseline=True, parallelism=2)

    fifth, more = losing(1), losing(2)
    assert fifth.lift.value == 1 and "over a fifth" not in str(fifth)
    lost = "2 of 5 trials with the skill broke, which is over a fifth"
    assert more.lift is None and lost in more.conclusion and lost in "".join(more.warnings)
    cli("report", more.dir, "--format", "html", "--output-dir", tmp_path / "page")
    assert "Not given, because too many trials broke." in (tmp_path / "page/report.html").read_text()
    kept, withheld = compare([fifth.dir, fifth.dir, more.dir]).comparisons
    assert kept.difference and not withheld.difference and "not compared, because 2 of 5" in withheld.conclusion


@pytest.mark.slow
def test_time_spent_retrying_in_an_earlier_turn_is_no_failure(tmp_path, run_shell):
    turns = ("echo 'activity: retrying' >&2; sleep 2; echo 'activity: busy' >&2", "sleep 60")
    talk = case() | {"input": {"turns": [{"role": "user", "content": text} for text in turns]}}
    summary = run_shell(make_skill(tmp_path, {"a": talk}, settings={"defaults": {"timeout_seconds": 3}}), max_runs=1)
    assert [group.cause for group in summary.errors] == ["provider"]


def test_time_spent_retrying_is_not_the_trials_time(tmp_path, run_shell, monkeypatch):
    monkeypatch.setattr("evalcore.trial.session.TurnMonitor.seconds", 30.0)
    monkeypatch.setattr("evalcore.trial.session.TurnMonitor.seconds_retrying", 25.0)
    assert run_shell(make_skill(tmp_path, {"a": case(GREET)})).arms["with_skill"].mean_seconds == 5


@pytest.mark.parametrize(("limit", "runs", "known"), [({}, 3, 200), ({"max_tokens": 5000}, 1, 0)])
def test_what_a_lost_worker_used_is_unknown(tmp_path, run_shell, monkeypatch, limit, runs, known):
    lost = []

    async def lost_once(context, spec, attempt):
        if lost:
            return await run_trial(context, spec, attempt)
        lost.append(spec)
        attempt.on_agent_start()
        return new_evidence(broken=Broken(cause="worker", message="Lost."), agent_runs=1)

    monkeypatch.setattr("evalcore.trial.run_trial.run_trial", lost_once)
    summary = run_shell(make_skill(tmp_path, {"a": case(GREET)}), repeats=2, **limit)
    assert (summary.agent_runs.executed, summary.spent.tokens, summary.spent.known_tokens) == (runs, None, known)
    assert ("--max-tokens could no longer be kept" in (summary.reason or "")) == bool(limit)


def test_a_judges_outage_costs_no_agent_run(tmp_path, run_shell, stand_in):  # noqa: F811
    said = stand_in.says
    stand_in.before = f"mkdir {tmp_path}/once 2>/dev/null && {DOWN}"
    stand_in.says = lambda prompt: said(prompt) if len(stand_in.asked) > 1 else ""
    summary = run_shell(make_skill(tmp_path, {"a": case("true", judge=judge())}))
    assert (summary.arms["with_skill"].passed, summary.agent_runs.executed, len(stand_in.asked)) == (1, 1, 2)


@pytest.mark.model_without_agent
def test_a_simulators_outage_costs_no_agent_run(tmp_path, run_shell, model, monkeypatch):
    times = play(model, monkeypatch, Fail(429, headers={"retry-after": "0.5"}), *[Fail(500)] * 3, Say("echo AHOY"))
    turns = [{"role": "user", "content": "true"}, {"role": "user", "respond": "Ask."}]
    simulator = {"provider": "openai", "protocol": "openai", "model": "actor"}
    summary = run_shell(make_skill(tmp_path, {"a": case() | {"input": {"turns": turns}}}, user_simulator=simulator))
    assert (summary.arms["with_skill"].passed, summary.agent_runs.executed, len(times)) == (1, 1, 5)
    assert times[1] - times[0] >= 0.5


def test_claude_code_tells_of_a_pause_while_it_waits(tmp_path, model, monkeypatch):
    play(model, monkeypatch, Fail(429, headers={"retry-after": "50"}))
    asked = []
    monkeypatch.setattr("evalcore.trial.rate_limiter.RateLimiter.hold", lambda _, seconds: asked.append(seconds))
    summary = run(make_skill(tmp_path, settings={"defaults": {"timeout_seconds": 6}}), max_runs=1)
    assert (entries(summary)["hello/with_skill/1"]["error_cause"], len(model.requests)) == ("rate_limit", 1)
    # First as it is seen, then what is left of it when the trial ends.
    assert asked[0] >= 50 and asked[0] > asked[-1] > 40


def test_the_gateway_reads_retry_after(tmp_path, model, monkeypatch, bubblewrap):
    play(model, monkeypatch, Fail(429, headers={"retry-after": "3600"}))
    skill = make_skill(tmp_path, environment=bubblewrap.settings)
    summary = run(skill, repeats=3, parallelism=1)
    assert (summary.agent_runs.executed, summary.errors[0].cause) == (1, "rate_limit")
    assert "a pause of 60 minutes" in summary.reason


def test_codex_is_started_again_after_cut_streams(tmp_path, model, monkeypatch):
    play(model, monkeypatch, Cut(), Cut(), Cut(), Say("AHOY"))
    summary = run(make_skill(tmp_path), engine="codex")
    assert (summary.arms["with_skill"].passed, summary.agent_runs.executed, len(model.requests)) == (1, 2, 4)


def test_codex_stops_the_run_at_a_usage_limit(tmp_path, model, monkeypatch):
    play(model, monkeypatch, Fail(429, code="usage_limit_reached"))
    error = {"type": "usage_limit_reached", "resets_at": int(time.time()) + 7200}
    monkeypatch.setattr("tests.support.model_responses.error", lambda _: {"error": error})
    summary = run(make_skill(tmp_path), engine="codex", repeats=3, parallelism=1)
    assert (summary.agent_runs.executed, summary.errors[0].cause) == (1, "rate_limit")
    assert "asks for a pause of 12" in summary.reason
