"""Agents and programs that behave the same on every machine, and readers of what a run stores."""

import json
import os
import tarfile
from pathlib import Path

import pytest

from tests.support import REPOSITORY
from tests.support.suites import read_json

# It runs a message as a shell script. As a judge it passes an answer that says AHOY, and gives the criterion as proof.
_AGENT = """
import json, re, subprocess, sys
message = json.load(open(sys.argv[1]))["messages"][-1]["content"]
if criteria := re.findall(r"^(criterion-\\d+): (.*)", message, re.M):
    failures = [] if "\\nAHOY\\n" in message else ["No greeting."]
    verdict = {"passed": not failures, "failures": failures}
    said = json.dumps({"results": [{"criterion_id": name, "evidence": [text], **verdict} for name, text in criteria]})
else:
    said = subprocess.run(["bash", "-c", message], capture_output=True, text=True).stdout
print(json.dumps({"exit_code": 0, "final_message": said.strip(), "input_tokens": 9, "output_tokens": 1}))
"""
CUSTOM_ENGINE = {
    "name": "own-agent",
    "version": "1",
    "custom": {"transport": "local", "local": {"command": "python3", "args": ["-Sc", _AGENT, "${input_file}"]}},
}


@pytest.fixture
def stub_programs(tmp_path_factory, monkeypatch):
    """`stub_programs(name=script)` puts shell scripts first on PATH."""
    folder = tmp_path_factory.mktemp("programs")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def add(**scripts):
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)

    return add


def published_review(folder):
    """The folder of a review that the first release published. Making one anew would need a sandbox."""
    with tarfile.open(REPOSITORY / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "greeter-workspace/reviews/greeter"


def store_of(skill):
    return skill.with_name(f"{skill.name}-workspace")


def blob(skill, digest):
    return read_json(store_of(skill) / ".blobs" / digest[:2], digest[2:])


def first_edit(skill):
    return read_json(store_of(skill), "history/edit-1.json")


def trial_records(run_folder):
    return [json.loads(file.read_text()) for file in sorted(Path(run_folder).rglob("trial.json"))]
