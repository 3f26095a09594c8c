"""Writes a skill and a reviewer's suite, and reviews the one by the other on the shell engine."""

import subprocess

import evalcore
from tests.support import shell_engine
from tests.support.suites import SKILL_MD, case, write

# A review refuses a prompt that names the file.
SKILL = shell_engine.SKILL.replace("SKILL", "S*")
GREET = shell_engine.GREET.replace(shell_engine.SKILL, SKILL)


def review_suite(parent, cases=None, **entry):
    cases = cases or {f"task-{number}": case(GREET + " " * number) for number in (1, 2, 3)}
    usual = {
        "schema_version": "v1alpha1",
        "cases": {"files": ["cases/*.yaml"]},
        "benchmark": {"one_sentence": "# Greet with the word of the house."},
        "review": {"category": "Writing"},
    }
    write(
        parent / "suite", {"review.yaml": usual | entry, **{f"cases/{key}.yaml": each for key, each in cases.items()}}
    )
    return parent / "suite/review.yaml"


def strangers_skill(parent, files=None):
    write(parent / "greeter", {"SKILL.md": SKILL_MD, **(files or {})})
    return parent / "greeter"


def commit_all(folder):
    """Makes the folder a repository, and returns its commit."""
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a"
    return subprocess.check_output(f"{commit} && git rev-parse HEAD", shell=True, cwd=folder, text=True).strip()


def review(skill, suite, **options):
    return evalcore.review_skill(skill, evalcore.ReviewRequest(suite=str(suite), **{"engine": "shell"} | options))
