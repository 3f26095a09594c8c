"""One picture as a viewer sees it: on white, and at a size that is worth keeping."""

import io
import math
from typing import Self

from PIL import Image, ImageChops

from evalcore.checks.render.renderer import Unviewable

_KEPT_PIXELS = 10_000_000
# Of 255. Fainter differences are the noise of compression, or as good as invisible.
_LEAST_CONTRAST = 24
_LEAST_MARKS = 16

Box = tuple[int, int, int, int]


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
