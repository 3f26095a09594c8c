"""Writes a sample store: python -m tests.stored.make_store ARCHIVE.tar.xz

A committed archive is never made again, as it stands for the stores that users have. A new format gets a new one.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import evalcore
from evalcore.review import formulas
from tests.support import shell_engine
from tests.support.reviews import review, review_suite
from tests.support.shell_engine import GREET
from tests.support.suites import case, make_skill


def patch(skill, path, old, new, reason):
    edit = evalcore.Edit(path=path, old=old, new=new)
    return evalcore.apply_patch(skill, evalcore.PatchRequest(reason=reason, edits=[edit], engine="shell"))


def fill(folder):
    shell_engine.register()
    formulas.TOP_ENGINE = "shell"
    cases = {
        "hello": case(f"{GREET}; echo noted > note.txt"),
        "sailor": case(GREET, expect={"must_contain": ["MATEY"]}),
        "polite": case(f"{GREET} ", expect={"must_contain": ["please"]}),
    }
    skill = make_skill(folder, cases)
    evalcore.run(skill, evalcore.RunOptions(engine="shell", baseline=True, repeats=2))
    evalcore.regrade(skill)
    patch(skill, "evals/cases/polite.yaml", "please", "greeting", "Nobody asked for a please.")
    patch(skill, "SKILL.md", "is AHOY.", "is HELLO.", "Be plain.")
    patch(skill, "SKILL.md", "is AHOY.", "is AHOY MATEY.", "Greet sailors too.")
    evalcore.run(skill, evalcore.RunOptions(engine="shell", max_runs=1))
    review(skill, review_suite(folder))
    evalcore.publish(skill)
    # An agent that searches this repository for skills must not find one here.
    (skill / "SKILL.md").rename(skill / "SKILL.md.txt")


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sample-") as folder:
        fill(Path(folder))
        with tarfile.open(sys.argv[1], "x:xz") as archive:
            for name in ("greeter", "greeter-workspace"):
                archive.add(Path(folder, name), name, filter=anonymous)
