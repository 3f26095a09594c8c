"""Finds what a call in a program's statement is applied to."""

import re

_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
_LOOP = re.compile(r"\bfor ([\w, ()]{1,60}?) in ((?:(?! for ).)*)")
_SEARCHED = re.compile(r"\.(?:includes?|indexOf|match|matchAll|search|find|count|(?i:startswith|endswith))\??\(.*")
_PARAMETERS = re.compile(
    r"\blambda ([\w, ]{1,60}):|([\w, ]{1,60})\)? ?=>|\bfunction ?\(([\w, ]{1,60})|\|([\w, ]{1,60})\|"
)
# Their arguments are what is written, and name no file.
_FILLS_ITS_RECEIVER = ("write(", "writelines(", "write_text(", "write_bytes(")


def operands_of(call: re.Pattern[str], text: str) -> str:
    """The receivers and arguments of the calls that match, with what the statement's loops feed into them.

    Where a parameter of a callback is among them, its value could come from anywhere, so the whole text is returned.
    """
    shape = _STRING.sub(lambda string: "_" * len(string[0]), text)
    operands = ""
    for found in call.finditer(shape):
        receiver = text[found.start() - _extent(shape[: found.start()][::-1], ")]", "([") : found.start()]
        fills = found[0] in _FILLS_ITS_RECEIVER and not receiver[:1].isupper()
        arguments = "" if fills else text[found.end() - 1 :][: _extent(shape[found.end() - 1 :], "([", ")]")]
        operands += f" {receiver.rstrip('.')} {_SEARCHED.sub('', arguments)} "
    for names, values in reversed(_LOOP.findall(text)):
        if _words(names) & _words(operands):
            # A condition helps to pick the file, unless it is about what the file holds.
            source, *conditions = values.split(" if ")
            operands += " ".join(["", source, *(each for each in conditions if not call.search(each))])
    parameters = " ".join(name for names in _PARAMETERS.findall(shape) for name in names)
    return text if _words(parameters) & _words(operands) else operands


def _extent(shape: str, opening: str, closing: str) -> int:
    """The length of the chain of names, dots and brackets with which the text starts."""
    depth = 0
    for length, character in enumerate(shape):
        depth += (character in opening) - (character in closing)
        if depth < 0 or (depth == 0 and not (character.isalnum() or character in f"_.{closing}")):
            return length
    return len(shape)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
