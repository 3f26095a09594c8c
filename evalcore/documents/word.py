"""Reads a Word document."""

import io

from docx.opc.package import OpcPackage

from evalcore.documents.markup import related, text_with_graphics
from evalcore.documents.model import Damaged, Document, Part, Unreadable

_BESIDE_THE_BODY = ("header", "footer", "footnotes", "endnotes", "comments")


def read_word(content: bytes) -> Document:
    # `docx.Document` would refuse templates, and documents with macros.
    main = OpcPackage.open(io.BytesIO(content)).main_document_part
    if "word" not in main.content_type:
        raise Damaged("it holds another kind of document")
    if any(related(main, "aFChunk")):
        raise Unreadable("embeds HTML or another file, which only Word turns into text")
    parts = [Part("", text_with_graphics(main))]
    parts += [Part(kind.title(), text_with_graphics(part)) for kind in _BESIDE_THE_BODY for part in related(main, kind)]
    # Sections, and odd and even pages, often repeat one header.
    return Document("Word", list(dict.fromkeys(parts)))
