"""Renders one file, keeps its pictures and decides its checks. This needs the extra."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

from anyio import to_thread

from evalcore.checks.render.capture import shoot_image, shoot_page, shoot_pdf, shoot_video
from evalcore.checks.render.judge import RenderCheck, Rendering, View
from evalcore.checks.render.ocr import look_for
from evalcore.checks.render.picture import Picture
from evalcore.checks.render.renderer import Renderer, Shots, Unviewable
from evalcore.checks.render.site import stored_file
from evalcore.checks.verdict import Verdict
from evalcore.store.evidence import StoredEvidence

_SHOOT = {"pdf": shoot_pdf, "image": shoot_image, "video": shoot_video}


async def inspect(
    renderer: Renderer, view: View, checks: Sequence[RenderCheck[Any]], evidence: StoredEvidence, kept: dict[str, str]
) -> list[Verdict]:
    """Adds the pictures to `kept`, by digest."""
    try:
        shots = await _shoot(renderer, view, evidence)
        pictures = [await to_thread.run_sync(Picture.of, png, shots.crop) for png in shots.pictures]
        if not pictures:
            raise Unviewable("has no picture")
    except Unviewable as fault:
        await renderer.take_pictures()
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
    texts = [text for check in checks for text in check.texts_to_read]
    reading = await look_for(renderer, view, shown, texts)
    measures = {"width": pictures[0].size[0], "height": pictures[0].size[1], **shots.measures}
    rendering = Rendering(len(pictures), blanks, measures, reading.found, reading.texts)
    return [check.decide(rendering) for check in checks]


async def _shoot(renderer: Renderer, view: View, evidence: StoredEvidence) -> Shots:
    content = stored_file(evidence, view.path)
    if not content:
        raise Unviewable("does not exist" if content is None else "is empty")
    if view.medium in _SHOOT:
        return await _SHOOT[view.medium](renderer, view, content)
    return await shoot_page(renderer, view, content, evidence)


def _names(view: View, number: int, kept: dict[str, str]) -> list[str]:
    stem = re.sub(r"[^\w-]+", "-", posixpath.splitext(posixpath.basename(view.path))[0]).strip("-")[:50] or "file"
    parts = [f"-{index:02}" for index in range(1, number + 1)] if view.medium in ("pdf", "video") else [""] * number
    while not kept.keys().isdisjoint(names := [f"pictures/{stem}{part}.png" for part in parts]):
        stem += "-again"
    return names
