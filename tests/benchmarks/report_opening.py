"""How long a report of 1,000 trials takes to open.

The trials are made up, and heavier than most: 40 tool calls, 6 checks, 5 files and a picture each.
"""

import io
import random
import shutil
import statistics
import time
from datetime import UTC, datetime

from PIL import Image
from playwright.sync_api import sync_playwright

from evalcore.records.evidence import Evidence, ToolCall, ToolResult, TranscriptEntry, Usage, WorkspaceRecord
from evalcore.records.grade import CheckResult, Grade, TrialRecord
from evalcore.records.run import FORMAT_VERSION, CaseRecord, RunRecord
from evalcore.records.tree import Node
from evalcore.records.trial import EngineSpec, Trial
from evalcore.reports.files import TRIALS_OF_AN_UNASKED_PAGE, write_html
from evalcore.runs.summary import summarise
from evalcore.store.evidence import TRANSCRIPT
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from tests.benchmarks.measuring import Row

CASES, ARMS, REPEATS = 100, ("with_skill", "without_skill"), 5
LINE = "if total < limit and name != 'Größe': print(\"问候\", total)\n"
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def make_evidence(blobs, now):
    entries = [TranscriptEntry(role="user", content=LINE * 5)]
    for step in map(str, range(40)):
        entries.append(
            TranscriptEntry(role="tool_call", tool_call=ToolCall(name="Bash", id=step, arguments={"command": LINE}))
        )
        entries.append(TranscriptEntry(role="tool_result", tool_result=ToolResult(call_id=step, content=LINE * 40)))
    picture = io.BytesIO()
    Image.frombytes("L", (200, 200), random.randbytes(200 * 200)).save(picture, "png")
    files = {f"part{number}.py": (LINE * 100).encode() for number in range(5)} | {"chart.png": picture.getvalue()}
    changes = blobs.put_tree({name: Node("file", 0o644, blobs.put(content)) for name, content in files.items()})
    return Evidence(
        id="made-up",
        recorded_at=now,
        final_message=LINE * 50,
        usage=Usage(input_tokens=9000, output_tokens=900),
        seconds=30,
        transcript=blobs.put(TRANSCRIPT.dump_json(entries)),
        workspace=WorkspaceRecord(sandbox="none", path="/", start=blobs.put_tree({}), changes=changes),
    )


def make_run(folder):
    store, now = Store(folder), datetime.now(UTC)
    store.create()
    cases = [CaseRecord(id=f"case-{n}", title=LINE, prompt=LINE * 5, task="", checks=()) for n in range(CASES)]
    trials = [
        Trial(case_id=case.id, arm=arm, repeat=repeat + 1, spec="")
        for case in cases
        for arm in ARMS
        for repeat in range(REPEATS)
    ]
    skill = {"skill_name": "large", "skill_path": str(folder), "skill_digest": "0", "suite": "eval.yaml"}
    plan = {"arms": ARMS, "repeats": REPEATS, "cases": cases, "trials": trials, "environment": "none"}
    versions = {
        "format_version": FORMAT_VERSION,
        "skilltrial_version": "0",
        "engine": EngineSpec(name="x", version="0"),
    }
    run = store.new_folder(RunRecord(kind="run", state="finished", started_at=now, **skill, **plan, **versions))
    run.save(run.record)
    evidence = make_evidence(store.blobs, now)
    for trial in trials:
        passed = random.random() < 0.7
        checks = [CheckResult(name=LINE, passed=passed, expected=LINE * 2, evidence=LINE * 5)] * 6
        grade = Grade(status="PASS" if passed else "FAIL", score=float(passed), checks=checks)
        run.save_trial(TrialRecord(trial=trial, evidence=evidence, outcome=grade))
    return run.path


def seconds_to_open(browser, file):
    """From the request until the page is loaded and painted, and then until a case is open."""
    with browser.new_page() as page:
        started = time.perf_counter()
        page.goto(file.as_uri())
        page.evaluate(PAINTED)
        opened = time.perf_counter()
        page.evaluate(f"document.querySelector('.opener').click(), {PAINTED}")
        clicked = time.perf_counter()
        assert page.locator("[data-trial]").count() == CASES * len(ARMS) * REPEATS
        assert page.locator(".run-checks").count() == len(ARMS)
    return opened - started, clicked - opened


def rows(folder, quick):
    run = make_run(folder)
    results = Results.of(RunFolder.open(run))
    summary, started = summarise(results), time.process_time()
    write_html(run, results, summary, TRIALS_OF_AN_UNASKED_PAGE)
    halfway = time.process_time()
    write_html(run, results, summary)
    yield Row("The page that ends a run of 1,000 trials, CPU", halfway - started, "{:.1f} s")
    yield Row("The whole page, CPU", time.process_time() - halfway, "{:.1f} s")
    file = run / "report.html"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opening, clicking = zip(*(seconds_to_open(browser, file) for _ in range(1 if quick else 5)), strict=True)
    yield Row("An HTML report of 1,000 trials, size", file.stat().st_size / 1e6, "{:.0f} MB")
    yield Row("Opening it", statistics.median(opening), "{:.2f} s", 2)
    yield Row("Opening a case in it", statistics.median(clicking), "{:.2f} s")
