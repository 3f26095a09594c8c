import fcntl
import os
import signal
import subprocess
import sys

import psutil
import pytest

import evalcore
from tests.support.suites import make_skill

NOTES = [f"notes/{number:03}.md" for number in range(200)]
PATCH = """
import sys, evalcore
edits = [{"path": path, "old": "old", "new": "new"} for path in sys.argv[2:]]
evalcore.apply_patch(sys.argv[1], evalcore.PatchRequest(reason="Renew.", edits=edits, keep="always"))
"""


def contents(skill):
    return {file.read_text() for file in (skill / "notes").iterdir()}, len(os.listdir(skill / "notes"))


@pytest.mark.parametrize("moment", ["drafting", "renaming", "renaming, with the child"])
@pytest.mark.slow
def test_a_kill_in_the_middle_of_a_patch_leaves_the_skill_whole(tmp_path, moment):
    skill = make_skill(tmp_path, files=dict.fromkeys(NOTES, "old"))
    process = subprocess.Popen([sys.executable, "-c", PATCH, skill, *NOTES], start_new_session=True)
    while len(os.listdir(skill / "notes")) == len(NOTES) and (skill / NOTES[0]).read_text() == "old":
        assert process.poll() is None
    children = psutil.Process(process.pid).children() if "child" in moment else []
    while moment != "drafting" and (skill / NOTES[0]).read_text() == "old":
        assert process.poll() is None
    for child in children:
        if child.is_running():
            child.kill()
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()

    if not children:
        folder = os.open(skill, os.O_RDONLY)
        fcntl.flock(folder, fcntl.LOCK_EX)
        os.close(folder)
        assert contents(skill) in [({"old"}, len(NOTES)), ({"new"}, len(NOTES))]
    evalcore.list_cases(skill)
    assert contents(skill) == ({"new"}, len(NOTES))
    evalcore.undo_patch(skill)
    assert contents(skill) == ({"old"}, len(NOTES))
