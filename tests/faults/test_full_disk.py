"""Each test has a small file system in a mount namespace of its own, so one script does all of its steps."""

import json
import shlex
import subprocess

import pytest

from tests.faults.support import ANSWER, skill_with_agent, starts
from tests.support.shell_engine import GREET
from tests.support.suites import SKILLTRIAL, case, make_skill, read_json

IN_NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount"]
STEPS = """
mount -t tmpfs -o size=8m tmpfs small || exit
{run} > first.out 2> first.err; echo $? > first.code
rm small/filler
{run} --resume --json
"""
pytestmark = pytest.mark.needs("mount namespace")


@pytest.fixture
def small(tmp_path):
    if subprocess.run(["sh", "-c", f"{shlex.join(IN_NAMESPACE)} true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    (tmp_path / "small").mkdir()
    return tmp_path / "small"


@pytest.mark.parametrize(("full", "status"), [("store", "2"), ("trial", "1")])
def test_a_full_disk_stops_the_run_fails_no_trial_and_can_be_resumed(tmp_path, small, full, status):
    # The third agent meets the full disk, and cannot keep its answer in a file.
    fill = f'[ "$(wc -l < "$STARTS")" = 3 ] && cat /dev/zero > {small}/filler'
    skill = skill_with_agent(tmp_path, f"{fill}; {ANSWER} > answer; cat answer", cases=4)
    run = shlex.join([*SKILLTRIAL, "run", str(skill)])
    run = f"{run} --output-dir small/store" if full == "store" else f"TMPDIR={small} {run}"

    done = subprocess.run([*IN_NAMESPACE, "sh", "-c", STEPS.format(run=run)], cwd=tmp_path, capture_output=True)

    said = " ".join(((tmp_path / "first.out").read_text() + (tmp_path / "first.err").read_text()).split())
    assert (tmp_path / "first.code").read_text().strip() == status
    assert "No space" in said and "--resume" in said and "Traceback" not in said and "FAIL" not in said, said
    summary = json.loads(done.stdout)
    assert (summary["run_id"], summary["arms"]["with_skill"]["passed"]) == ("iteration-1", 4), done.stderr
    assert [start.split("/")[0] for start in starts(tmp_path)] == ["c0", "c1", "c2", "c2", "c3"]
    assert summary["agent_runs"]["executed"] == 5


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("cat /dev/zero > small/filler", "No space left"),
        ("n=0; while touch small/filler-$n; do n=$((n + 1)); done", "No space left"),
        ("mount -o remount,ro,bind small", "Read-only"),
    ],
    ids=["no bytes", "no inodes", "read-only"],
)
def test_report_needs_no_room_and_clean_makes_some(tmp_path, small, run_shell, fault, cause):
    skill = make_skill(tmp_path, {"hello": case(f"{GREET}; head -c 500000 /dev/urandom > noise")})
    for _ in range(2):
        run_shell(skill, output_dir=tmp_path / "store")
    command = shlex.join(SKILLTRIAL)
    steps = f"""
        mount -t tmpfs -o size=4m,nr_inodes=200 tmpfs small && cp -r store small || exit
        {fault}
        {command} report small/store --format json --format html --json > report.json || exit
        [ -w small ] || exit 0
        {command} clean {skill} --output-dir small/store --older-than 0 --keep 1 --json > clean.json || exit
        head -c 400000 /dev/zero > small/more
    """

    done = subprocess.run([*IN_NAMESPACE, "sh", "-c", steps], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    report = read_json(tmp_path, "report.json")
    assert (report["run_id"], report["arms"]["with_skill"]["passed"]) == ("iteration-2", 1)
    assert any("No report could be written" in warning and cause in warning for warning in report["warnings"])
    if cause != "Read-only":
        assert read_json(tmp_path, "clean.json")["cleaned_runs"] == ["iteration-1"]
