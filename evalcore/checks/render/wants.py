"""What a render check asks for, in words, and whether a measure meets it."""

from collections.abc import Mapping

from evalcore.checks.check import Check
from evalcore.checks.render.view import View
from evalcore.wording import quote

# Frames and units rarely come out even: A4 is 595.28 points wide.
_LEEWAY = {"duration": 0.1, "width": 0.5, "height": 0.5, "pages": 0}


def aspect_of(check: Check) -> str:
    return check.kind.removeprefix("render_")


def describe(check: Check) -> str:
    path, wanted = View.of(check).path, check.value["wanted"]
    match aspect_of(check):
        case "visible":
            return f"{path} to show something"
        case "text":
            return f"{path} to show {quote(wanted)}"
        case "max_blank":
            return f"{path} to be at most {wanted:.0%} blank"
    low, high = wanted.get("min"), wanted.get("max")
    bounds = [f"{word} {bound:g}" for word, bound in (("at least", low), ("at most", high)) if bound]
    return f"{path} to have {amount(check, f'{low:g}' if low == high else ' and '.join(bounds))}"


def amount(check: Check, number: str) -> str:
    aspect = aspect_of(check)
    if aspect == "pages":
        return f"a page count of {number}"
    unit = "s" if aspect == "duration" else "pt" if View.of(check).medium == "pdf" else "px"
    return f"a {aspect} of {number} {unit}"


def is_within(check: Check, measure: float) -> bool:
    wanted: Mapping[str, float] = check.value["wanted"]
    leeway = _LEEWAY[aspect_of(check)]
    return wanted.get("min", 0) - leeway <= measure <= wanted.get("max", measure) + leeway
