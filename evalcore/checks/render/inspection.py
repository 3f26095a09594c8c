"""Renders one file, keeps its pictures and decides its checks. This needs the extra."""

import posixpath
import re
from collections.abc import Sequence

from anyio import to_thread

from evalcore.checks.check import Check
from evalcore.checks.render import wants
from evalcore.checks.render.browser import shoot_page
from evalcore.checks.render.media import shoot_image, shoot_pdf, shoot_video
from evalcore.checks.render.ocr import Reading, look_for
from evalcore.checks.render.picture import Picture
from evalcore.checks.render.site import stored_file
from evalcore.checks.render.studio import Studio
from evalcore.checks.render.view import Shots, Unviewable, View
from evalcore.checks.verdict import Verdict
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import count, quote

_SHOOT = {"pdf": shoot_pdf, "image": shoot_image, "video": shoot_video}


async def inspect(
    studio: Studio, view: View, checks: Sequence[Check], evidence: StoredEvidence, kept: dict[str, str]
) -> list[Verdict]:
    """Adds the pictures to `kept`, by digest."""
    try:
        shots = await _shoot(studio, view, evidence)
        pictures = [await to_thread.run_sync(Picture.of, png, shots.crop) for png in shots.pictures]
        if not pictures:
            raise Unviewable("has no picture")
    except Unviewable as fault:
        await studio.take_pictures()
        return [Verdict(False, f"{view.path} {fault}")] * len(checks)
    shown: dict[str, Picture] = {}
    blanks = 0
    for name, picture in zip(_names(view, len(pictures), kept), pictures, strict=True):
        digest = evidence.blobs.put(await to_thread.run_sync(picture.encoded))
        if await to_thread.run_sync(picture.is_blank):
            blanks += 1
        elif not any(kept[earlier] == digest for earlier in shown):
            shown[name] = picture
        kept[name] = digest
    if not shown:
        return [Verdict(False, f"{view.path} is blank")] * len(checks)
    texts = [check.value["wanted"] for check in checks if check.kind == "render_text"]
    reading = await look_for(studio, view, shown, texts)
    measures = {"width": pictures[0].size[0], "height": pictures[0].size[1], **shots.measures}
    return [_decide(check, measures, reading, blanks, len(pictures)) for check in checks]


async def _shoot(studio: Studio, view: View, evidence: StoredEvidence) -> Shots:
    content = stored_file(evidence, view.path)
    if not content:
        raise Unviewable("does not exist" if content is None else "is empty")
    if view.medium in _SHOOT:
        return await _SHOOT[view.medium](studio, view, content)
    return await shoot_page(studio, view, content, evidence)


def _names(view: View, number: int, kept: dict[str, str]) -> list[str]:
    stem = re.sub(r"[^\w-]+", "-", posixpath.splitext(posixpath.basename(view.path))[0]).strip("-")[:50] or "file"
    parts = [f"-{index:02}" for index in range(1, number + 1)] if view.medium in ("pdf", "video") else [""] * number
    while not kept.keys().isdisjoint(names := [f"pictures/{stem}{part}.png" for part in parts]):
        stem += "-again"
    return names


def _decide(check: Check, measures: dict[str, float], reading: Reading, blanks: int, pictures: int) -> Verdict:
    path, wanted = View.of(check).path, check.value["wanted"]
    match aspect := wants.aspect_of(check):
        case "visible":
            return Verdict(True, f"{path} renders and is not blank")
        case "max_blank":
            return Verdict(blanks / pictures <= wanted, f"{path} is blank in {blanks} of {count(pictures, 'picture')}")
        case "text" if wanted in reading.found:
            return Verdict(True, f"OCR read it in {reading.found[wanted]}")
        case "text":
            read = " / ".join(dict.fromkeys(filter(None, reading.texts.values())))
            return Verdict(False, f"OCR did not find it. It read {quote(read, 400) if read else 'nothing'}")
    measure = measures[aspect]
    return Verdict(wants.is_within(check, measure), f"{path} has {wants.amount(check, f'{round(measure, 2):g}')}")
