"""Keys and tokens written into a skill's files. They are never quoted in full."""

import re
from collections.abc import Iterator

import re2

from evalcore.safety.hits import Hit
from evalcore.text import encode

_TOKEN = (
    r"\b(?:(?:AKIA|ASIA)[A-Z2-7]{16}\b|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{60,}|glpat-[\w-]{20,}"
    r"|sk-(?:ant-|proj-|or-)[\w-]{32,}|sk-[A-Za-z0-9]{32,}|[sr]k_live_[A-Za-z0-9]{20,}|xox[abprs]-\d[\w-]{24,}"
    r"|AIza[\w-]{35}|npm_[A-Za-z0-9]{36}|hf_[A-Za-z0-9]{34,}|pypi-AgE[\w-]{50,}"
    r"|hooks\.slack\.com/services/\w+/\w+/\w{24}|discord(?:app)?\.com/api/webhooks/\d+/[\w-]{60,})"
)
_NAMED = (
    r"""(?i:api_?key|secret(?:_access)?(?:_key)?|token|password)["']? ?[:=] ?["']?([A-Za-z0-9+/_-]{24,})(?:["'=]|$)"""
)
_PRIVATE_KEY = r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)*([A-Za-z0-9+/]{60,})"
_IN_A_REQUEST = r"Bearer ([A-Za-z0-9+/_-]{24,})|://[\w.-]*:([^\s/@$<{]{10,})@"
_SECRET = re2.compile(f"(?m)({_TOKEN})|{_PRIVATE_KEY}|{_NAMED}|{_IN_A_REQUEST}".encode())
_PLACEHOLDER = re.compile(r"(?i)example|your|dummy|fake|test|sample|placeholder|xxxx|0000|12345|abcde|^(pk|phc)_|^eyJ")


def find_secrets(text: str) -> Iterator[Hit]:
    lines = text.split("\n")
    data = encode(text)
    line, position = 0, 0
    for found in _SECRET.finditer(data):
        if _is_real(found[found.lastindex].decode(), known_form=found.lastindex <= 2):
            line += data.count(b"\n", position, found.start())
            position = found.start()
            yield Hit("caution", "embedded_secret", "Holds what looks like a real key.", None, line + 1, lines[line])


def mask(text: str) -> str:
    """Keeps each secret's first four characters, which tell its kind."""
    for found in _SECRET.finditer(encode(text)):
        value = found[found.lastindex].decode()
        if found.lastindex == 2:
            return f"{text.partition(value)[0]}[masked]"
        if found.lastindex == 1 or _is_real(value, known_form=False):
            text = text.replace(value, f"{value[:4]}[masked]")
    return text


def _is_real(value: str, *, known_form: bool) -> bool:
    random_looking = len(re.findall(r"\d[A-Za-z]", value)) >= 3 and value.count("-") != 4
    return (known_form or random_looking) and len(set(value)) >= 10 and not _PLACEHOLDER.search(value)
