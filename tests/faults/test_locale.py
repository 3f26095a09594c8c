"""A locale that is not UTF-8 cannot name most files, so the command and the server do not go by it."""

import shutil
import subprocess
import sys

import pytest

from tests.jobs.support import shell_everywhere  # noqa: F401
from tests.server.support import call, over_stdio
from tests.support.environments import lacking
from tests.support.suites import case, cli, make_skill

pytestmark = pytest.mark.needs("localedef")


@pytest.fixture
def latin_1(tmp_path):
    """The variables of a real locale, which is compiled for the test."""
    compile_it = ["localedef", "-i", "C", "-f", "ISO-8859-1", tmp_path / "latin-1"]
    if not shutil.which("localedef") or subprocess.run(compile_it, capture_output=True).returncode > 1:
        lacking("needs localedef, and the sources of locales")
    env = {"LOCPATH": str(tmp_path), "LC_ALL": "latin-1", "PYTHONUTF8": "0"}
    probe = [sys.executable, "-c", "import sys; print(sys.getfilesystemencoding())"]
    assert subprocess.run(probe, env=env, capture_output=True, text=True).stdout == "iso8859-1\n"
    return env


@pytest.fixture
def skill(tmp_path):
    copies = case("cp 输入.txt 报告.txt", expect={"file_contains": [{"path": "报告.txt", "content": "你好"}]})
    copies["context"] = {"files": {"输入.txt": "你好"}}
    return make_skill(tmp_path / "技能", {"问候": copies}, files={"references/指南.md": "你好"})


def test_the_command_runs_a_suite_with_chinese_file_names(skill, latin_1):
    ran = cli("run", skill, "--engine=shell", "--json", env=latin_1)
    assert (ran.code, ran.json["arms"]["with_skill"]["passed"]) == (0, 1)
    assert "你好" in cli("trial", skill, "问候/with_skill/1", "--file=报告.txt", env=latin_1).out


@pytest.mark.anyio
async def test_the_server_and_its_job_do_too(skill, latin_1):
    async with over_stdio(**latin_1) as client:
        assert (await call(client, "run_case", skill, engine="shell"))["arms"]["with_skill"]["passed"] == 1
