"""The keys and types in what the commands print with --json, and in the files that programs read."""

import json
import re
import shutil
from collections import defaultdict
from xml.etree import ElementTree

import pytest

from tests.release.pins import hold
from tests.release.shapes import Shapes
from tests.release.support import CUSTOM_ENGINE, blob, published_review, store_of, trial_records
from tests.release.test_checks import CASES, FILES, model_judge
from tests.release.test_digests import UNSAFE
from tests.support.reviews import review_suite, strangers_skill
from tests.support.shell_engine import GREET
from tests.support.suites import SKILL_MD, case, cli, make_skill, write

SHELL = "--engine=shell"


@pytest.fixture
def shapes(run_shell):
    return Shapes()


def as_data(element):
    children = defaultdict(list)
    for child in element:
        children[child.tag].append(as_data(child))
    return {**{f"@{name}": text for name, text in element.attrib.items()}, **children}


def test_authoring(tmp_path, shapes):
    skill = tmp_path / "greeter"
    write(skill, {"SKILL.md": SKILL_MD + "See [more](missing.md).\n"})
    shapes.command("init", skill, "--engine=codex")
    shapes.command("validate", skill)
    shapes.command("list-cases", skill)
    shapes.command("propose-case", skill, "--case", json.dumps({"id": "new", **case("Say AHOY.")}), "--write")
    evals = {"evals": [{"id": 1, "prompt": "Greet me.", "expectations": ["It greets.", ""]}]}
    write(tmp_path / "other", {"SKILL.md": SKILL_MD, "evals/evals.json": json.dumps(evals)})
    shapes.command("import", tmp_path / "other/evals/evals.json", "--engine=codex")
    shapes.add("an error", cli("validate", "--no-such-flag", "--json").json)
    hold("json_authoring", shapes.facts)


def test_doctor(tmp_path, shapes, monkeypatch):
    (tmp_path / "bash").symlink_to(shutil.which("bash"))
    monkeypatch.setenv("PATH", str(tmp_path))
    shapes.command("doctor")
    # What is ready, and so which values are null or empty, depends on the machine.
    hold("json_doctor", {path for path in shapes.facts["doctor --json"] if not path.endswith("[]")})


def test_runs_and_their_files(tmp_path, shapes):
    cases = {name: CASES[name] for name in ("members", "turns-success", "findings", "trigger")} | {
        "fails": case("echo 'load: greeter' >&2; echo No | tee note.txt", expect={"must_contain": ["AHOY"]}),
        "broken": case("echo 'broken: setup' >&2"),
        "easy": case("echo AHOY"),
        "held-out": case(GREET, holdout=True, expect={"must_contain": ["AHOY"]}),
        "judged": case(GREET, judges=[{"id": "model", **model_judge("It greets.", engine=CUSTOM_ENGINE)}]),
    }
    skill = make_skill(tmp_path, cases, files=FILES)
    store, events = store_of(skill), tmp_path / "events.jsonl"
    formats = ["--format=json", "--format=junit"]
    first = shapes.command("run", skill, SHELL, "--baseline", "--one-sentence=# AHOY", "--event-log", events, *formats)
    second = shapes.command("run", skill, SHELL, "--baseline", "--model=m-1", "--max-runs=6")
    shapes.command("run", skill, SHELL, "--dry-run")
    shapes.command("failures", skill, "--run-id", first["run_id"])
    shapes.command("trial", skill, f"{first['run_id']}/fails/with_skill/1")
    shapes.command("regrade", skill, "--run-id", first["run_id"])
    shapes.command("report", first["dir"])
    shapes.command("compare", first["dir"], second["dir"], "--fail-on-regression", "--max-token-increase-percent=5")
    shapes.command("run", skill, SHELL, "--include-case-name=easy", "--iteration=2")
    shapes.files(store, "run.json", "trial.json", "result.json", "report.json", "benchmark.json", "grading.json")
    shapes.files(store, "evaluation.json", "eval_metadata.json", "outputs/transcript.json", "verdicts/*.json")
    shapes.add("report.xml", as_data(ElementTree.parse(store / first["run_id"] / "report.xml").getroot()))
    for line in events.read_text().splitlines():
        shapes.add("event log", json.loads(line))
    for trial in trial_records(first["dir"]):
        shapes.add("a stored transcript", blob(skill, trial["evidence"]["transcript"]))
    written = {
        re.sub(r"^[^/]+/\w+/", "CASE/ARM/", file.relative_to(first["dir"]).as_posix())
        for file in (store / first["run_id"]).rglob("*.*")
    }
    shapes.command("clean", skill, "--older-than=0", "--keep=1")
    hold("json_runs", shapes.facts | {"a run's files": written})


def test_edits(tmp_path, shapes):
    cases = {"hello": case(GREET), "polite": case(GREET, expect={"must_contain": ["please"]})}
    skill = make_skill(tmp_path, cases, files={"SKILL.md": SKILL_MD.replace("AHOY", "HOWDY")})

    def patch(path, old, new, *flags):
        edits = json.dumps([{"path": path, "old": old, "new": new}])
        shapes.command("apply-patch", skill, SHELL, "--reason=Better.", "--edits", edits, *flags)

    shapes.command("run", skill, SHELL, "--baseline")
    patch("evals/cases/polite.yaml", "please", "greeting")
    shapes.command("undo-patch", skill)
    patch("SKILL.md", "HOWDY", "AHOY", "--dry-run")
    patch("SKILL.md", "HOWDY", "AHOY")
    shapes.command("history", skill)
    shapes.files(store_of(skill), "history/edit-*.json")
    hold("json_edits", {kind: shape for kind, shape in shapes.facts.items() if kind != "run --json"})


def test_jobs(tmp_path, shapes):
    skill = make_skill(tmp_path, {"hello": case("echo AHOY")}, engine=CUSTOM_ENGINE)
    shapes.command("run", skill, "--background")
    shapes.command("wait", skill)
    shapes.command("cancel", skill)
    hold("json_jobs", shapes.facts)


def test_scans_and_reviews(tmp_path, shapes):
    unsafe, suite = strangers_skill(tmp_path, UNSAFE), review_suite(tmp_path)
    write(tmp_path / "other", {**UNSAFE, "SKILL.md": UNSAFE["SKILL.md"].replace("greeter", "other")})
    shapes.command("scan", unsafe)
    shapes.command("review", unsafe, "--suite", suite, SHELL, "--note=Seen.")
    shapes.command("review", unsafe, tmp_path / "other", "--suite", suite, SHELL, "--dry-run")
    published = published_review(tmp_path / "earlier")
    shapes.command("publish", published)
    shapes.command("site", published.parent, "--out", tmp_path / "site")
    shapes.files(tmp_path, "reviews/*/review.json")
    hold("json_reviews", shapes.facts)
