"""compare-with-base, on real repositories that are checked out as actions/checkout does it."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.action.runner import TOKEN, engine, step
from tests.support.repositories import git
from tests.support.suites import SKILL_MD, case, make_skill, write

pytestmark = pytest.mark.slow
FETCH, RUN = "Fetch the base", "Run the suite"
INPUTS = {"skill-target": "skills/greeter", "compare-with-base": "true"}
RECITE = "import glob; result['final_message'] = open(glob.glob('.*/skills/greeter/SKILL.md')[0]).read()"


class PullRequest:
    """The base branch moves on after the branch has left it, and again after GitHub has made its merge."""

    def __init__(self, folder, changes):
        self.origin, self.checkout = folder / "origin", folder / "checkout"
        make_skill(self.origin / "skills", {"hello": case(RECITE)}, engine=engine())
        git(self.origin, "init", "--initial-branch=main")
        self.fork_point = self._commit({})
        git(self.origin, "switch", "--create", "change")
        self.head = self._commit(changes)
        git(self.origin, "switch", "main")
        self.merged_into = self._commit({"notes.txt": "one"})
        git(self.origin, "switch", "--detach")
        git(self.origin, "merge", "--no-edit", "change")
        git(self.origin, "update-ref", "refs/pull/1/merge", "HEAD")
        git(self.origin, "update-ref", "refs/pull/1/head", self.head)
        git(self.origin, "switch", "main")
        git(self.origin, "branch", "-D", "change")
        self._commit({"notes.txt": "two"})
        event = {"pull_request": {"head": {"sha": self.head}, "base": {"ref": "main", "sha": self.fork_point}}}
        write(folder, {"event.json": json.dumps(event)})

    def _commit(self, files):
        write(self.origin, files)
        git(self.origin, "add", ".")
        git(self.origin, "commit", "--message=Change")
        return git(self.origin, "rev-parse", "HEAD")

    def check_out(self, ref="refs/pull/1/merge", shallow=True):
        self.checkout.mkdir()
        git(self.checkout, "init")
        git(self.checkout, "remote", "add", "origin", self.origin.as_uri())
        git(self.checkout, "fetch", *["--depth=1"] * shallow, "origin", ref)
        git(self.checkout, "checkout", "FETCH_HEAD")
        return self

    def fetch(self, **inputs):
        return step(FETCH, self.checkout, INPUTS | inputs)

    def run(self, **inputs):
        fetched = self.fetch(**inputs)
        assert fetched.code == 0, fetched.log
        earlier = {"base.outputs.commit": fetched.outputs.get("commit", "")}
        ran = step(RUN, self.checkout, INPUTS | inputs, earlier=earlier)
        ran.summary = fetched.summary + ran.summary
        return ran


@pytest.fixture
def pull_request(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://github.example")
    return lambda changes=None: PullRequest(tmp_path, changes or {"skills/greeter/SKILL.md": f"{SKILL_MD}Smile.\n"})


@pytest.mark.parametrize("shallow", [True, False])
@pytest.mark.parametrize(("ref", "base"), [("merge", "merged_into"), ("head", "fork_point")])
def test_the_base_differs_from_the_checkout_by_the_pull_request_alone(pull_request, ref, base, shallow):
    request = pull_request().check_out(f"refs/pull/1/{ref}", shallow)
    before = git(request.checkout, "rev-parse", "HEAD")
    fetched = request.fetch()
    assert fetched.outputs == {"commit": getattr(request, base)}, fetched.log
    assert git(request.checkout, "diff", "--name-only", fetched.outputs["commit"]) == "skills/greeter/SKILL.md"
    assert git(request.checkout, "rev-parse", "HEAD") == before
    assert shallow or git(request.checkout, "rev-parse", "--is-shallow-repository") == "false"


def test_a_checkout_of_the_base_itself_is_refused(pull_request):
    fetched = pull_request().check_out("main").fetch()
    assert (fetched.code, fetched.outputs) == (2, {"exit-code": "2"})
    assert "does not hold the pull request's last commit" in fetched.summary


def test_a_regression_fails_the_step_and_the_summary_has_both_versions(pull_request):
    ran = pull_request({"skills/greeter/SKILL.md": SKILL_MD.replace("AHOY", "Hello")}).check_out().run()
    assert (ran.code, ran.outputs["exit-code"]) == (1, "1"), ran.log
    assert (
        "| Case | With the skill | With the earlier version |" in ran.summary
        and "| hello | FAIL (0.00) | PASS (1.00) |" in ran.summary
    )
    assert ran.summary.splitlines()[2].startswith('A regression is confirmed in "hello"')
    assert ran.commands[0].startswith("::error title=hello failed on mine,file=skills/greeter/evals/cases/hello.yaml")


def test_a_case_that_fails_in_the_base_too_is_a_warning(pull_request):
    hard = case(RECITE, expect={"must_contain": ["Wave"]})
    changes = {"skills/greeter/SKILL.md": f"{SKILL_MD}Smile.\n", "skills/greeter/evals/cases/hello.yaml": hard}
    ran = pull_request(changes).check_out().run()
    assert ran.code == 0 and "| hello | FAIL (0.00) | FAIL (0.00) |" in ran.summary, ran.log
    assert [line.split()[0] for line in ran.commands] == ["::warning", "::notice"]


def test_a_new_skill_runs_alone(pull_request, tmp_path):
    skill = make_skill(tmp_path / "draft", {"hello": case(RECITE)}, engine=engine())
    files = {f"new/greeter/{file.relative_to(skill)}": file.read_text() for file in skill.rglob("*.*")}
    ran = pull_request(files).check_out().run(**{"skill-target": "new/greeter"})
    assert ran.code == 0, ran.log
    assert "greeter did not exist at" in ran.summary and "| Case | With the skill |\n" in ran.summary


def test_a_job_without_a_pull_request_has_no_base(pull_request, tmp_path):
    request = pull_request().check_out("main")
    write(tmp_path, {"event.json": "{}"})
    ran = request.run(**{"skill-up-command": "skilltrial run --fail-on-regression"})
    assert ran.code == 0 and "has no pull request" in ran.summary and "| Case | With the skill |\n" in ran.summary


@pytest.mark.parametrize("is_github", [True, False])
def test_the_token_goes_to_github_alone_and_once(pull_request, monkeypatch, is_github):
    sent = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            sent.extend(self.headers.get_all("Authorization", []))
            self.send_error(403)

    request = pull_request().check_out()
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        git(request.checkout, "remote", "set-url", "origin", f"{url}/team/skills")
        if is_github:
            monkeypatch.setenv("GITHUB_SERVER_URL", url)
            git(request.checkout, "config", f"http.{url}/.extraheader", "Authorization: Basic saved")
        fetched = request.fetch()
        server.shutdown()
    login = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    assert sent == [f"Basic {login}"] * is_github
    assert fetched.code == 2 and "403" in fetched.summary and "contents: read" in fetched.summary
    assert login not in (request.checkout / ".git/config").read_text() + fetched.log
