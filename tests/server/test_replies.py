"""Errors that say what to call next, and replies that fit."""

import threading
from pathlib import Path

import pytest
from skilltrial_mcp import blocking
from skilltrial_mcp.trimming import trimmed, trimmed_undo

from evalcore.commands.undo_patch import UndoResult
from evalcore.records.patch import PatchResult
from evalcore.records.run import RunRecord, Stop
from evalcore.reports.paging import fits
from evalcore.store.checksum import write_record
from tests.server.support import call, in_memory, refusal
from tests.support.suites import SKILL_MD, case, cli, make_skill, write

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_refusals_speak_of_tools_and_arguments(tmp_path, monkeypatch):
    skill = make_skill(tmp_path)
    write(tmp_path, {"bare/SKILL.md": SKILL_MD})
    async with in_memory() as client:
        assert 'Did you mean "dry_run"?' in await refusal(client, "run_case", skill, dryrun=True)
        assert 'Did you mean "run_case"?' in await refusal(client, "run_cases", skill)
        assert "repeats: Input should be greater" in await refusal(client, "run_case", skill, repeats=0)
        assert 'Did you mean "hello"?' in await refusal(client, "run_case", skill, cases=["helo"])
        assert "Call propose_case with write" in await refusal(client, "run_case", tmp_path / "bare")
        no_run = await refusal(client, "read_failures", skill)
        assert "Make one with run_case," in no_run
        assert not list(tmp_path.glob("*-workspace"))

        outside = [{"path": "../other.md", "new": "x"}]
        assert "../other.md" in await refusal(client, "apply_patch", skill, reason="Why.", edits=outside)
        quoting = [{"path": "SKILL.md", "old": "skilltrial run or --dry-run", "new": "x"}]
        assert quoting[0]["old"] in await refusal(client, "apply_patch", skill, reason="Why.", edits=quoting)
        assert "has no SKILL.md" in await refusal(client, "history", tmp_path)
        monkeypatch.setenv("PATH", str(tmp_path))
        missing = await refusal(client, "run_case", skill, dry_run=True)
        assert "with `engine`." in missing and "set PATH in the server's `env`" in missing


async def test_a_crash_is_explained_and_the_server_goes_on(tmp_path, monkeypatch):
    skill = make_skill(tmp_path)
    monkeypatch.setattr("evalcore.commands.history.jobs_in", lambda _: {}["界" * 20_000])
    async with in_memory() as client:
        assert "fault in skilltrial" in (message := await refusal(client, "history", skill)) and "KeyError" in message
        assert (await call(client, "validate", skill))["valid"]


async def test_a_call_that_hangs_is_answered(tmp_path, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr("evalcore.commands.history.jobs_in", lambda _: over.wait() and [])
    monkeypatch.setattr(blocking, "_SPARE_SECONDS", 0.1 - blocking.USUAL_WAIT)
    async with in_memory() as client:
        assert "may yet finish" in await refusal(client, "history", make_skill(tmp_path))
    over.set()


@pytest.mark.slow
async def test_a_long_summary_is_cut_and_says_where_the_rest_is(tmp_path):
    cases = {f"case-{number}-{'x' * 60}": {"input": {"prompt": "echo AHOY"}} for number in range(80)}
    skill = make_skill(tmp_path, {"hello": case("echo AHOY"), **cases})
    async with in_memory() as client:
        summary = await call(client, "run_case", skill, max_runs=1, engine="shell")
    whole = cli("report", summary["dir"], "--json").json
    left_out = len(whole["warnings"]) - len(summary["warnings"]) + 1
    assert f"{left_out} of {len(whole['warnings'])} warnings. `skilltrial report" in summary["warnings"][-1]
    assert {**summary, "warnings": None} == {**whole, "warnings": None}


@pytest.mark.slow
async def test_a_stored_stop_reason_is_worded_for_each_reader(tmp_path):
    skill = make_skill(tmp_path, {name: case(f"echo AHOY {name}") for name in ("one", "two")})
    async with in_memory() as client:
        summary = await call(client, "run_case", skill, max_runs=1, engine="shell")
    assert summary["reason"] == "The limit of 1 agent run (max_runs) was reached."
    assert cli("report", summary["dir"], "--json").json["reason"] == summary["reason"]
    with_flag = "The limit of 1 agent run (--max-runs) was reached."
    assert with_flag in cli("report", summary["dir"]).out

    file = Path(summary["dir"], "run.json")
    record = RunRecord.model_validate_json(file.read_bytes())
    paused = record.stopped_by(Stop("outage", "The provider is down."))
    write_record(file, paused)
    assert cli("report", summary["dir"], "--json").json["reason"] == "The provider is down. Go on later with resume."
    # As the first release stored it.
    write_record(file, record.replace(reason_parts=None))
    assert cli("report", summary["dir"], "--json").json["reason"] == with_flag


def test_a_long_patch_result_keeps_its_verdict():
    ids = tuple(f"事例{number}" * 20 for number in range(500))
    result = trimmed(PatchResult(state="finished", verdict="worse", fixed=ids, broken=ids, explanation="界" * 50_000))
    assert fits(result) and result.verdict == "worse" and result.broken == ids[: len(result.broken)]
    assert f"{500 - len(result.broken)} of 500 broken; text at [...] in explanation" in result.warnings[-1]


def test_a_long_undo_counts_the_files_left_out():
    files = tuple(f"references/page-{number}.md" for number in range(900))
    result = trimmed_undo(UndoResult(undone=True, edit_id="edit-1", kind="skill", reason="", files=files, remaining=0))
    assert fits(result) and result.files[-1].startswith(f"[and {901 - len(result.files)} more")
