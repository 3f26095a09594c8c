"""Renders one file, keeps its pictures, reads them by OCR and decides its checks. This needs the extra `render`."""

import io
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Self

from anyio import to_thread
from PIL import Image, ImageChops, ImageFilter, ImageOps
from rapidfuzz.distance import Levenshtein

from evalcore.checks.render.capture import shoot_image, shoot_page, shoot_pdf, shoot_video
from evalcore.checks.render.judge import RenderCheck, Rendering, View
from evalcore.checks.render.renderer import Renderer, Shots, Unviewable
from evalcore.checks.render.site import stored_file
from evalcore.checks.verdict import Verdict, judge_fault
from evalcore.records.grade import picture_stem
from evalcore.store.evidence import StoredEvidence
from evalcore.wording import quote

_KEPT_PIXELS = 10_000_000
# Of 255. Fainter differences are the noise of compression, or as good as invisible.
_LEAST_CONTRAST = 24
_LEAST_MARKS = 16

Box = tuple[int, int, int, int]
_SECONDS = 180
_SURE = 80
_ENLARGED_PIXELS = 9_000_000
_SCATTERED = ("--psm", "11")
_LOCAL_THRESHOLD = ("-c", "thresholding_method=2")
_CHARACTERS_PER_SLIP = 8
# Thai, Japanese, Chinese and Korean, where a word may end at any character.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|(?<=\d)\.(?=\d))+")
_LOOK_ALIKES = str.maketrans("01i", "oll")
_SHOOT = {"pdf": shoot_pdf, "image": shoot_image, "video": shoot_video}


class Picture:
    """`size` is what it had before it was scaled down."""

    def __init__(self, image: Image.Image) -> None:
        self.size = image.size
        flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
        self.image = flat.reduce(math.ceil(math.sqrt(math.prod(image.size) / _KEPT_PIXELS)))

    @classmethod
    def of(cls, png: bytes, crop: tuple[int, int] | None) -> Self:
        try:
            image = Image.open(io.BytesIO(png), formats=["PNG"])
            return cls(image.crop((0, 0, *crop)) if crop else image)
        except (OSError, Image.DecompressionBombError) as error:
            raise Unviewable("did not render to a whole picture") from error

    def encoded(self) -> bytes:
        return encode(self.image, "PNG")

    def is_blank(self) -> bool:
        return sum(self.marks().histogram()[_LEAST_CONTRAST:]) < _LEAST_MARKS

    def marks(self) -> Image.Image:
        """How far each pixel is from the usual colour, in the channel where that is most."""
        usual = tuple(max(range(256), key=band.histogram().__getitem__) for band in self.image.split())
        red, green, blue = ImageChops.difference(self.image, Image.new("RGB", self.image.size, usual)).split()
        return ImageChops.lighter(ImageChops.lighter(red, green), blue)

    def stands_out(self, box: Box) -> bool:
        for band in self.image.crop(box).split():
            levels = [level for level, pixels in enumerate(band.histogram()) if pixels]
            if levels and levels[-1] - levels[0] >= _LEAST_CONTRAST:
                return True
        return False


def encode(image: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


class _Way(NamedTuple):
    prepare: Callable[[Picture], Image.Image]
    options: tuple[str, ...]
    enlarge: bool = False


def _thin_strokes(grey: Image.Image) -> Image.Image:
    """Only what is dark and narrow. Tesseract passes over small text on a button or a band, taking it for a drawing."""
    ground = grey.filter(ImageFilter.MaxFilter(5)).filter(ImageFilter.MinFilter(5))
    return ImageOps.invert(ImageChops.subtract(ground, grey))


_WAYS = (
    _Way(lambda picture: picture.image.convert("L"), ("--psm", "3")),
    _Way(lambda picture: ImageOps.invert(picture.marks()), ("--psm", "6")),
    _Way(lambda picture: picture.image.convert("L"), (*_SCATTERED, *_LOCAL_THRESHOLD), enlarge=True),
    _Way(lambda picture: ImageOps.invert(picture.image.convert("L")), (*_SCATTERED, *_LOCAL_THRESHOLD), enlarge=True),
    _Way(lambda picture: _thin_strokes(picture.image.convert("L")), _SCATTERED, enlarge=True),
    _Way(lambda picture: _thin_strokes(ImageOps.invert(picture.image.convert("L"))), _SCATTERED, enlarge=True),
)


class Reading(NamedTuple):
    """`found` gives the name of a picture for each text that is in one. `texts` is the surest reading of each."""

    found: dict[str, str]
    texts: dict[str, str]


async def look_for(renderer: Renderer, view: View, pictures: dict[str, Picture], wanted: Collection[str]) -> Reading:
    reading = Reading({}, {})
    surest: dict[str, int] = {}
    for way in _WAYS:
        for name, picture in pictures.items():
            if not (missing := [text for text in wanted if text not in reading.found]):
                return reading
            words = await _read(renderer, view, picture, way)
            read = " ".join(word for word, _ in words)
            # The longest reading is often one that took specks for letters.
            letters = sum(len(word) for word, confidence in words if confidence >= _SURE)
            if read and letters > surest.get(name, -1):
                reading.texts[name], surest[name] = read, letters
            reading.found.update({text: name for text in missing if occurs(text, read)})
    return reading


async def _read(renderer: Renderer, view: View, picture: Picture, way: _Way) -> list[tuple[str, float]]:
    """Each word, with Tesseract's confidence in it."""
    scale = 2 if way.enlarge and 4 * math.prod(picture.image.size) <= _ENLARGED_PIXELS else 1
    content = await to_thread.run_sync(lambda: encode(ImageOps.scale(way.prepare(picture), scale), "PPM"))
    file = renderer.sandbox.write_home("to-read.pgm", content)
    options = ("-l", view.language, *way.options, "-c", "tessedit_create_tsv=1")
    finished = await renderer.run("tesseract", str(file), "stdout", *options, seconds=_SECONDS)
    if finished.exit_code != 0:
        said = f"no answer in {_SECONDS} s" if finished.exit_code is None else quote(finished.stderr.strip(), 300)
        raise judge_fault(f"Tesseract could not read {view.path}: {said}. Check that it works, then regrade.")
    rows = [line.split("\t") for line in finished.stdout.splitlines()[1:]]
    words = (row for row in rows if len(row) == 12 and row[11].strip())
    return [(row[11], float(row[10])) for row in words if _is_seen(row, picture, scale)]


def _is_seen(row: Sequence[str], picture: Picture, scale: int) -> bool:
    """Tesseract also reads white on nearly white, which no viewer can."""
    left, top, width, height = (int(number) // scale for number in row[6:10])
    return picture.stands_out((left, top, left + width, top + height))


def occurs(wanted: str, read: str) -> bool:
    """Whether it was read as whole words, however spaced. OCR's usual slips are forgiven, and no wrong number."""
    target, words = "".join(_words(wanted)), _words(read)
    slips = len(target) // _CHARACTERS_PER_SLIP
    for start in range(len(words)):
        joined = ""
        for word in words[start : start + len(target) + slips]:
            joined += word
            if len(joined) > len(target) + slips:
                break
            if len(joined) >= len(target) - slips and _is_near(target, joined, slips):
                return True
    return False


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).casefold()
    return _WORD.findall(re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", plain))


def _is_near(target: str, seen: str, slips: int) -> bool:
    edits = Levenshtein.editops(target.translate(_LOOK_ALIKES), seen.translate(_LOOK_ALIKES))
    lost = [target[edit.src_pos] for edit in edits if edit.tag != "insert"]
    gained = [seen[edit.dest_pos] for edit in edits if edit.tag != "delete"]
    return len(edits) <= slips and all(map(str.isalpha, lost + gained))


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
    stem = picture_stem(view.path)
    parts = [f"-{index:02}" for index in range(1, number + 1)] if view.medium in ("pdf", "video") else [""] * number
    while not kept.keys().isdisjoint(names := [f"pictures/{stem}{part}.png" for part in parts]):
        stem += "-again"
    return names
