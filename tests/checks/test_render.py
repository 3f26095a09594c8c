"""The render judge, with the real Chromium, poppler, ffmpeg and Tesseract."""

import io
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

import evalcore
from evalcore.checks.render import renderer
from evalcore.checks.render.inspection import occurs
from evalcore.errors import SkilltrialError
from tests.support.environments import lacking
from tests.support.suites import case, entries, make_skill

SVG = '<svg xmlns="http://www.w3.org/2000/svg" {}><text x="20" y="60" font-size="30">Harbour map</text>{}'
SMALL = {"width": 640, "height": 400}


@pytest.fixture
def judge(tmp_path, run_shell, bubblewrap):
    """Grades the files as an agent's work. Returns the entry, the checks by name, and the pictures' folder."""
    if not all(map(shutil.which, ("chromium", "pdftoppm", "ffmpeg", "tesseract"))):
        lacking("This needs Chromium, poppler, ffmpeg and Tesseract. Run `make test` as root.")

    def judged(files, render, environment=None, prompt="true", **settings):
        task = case(prompt, context={"repo_fixture": "evals/made"}, judge={"type": "render", "render": render})
        task["judge"] |= settings
        made = {f"evals/made/{name}": content for name, content in files.items()}
        skill = make_skill(tmp_path, {"one": task}, files=made, environment=environment or {"type": "sandbox"})
        summary = run_shell(skill)
        (entry,) = entries(summary).values()
        assert entry["status"] != "ERROR", entry
        checks = [(each["passed"], each["evidence"]) for each in entry["grading"]["assertion_results"]]
        return entry, checks, {file.name: file for file in Path(summary.dir).glob("**/pictures/*.png")}

    return judged


def passes(checks):
    return [passed for passed, _ in checks]


def card(text, ink="black", paper="white"):
    image = Image.new("RGBA", (480, 270), paper)
    ImageDraw.Draw(image).text((30, 100), text, ink, ImageFont.load_default(40))
    return image


def saved(kind, first, *rest, **options):
    file = io.BytesIO()
    first.save(file, kind, **({"save_all": True, "append_images": rest} if rest else {}), **options)
    return file.getvalue()


def film(folder, *cards):
    """One second of each, in H.264."""
    for number, each in enumerate(cards):
        each.save(folder / f"{number}.png")
    options = ("-r", "10", "-pix_fmt", "yuv420p", "-movflags", "faststart")
    subprocess.run(["ffmpeg", "-v", "error", "-r", "1", "-i", "%d.png", *options, "film.mp4"], cwd=folder, check=True)
    return (folder / "film.mp4").read_bytes()


def test_only_the_text_that_a_page_shows_earns(judge):
    page = """<body style="font: 24px sans-serif"><script type="module" src="/js/late.js"></script>
        <h1 style="background: navy; color: white">Spring market</h1><p>Café opens at 9:30</p><p>欢迎光临</p>
        <p><b style="background: #222; color: white; font: 16px sans-serif; padding: 4px">New badge</b></p>
        <p hidden>Hidden words</p><p style="color: #fcfcfc">Faint words</p><!-- Comment words -->"""
    script = "alert(1); if (innerHeight == 400) setTimeout(() => document.body.append('Added later'), 1000)"
    shown = ["spring market", "opens at 9:30", "欢迎光临", "New badge", "Added later"]
    unseen = ["Hidden", "Faint", "Comment"]
    render = [{"path": "my page.html", "viewport": SMALL, "language": "chi_sim+eng", "text": shown + unseen}]
    entry, checks, pictures = judge({"my page.html": page, "js/late.js": script}, render)
    assert passes(checks) == [True] * 5 + [False] * 3, checks
    assert "Spring market" in checks[-1][1]
    assert (entry["status"], entry["score"]) == ("FAIL", pytest.approx(5 / 8))
    assert Image.open(pictures["my-page.png"]).size == (640, 400)


@pytest.mark.parametrize("where", ["sandbox with a network", "none without bubblewrap"])
def test_a_page_reaches_no_server_and_no_file_outside(judge, tmp_path, monkeypatch, where):
    environment = {"type": "sandbox", "network_policy": "allow_all"}
    if where.startswith("none"):
        environment = {"type": "none"}
        monkeypatch.setattr(renderer, "_bubblewrap_works", lambda: False)
    (outside := tmp_path / "outside.html").write_text("<h1>Private words</h1>")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        page = f"""<h1>Public words</h1><img src="{url}"><script>fetch("{url}")</script>
            <iframe src="{outside.as_uri()}"></iframe><iframe src="link.html"></iframe>"""
        render = [{"path": "a.html", "viewport": SMALL, "text": ["Public words", "Private words"]}]
        _, checks, _ = judge({"a.html": page}, render, environment, f"ln -s {outside} link.html")
        assert passes(checks) == [True, False], checks
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_drawings_documents_images_and_videos_are_measured_and_read(judge, tmp_path):
    files = {
        "map.svg": SVG.format('width="3in" viewBox="0 0 300 100"', "</svg>"),
        "menu.pdf": saved("PDF", card("Lentil soup").convert("RGB"), card("").convert("RGB")),
        "sign.png": saved("PNG", card("Way out", "yellow", "purple")),
        "film.mp4": film(tmp_path, card("First title"), card(""), card("Last title", "white", "black")),
    }
    render = [
        {"path": "map.svg", "width": 288, "height": {"min": 100}, "text": ["Harbour map"]},
        {"path": "menu.pdf", "width": 480, "pages": 2, "max_blank": 0, "text": ["Lentil soup"]},
        {"path": "sign.png", "height": 270, "text": ["Way out"]},
        {"path": "film.mp4", "frames": 3, "duration": 3, "max_blank": 0.4, "text": ["First title", "Last title"]},
        {"path": "film.mp4", "frames": 1, "duration": 3},
    ]
    _, checks, pictures = judge(files, render)
    assert [evidence for passed, evidence in checks if not passed] == [
        "map.svg has a height of 96 px",
        "menu.pdf is blank in 1 of 2 pictures",
        "film.mp4 is blank",
    ]
    assert len(checks) == 14
    assert pictures.keys() >= {"map.png", "menu-01.png", "menu-02.png", "sign.png", "film-01.png", "film-03.png"}


def test_a_missing_corrupt_or_blank_file_earns_nothing(judge, tmp_path):
    whole = film(tmp_path, card("One"), card("Two"))
    files = {
        "bad.svg": SVG.format("", ""),
        "huge.svg": SVG.format('width="90000" height="90000"', "</svg>"),
        "bad.pdf": "%PDF-1.4 and no more",
        "bad.png": "not a picture",
        "clear.png": saved("PNG", card("Unseen", (0, 0, 0, 0), (255, 255, 255, 0))),
        "cut.mp4": whole[:-300],
        "list.mp4": "ffconcat version 1.0\nfile whole.mp4\n",
    }
    render = [{"path": path, "width": {"max": 100_000}} for path in ["absent.png", *files]]
    entry, checks, _ = judge({**files, "whole.mp4": whole}, render)
    assert (entry["status"], entry["score"]) == ("FAIL", 0), checks
    reasons = ["does not exist", "XML", "too large", "cannot be read", "cannot be read", "blank", "cannot", "whitelist"]
    for (_, evidence), reason in zip(checks, reasons, strict=True):
        assert reason in evidence


def test_a_page_that_never_ends_fails(judge):
    page = "<h1>Hello</h1><script>while (true);</script>"
    _, checks, _ = judge({"a.html": page}, [{"path": "a.html"}], timeout_seconds=1)
    assert checks == [(False, "a.html did not render within 1 s")]


def test_what_is_missing_is_refused_before_any_agent_runs(judge, tmp_path, monkeypatch):
    render, prompt = [{"path": "a.png", "text": ["Hello"], "language": "zzz"}], f"touch {tmp_path}/ran"
    with pytest.raises(SkilltrialError, match="apt install tesseract-ocr-zzz"):
        judge({"a.png": "x"}, render, {"type": "none"}, prompt)
    monkeypatch.setitem(sys.modules, "rapidfuzz", None)
    with pytest.raises(SkilltrialError, match=r"\.\[render\]"):
        judge({"a.png": "x"}, render, {"type": "none"}, prompt)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("render", "message"),
    [
        ([], "needs files"),
        ([{"path": "a.docx"}], "cannot be rendered"),
        ([{"path": "../a.png"}], "leads outside"),
        ([{"path": "a.html", "width": 800}], '"width" is for'),
        ([{"path": "a.png", "width": {"min": 0}}], "every file would meet"),
        ([{"path": "a.png", "width": {"min": 9, "max": 3}}], "no file could meet"),
        ([{"path": "a.png", "text": ["--"]}], "no letter or digit"),
        ([{"path": "a.png", "text": ["欢迎"]}], "Set language"),
    ],
)
def test_a_check_that_could_not_work_is_refused(tmp_path, render, message):
    skill = make_skill(tmp_path, {"one": case(judge={"type": "render", "render": render})})
    assert any(message in found.message for found in evalcore.validate(skill).errors)


@pytest.mark.parametrize(
    ("wanted", "read", "expected"),
    [
        ("Spring Market", "the 'SPRlNG  marke t", True),
        ("Quarterly revenue", "Quarterty revenue", True),
        ("$4,200", "4200", True),
        ("欢迎光临", "热烈 欢迎 光 临", True),
        ("Revenue in 2030", "Revenue in 2031", False),
        ("Total of orders 42", "Total of orders 142", False),
        ("Total of orders 4.5", "Total of orders 45", False),
        ("200", "4,200", False),
        ("art", "start", False),
    ],
)
def test_matching_forgives_slips_and_no_wrong_number(wanted, read, expected):
    assert occurs(wanted, read) == expected
