"""Takes pictures of a file: HTML and SVG with headless Chromium, a PDF with poppler, images and video with ffmpeg.

Poppler and ffmpeg are given only that one file.
"""

import math
import os
import re
from xml.etree import ElementTree

from evalcore.checks.context import Finished
from evalcore.checks.render.judge import View
from evalcore.checks.render.renderer import ANSWER_SECONDS, MOST_PIXELS, Renderer, Shots, Unviewable
from evalcore.checks.render.site import FRAME_ADDRESS, Site
from evalcore.checks.verdict import judge_fault
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import quote

_PIXELS_IN = {"": 1, "px": 1, "pt": 96 / 72, "pc": 16, "in": 96, "cm": 96 / 2.54, "mm": 96 / 25.4, "em": 16}
_NUMBER = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_FLUID_WIDTH = 1280
_LONGEST_SIDE = 16_000
# Even a headless window gives some of its height to these.
_TOOLBARS = 200
_OPTIONS = (
    *("--headless", "--disable-gpu", "--hide-scrollbars", "--mute-audio", "--no-first-run", "--disable-extensions"),
    *("--disable-dev-shm-usage", "--disable-background-networking", "--password-store=basic", "--use-mock-keychain"),
    # Timers and entry animations get five seconds, which pass at once.
    *("--virtual-time-budget=5000", "--force-device-scale-factor=1"),
    # Nothing may go round the proxy: not loopback, not a name's look-up, and not WebRTC.
    *("--proxy-bypass-list=<-loopback>", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
    *(f"--{force}webrtc-ip-handling-policy=disable_non_proxied_udp" for force in ("", "force-")),
)
MOST_PAGES = 20
_PAGE_PIXELS = 1800
# ffmpeg goes by content, not by name. Playlists, which lead to other files and hosts, are not among these.
_FORMATS = {
    "image": "png_pipe,apng,jpeg_pipe,webp_pipe,bmp_pipe,tiff_pipe",
    "video": "mov,matroska,avi,gif",
}


async def shoot_page(renderer: Renderer, view: View, content: bytes, evidence: StoredEvidence) -> Shots:
    window, measures = _svg_size(content) if view.medium == "svg" else (view.viewport, {})
    site = Site(evidence, view.path, window)
    finished, pictures = await _shoot(renderer, site, FRAME_ADDRESS, window, view.seconds)
    if site.cut:
        raise site.cut
    if pictures:
        return Shots(pictures, measures, crop=window)
    control, pictures = await _shoot(renderer, site, "data:text/html,ok", (200, 200), ANSWER_SECONDS)
    if not pictures:
        said = quote(control.stderr.strip(), 400)
        raise judge_fault(f"Chromium renders no page at all where the judge runs: {said}. Fix it, then regrade.")
    raise Unviewable(f"did not render within {view.seconds} s" if finished.exit_code is None else "did not render")


async def _shoot(
    renderer: Renderer, site: Site, address: str, window: tuple[int, int], seconds: int
) -> tuple[Finished, list[bytes]]:
    sandbox = renderer.sandbox
    port = await sandbox.forward(site.serve)
    # Chromium's own sandbox cannot start inside another, or as root.
    unconfined = ["--no-sandbox"] if renderer.isolated or os.geteuid() == 0 else []
    finished = await renderer.run(
        *(renderer.browser, *_OPTIONS, *unconfined, f"--proxy-server=127.0.0.1:{port}"),
        *(f"--user-data-dir={sandbox.home}/profile-{port}", f"--window-size={window[0]},{window[1] + _TOOLBARS}"),
        *(f"--screenshot={sandbox.workspace}/page.png", address),
        seconds=seconds,
    )
    await sandbox.stop_processes()
    return finished, await renderer.take_pictures()


def _svg_size(content: bytes) -> tuple[tuple[int, int], dict[str, float]]:
    """The window, and the drawing's own size. Chromium would draw a broken file in part, under an error message."""
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Unviewable(f"is not well-formed XML: {error}") from error
    if root.tag != "{http://www.w3.org/2000/svg}svg":
        raise Unviewable('is not a drawing: it does not start with <svg xmlns="http://www.w3.org/2000/svg">')
    width, height = _length(root.get("width", "")), _length(root.get("height", ""))
    box = [float(number) for number in re.findall(_NUMBER, root.get("viewBox", ""))][2:]
    across, down = box if len(box) == 2 and min(box) > 0 else (width or _FLUID_WIDTH, height or _FLUID_WIDTH)
    size = (width or (height * across / down if height else across), height or (width * down / across or down))
    # A drawing without a size of its own fills the window, however small its viewBox is.
    scale = 1 if width or height else _FLUID_WIDTH / across
    shown = [side * scale for side in size]
    if not (all(0 < side <= _LONGEST_SIDE for side in shown) and math.prod(shown) <= MOST_PIXELS):
        raise Unviewable(f"is too large to render: {size[0]:g} x {size[1]:g}")
    return (math.ceil(shown[0]), math.ceil(shown[1])), {"width": size[0], "height": size[1]}


def _length(text: str) -> float:
    """In pixels, or 0 if it depends on the window."""
    found = re.fullmatch(rf"({_NUMBER})([a-z]*)", text.strip())
    return float(found[1]) * _PIXELS_IN.get(found[2], 0) if found else 0


async def shoot_pdf(renderer: Renderer, view: View, content: bytes) -> Shots:
    file = str(renderer.sandbox.write_home("subject", content))
    about = await renderer.read("pdfinfo", file, seconds=view.seconds)
    # The title comes first, and could hold such lines too.
    pages = re.findall(r"^Pages: +(\d+)$", about, re.MULTILINE)
    sizes = re.findall(r"^Page size: +([\d.e+]+) x ([\d.e+]+) pts.*\nPage rot: +(\d+)", about, re.MULTILINE)
    if not (pages and sizes):
        raise Unviewable("has no page")
    width, height, turn = map(float, sizes[-1])
    if turn % 180:
        width, height = height, width
    options = ("-png", "-cropbox", "-l", str(MOST_PAGES), "-scale-to", str(_PAGE_PIXELS))
    await renderer.read("pdftoppm", *options, file, "page", seconds=view.seconds)
    return Shots(await renderer.take_pictures(), {"pages": int(pages[-1]), "width": width, "height": height})


async def shoot_image(renderer: Renderer, view: View, content: bytes) -> Shots:
    return Shots(await _frames(renderer, view, _source(renderer, view, content), "null", 1))


async def shoot_video(renderer: Renderer, view: View, content: bytes) -> Shots:
    source = _source(renderer, view, content)
    duration = await _duration(renderer, view, source)
    # With its usual rounding, the filter takes the frame at the middle of each equal part.
    spread = f"setpts=PTS-STARTPTS,fps={view.frames / duration:.6f}"
    return Shots(await _frames(renderer, view, source, spread, view.frames), {"duration": duration})


def _source(renderer: Renderer, view: View, content: bytes) -> tuple[str, ...]:
    file = renderer.sandbox.write_home("subject", content)
    limits = ("-protocol_whitelist", "file", "-format_whitelist", _FORMATS[view.medium])
    return ("-v", "error", *limits, "-max_pixels", str(MOST_PIXELS), "-i", str(file))


async def _duration(renderer: Renderer, view: View, source: tuple[str, ...]) -> float:
    """Of the frames that are there. A header may give none, too much, or the length of the sound."""
    asked = ("-select_streams", "V:0", "-show_entries", "packet=pts_time,dts_time,duration_time,flags")
    listed = await renderer.read("ffprobe", *source, *asked, "-of", "csv=p=0", seconds=view.seconds)
    spans = []
    for packet in (line.split(",") for line in listed.splitlines() if line.count(",") >= 3):
        shown, decoded, length, flags = packet[:4]
        start = decoded if shown == "N/A" else shown
        if start != "N/A" and "D" not in flags:
            spans.append((float(start), float(start) + (0 if length == "N/A" else float(length))))
    duration = max(end for _, end in spans) - min(start for start, _ in spans) if spans else 0
    if duration <= 0:
        raise Unviewable("has no frames")
    return duration


async def _frames(renderer: Renderer, view: View, source: tuple[str, ...], filters: str, most: int) -> list[bytes]:
    output = ("-map", "0:V:0", "-vf", filters, "-frames:v", str(most), "-pix_fmt", "rgba", "-compression_level", "1")
    await renderer.read("ffmpeg", "-nostdin", "-xerror", *source, *output, "frame-%02d.png", seconds=view.seconds)
    return await renderer.take_pictures()
