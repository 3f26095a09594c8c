"""Takes a PDF's pages with poppler, and an image or a video's frames with ffmpeg. They are given that one file."""

import re

from evalcore.checks.render.judge import View
from evalcore.checks.render.renderer import MOST_PIXELS, Renderer, Shots, Unviewable

MOST_PAGES = 20
_PAGE_PIXELS = 1800
# ffmpeg goes by content, not by name. Playlists, which lead to other files and hosts, are not among these.
_FORMATS = {
    "image": "png_pipe,apng,jpeg_pipe,webp_pipe,bmp_pipe,tiff_pipe",
    "video": "mov,matroska,avi,gif",
}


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
