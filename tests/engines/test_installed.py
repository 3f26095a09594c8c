"""Which skills count as installed. Plugins that the real agents installed are in tests/runs/test_neighbours.py."""

import json

from evalcore.engines.installed import installed_skills
from tests.support.suites import write


def skills(*paths):
    return {f"{path}/SKILL.md": "Text." for path in paths}


def names(engine, start):
    return [(each.plugin, each.folder.name) for each in installed_skills(engine, [start]).skills]


def test_claude_code_has_what_its_settings_leave_on(tmp_path, home):
    cache, project = tmp_path / "cache", tmp_path / "project"
    write(cache, skills("desk/skills/tix", "off/skills/never", "bare/s/named", "bare/s/unnamed"))
    plugins = {f"{name}@shop": [{"installPath": str(cache / name)}] for name in ("desk", "off", "bare", "gone")}
    plugins["bare@shop"][0]["entryDeclarations"] = {"skills": ["./s/named"]}
    settings = {"enabledPlugins": dict.fromkeys(plugins, True), "skillOverrides": {"muted": "off"}}
    write(home / ".claude", skills("skills/mine", "skills/muted", "skills/too/deep"))
    write(home / ".claude", {"settings.json": "\ufeff" + json.dumps(settings)})
    write(home / ".claude", {"plugins/installed_plugins.json": json.dumps({"plugins": plugins})})
    write(tmp_path, skills(".claude/skills/outside", "project/.claude/skills/ours", "project/src/.claude/skills/inner"))
    write(project, {".git/HEAD": "", ".claude/settings.json": "{"})
    write(project, {".claude/settings.local.json": json.dumps({"enabledPlugins": {"off@shop": False}})})
    assert names("claude_code", project / "src") == [
        *((None, name) for name in ("mine", "inner", "ours")),
        ("desk", "tix"),
        ("bare", "named"),
    ]
    torn, gone = installed_skills("claude_code", [project]).problems
    assert "settings.json cannot be read" in torn and "gone@shop is enabled" in gone


def test_codex_has_what_its_settings_leave_on(tmp_path, home, monkeypatch):
    own = tmp_path / "codex"
    monkeypatch.setenv("CODEX_HOME", str(own))
    write(home, skills(".agents/skills/group/nested", ".agents/skills/muted", ".codex/skills/moved-away"))
    write(own, skills("skills/.system/bundled", *(f"plugins/cache/shop/{name}/1/skills/tix" for name in ("on", "off"))))
    config = '[plugins."on@shop"]\nenabled = true\n[plugins."off@shop"]\nenabled = false\n'
    config += f'[[skills.config]]\npath = "{home}/.agents/skills/muted/SKILL.md"\nenabled = false\n'
    write(own, {"config.toml": config})
    assert names("codex", tmp_path) == [(None, "nested"), ("on", "tix")]
