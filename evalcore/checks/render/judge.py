"""The `render` judge: what it may be asked to look at, and its checks. Rendering itself is imported on need."""

import json
import posixpath
import re
import unicodedata
from abc import abstractmethod
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypedDict, TypeVar

from pydantic import Field, field_validator, model_validator

from evalcore.checks.check import Check, CheckWith
from evalcore.checks.context import JudgeContext, Judgement, TrialEnvironment
from evalcore.checks.verdict import Verdict
from evalcore.parsing.fields import InnerPath, Text, Weight
from evalcore.parsing.section import Section
from evalcore.wording import count, listing, quote, shorten

W = TypeVar("W")
Medium = Literal["html", "svg", "pdf", "image", "video"]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]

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


class View(NamedTuple):
    """How a file is to be looked at."""

    path: str
    medium: Medium
    language: str
    viewport: tuple[int, int]
    frames: int
    seconds: int


class Rendering(NamedTuple):
    """What was seen of a file that is not blank. `measures` are by the suite's keys.

    `found` gives the name of a picture for each wanted text that is in one. `read` is what OCR made of each picture.
    """

    pictures: int
    blanks: int
    measures: dict[str, float]
    found: dict[str, str]
    read: dict[str, str]


class _Asked(TypedDict, Generic[W]):
    view: dict[str, Any]
    wanted: W


class RenderCheck(CheckWith[_Asked[W]]):
    """One thing that is asked of a rendered file."""

    stages = ("render",)
    judge_type = "render"

    @abstractmethod
    def decide(self, rendering: Rendering) -> Verdict: ...

    @classmethod
    def asking(cls, view: View, wanted: W, weight: float | None) -> Self:
        return cls.of({"view": view._asdict() | {"viewport": list(view.viewport)}, "wanted": wanted}, weight)

    @property
    def view(self) -> View:
        stored = self.params["view"]
        return View(**stored)._replace(viewport=tuple(stored["viewport"]))

    @property
    def wanted(self) -> W:
        return self.params["wanted"]

    @property
    def aspect(self) -> str:
        return self.kind.removeprefix("render_")

    @property
    def texts_to_read(self) -> Sequence[str]:
        return ()

    @property
    def title(self) -> str:
        return f"render: {self.view.path}: {self.aspect} {shorten(json.dumps(self.wanted, ensure_ascii=False), 200)}"

    @classmethod
    def require_means(cls, checks: Sequence[Check], environment: TrialEnvironment) -> None:
        own = [check for check in checks if isinstance(check, RenderCheck)]
        # An image that has yet to be fetched cannot be asked.
        if environment.name != "docker" or environment.isolation.image_id:
            from evalcore.checks.render.renderer import probe

            probe(environment, own)

    @classmethod
    async def run_judge(cls, checks: Sequence[Self], context: JudgeContext) -> Judgement:
        from evalcore.checks.render.renderer import open_renderer

        verdicts = []
        async with open_renderer(context.workspace.environment, checks) as renderer:
            # Only now is the extra known to be there.
            from evalcore.checks.render.inspection import inspect

            for view, own in groupby(checks, lambda check: check.view):
                verdicts += await inspect(renderer, view, list(own), context.evidence, context.files)
        return Judgement.requiring_all([check.result(verdict) for check, verdict in zip(checks, verdicts, strict=True)])


class VisibleCheck(RenderCheck[bool]):
    kind = "render_visible"

    def describe(self) -> str:
        return f"{self.view.path} to show something"

    def decide(self, rendering: Rendering) -> Verdict:
        return Verdict(True, f"{self.view.path} renders and is not blank")


class ShowsTextCheck(RenderCheck[str]):
    kind = "render_text"

    @property
    def texts_to_read(self) -> Sequence[str]:
        return [self.wanted]

    def describe(self) -> str:
        return f"{self.view.path} to show {quote(self.wanted)}"

    def decide(self, rendering: Rendering) -> Verdict:
        if self.wanted in rendering.found:
            return Verdict(True, f"OCR read it in {rendering.found[self.wanted]}")
        read = " / ".join(dict.fromkeys(filter(None, rendering.read.values())))
        return Verdict(False, f"OCR did not find it. It read {quote(read, 400) if read else 'nothing'}")


class MaxBlankCheck(RenderCheck[float]):
    kind = "render_max_blank"

    def describe(self) -> str:
        return f"{self.view.path} to be at most {self.wanted:.0%} blank"

    def decide(self, rendering: Rendering) -> Verdict:
        found = f"{self.view.path} is blank in {rendering.blanks} of {count(rendering.pictures, 'picture')}"
        return Verdict(rendering.blanks / rendering.pictures <= self.wanted, found)


class _MeasureCheck(RenderCheck[dict[str, float]]):
    """It wants a `min`, a `max` or both."""

    # Frames and units rarely come out even: A4 is 595.28 points wide.
    tolerance: ClassVar[float] = 0.5

    def amount(self, number: str) -> str:
        return f"a {self.aspect} of {number} {'pt' if self.view.medium == 'pdf' else 'px'}"

    def describe(self) -> str:
        low, high = self.wanted.get("min"), self.wanted.get("max")
        bounds = [f"{word} {bound:g}" for word, bound in (("at least", low), ("at most", high)) if bound]
        return f"{self.view.path} to have {self.amount(f'{low:g}' if low == high else ' and '.join(bounds))}"

    def decide(self, rendering: Rendering) -> Verdict:
        measure = rendering.measures[self.aspect]
        low, high = self.wanted.get("min", 0), self.wanted.get("max", measure)
        holds = low - self.tolerance <= measure <= high + self.tolerance
        return Verdict(holds, f"{self.view.path} has {self.amount(f'{round(measure, 2):g}')}")


class WidthCheck(_MeasureCheck):
    kind = "render_width"


class HeightCheck(_MeasureCheck):
    kind = "render_height"


class DurationCheck(_MeasureCheck):
    kind = "render_duration"
    tolerance = 0.1

    def amount(self, number: str) -> str:
        return f"a duration of {number} s"


class PagesCheck(_MeasureCheck):
    kind = "render_pages"
    tolerance = 0

    def amount(self, number: str) -> str:
        return f"a page count of {number}"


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

    def checks(self, judge_weight: float | None, seconds: int) -> list[Check]:
        """A file that shows nothing fails every check, so showing something earns only where nothing else is asked."""
        medium, viewport = _MEDIA[_ending(self.path)], (self.viewport.width, self.viewport.height)
        view = View(self.path, medium, self.language, viewport, self.frames, seconds or _TIMEOUT_SECONDS)
        weight = self.weight or judge_weight
        ranges: dict[type[_MeasureCheck], Range | None] = {
            WidthCheck: self.width,
            HeightCheck: self.height,
            DurationCheck: self.duration,
            PagesCheck: self.pages,
        }
        checks: list[Check] = [
            kind.asking(view, wanted.model_dump(exclude_none=True), weight) for kind, wanted in ranges.items() if wanted
        ]
        if self.max_blank is not None:
            checks.append(MaxBlankCheck.asking(view, self.max_blank, weight))
        checks += [ShowsTextCheck.asking(view, text, weight) for text in dict.fromkeys(self.text)]
        return checks or [VisibleCheck.asking(view, True, weight)]


def _ending(path: str) -> str:
    return posixpath.splitext(path)[1].lower()
