"""Masks the keys, tokens and passwords that a user may have pasted into a prompt.

Nobody knows their values here, so they are told by name and shape. A needless mask costs little, since it changes no
grade, and so this masks more than `redaction` does in evidence.
"""

import os
import re
from collections.abc import Iterator

from evalcore.redaction import MASK, Redactor, is_named_secret, looks_like_key, secrets_in, url_secrets
from evalcore.text import well_formed

_PRIVATE_KEY = re.compile(r"-----BEGIN[A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END[A-Z ]+-----|\Z)", re.S)
_URL = re.compile(r"://[^\s\"'<>`]+")
_VALUE = r"""(?:"(?P<double>[^"\n]{1,500})"|'(?P<single>[^'\n]{1,500})'|`?(?P<bare>[^\s"'`]{1,500}))"""
_SCHEME = r"(?:(?i:bearer|basic|token) +)?"
# Each looks ahead, so that in `note: token=abc` the first name does not use up the second.
_NAMED = re.compile(
    rf"""(?<![\w-])(?=(?P<name>[\w-]{{2,60}}|(?i:(?:api|access|license) key))["'*]{{0,2}}"""
    rf"""(?P<link>[ \t]{{0,9}}(?:=>|:=|[=:])\s{{0,9}}| is:? | ){_SCHEME}{_VALUE})"""
)
_ALWAYS_SECRET = re.compile(
    r"""(?<![\w-])(?:-u|--user) ["']?[^\s:]{1,100}:([^\s"']+)|(?i:\b(?:set-)?cookie): *([\w.-]+=[^\n"']+)"""
    r"|\bmysql\w* [^\n]{0,200}? -p(\S+)"
    r"|\b(?:sshpass|(?:docker|podman|az|oc|cf|registry) login)\b[^\n]{0,200}? -p[ =]?(\"[^\"\n]+\"|'[^'\n]+'|\S+)"
    r"|\bredis-cli\b[^\n]{0,200}? -a (\S+)"
    r"|<(?i:[\w:-]{0,30}(?:password|secret|token|api[_-]?key))>([^<\n]{1,500})</"
    r"|(?i:\bpassword (?:for|of|to|on) [^\n]{1,60}?(?: is:?|:)) +(?=\S{0,99}[\d@#$%!])(\S{6,})"
    r"|(?:密码|密碼|パスワード|비밀번호) ?[:=\uff1a是は] ?([!-~]{4,})"
)
_RUN = re.compile(r"[A-Za-z0-9_+/.=-]{16,}")
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_HEX = re.compile(r"(?=[0-9]{0,30}[a-f])(?=[a-f]{0,30}[0-9])[0-9a-f]{20}", re.IGNORECASE)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}")
_PLAIN = re.compile(r"[^\W\d_]+(?:[ '/-][^\W\d_]+)*|[\d,.]{1,5}|\$\{?\w+\}?|<.*>|\W*|[A-Za-z_.]+[(\[].*")
_SHORTEST_AFTER_A_SPACE = 6


def masked(text: str) -> str:
    text = Redactor(secrets_in(os.environ).values()).text(well_formed(text))
    kept: list[str] = []
    end = 0
    for start, stop in sorted(_secret_spans(text)):
        if start > end or not kept:
            kept += [text[end:start], MASK]
        end = max(end, stop)
    return "".join([*kept, text[end:]])


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    yield from (found.span() for found in _PRIVATE_KEY.finditer(text))
    yield from (found.span(found.lastindex or 0) for found in _ALWAYS_SECRET.finditer(text))
    for url in _URL.finditer(text):
        for secret in url_secrets(f"https{url[0]}"):
            if secret != "git" and (at := text.find(secret, *url.span())) >= 0:
                # A password may equal the user's name, which comes first.
                yield at, text.rfind(secret, at, url.end()) + len(secret)
    for found in _NAMED.finditer(text):
        group = found.lastgroup or "bare"
        value = found[group].rstrip(".,;:!?)}") if group == "bare" else found[group]
        if _is_secret(found["name"], found["link"], value, quoted=group != "bare"):
            yield found.start(group), found.start(group) + len(value)
    for run in _RUN.finditer(text):
        yield from _generated_spans(run)


def _is_secret(name: str, link: str, value: str, *, quoted: bool) -> bool:
    """`PASSWORD=swordfish` holds a secret, and "the password is wrong" does not."""
    is_password = re.search("(?i)(pass(word|wd|phrase|wort|e)|(?<![a-z])pw|kennwort|contraseña|senha|пароль)$", name)
    if not value or not (is_password or is_named_secret(name, value)):
        return False
    is_flag = name.startswith("--") and not value.startswith("-")
    if is_password and (quoted or is_flag or link.strip() in ("=", ":")):
        return True
    if quoted and link != " ":
        return True
    if link.strip() in ("", "is") and not is_flag:
        return len(value) >= _SHORTEST_AFTER_A_SPACE and bool(re.search(r"[\d@#$%!]", value))
    return not _PLAIN.fullmatch(value) or (link == "=" and name.isupper() and value.isalpha())


def _generated_spans(run: re.Match[str]) -> Iterator[tuple[int, int]]:
    """Of a path or an address, only the generated parts go."""
    whole = run[0].rstrip(".")
    name, _, value = whole.partition("=")
    start = run.start()
    if value.strip("=") and not _is_generated(name):
        whole, start = value, start + len(name) + 1
    if looks_like_key(whole) or ("." not in whole and _is_random(whole)):
        yield start, start + len(whole)
        return
    for part in re.finditer(r"[^/.]+", whole):
        if _is_generated(part[0]):
            yield start + part.start(), start + part.end()


def _is_generated(text: str) -> bool:
    parts = (text, *re.split("[_-]", text))
    return looks_like_key(text) or bool(_UUID.search(text) or _HEX.search(text)) or any(map(_is_random, parts))


def _is_random(text: str) -> bool:
    """Random characters change often between capitals, small letters and digits, and seldom spell a word."""
    runs = re.findall("[A-Za-z0-9]+", text)
    length = sum(map(len, runs))
    changes = sum(len(_PIECE.findall(run)) - 1 for run in runs)
    in_words = sum(len(word) for word in _WORD.findall(text) if re.search("(?i)[aeiouy]", word))
    return length >= 16 and changes >= max(4, length / 5) and in_words < length * 0.6
