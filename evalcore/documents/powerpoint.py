"""Reads a PowerPoint presentation."""

import io

from pptx import Presentation

from evalcore.documents.markup import related, text_of_xml, text_with_graphics
from evalcore.documents.model import Damaged, Document, Part


def read_presentation(content: bytes) -> Document:
    try:
        slides = Presentation(io.BytesIO(content)).slides
    except ValueError as error:
        # The library's message has a memory address in it, which would differ each time.
        raise Damaged("it holds another kind of document") from error
    parts = []
    for number, slide in enumerate(slides, 1):
        parts.append(Part(f"Slide {number}", text_with_graphics(slide.part)))
        parts += [
            Part(f"Notes of slide {number}", text_of_xml(each.blob)) for each in related(slide.part, "notesSlide")
        ]
    return Document("PowerPoint", parts)
