"""Base64 and hex that turn out to hold commands or instructions."""

import base64
import re
from collections.abc import Iterator

import re2

from evalcore.safety.code import read_code
from evalcore.safety.hits import Hit
from evalcore.safety.prose import read_prose
from evalcore.safety.secrets import mask
from evalcore.text import encode
from evalcore.wording import quote

_BLOB = re2.compile(rb"(?:\\x[0-9a-fA-F]{2}){12,}|(?:[A-Za-z0-9+/]{60,76}\n)*[A-Za-z0-9+/]{24,}={0,2}")
_MOST_BYTES = 20_000


def find_encoded(text: str) -> Iterator[Hit]:
    """What would deserve caution in plain sight is concealed when encoded. Encoded data is no finding."""
    data = encode(text)
    line, position = 1, 0
    for found in _BLOB.finditer(data):
        blob = found[0].decode()
        plain = _decoded(blob.replace("\n", "")[:_MOST_BYTES])
        if plain is None:
            continue
        hits = [*read_code("unknown", plain), *read_prose("decoded.txt", plain)]
        if grave := [hit for hit in hits if hit.level != "info"]:
            line += data.count(b"\n", position, found.start())
            position = found.start()
            harmful = any(hit.level == "unsafe" or hit.kind == "remote_script" for hit in grave)
            message = f"Holds encoded text that reads {quote(mask(plain), 120)}."
            yield Hit("unsafe" if harmful else "caution", "encoded_payload", message, grave[0].permission, line, blob)


def _decoded(blob: str) -> str | None:
    digits = blob.replace("\\x", "")
    try:
        data = bytes.fromhex(digits) if re.fullmatch(r"[0-9a-fA-F]+", digits) else base64.b64decode(blob + "==")
        # PowerShell encodes its commands as UTF-16.
        plain = data.decode("utf-16-le" if data[1:2] == b"\0" else "utf-8")
    except ValueError:
        return None
    return plain if " " in plain and "".join(plain.split()).isprintable() else None
