"""Each stored file is damaged in turn. Every command that opens it must answer as before, or name the file.

The files are those that a real store holds, and a command's files are those that it is seen to open. So a new kind of
file, or a new reader of one, is tested without a change here.
"""

import builtins
import io
import json
import os
import random
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

import evalcore
from evalcore import Edit, PatchRequest, RunOptions, SkilltrialError
from evalcore.jobs import calls
from evalcore.review import formulas
from evalcore.store.history import History
from evalcore.store.runs import Store
from tests.checks.test_model_judges import judge, stand_in  # noqa: F401
from tests.jobs.support import shell_everywhere  # noqa: F401
from tests.support.reviews import review, review_suite, strangers_skill
from tests.support.shell_engine import GREET
from tests.support.suites import case, make_skill

SEED = int(os.environ.get("DAMAGE_SEED", "1"))
# A digit that is the value of a figure, so that the file still parses with another.
FIGURE = re.compile(rb'"(?:score|value|passed|failed|total|done|quality|repeats|\w*tokens|agent_runs)": ?(\d)')
# What differs between two calls on the same store.
TIMES = re.compile(r'\d{4}-\d\d-\d\d[T ][\d:.]+|"\w*seconds": ?[\d.e-]+')


def with_another_digit(content, chance):
    places = [found.start(1) for found in FIGURE.finditer(content)] or [chance.randrange(len(content))]
    changed = bytearray(content)
    changed[chance.choice(places)] ^= 1
    return bytes(changed)


def with_another_byte(content, chance):
    changed = bytearray(content)
    changed[chance.randrange(len(content))] ^= chance.randrange(1, 256)
    return bytes(changed)


DAMAGES = {
    "emptied": lambda content, chance: b"",
    "cut short": lambda content, chance: content[: chance.randrange(len(content))],
    "a digit changed": with_another_digit,
    "a byte changed": with_another_byte,
}


class Snapshot:
    """A folder's files, to be put back after a command has changed them."""

    def __init__(self, folder):
        self.folder, self.paths = folder, set(folder.rglob("*"))
        self.files = {path: path.read_bytes() for path in self.paths if path.is_file()}

    def restore(self):
        for path in sorted(set(self.folder.rglob("*")) - self.paths, reverse=True):
            path.rmdir() if path.is_dir() else path.unlink()
        for path, content in self.files.items():
            if not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)


def answer_of(command):
    """Any error but a SkilltrialError would be a traceback for the user, and fails the test."""
    try:
        answer = command()
    except SkilltrialError as error:
        return f"Error: {error}"
    return TIMES.sub("", json.dumps(answer, default=lambda record: record.model_dump(mode="json")))


def answer_and_files(command):
    opened, real_open = set(), io.open

    def noting_open(file, mode="r", *more, **options):
        if isinstance(file, str | Path) and "r" in mode:
            opened.add(Path(file))
        return real_open(file, mode, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(io, "open", noting_open)
        patch.setattr(builtins, "open", noting_open)
        return answer_of(command), opened


def damage_each_file(folder, store, commands, *, may_be_behind=()):
    """Returns the names of the files that were tried, and of those that some command named as damaged."""
    whole, chance = Snapshot(folder), random.Random(SEED)
    right, readers = {}, defaultdict(list)
    for name, command in commands.items():
        right[name], opened = answer_and_files(command)
        assert not right[name].startswith("Error"), right[name]
        whole.restore()
        for file in opened & whole.files.keys():
            if file.is_relative_to(store) and whole.files[file]:
                readers[file].append(name)
    tried, named, wrong = set(), set(), []
    for file in sorted(readers):
        kind = "blob" if len(file.name) == 62 else "verdict" if file.parent.name == "verdicts" else file.name
        # The first file of a kind gets every damage, and the others one each, which keeps the test cheap.
        damages = [chance.choice(list(DAMAGES))] if kind in tried else DAMAGES
        tried.add(kind)
        for damage in damages:
            damaged = DAMAGES[damage](whole.files[file], chance)
            for name in readers[file]:
                file.write_bytes(damaged)
                answer = answer_of(commands[name])
                whole.restore()
                if file.name in answer and re.search("damaged|digest|has changed|not a run's result", answer):
                    named.add(kind)
                elif answer != right[name] and (kind, damage) not in may_be_behind:
                    wrong.append(f"{name}, with {file.relative_to(store)} {damage}: {answer[:600]}")
    assert not wrong, "\n".join([f"With the seed {SEED}:", *wrong])
    return tried, named


def figures(summary):
    """What a new run must agree on, whichever trials it could reuse and whichever verdicts it had to ask for again."""
    scores = {name: (arm.passed, arm.failed, arm.errors, arm.score) for name, arm in summary.arms.items()}
    lift = summary.lift and summary.lift.model_dump(exclude={"to_settle": {"cost_usd"}})
    return scores, lift, summary.reason, summary.errors


def patch(skill, path, old, new, **options):
    request = PatchRequest(reason="A reason.", edits=[Edit(path=path, old=old, new=new)], engine="shell", **options)
    return evalcore.apply_patch(skill, request)


@pytest.mark.slow
def test_runs_blobs_and_verdicts(tmp_path, run_shell, stand_in):  # noqa: F811
    notes = case(f"{{ {GREET}; }} | tee note.txt", expect={"file_contains": [{"path": "note.txt", "content": "AHOY"}]})
    sailor = case(GREET, expect={"must_contain": ["MATEY"]})
    skill = make_skill(tmp_path, {"notes": notes | {"judge": judge()}, "sailor": sailor})
    run = Path(run_shell(skill, baseline=True).dir)

    def report():
        return evalcore.report(skill, formats=["html", "junit"]), (run / "report.html").read_text()

    commands = {
        "report": report,
        "history": lambda: evalcore.history(skill),
        "failures": lambda: evalcore.read_failures(skill),
        "trial": lambda: evalcore.read_trial(skill, "notes/with_skill/1"),
        "trial --file": lambda: evalcore.read_trial(skill, "notes/with_skill/1", file="note.txt"),
        "compare": lambda: evalcore.compare([run, run]),
        "regrade": lambda: figures(evalcore.regrade(skill)),
        "run": lambda: figures(run_shell(skill, baseline=True, cases=["notes"])),
        "run --resume": lambda: run_shell(skill, resume=True),
        "apply-patch": lambda: patch(skill, "evals/cases/sailor.yaml", "MATEY", "e", dry_run=True),
        "clean": lambda: evalcore.clean(skill, dry_run=True),
    }
    tried, named = damage_each_file(tmp_path, run.parent, commands)
    assert named >= {"run.json", "trial.json", "result.json", "checks.json", "blob"}
    # A damaged verdict needs no word, since the judge is asked again.
    assert "verdict" in tried


@pytest.mark.parametrize("interrupted", [False, True])
@pytest.mark.slow
def test_edits(tmp_path, run_shell, interrupted):
    skill = make_skill(tmp_path, {"hello": case(GREET)})
    run = Path(run_shell(skill).dir)
    patch(skill, "SKILL.md", "AHOY", "AHOY MATEY", keep="always")
    history = History(Store.of_skill(skill))
    if interrupted:
        history.set_pending(history.edits()[0])
    commands = {
        "history": lambda: evalcore.history(skill),
        "undo-patch": lambda: (evalcore.undo_patch(skill), (skill / "SKILL.md").read_text()),
        "report": lambda: (evalcore.report(skill, formats=["html"]), (run / "report.html").read_text()),
    }
    if not interrupted:
        commands["apply-patch"] = lambda: patch(skill, "SKILL.md", "AHOY MATEY", "HI", keep="unless_worse").verdict
    _, named = damage_each_file(tmp_path, run.parent, commands)
    assert named >= {"edit-1.json", "blob", *["pending.json"] * interrupted}


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.slow
def test_jobs(tmp_path, killed):
    skill = make_skill(tmp_path, {"hello": case(GREET)})
    summary = calls.start_run(skill, RunOptions(engine="shell"))
    while summary.state == "running":
        summary = calls.wait(skill)
    store = Path(summary.dir).parent
    if killed:
        (store / "jobs/job-1/outcome.json").unlink()
    commands = {"wait": lambda: calls.wait(skill), "cancel": lambda: calls.cancel(skill)}
    # A log that has lost its end is like that of a job which was killed sooner.
    shortened = {("progress.jsonl", "emptied"), ("progress.jsonl", "cut short")} if killed else ()
    _, named = damage_each_file(tmp_path, store, commands, may_be_behind=shortened)
    assert named == {"job.json", "progress.jsonl" if killed else "outcome.json"}


@pytest.mark.parametrize("published", [False, True])
def test_reviews(tmp_path, tmp_path_factory, bubblewrap, monkeypatch, published):
    monkeypatch.setattr(formulas, "TOP_ENGINE", "shell")
    skill, suite = strangers_skill(tmp_path), review_suite(tmp_path)
    folder = Path(review(skill, suite).dir)
    if published:
        evalcore.publish(folder)
    out = tmp_path_factory.mktemp("out") / "site"

    def site():
        shutil.rmtree(out, ignore_errors=True)
        return evalcore.build_site(folder, out, drafts=not published), [
            page.read_text() for page in sorted(out.glob("reviews/**/*.html"))
        ]

    commands = {"site": site}
    if not published:
        commands["publish"] = lambda: evalcore.publish(folder)
        commands["review --regrade"] = lambda: review(skill, suite, regrade=True)
    _, named = damage_each_file(folder, folder, commands)
    assert named == {"review.json", "run.json", "trial.json", "blob"}
