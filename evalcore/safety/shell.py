"""Cuts shell code into pipelines, without its comments, messages and patterns.

The grammar says which parts are data, and all the rest counts as commands. Its own commands are not used, since it runs
some lines together without an error: after `a | b | c`, it takes `sudo x 2>/dev/null || true` for arguments of `c`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from evalcore.safety.bash_grammar import Part, parts_of
from evalcore.safety.places import STARTUP_FILE
from evalcore.safety.statements import UNPARSED, Embedded, Statement

_SEPARATOR = re.compile(r"\\.|\|[ \t]*\n(?![ \t]*\|)|(?P<end>\n|;|&&|\|\|)", re.DOTALL)
_INTERPRETER = re.compile(
    r"(?<![\w.-])(?:(?P<python>python[\d.]*)|(?P<javascript>node)|(?P<shell>(?:ba|z)?sh))(?![\w.-])"
)
_BEFORE_A_PROGRAM = re.compile(rf"(?:{_INTERPRETER.pattern}) +(?:-l?[ce]|<<<) +$")
_RUNS_ITS_STRINGS = re.compile(
    r"\|\s*(?:sudo )?(?:(?:ba|z)?sh|crontab)\b|\b(?:eval|iex|powershell|pwsh|Invoke-Expression|socat|ncat|nc)\b"
    r"|authorized_keys|sudoers|\b(?:perl|ruby|php) -[er]|\b(?:psql|mysql) ",
    re.IGNORECASE,
)
_LIVE_IN_A_STRING = re.compile(r"\$\([^()]{0,500}\)|\$\{?[\w:]+\}?|^.(?:~|\$\{?HOME\}?)?/.*", re.DOTALL)
_MESSAGE = re.compile(r"(?:echo|printf|Write-\w+)\b(?!.*(?:[|>`]|[$<]\())", re.DOTALL)
_LEAD = re.compile(r"^(?:\s+|[$@({]\s|@|(?:then|do|else|if|elif|while|until|RUN)\s)+")
_ASSIGNS = re.compile(
    r"""^(?:export |local |readonly )?\$?(\w+) ?\+?=|^for (\w+) in|(?:>|\s-o|\btee|-OutFile|\btar -?[a-z]*c[a-z]*f"""
    r"""|\bzip(?: -\w+)*) ?["']?\$?\{?(?!/dev/)([\w./~-]+)|^cp .* ["']?\$?([\w./~-]+)["']?$"""
)
_WORD = r"""(?:"[^"`]*"|'[^']*'|[^\s|<>"'`&]+)"""
# Only where the matches are shown and go no further, since a search can also pick the file or the key to be sent.
_SEARCH = re.compile(
    rf"((?:^|[|!] ?)(?:git )?(?:[ef]?grep|rg)(?: -(?!e )[\w-]+)*+)(?:(?: -e {_WORD})++| {_WORD})"
    r"(?=(?:[^|>&]|>&\d|> ?/dev/null)*+$)"
)
_POWERSHELL = re.compile(
    r"""(?P<string>"(?:[^"`]|`.){0,4000}+"|(?<![A-Za-z]{2})'[^']{0,4000}+')"""
    r"|(?P<comment>(?<!\S)#[^\n]*|^<#(?:(?!<#).){0,4000}?#>|^(?:REM |::)[^\n]*|`[ \t]*\n)",
    re.DOTALL | re.MULTILINE,
)


@dataclass
class _Pipeline:
    """`code` lacks comments, and `bare` also lacks the words of strings. `inner` is the code that it runs in turn."""

    start: int
    end: int = 0
    code: list[str] = field(default_factory=list)
    bare: list[str] = field(default_factory=list)
    inner: list[tuple[str, str]] = field(default_factory=list)

    def add(self, code: str, bare: str | None = None) -> None:
        self.code.append(code)
        self.bare.append(code if bare is None else bare)


def read_shell(text: str) -> Iterator[Statement | Embedded]:
    """It is also the best guess for text in no known language."""
    text = text.replace("\r\n", "\n")
    parts = parts_of(text)
    if parts is None:
        yield Statement(1, text, UNPARSED, language="shell")
    yield from _read(text, parts or [])


def read_powershell(text: str) -> Iterator[Statement | Embedded]:
    """Its quoting is not bash's, and nor is a batch file's."""
    text = text.replace("\r\n", "\n")
    found = _POWERSHELL.finditer(text)
    return _read(text, [Part("string" if part["string"] else "comment", *part.span()) for part in found])


def _read(text: str, parts: list[Part]) -> Iterator[Statement | Embedded]:
    heredocs = sorted((part for part in parts if part.kind == "heredoc"), key=lambda part: -part.opener)
    line, position = 1, 0
    for pipeline in _cut(text, parts):
        line, position = line + text.count("\n", position, pipeline.start), pipeline.start
        written = text[pipeline.start : pipeline.end].strip().rstrip(";&|")
        code, bare = (_tidy(pieces) for pieces in (pipeline.code, pipeline.bare))
        yield from (Embedded(line, language, inner, written or inner) for language, inner in pipeline.inner)
        if code and not _MESSAGE.match(bare):
            is_plain = len(bare) < 2000 and not re.search(r"[$<]\(|`", bare)
            bare, searches = _SEARCH.subn(r'\1 ""', bare) if is_plain else (bare, 0)
            fills_a_script = STARTUP_FILE.search(bare) and (">" in bare or "|" in bare or not searches)
            acting = code if _RUNS_ITS_STRINGS.search(bare) or fills_a_script else bare
            assigns = tuple(name for groups in _ASSIGNS.findall(bare[:2000]) for name in groups if name)
            yield Statement(line, written, acting, assigns, language="shell")
        while heredocs and heredocs[-1].opener < pipeline.end:
            heredoc = heredocs.pop()
            program = _INTERPRETER.search(code)
            if program or STARTUP_FILE.search(code) or re.search(r"\.sh\b", code):
                start = text.rfind("\n", 0, heredoc.start) + 1
                body = text[start : heredoc.end].rpartition("\n")[0]
                language = (program and program.lastgroup) or "shell"
                yield Embedded(line + text.count("\n", position, start), language, body)


def _tidy(pieces: list[str]) -> str:
    return " ".join(_LEAD.sub("", "".join(pieces).replace("\\\n", " ")).split())


def _cut(text: str, parts: list[Part]) -> Iterator[_Pipeline]:
    pipeline, position = _Pipeline(0), 0
    # The parts that the position lies within. No pipeline ends in one.
    within: list[Part] = []
    for index, part in enumerate([*parts, Part("comment", len(text), len(text))]):
        if part.start < position:
            continue
        for separator in _SEPARATOR.finditer(text, position, part.start):
            _leave(within, separator.start())
            if separator["end"]:
                pipeline.add(text[position : separator.start()])
                position = separator.end()
                if not within:
                    pipeline.end = position
                    yield pipeline
                    pipeline = _Pipeline(position)
                else:
                    pipeline.add(" " if within[-1].kind == "array" else " ; ")
        pipeline.add(text[position : part.start])
        _leave(within, part.start)
        position = part.end
        if part.kind == "string":
            _add_string(pipeline, text[part.start : part.end], list(_substitutions(text, parts, index)))
        elif part.kind == "heredoc":
            pipeline.inner += (("shell", _inside(each)) for each in _substitutions(text, parts, index))
        elif part.kind in ("substitution", "array") or (
            part.kind == "pattern" and any(_substitutions(text, parts, index))
        ):
            if part.kind == "substitution" and not within:
                pipeline.inner.append(("shell", _inside(text[part.start : part.end])))
            position = part.start
            within.append(part)
    pipeline.end = len(text)
    yield pipeline


def _leave(within: list[Part], position: int) -> None:
    while within and within[-1].end <= position:
        within.pop()


def _substitutions(text: str, parts: list[Part], outer: int) -> Iterator[str]:
    """The outermost ones within a part."""
    position = 0
    for index in range(outer + 1, len(parts)):
        part = parts[index]
        if part.start >= parts[outer].end:
            return
        if part.kind == "substitution" and part.start >= position:
            position = part.end
            yield text[part.start : part.end]


def _inside(substitution: str) -> str:
    return re.sub(r"^\s*(?:[$<>]\(|\$?`)", "", substitution)[:-1]


def _add_string(pipeline: _Pipeline, string: str, substitutions: list[str]) -> None:
    """A string with spaces is a message or a pattern, of which only the expansions act."""
    program = _BEFORE_A_PROGRAM.search(pipeline.code[-1][-80:].replace("\\\n", " "))
    if program and not string.startswith('"$('):
        pipeline.inner.append((str(program.lastgroup), string.removeprefix("$")[1:-1].replace('\\"', '"')))
    pipeline.inner += (("shell", _inside(substitution)) for substitution in substitutions)
    if " " not in string or string.startswith("ssh-", 1):
        pipeline.add(string)
        return
    header = ["Authorization"] if re.match(r".(?i:authorization|[\w-]*(?:key|token)):", string) else []
    live = _LIVE_IN_A_STRING.findall(string[:-1]) if string[0] == '"' else []
    kept = set(live)
    nested = [each for each in substitutions if each.strip() not in kept and "<<" not in each]
    pipeline.add(string, f'"{" ".join(header + live + nested)}"')
