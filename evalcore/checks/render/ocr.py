"""Reads pictures with Tesseract. No one way finds all the text of a colourful picture, so several are tried."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from anyio import to_thread
from PIL import Image, ImageChops, ImageFilter, ImageOps
from rapidfuzz.distance import Levenshtein

from evalcore.checks.render.judge import View
from evalcore.checks.render.picture import Picture, encode
from evalcore.checks.render.renderer import Renderer
from evalcore.checks.verdict import judge_fault
from evalcore.wording import quote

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
