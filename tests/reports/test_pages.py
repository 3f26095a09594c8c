"""What every page has from the shared base."""

import asyncio

import pytest

from evalcore.records.summary import Lift
from evalcore.reports.html import pages
from tests.support.shell_engine import GREET
from tests.support.suites import case, make_skill

START = '{% extends "base.html" %}{% import "macros.html" as ui %}{% block content %}'


def write_page(folder, content, **context):
    file = folder / "index.html"
    file.write_text(pages._environment().from_string(START + content + "{% endblock %}").render(context))
    return file


def test_text_and_data_stay_text(tmp_path, page):
    text = "</script><!--<script><b>\"'&漢\r\n\x00\u202e\ud800"
    shown = "</script><!--<script><b>\"'&漢\n\\x00\\u202e\\ud800"
    content = '<pre title="{{ text }}">{{ text }}</pre>{{ data("found", {text: [text, 1, none]}) }}'
    page.goto(write_page(tmp_path, content, text=text).as_uri())
    assert page.text_content("pre") == page.get_attribute("pre", "title") == shown
    assert page.evaluate("JSON.parse(document.getElementById('found').textContent)") == {shown: [shown, 1, None]}


@pytest.mark.parametrize("served", [False, True])
def test_the_policy_allows_only_what_lies_beside_the_page(tmp_path, page, serve, served):
    (tmp_path / "near.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>')
    other_site = serve(tmp_path)
    content = f"""<img src="near.svg"><img src="{other_site}near.svg"><script>document.title = "ran"</script>
        <iframe sandbox srcdoc="<p>framed</p>"></iframe>"""
    file = write_page(tmp_path, content)
    page.goto(serve(tmp_path) if served else file.as_uri())
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [7, 0]
    assert page.title() == "skilltrial" and page.frame_locator("iframe").locator("p").inner_text() == "framed"
    assert page.problems and all("Content Security Policy" in problem for problem in page.problems)
    page.problems.clear()


def test_a_lift_is_drawn_to_scale(tmp_path, page):
    found = Lift(value=2.5, low=-2.5, high=9, cases=3)
    page.goto(write_page(tmp_path, "{{ ui.lift(found, -5, 5) }}", found=found).as_uri())
    scale, bar, point = (page.locator(f".lift-{part}").bounding_box() for part in ("scale", "interval", "point"))
    places = [bar["x"], point["x"] + point["width"] / 2, bar["x"] + bar["width"]]
    assert [(x - scale["x"]) / scale["width"] for x in places] == pytest.approx([0.25, 0.75, 1], abs=0.005)


def test_a_suite_can_run_while_the_browser_is_open(tmp_path, page, run_shell):
    summary = run_shell(make_skill(tmp_path, {"hello": case(GREET)}))
    page.goto(write_page(tmp_path, "{{ summary.conclusion }}", summary=summary).as_uri())
    assert page.inner_text("main") == summary.conclusion


def test_the_browser_leaves_no_loop_running(chromium):
    assert asyncio.run(asyncio.sleep(0, "slept")) == "slept"


def test_the_browser_blocks_and_reports_a_request_elsewhere(tmp_path, page, serve):
    (tmp_path / "a.js").write_text("document.title = 'loaded'")
    serve(tmp_path)
    elsewhere = serve.addresses.pop()
    page.set_content(f'<script src="{elsewhere}a.js"></script>')
    assert page.title() == "" and f"request: {elsewhere}a.js" in page.problems
    page.problems.clear()
