"""Markdown as HTML that runs nothing, loads nothing and leads nowhere.

HTML in it stays text. A link or a picture becomes its words, with the address beside them for the reader to judge.
"""

import re
import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

from evalcore.wording import shorten

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# Text without any of these is not worth loading the parser for.
_SIGNS = re.compile(r"[`*_|~\[]|^\s*([#>=+-]|\d+[.)] )", re.MULTILINE)
_FRONT_MATTER = re.compile(r"\A---\n(\w[\w-]*:.*?\n)---$", re.DOTALL | re.MULTILINE)
_PLAIN = {"paragraph_open", "paragraph_close", "inline", "text", "softbreak", "hardbreak"}
# Empty table cells, or many uses of one link, can make a short text into a huge one.
_MOST_GROWTH = 20


class Formatter:
    """Formats up to `characters` of Markdown for one page, since that takes far longer than to show its source."""

    def __init__(self, characters: int = sys.maxsize) -> None:
        self._left = characters

    def html(self, text: str) -> Markup | None:
        """None where the source is to be shown: it has no formatting, or the page has had its share."""
        if len(text) > self._left or not _SIGNS.search(text):
            return None
        self._left -= len(text)
        parser = _for_documents()
        tokens = parser.parse(_FRONT_MATTER.sub(r"```\n\1```", text))
        if {each.type for token in tokens for each in (token, *(token.children or ()))} <= _PLAIN:
            return None
        html = parser.renderer.render(tokens, parser.options, {})
        return Markup(html) if len(html) <= _MOST_GROWTH * len(text) + 1000 else None


def with_code(sentence: str) -> Markup:
    """A sentence of ours, with what stands between backticks set as code."""
    return Markup(_for_sentences().renderInline(sentence)) if "`" in sentence else escape(sentence)


@cache
def _for_sentences() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable("backticks")


@cache
def _for_documents() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default", {"html": False, "breaks": True})
    for name, rule in (
        ("link_open", _link_start),
        ("link_close", _link_end),
        ("image", _picture),
        ("heading_open", _heading),
        ("heading_close", _heading),
    ):
        parser.add_render_rule(name, rule)
    return parser


def _link_start(*_: Any) -> str:
    return "<u>"


def _link_end(_: Any, tokens: Sequence["Token"], index: int, *__: Any) -> str:
    start = next(tokens[before] for before in range(index, -1, -1) if tokens[before].type == "link_open")
    return "</u>" + ("" if start.markup == "autolink" else _address(start.attrs["href"]))


def _picture(_: Any, tokens: Sequence["Token"], index: int, *__: Any) -> str:
    picture = tokens[index]
    return f"[Picture: {escape(picture.content)}]{_address(picture.attrs['src'])}"


def _address(address: object) -> str:
    return f' <span class="ex-address">({escape(shorten(str(address), 200))})</span>'


def _heading(_: Any, tokens: Sequence["Token"], index: int, *__: Any) -> str:
    """An agent's headings rank below all of the page's own."""
    token = tokens[index]
    return f'<h5 class="ex-{token.tag}">' if token.nesting == 1 else "</h5>\n"
