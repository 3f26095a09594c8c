"""Renders the templates. Whatever they print is escaped, and its control characters are spelt out.

Every template has these functions. Files are named from this folder.

    {{ style("report.css") }}     the file, in a style element
    {{ script("report.js") }}     the file, in a script element; no other script may run
    {{ data("trials", value) }}   JSON, for JSON.parse(document.getElementById("trials").textContent)
"""

import base64
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markupsafe import Markup
from pydantic_core import to_jsonable_python

from evalcore import wording
from evalcore.records.obstacle import HEADINGS
from evalcore.reports.html.formatting import with_code

if TYPE_CHECKING:
    from jinja2 import Environment

_FOLDER = Path(__file__).parent


def render(template: str, /, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    from evalcore.reports.html.template_cache import compiled_templates

    environment = Environment(
        loader=FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printed,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=compiled_templates(),
    )
    environment.globals.update(style=_style, script=_script, data=_data, content_security_policy=_policy())
    environment.globals.update(obstacle_headings=HEADINGS)
    environment.filters.update(counted=wording.count, shorten=wording.shorten, listing=wording.listing)
    environment.filters.update(with_code=with_code)
    return environment


def _printed(value: object) -> str:
    return Markup(_visible(value)) if isinstance(value, Markup) else _visible(value)


def _visible(value: object) -> str:
    return wording.printable(str(value).replace("\r\n", "\n"))


def _source(name: str | Path) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _style(name: str) -> Markup:
    return Markup(f"<style>{_source(name)}</style>")


def _script(name: str) -> Markup:
    return Markup(f"<script>{_source(name)}</script>")


def _data(element_id: str, value: object) -> Markup:
    text = json.dumps(_visible_within(value), ensure_ascii=False, separators=(",", ":"))
    # Without a "<", nothing in the data can end its element or open a comment.
    body = Markup(text.replace("<", "\\u003c"))
    return Markup('<script type="application/json" id="{}">{}</script>').format(element_id, body)


def _visible_within(value: object) -> object:
    if isinstance(value, str):
        return _visible(value)
    if isinstance(value, dict):
        return {_visible(key): _visible_within(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_visible_within(item) for item in value]
    return value if value is None or isinstance(value, int | float) else _visible_within(to_jsonable_python(value))


def _policy() -> str:
    """Scripts are allowed by their digests, so that markup which slipped through could still run none."""
    digests = (hashlib.sha256(_source(path).encode()).digest() for path in sorted(_FOLDER.rglob("*.js")))
    scripts = " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests) or "'none'"
    beside_the_page = "'self' file: data: blob:"
    return (
        f"default-src 'none'; script-src {scripts}; style-src 'unsafe-inline'; font-src data:; "
        f"img-src {beside_the_page}; media-src {beside_the_page}; base-uri 'none'; form-action 'none'"
    )
