"""The text in Office's XML, where Word, slides, shapes and charts use the same names for paragraphs and tables.

The libraries' own `text` leaves out text boxes, content controls, tracked insertions and grouped shapes. A check that
forbids a word would then pass on a document that shows it.
"""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

# A copy for older programs, tracked deletions, the positions of tab stops, and phonetic guides.
_LEFT_OUT = {"Fallback", "del", "moveFrom", "pPr", "rt"}
_CHARACTERS = {"br": "\n", "cr": "\n", "tab": "\t", "ptab": "\t", "noBreakHyphen": "-"}
_PARSER = etree.XMLParser(
    resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True, huge_tree=True
)


def text_of_xml(xml: bytes) -> str:
    """A line for each paragraph, and for each row of a table, with tabs between its cells."""
    return re.sub(r"\n{2,}", "\n", _text(etree.fromstring(xml, _PARSER))).strip("\n")


def text_with_graphics(part: Any) -> str:
    """Of a part of a package, followed by that of its charts and SmartArt, which are parts of their own."""
    texts = [text_of_xml(each.blob) for each in (part, *related(part, "chart"), *related(part, "diagramData"))]
    return "\n".join(filter(None, texts))


def related(part: Any, kind: str) -> Iterator[Any]:
    for relation in part.rels.values():
        if not relation.is_external and relation.reltype.endswith(f"/{kind}"):
            yield relation.target_part


def _text(element: Any) -> str:
    name = str(element.tag).rpartition("}")[2]
    # A slide's number is often saved as a placeholder.
    if name in _LEFT_OUT or element.get("type") == "slidenum":
        return ""
    if name == "t" and len(element) == 0:
        return element.text or ""
    if name == "strCache":
        return "".join(f"\n{label.text or ''}\n" for label in element.iter("{*}v"))
    inner = "".join(map(_text, element))
    if name == "tc":
        return " ".join(filter(None, inner.split("\n"))) + "\t"
    if name in ("p", "tr"):
        return "\n" + inner.removesuffix("\t") + "\n"
    return _CHARACTERS.get(name, inner)
