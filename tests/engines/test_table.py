"""What is derived from the table of engines."""

import subprocess
import sys

import pytest

from evalcore.checks.material import quarantine
from evalcore.engines import ENGINES, choose_engine, names_in_words

OBEYED = (
    *("CLAUDE.md", "claude.local.md", "docs/AGENTS.md", "AGENTS.override.md", "QWEN.md", "GEMINI.md", "CONTEXT.md"),
    *(".claude", ".agents", ".codex", ".opencode", ".qwen", ".qoder", ".mcp.json", "opencode.json", "opencode.jsonc"),
    ".skill-up",
)


def test_the_table_imports_no_engine_and_no_heavy_library():
    script = "import sys, evalcore.engines; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in imported if name.startswith(("evalcore.engines.", "pydantic", "anyio"))] == []


def test_no_name_stands_for_two_engines():
    names = [name for entry in ENGINES.values() for name in (entry.name, *entry.aliases)]
    assert len(names) == len(set(names))
    assert names_in_words() == "claude_code, codex, opencode, qwen_code, qodercli, chat_completions or local"


def test_the_first_installed_engine_is_chosen(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert choose_engine(None) == "local"
    for program, engine in {"qodercli": "qodercli", "qwen": "qwen_code", "claude": "claude_code"}.items():
        (tmp_path / program).touch(0o755)
        assert choose_engine(None) == engine


@pytest.mark.parametrize("judge", [*ENGINES, "my-own"])
def test_every_judge_is_kept_from_every_engines_instructions(judge):
    kept = quarantine(dict.fromkeys((*OBEYED, ".env", "README.md")), judge, ()).tree
    unchanged = [path for path in kept if not path.endswith(".as-data")]
    assert unchanged == (["README.md"] if judge == "qwen_code" else [".env", "README.md"])
