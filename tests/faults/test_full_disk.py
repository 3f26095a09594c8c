"""Each test has a small file system in a mount namespace of its own, so one script does all of its steps."""

import json
import shlex
import subprocess

import pytest

from tests.faults.support import ANSWER, skill_with_agent, starts
from tests.support.suites import SKILLTRIAL

IN_NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount"]
STEPS = """
mount -t tmpfs -o size=8m tmpfs small || exit
{run} > first.out 2> first.err; echo $? > first.code
rm small/filler
{run} --resume --json
"""


@pytest.mark.parametrize("full", ["store", "trial"])
@pytest.mark.needs("mount namespace")
def test_a_full_disk_stops_the_run_fails_no_trial_and_can_be_resumed(tmp_path, full):
    if subprocess.run(["sh", "-c", f"{shlex.join(IN_NAMESPACE)} true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    small = tmp_path / "small"
    small.mkdir()
    # The third agent meets the full disk, and cannot keep its answer in a file.
    fill = f'[ "$(wc -l < "$STARTS")" = 3 ] && cat /dev/zero > {small}/filler'
    skill = skill_with_agent(tmp_path, f"{fill}; {ANSWER} > answer; cat answer", cases=4)
    run = shlex.join([*SKILLTRIAL, "run", str(skill)])
    run = f"{run} --output-dir small/store" if full == "store" else f"TMPDIR={small} {run}"

    done = subprocess.run([*IN_NAMESPACE, "sh", "-c", STEPS.format(run=run)], cwd=tmp_path, capture_output=True)

    said = " ".join(((tmp_path / "first.out").read_text() + (tmp_path / "first.err").read_text()).split())
    assert (tmp_path / "first.code").read_text().strip() != "0"
    assert "No space" in said and "--resume" in said and "Traceback" not in said and "FAIL" not in said, said
    summary = json.loads(done.stdout)
    assert (summary["run_id"], summary["arms"]["with_skill"]["passed"]) == ("iteration-1", 4), done.stderr
    assert [start.split("/")[0] for start in starts(tmp_path)] == ["c0", "c1", "c2", "c2", "c3"]
    assert summary["agent_runs"]["executed"] == 5
