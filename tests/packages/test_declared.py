import pytest
import yaml

import evalcore
from tests.support.suites import SKILL_MD, make_skill

INLINE = '# /// script\n# requires-python = ">=3.9"\n# dependencies = [\n#   "rich<15",\n# ]\n# ///\nimport rich\n'


def proposed(tmp_path, files, **environment):
    skill = make_skill(tmp_path, files=files, environment={"type": "none", **environment})
    lines = [each.message.partition("write: ")[2] for each in evalcore.validate(skill).warnings]
    return next((yaml.safe_load(line)["packages"] for line in lines if line.startswith("packages")), None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_proposed_line_has_all_that_the_skill_declares_and_ends_the_warning(tmp_path, encoding):
    requirements = "# Sheets\r\nopenpyxl>=3.1,<4  # why\r\n-r more.txt\r\n"
    requirements += "--no-index\r\n-e .\r\nlxml==5.0 \\\r\n --hash=sha256:0\r\n"
    files = {
        "SKILL.md": f"{SKILL_MD}Then `uv run scripts/show.py`.\n",
        "requirements.txt": requirements.encode(encoding),
        "more.txt": 'tomli; python_version < "3.11"\n-r requirements.txt\nmine @ https://example.com/mine.zip\n',
        "scripts/package.json": '{"dependencies": {"@a/b": "^1.2", "docx": "*", "own": "file:.."}}',
        "scripts/show.py": INLINE.replace("\n", "\r\n"),
        "assets/template/package.json": '{"dependencies": {"react": "19"}}',
    }
    packages = proposed(tmp_path, files)
    assert packages == {
        "pip": ["openpyxl>=3.1,<4", 'tomli; python_version < "3.11"', "lxml==5.0", "rich<15", "uv"],
        "npm": ["@a/b@^1.2", "docx"],
    }
    assert proposed(tmp_path, files, packages=packages) is None
    assert evalcore.validate(tmp_path / "greeter").valid


def test_what_the_suite_has_is_kept_and_not_proposed_twice(tmp_path):
    files = {"requirements.txt": "Python_Docx\nlxml\n"}
    assert proposed(tmp_path, files, packages={"pip": ["python-docx==1.1"]}) == {"pip": ["python-docx==1.1", "lxml"]}
    assert proposed(tmp_path, files, setup_steps=[{"run": "pip install -r x/requirements.txt"}]) is None


@pytest.mark.parametrize("text", ["", "[]", "{", '{"dependencies": 3}'])
def test_a_damaged_file_proposes_nothing(tmp_path, text):
    assert proposed(tmp_path, {"package.json": text, "a.py": f"# /// script\n# {text}\n# ///\n"}) is None


@pytest.mark.parametrize(
    ("environment", "said"),
    [
        ({"packages": {"pip": ["-r requirements.txt"]}}, "is not a pip package"),
        ({"packages": {"pip": ["a @ file:///etc"]}}, "is not a pip package"),
        ({"packages": {"pip": ["openpyxl pandas"]}}, "is not a pip package"),
        ({"packages": {"npm": ["someone/repository"]}}, "is not an npm package"),
        ({"packages": {"npm": ["a@file:.."]}}, "is not an npm package"),
        ({"packages": {"npm": ["a@1", "a@2"]}}, "names a twice"),
        ({"packages": {"pip": "openpyxl"}}, "must be a list"),
        ({"packages": {"apt": ["jq"]}}, "Choose from: pip, npm"),
        ({"pip": ["openpyxl"]}, 'Move it under "environment.packages"'),
    ],
)
def test_a_wrong_entry_is_an_error(tmp_path, environment, said):
    [error] = evalcore.validate(make_skill(tmp_path, environment={"type": "none", **environment})).errors
    assert said in error.message
