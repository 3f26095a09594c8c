"""What a `render` judge looks at, as written and as checks."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from evalcore.checks.check import Check
from evalcore.parsing.fields import InnerPath, Text, Weight
from evalcore.parsing.section import Section
from evalcore.wording import listing

Medium = Literal["html", "svg", "pdf", "image", "video"]

MOST_PAGES = 20
_TIMEOUT_SECONDS = 60
_ENDINGS: dict[Medium, str] = {
    "html": ".html .htm",
    "svg": ".svg",
    "pdf": ".pdf",
    "image": ".png .jpg .jpeg .webp .bmp .tif .tiff",
    "video": ".mp4 .m4v .mov .webm .mkv .avi .gif",
}
_MEDIA = {ending: medium for medium, endings in _ENDINGS.items() for ending in endings.split()}
_ONLY_FOR = {
    **dict.fromkeys(("width", "height"), ("svg", "pdf", "image", "video")),
    **dict.fromkeys(("duration", "frames"), ("video",)),
    "pages": ("pdf",),
    "max_blank": ("pdf", "video"),
    "viewport": ("html",),
}

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Range(Section, frozen=True):
    min: Amount | None = None
    max: Amount | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_number(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"min": data, "max": data}

    @model_validator(mode="after")
    def _can_hold_and_fail(self) -> Self:
        if not self.min and self.max is None:
            raise ValueError("every file would meet this. Give a number, a min above 0, or a max.")
        if self.max is not None and (self.max == 0 or (self.min or 0) > self.max):
            raise ValueError("no file could meet this. Make max greater than 0, and no less than min.")
        return self


class Viewport(Section, frozen=True):
    width: Annotated[int, Field(ge=200, le=4000)] = 1280
    height: Annotated[int, Field(ge=200, le=8000)] = 1600


class Rendered(Section, frozen=True):
    path: InnerPath
    text: list[Text] = []
    language: Text = "eng"
    width: Range | None = None
    height: Range | None = None
    duration: Range | None = None
    pages: Range | None = None
    max_blank: Annotated[float, Field(ge=0, lt=1)] | None = None
    viewport: Viewport = Viewport.model_construct()
    frames: Annotated[int, Field(ge=1, le=30)] = 8
    weight: Weight | None = None

    @field_validator("path")
    @classmethod
    def _can_be_rendered(cls, path: str) -> str:
        if "*" in path or _ending(path) not in _MEDIA:
            raise ValueError(f'"{path}" cannot be rendered. Name one file that ends in {listing(_MEDIA, 20)}.')
        return posixpath.normpath(path)

    @field_validator("language")
    @classmethod
    def _is_tesseracts(cls, language: str) -> str:
        if not re.fullmatch(r"[a-z]{3}(_[a-z]+)*(\+[a-z]{3}(_[a-z]+)*)*", language):
            raise ValueError(f'"{language}" is not a language of Tesseract. Write it as eng, deu or chi_sim+eng.')
        return language

    @model_validator(mode="after")
    def _fits_the_file(self) -> Self:
        for key, media in _ONLY_FOR.items():
            if key in self.model_fields_set and _MEDIA[_ending(self.path)] not in media:
                raise ValueError(f'"{key}" is for {listing(media)} only. Remove it.')
        for text in self.text:
            if not any(character.isalnum() for character in text):
                raise ValueError(f'"{text}" has no letter or digit, and OCR compares only those. Remove it.')
            letters = filter(str.isalpha, unicodedata.normalize("NFKC", text))
            if self.language == "eng" and not all("LATIN" in unicodedata.name(each, "") for each in letters):
                raise ValueError(f'"{text}" cannot be read as English. Set language, as in language: chi_sim+eng.')
        return self


def render_checks(files: Sequence[Rendered], weight: float | None, seconds: int) -> list[Check]:
    """A file that shows nothing fails every check, so showing something earns only where nothing else is asked."""
    checks = []
    for file in files:
        view = {
            "path": file.path,
            "medium": _MEDIA[_ending(file.path)],
            "language": file.language,
            "viewport": [file.viewport.width, file.viewport.height],
            "frames": file.frames,
            "seconds": seconds or _TIMEOUT_SECONDS,
        }
        asked = file.model_dump(include={"width", "height", "duration", "pages", "max_blank"}, exclude_none=True)
        wanted = [*asked.items(), *(("text", text) for text in dict.fromkeys(file.text))] or [("visible", True)]
        checks += [
            Check("render", f"render_{aspect}", {"view": view, "wanted": value}, file.weight or weight or 1.0)
            for aspect, value in wanted
        ]
    return checks


def _ending(path: str) -> str:
    return posixpath.splitext(path)[1].lower()
