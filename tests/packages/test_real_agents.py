"""The real CLIs, with a scripted model, use the packages."""

import importlib.metadata
import shutil
import tempfile

import pytest

import evalcore
from tests.packages.test_packages import SAY, add_hail, add_wave, all_ahoy, each_of, offer_hail_in_a_folder, skill_with
from tests.support import REPOSITORY
from tests.support.model_server import LoadSkill, Say, Shell, sequence
from tests.support.suites import cli, entries

both_engines = pytest.mark.parametrize("engine", ["claude_code", "codex"])


def republish(index, name, **options):
    """A package of this virtual environment, as a wheel."""
    own = importlib.metadata.distribution(name)
    index.add_wheel(
        name, own.version, {str(file): file.read_binary() for file in own.files if file.suffix == ".py"}, **options
    )


@both_engines
def test_the_spreadsheet_example(bubblewrap, index, model, tmp_path, engine):
    republish(index, "openpyxl", requires=["et_xmlfile"])
    republish(index, "et_xmlfile")
    write = Shell("python3 .*/skills/expense-report/scripts/make_report.py receipts.csv expenses.xlsx")
    informed = sequence(LoadSkill("expense-report"), write, Say("Done."))
    guessing = sequence(
        Shell("python3 -c 'import openpyxl; openpyxl.Workbook().save(\"expenses.xlsx\")'"), Say("Done.")
    )
    model.script = lambda request: (informed if "expense-report" in request.skills else guessing)(request)
    skill = shutil.copytree(REPOSITORY / "examples/expense-report", tmp_path / "expense-report")
    assert evalcore.validate(skill).warnings == ()

    ran = cli("run", skill, "--engine", engine, "--runtime", "sandbox", "--repeats", 1, "--json", env=model.env())
    assert ran.code == 0, ran.out
    assert (ran.json["arms"]["with_skill"]["passed"], ran.json["lift"]["value"]) == (2, 1)
    assert "Every trial has openpyxl==3." in ran.err
    # The baseline had the package too, and failed only for what it did not know.
    assert len(list(tmp_path.glob("*-workspace/iteration-1/*/without_skill/outputs/workspace/expenses.xlsx"))) == 2


@both_engines
@pytest.mark.parametrize("kind", ["confined", "none"])
def test_on_the_host(agents_sandbox, index, model, tmp_path, engine, kind):
    add_hail(index)
    add_wave(index)
    commands = [SAY, "hail", "wave-it", "node --input-type=module -e 'import {word} from \"wave\"; console.log(word)'"]
    model.script = sequence(Shell(f"{{ {each_of(*commands)}; }} > said.txt"), Say("AHOY"))
    packages = {"pip": ["hail"], "npm": ["wave"]}
    skill = skill_with(
        tmp_path, "Greet me.", {"type": kind}, packages, settings={"defaults": {"collect_artifacts": ["said.txt"]}}
    )
    # Codex can be shown nothing in the temporary folder.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as cache:
        ran = cli("run", skill, "--engine", engine, "--json", env={**model.env(), "SKILLTRIAL_CACHE_DIR": cache})
    assert [entry["status"] for entry in entries(ran.json).values()] == ["PASS"], ran.err
    assert next(tmp_path.rglob("said.txt")).read_text().strip() == all_ahoy(len(commands))


@both_engines
def test_in_docker(docker_image, index, model, tmp_path, monkeypatch, engine):
    """A login shell there sets a PATH of its own."""
    offer_hail_in_a_folder(tmp_path, monkeypatch)
    model.script = sequence(Shell(f"{{ {each_of(SAY, 'hail')}; }} > said.txt"), Say("AHOY"))
    collect = {"defaults": {"collect_artifacts": ["said.txt"]}}
    skill = skill_with(tmp_path, "Greet me.", {"type": "docker", "image": docker_image}, settings=collect)
    ran = cli("run", skill, "--engine", engine, env=model.env())
    assert ran.code == 0, ran.err
    assert next(tmp_path.rglob("said.txt")).read_text().strip() == all_ahoy(2)
