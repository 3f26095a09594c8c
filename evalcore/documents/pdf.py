"""Reads a PDF's text. Text in pictures is not recognised."""

import io
import re
import unicodedata
from collections.abc import Iterator

from pypdf import PageObject, PdfReader
from pypdf.errors import DependencyError, LimitReachedError

from evalcore.documents.model import Damaged, Document, Part, Unreadable

# The operators that paint a picture or a curve, of which letters that were turned into outlines are made.
_DRAWING = {b"Do", b"INLINE IMAGE", b"c"}
_LIGATURE = re.compile("[\ufb00-\ufb06]")


def read_pdf(content: bytes) -> Document:
    if b"%PDF-" not in content[:1024]:
        raise Damaged("it only has the name of one")
    try:
        reader = PdfReader(io.BytesIO(content))
        # A file that only restricts printing or copying opens with an empty password.
        if reader.is_encrypted and not reader.decrypt(""):
            raise Unreadable("is encrypted with a password")
        return _document(reader)
    except LimitReachedError as error:
        raise Unreadable(f"is too large to unpack ({error})") from error
    except (DependencyError, NotImplementedError) as error:
        raise Unreadable(f"uses a part of the PDF format that cannot be read ({error})") from error


def _document(reader: PdfReader) -> Document:
    if not reader.pages:
        raise Damaged("it has no pages")
    parts, pictured = [], []
    for number, page in enumerate(reader.pages, 1):
        text = _tidied(page.extract_text())
        if not text and _draws(page):
            pictured.append(number)
        parts += [Part(f"Page {number}", text), Part(f"Comments on page {number}", "\n".join(_comments(page)))]
    if pictured and not any(part.text for part in parts[::2]):
        raise Unreadable("has only pictures and no text, as a scan does")
    return Document("PDF", [*parts, Part("Form fields", "\n".join(_filled_in(reader)))], pages_without_text=pictured)


def _tidied(text: str) -> str:
    """Spacing and ligatures come from typesetting, and nobody who writes a check would think of them."""
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return "\n".join(" ".join(words) for line in text.splitlines() if (words := line.split()))


def _draws(page: PageObject) -> bool:
    contents = page.get_contents()
    return contents is not None and any(operator in _DRAWING for _, operator in contents.operations)


def _comments(page: PageObject) -> Iterator[str]:
    for reference in page.annotations or ():
        annotation = reference.get_object()
        shown = isinstance(annotation, dict) and annotation.get("/Subtype") not in ("/Link", "/Popup", "/Widget")
        if shown and "/Contents" in annotation and isinstance(text := annotation["/Contents"], str):
            yield text


def _filled_in(reader: PdfReader) -> Iterator[str]:
    for field in (reader.get_fields() or {}).values():
        if field.get("/FT") != "/Btn":
            values = field.value if isinstance(field.value, list) else [field.value]
            yield from (value for value in values if isinstance(value, str) and value)
