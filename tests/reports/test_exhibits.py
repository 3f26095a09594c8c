import socket
import subprocess
from datetime import UTC, datetime

import pytest

from evalcore.records.evidence import Evidence, ToolCall, ToolResult, TranscriptEntry, WorkspaceRecord
from evalcore.records.grade import JudgeResult, TrialRecord
from evalcore.records.tree import DELETED, FOLDER, Node
from evalcore.records.trial import Trial
from evalcore.reports.html import pages
from evalcore.reports.html.excerpts import transcript_of
from evalcore.reports.html.exhibits import FolderMedia, InlineMedia, Limits, exhibits_of
from evalcore.reports.html.formatting import Formatter
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import TRANSCRIPT
from tests.support import documents

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40">{}<circle cx="20" cy="20" r="15"/></svg>'
PAGE = """{% extends "base.html" %}{% import "exhibits.html" as exhibits %}
{% block head %}{{ style("exhibits.css") }}{{ script("exhibits.js") }}{% endblock %}
{% block content %}{{ exhibits.outputs(made) }}{{ exhibits.transcript(talk) }}{% endblock %}"""


@pytest.fixture
def blobs(tmp_path):
    return Blobs(tmp_path / "blobs")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    sources = ["-f", "lavfi", "-i", "testsrc=size=160x90:rate=10:duration=1", "-f", "lavfi", "-i", "sine=duration=1"]
    outputs = ["-pix_fmt", "yuv420p", "a.mp4", "a.webm", "a.wav", "-frames:v", "1", "a.png"]
    subprocess.run(["ffmpeg", "-v", "error", *sources, *outputs], cwd=folder, check=True)
    return {file.suffix[1:]: file.read_bytes() for file in folder.iterdir()}


def trial(blobs, changes, start=None, *, answer="Done.", entries=(), pictures=None):
    def node(content):
        if isinstance(content, Node):
            return content
        return Node("file", 0o644, blobs.put(content.encode() if isinstance(content, str) else content))

    def tree(files):
        return blobs.put_tree({path: node(content) for path, content in files.items()})

    evidence = Evidence(
        id="e",
        recorded_at=datetime.now(UTC),
        final_message=answer,
        transcript=blobs.put(TRANSCRIPT.dump_json(list(entries))),
        workspace=WorkspaceRecord(sandbox="none", path="/w", start=tree(start or {}), changes=tree(changes)),
    )
    kept = {name: blobs.put(content) for name, content in (pictures or {}).items()}
    judge = JudgeResult(type="render", status="PASS", files=kept)
    return TrialRecord(
        trial=Trial(case_id="c", arm="with_skill", repeat=1, spec="s"), evidence=evidence, judges=[judge]
    )


def by_path(record, blobs, media=None):
    return {file.path: file for file in exhibits_of(record, blobs, media or InlineMedia(), Limits(files=20)).files}


def show(page, folder, record, blobs, media=None):
    made, talk = (
        exhibits_of(record, blobs, media or InlineMedia(), Limits(files=20)),
        transcript_of(record, blobs, "tea"),
    )
    folder.mkdir(exist_ok=True)
    text = pages._environment().from_string(PAGE).render(made=made, talk=talk)
    (folder / "index.html").write_text(text, encoding="utf-8")
    page.goto((folder / "index.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


def call(name, call_id=None, loads=None, turn=1, **arguments):
    tool_call = ToolCall(name=name, id=call_id, arguments=arguments)
    return TranscriptEntry(role="tool_call", tool_call=tool_call, loads_skill=loads, turn=turn)


def result(content, call_id=None, status="success", turn=1):
    return TranscriptEntry(
        role="tool_result", tool_result=ToolResult(call_id=call_id, content=content, status=status), turn=turn
    )


def test_the_most_telling_files_come_first_and_the_rest_is_named(blobs):
    paths = ["uv.lock", "a.py", "frames/1.png", "main.py", "out/film.mp4", ".git/index", "x/node_modules/m.js"]
    record = trial(blobs, {"out": FOLDER, **dict.fromkeys(paths, "new")}, {"main.py": "old"})
    made = exhibits_of(record, blobs, InlineMedia(), Limits(files=3))
    assert [file.path for file in made.files] == ["out/film.mp4", "main.py", "a.py"]
    assert made.notes == (
        "2 more files left out: frames/1.png, uv.lock.",
        "Changes in .git, node_modules are left out.",
    )


def test_a_diff_finds_a_change_deep_in_a_file_however_it_was_saved(blobs):
    lines = [f"line {number}" for number in range(1, 9001)]
    after = "\ufeff" + "\r\n".join(lines).replace("line 5000", "Größe 中文")
    diff = by_path(trial(blobs, {"a": after}, {"a": "\n".join(lines)}), blobs)["a"].diff
    assert [(line.kind, line.number, line.text) for line in diff.lines[1:4]] == [
        ("same", 4999, "line 4999"),
        ("removed", 5000, "line 5000"),
        ("added", 5000, "Größe 中文"),
    ]
    assert (diff.added, diff.removed, len(diff.lines)) == (1, 1, 6)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_reads_the_same_in_any_unicode_encoding(blobs, encoding):
    file = by_path(trial(blobs, {"a.html": "<p>Größe\r\n中文".encode(encoding)}), blobs)["a.html"]
    assert file.text.text == "<p>Größe\n中文"
    assert "Größe\n中文" in file.page


def test_long_texts_are_cut_and_say_so(blobs):
    files = by_path(
        trial(blobs, {"new": "x" * 4100, "all": "b\n" * 500, "long": "b\n" * 3000}, {"all": "a", "long": "a"}), blobs
    )
    assert (len(files["new"].text.text), files["new"].text.rest) == (4000, "100 more characters left out.")
    assert (files["all"].diff.added, files["all"].diff.rest) == (500, "310 more lines left out.")
    assert files["long"].diff.added is None


def test_what_cannot_be_shown_is_described(blobs):
    start = {"gone": "x", "ends": "a\n", "run": "x", "folder": FOLDER}
    changes = {
        "gone": DELETED,
        "folder": DELETED,
        "ends": "a\r\n",
        "run": Node("file", 0o755, blobs.put(b"x")),
        "link.png": Node("link", content="gone"),
        "huge": Node("file"),
        "fake.png": b"%PDF-1.4\n",
        "empty": "",
    }
    assert {path: file.note or file.change for path, file in by_path(trial(blobs, changes, start), blobs).items()} == {
        "gone": "deleted",
        "ends": "Only its line ends or its encoding changed.",
        "run": "Only its permissions changed, from 644 to 755.",
        "link.png": "A link to gone. It is not followed.",
        "huge": "Its content is not stored.",
        "fake.png": "A binary file (PDF), not shown.",
        "empty": "It is empty.",
    }


def test_lost_evidence_gives_a_note(blobs, tmp_path):
    record, empty = trial(blobs, {"a": "x"}), Blobs(tmp_path / "none")
    made = exhibits_of(record, empty, InlineMedia())
    assert (made.answer.text, made.notes) == ("Done.", ("The files of this trial are no longer stored.",))
    assert "no longer stored" in transcript_of(record, empty, "tea").note


@pytest.mark.needs("ffmpeg")
def test_the_budget_is_for_the_whole_page(blobs, samples):
    record = trial(blobs, {"a.png": samples["png"]})
    media = InlineMedia(len(samples["png"]) * 2)
    first, second = (by_path(record, blobs, media)["a.png"] for _ in range(2))
    assert first.url.startswith("data:image/png;base64,")
    assert (second.url, second.note) == (None, "There is no room for it in this page.")


@pytest.mark.needs("ffmpeg")
def test_a_site_gets_no_file_that_could_be_a_page(blobs, samples, tmp_path):
    files = {"a.html": samples["png"], "b.png": "<!doctype html><p>x", "c.mp4": SVG.format(""), "d.svg": "<svg><"}
    shown = by_path(trial(blobs, files), blobs, FolderMedia(tmp_path / "media", "../media/"))
    (written,) = (tmp_path / "media").iterdir()
    assert (written.suffix, shown["a.html"].url) == (".png", f"../media/{written.name}")
    assert "<p>x" in shown["b.png"].page
    assert shown["c.mp4"].url.startswith("data:image/svg+xml")
    assert (shown["d.svg"].url, shown["d.svg"].text.text) == (None, "<svg><")


def test_results_join_their_calls(blobs):
    entries = [call("A", "1"), call("B", "2"), result("b", "2", "error"), result("a", "1"), call("C"), result("c")]
    talk = transcript_of(trial(blobs, {}, entries=entries), blobs, "tea")
    steps = [(step.tool, step.text.text, step.failed) for step in talk.steps]
    assert steps == [("A", "a", False), ("B", "b", True), ("C", "c", False)]


def test_a_long_transcript_keeps_its_ends_and_the_load(blobs):
    entries = [call(str(number), loads="tea" if number == 50 else None) for number in range(100)]
    talk = transcript_of(trial(blobs, {}, entries=entries), blobs, "tea", steps=2)
    assert [step.tool or step.text.text for step in talk.steps] == [
        "0",
        "49 steps left out.",
        "50",
        "48 steps left out.",
        "99",
    ]
    assert (talk.steps[2].tested, talk.tool_calls) == (True, 100)


def test_names_and_messages_stay_text(page, blobs, tmp_path):
    text = "\"'></div></details><img src=x onerror=alert(1)>{{ 7*7 }}"
    entries = [
        TranscriptEntry(role="user", content=text),
        call(text, "1", "coffee", **{text: text}),
        result(text, "1"),
        call("Skill", loads="tea", turn=2),
        TranscriptEntry(role="error", content="\x1b[31mfailed", turn=2),
    ]
    files = {text: text, "a\udcff\u202e.txt": b"caf\xe9", "w" * 300: "w" * 900, f"{text}.html": "<html>x"}
    page.set_viewport_size({"width": 360, "height": 700})
    show(page, tmp_path, trial(blobs, files, {text: "old"}, answer=text, entries=entries), blobs)
    assert page.locator("img").count() == 0
    assert page.inner_text(".ex-answer") == page.inner_text("ins") == page.inner_text(".ex-step dt") == text
    assert {text, "a\\udcff\\u202e.txt"} <= set(page.locator(".ex-path").all_inner_texts())
    assert page.locator(".ex-load").all_inner_texts() == ["Another skill loaded coffee", "Skill loaded tea"]
    assert page.locator(".ex-turn").all_text_contents() == ["Turn 1", "Turn 2"]
    assert "\\x1b[31mfailed" in page.inner_text(".ex-error")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_an_agents_page_keeps_its_look_and_does_nothing(page, blobs, samples, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = r"""<!doctype html><html><head><meta http-equiv="refresh" content="0;url=URL"><base href="URL">
        <link rel="preconnect" href="URL"><link rel="prefetch" href="URL"><link rel="stylesheet" href="URL">
        <link rel="stylesheet" href="../look.css?v=1"><script>document.title = "ran"; fetch("URL")</script><![x]>
        <style>@import "URL"; @\69mport url(URL); @font-face { font-family: f; src: url(URL) }
        p { font-family: f; background: \75rl(URL); cursor: url("URL"), auto; --a: "URL" }
        a { background: image-set(var(--a) 1x) } button { background: url(#x) }
        p::after { content: "\3c/style><img src=URL>" } .dark > h1 { margin: 7px }</style></head>
        <body class="dark" background="URL" onload="fetch('URL')"><h1>Größe 中文</h1>
        <p style="border-image: url('URL')">text</p><a href="URL" ping="URL">link</a>
        <form action="URL"><input autofocus><input type="image" src="URL"><button formaction="URL">send</button></form>
        <img id="own" src="my%20logo.png" srcset="URL 2x"><img src="URL"><img src="data:image/png;base64,=">
        <video src="URL" poster="URL"></video><iframe src="URL"></iframe><object data="URL"></object><embed src="URL">
        <link rel="stylesheet" href="../.env"><svg height="auto"><linearGradient id="g"/><mask id="m"/>
        <circle id="dot" r="4" fill="url(#g)" style="stroke: url(#g); mask: url(#m)"/>
        <image href="URL"/><use href="URL#a"/><rect fill="url(URL#a)" width="9" height="9"/></svg>
        <noscript><img src="URL"></noscript><math><mtext><table><mglyph><style><img src="URL">"""
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        drawing = SVG.format('<script>fetch("URL")</script><image href="URL"/><style>@import "URL";</style>')
        files = {"out/index.html": source.replace("URL", address), "z.svg": drawing.replace("URL", address)}
        start = {"look.css": f"h1 {{ color: red; background: url({address}) }}", "out/my logo.png": samples["png"]}
        start[".env"] = "private"
        show(page, tmp_path, trial(blobs, files, start), blobs)
        frame = page.frame_locator("iframe")
        frame.get_by_text("link").click()
        frame.get_by_text("send").click()
        assert frame.locator("h1").inner_text() == "Größe 中文"
        look = frame.locator("h1").evaluate("h => [getComputedStyle(h).color, getComputedStyle(h).margin]")
        assert look == ["rgb(255, 0, 0)", "7px"]
        assert frame.locator("#own").evaluate("picture => picture.naturalWidth") == 160
        assert page.locator(".ex-picture img").evaluate("p => p.decode().then(() => p.naturalWidth)") == 90
        assert (page.get_attribute("iframe", "sandbox"), page.frames[1].url) == ("", "about:srcdoc")
        assert frame.locator("#dot").evaluate("dot => getComputedStyle(dot).stroke") == 'url("#g")'
        assert "private" not in page.content()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_videos_frames_are_shown_to_its_end_and_once_each(blobs):
    frames = {f"pictures/{number}.png": bytes([max(number, 2)]) for number in range(9)}
    made = exhibits_of(trial(blobs, {}, pictures=frames), blobs, InlineMedia(), Limits(pictures=3))
    assert [picture.path for picture in made.pictures] == ["2.png", "5.png", "8.png"]


def test_pictures_of_what_is_shown_anyway_are_folded_away(page, blobs, samples, tmp_path):
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="90"/>'
    names = ("my-clip-01", "my-clip-02", "card", "report-01")
    pictures = {f"pictures/{name}.png": samples["png"] + name.encode() for name in names}
    record = trial(blobs, {"out/my clip.webm": samples["webm"], "card.svg": svg}, pictures=pictures)
    show(page, tmp_path, record, blobs, InlineMedia())
    shown = "all => all.filter(each => each.checkVisibility()).map(each => each.alt ?? each.ariaLabel)"
    page.reload()
    before = ["Picture: report-01.png", "out/my clip.webm", "Picture: card.svg"]
    assert page.locator(".ex-files :is(img, video)").evaluate_all(shown) == before
    page.get_by_text("3 pictures that the checks looked at").click()
    assert len(page.locator(".ex-files :is(img, video)").evaluate_all(shown)) == 6


@pytest.mark.parametrize("inline", [True, False])
def test_media_plays(page, blobs, samples, tmp_path, inline):
    files = {f"{ending}.dat": content for ending, content in samples.items()}
    record = trial(blobs, files, pictures={"pictures/page.png": samples["png"], "prompt.txt": b"x"})
    show(page, tmp_path, record, blobs, InlineMedia() if inline else FolderMedia(tmp_path / "media", "media/"))
    play = "all => Promise.all(all.map(each => { each.muted = true; return each.play() }))"
    page.locator(".ex-answer").click()
    page.locator("video, audio").evaluate_all(play)
    page.wait_for_function("() => [...document.querySelectorAll('video, audio')].every(each => each.currentTime > 0)")
    assert page.locator("video").evaluate_all("all => all.map(each => each.videoWidth)") == [160, 160]
    assert page.locator("audio").count() == 1
    assert page.locator(".ex-gallery img").evaluate("p => p.decode().then(() => p.naturalWidth)") == 160


@pytest.mark.slow
def test_a_document_is_shown_as_its_text(blobs):
    start = {"edited.docx": documents.word("Kept", "Before")}
    changes = {"edited.docx": documents.word("Kept", "After"), "new.pdf": documents.pdf(["<b>One"]), "fake.xlsx": "a,b"}
    shown = {file.path: file for file in exhibits_of(trial(blobs, changes, start), blobs, InlineMedia()).files}
    assert [(line.kind, line.text) for line in shown["edited.docx"].diff.lines[1:]] == [
        ("removed", "Before"),
        ("added", "After"),
    ]
    assert shown["new.pdf"].text.text == "[Page 1]\n<b>One" and "text of the PDF file" in shown["new.pdf"].note
    assert shown["fake.xlsx"].note == "It is not a valid Excel file (it only has the name of one)."


def test_markdown_is_formatted_and_its_source_is_a_click_away(page, blobs, tmp_path):
    notes = "---\nname: tea\n---\n# Notes\n\n| Item | Price |\n| --- | --- |\n| **Tea** | 3 |"
    changes, start = {"new.md": notes, "old.md": "# Kept\n\n- after", "a.py": "# x"}, {"old.md": "# Kept\n\n- before"}
    show(page, tmp_path, trial(blobs, changes, start, answer="Run `make`:\n\n1. one\n2. two"), blobs)
    assert page.locator(".ex-answer :is(code, li)").all_inner_texts() == ["make", "one", "two"]
    new, old, script = (page.locator(".ex-file", has_text=name) for name in changes)
    assert new.locator(".ex-markdown :is(pre, h5, td strong)").all_inner_texts() == ["name: tea\n", "Notes", "Tea"]
    assert new.locator(".ex-source .ex-code").inner_text() == notes
    assert [old.locator(part).inner_text() for part in ("ins", ".ex-markdown li")] == ["- after", "after"]
    assert script.locator(".ex-markdown").count() == 0


def test_markdown_runs_nothing_loads_nothing_and_leads_nowhere(page, blobs, tmp_path, serve):
    address = serve(tmp_path)
    markup = f'<script>document.title = "ran"</script><img src="{address}a.png" onerror="alert(1)"><!-- x'
    text = (
        f"# Hi &#x202e;\n\n{markup}\n\n![<b>logo]({address}b.png) [site]({address}) <{address}> "
        f'[run](javascript:alert(1))\n\n```"><img src=x>\n</script>\n```\n\n{"w" * 400}'
    )
    page.set_viewport_size({"width": 390, "height": 700})
    show(page, tmp_path, trial(blobs, {"a.md": text}, answer=text), blobs)
    tags = page.locator(".ex-markdown *").evaluate_all("all => all.map(each => each.localName)")
    assert set(tags) == {"h5", "p", "span", "u", "pre", "code"}
    shown = page.inner_text(".ex-answer")
    assert markup in shown and "Hi \\u202e" in shown and page.title() == "skilltrial"
    assert f"[Picture: <b>logo] ({address}b.png) site ({address}) {address} [run](javascript:alert(1))" in shown
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_what_is_not_worth_formatting_stays_source():
    many_cells = "|a" * 300 + "\n" + "|-" * 300 + "\n" + "|b\n" * 100
    assert [Formatter().html(text) for text in ("Hello.", '{\n  "a_b": [1]\n}', many_cells)] == [None] * 3
    formatter = Formatter(characters=8)
    assert [formatter.html("**a**") for _ in range(2)] == ["<p><strong>a</strong></p>\n", None]


def test_a_picture_enlarges(page, blobs, tmp_path):
    show(page, tmp_path, trial(blobs, {"a.svg": SVG.format("")}), blobs)
    picture = page.get_by_role("button", name="Picture: a.svg")
    for close in (lambda: page.keyboard.press("Escape"), lambda: page.click("dialog img")):
        picture.press("Enter")
        assert page.locator("dialog img").bounding_box()["width"] > 1000
        close()
        page.locator("dialog").wait_for(state="detached")
    assert picture.evaluate("each => each === document.activeElement")


def test_a_cut_transcript_keeps_the_call_that_failed(blobs):
    entries = [
        entry
        for name in map(str, range(100))
        for entry in (call(name, name), result("x" * 5000, name, "error" if name == "50" else "success"))
    ]
    talk = transcript_of(trial(blobs, {}, entries=entries), blobs, "tea", room=9000)
    assert (talk.last_failure.tool, talk.failed_calls) == ("50", 1)
    assert [len(step.text.text) for step in talk.steps if step.tool] == [160] * 17
