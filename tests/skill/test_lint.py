import os
import random
import subprocess
import sys

import pytest

from evalcore.skill.document import read_skill
from evalcore.skill.lint import agents_that_cannot_load, lint_skill
from tests.skill.samples import PLAIN, READABLE, TOO_LARGE, Sample, with_keys

SAMPLES = {sample.name: sample for sample in READABLE + TOO_LARGE}


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_findings(sample, tmp_path):
    folder = sample.install(tmp_path / "skills")

    findings = lint_skill(folder)

    assert [(found.severity, found.line) for found in findings] == [expected[:2] for expected in sample.expected]
    for found, (_, _, words) in zip(findings, sample.expected, strict=True):
        assert [word for word in words if word not in found.message] == [], found.message
        assert found.file == str(folder / ("agents/openai.yaml" if sample.settings else "SKILL.md"))


@pytest.mark.parametrize(
    ("name", "agents"),
    [
        ("plain", []),
        ("manual", []),
        ("bom", ["Codex"]),
        ("quoted-hyphens", ["Claude Code"]),
        ("huge", ["Claude Code"]),
        ("no-description", ["Codex", "Claude Code"]),
    ],
)
def test_agents_that_cannot_load(name, agents, tmp_path):
    assert agents_that_cannot_load(SAMPLES[name].install(tmp_path)) == agents


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda folder: None, "There is no SKILL.md"),
        (lambda folder: (folder / "skill.md").write_text(PLAIN), "named skill.md"),
        (lambda folder: Sample("inner", PLAIN).install(folder), "holds one: inner"),
        (lambda folder: (folder / "SKILL.md").mkdir(), "Not a regular file"),
        (lambda folder: os.mkfifo(folder / "SKILL.md"), "Not a regular file"),
        (lambda folder: (folder / "SKILL.md").symlink_to("gone"), "cannot be read"),
    ],
)
def test_no_file_to_read(make, words, tmp_path):
    make(tmp_path)

    [finding] = lint_skill(tmp_path)

    assert finding.severity == "error"
    assert words in finding.message
    assert agents_that_cannot_load(tmp_path) == ["Codex", "Claude Code"]


def test_deep_nesting_is_refused(tmp_path):
    [finding] = lint_skill(Sample("deep", with_keys("a: " + "[" * 500 + "]" * 500)).install(tmp_path))

    assert (finding.severity, finding.line) == ("error", 3)
    assert "levels deep" in finding.message


def test_a_grouped_skill_is_a_fault_only_where_claude_code_looks(tmp_path):
    sample = SAMPLES["plain"]

    [finding] = lint_skill(sample.install(tmp_path / ".claude/skills/group"))

    assert finding.severity == "warning"
    assert "Claude Code does not find it" in finding.message
    assert lint_skill(sample.install(tmp_path / ".claude/skills")) == []
    assert lint_skill(sample.install(tmp_path / ".agents/skills/group")) == []


def test_a_skill_without_paths_does_not_import_the_markdown_parser(tmp_path):
    code = "import sys, pathlib, evalcore.skill.lint as it; print(it.lint_skill(pathlib.Path()), *sys.modules)"

    printed = subprocess.check_output([sys.executable, "-c", code], cwd=SAMPLES["plain"].install(tmp_path), text=True)

    assert printed.startswith("[] ")
    assert "markdown_it" not in printed


PIECES = [
    *(b"---", b"...", b"\n", b"\n", b"\n  ", b"\r", b"\t", b": ", b" #", b"- ", b"? ", b"&a ", b"*a", b"<<: ", b"!!"),
    *(b"description: ", b"name: ", b"metadata:", b"%YAML 1.3\n", b"\\u", b"\\ud83d", b"\xff", b"\xe2\x80\xa8", b"\0"),
    *(b"[a](", b"](../", b"[a]: ", b"`a/b.c`", b"%00", b"%ff", b"x/" * 3000, b"x" * 300 + b".md)"),
    *(bytes([character]) for character in b"\"'[]{}()|>`\\/"),
]


@pytest.mark.slow
def test_damaged_files_never_raise(tmp_path):
    chance = random.Random(1)
    for sample in chance.choices(READABLE, k=800):
        content = bytearray(sample.content.encode() if isinstance(sample.content, str) else sample.content)
        for _ in range(chance.randint(1, 6)):
            start = chance.randint(0, len(content))
            content[start : start + chance.choice([0, 0, 1, 5])] = b"".join(chance.choices(PIECES, k=2))
        (tmp_path / "SKILL.md").write_bytes(content)

        lines = content.count(b"\n") + content.count(b"\r") + 1
        assert all(1 <= finding.line <= lines for finding in lint_skill(tmp_path)), content
        assert read_skill(tmp_path).install_name
