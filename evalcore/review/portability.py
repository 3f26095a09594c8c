"""What stands against installing a skill on another machine. Nothing is executed.

That is an agent that would not load it, a broken link, a path of one machine, or a program that it does not declare.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from evalcore.records.review import Deduction
from evalcore.review.source import files_in, leads_outside
from evalcore.skill.links import find_broken_links
from evalcore.skill.lint import AGENTS, agents_that_cannot_load, read_as_agents
from evalcore.skill.programs import fenced_lines, is_used, programs_run, text_of
from evalcore.skill.source import Rejected, TooLarge
from evalcore.wording import printable, quote

_MACHINE_PATH = re.compile(
    r"""(?:(?<![\w/.~}\])>*$%-])|(?<=file://))
    (?:/(?:Users|home|Volumes|mnt/c/Users)/|[A-Z]:[\\/]{1,2}Users[\\/]{1,2})(?P<owner>\w[\w.-]*)[\\/][^\s"'`)<>,;]*""",
    re.VERBOSE,
)
_ANYONE = re.compile(
    r"(user|your|example)[\w.-]*|my[_-]?(user)?(name)?|test|demo|foo|you|me|name|x+|\w|shared|public|linuxbrew"
    r"|runner|node|app(user)?|site|\d+",
    re.IGNORECASE,
)
_NOT_FOR_USE = re.compile(
    r"\b(e\.g\.|(example|such as|like|never|not|don't|avoid|bad|wrong|instead of)\b)|\u274c|\.\.\."
    r"|(?-i:\b(GET|POST|PUT|PATCH|DELETE) $|File .$|>>> |Error: )|\b(href|route|url)\b|\b(app|router)\.\w+\(",
    re.IGNORECASE,
)

# Only programs that are known by name count: any other word may be a function, an alias or a line of output.
_ALONE = """
    jq yq fd fzf gh glab docker podman kubectl helm terraform ansible aws gcloud az pandoc qpdf pdftk tesseract ocrmypdf
    exiftool yt-dlp sox inkscape rsvg-convert pdflatex xelatex latexmk typst mmdc plantuml sqlite3 mysql redis-cli
    mongosh uv poetry conda pnpm yarn bun deno ruby php java mvn gradle dotnet cmake tmux nmap shellcheck semgrep codeql
    wkhtmltopdf ollama vercel netlify wrangler flyctl hugo xmllint osascript pbcopy xclip pwsh gifsicle cwebp
"""
# A program, by the other names under which a skill may ask for it.
_PROGRAMS = dict.fromkeys(_ALONE.split(), "") | {
    **dict.fromkeys(("ffmpeg", "ffprobe"), "ffmpeg"),
    **dict.fromkeys(("pdftotext", "pdftoppm", "pdfimages", "pdfinfo", "pdfunite"), "poppler"),
    **dict.fromkeys(("soffice", "libreoffice"), "libreoffice"),
    **dict.fromkeys(("magick", "mogrify", "convert"), "imagemagick"),
    **dict.fromkeys(("cargo", "rustc"), "rust"),
    **dict.fromkeys(("pdflatex", "xelatex", "latexmk"), "latex|tex ?live"),
    **dict.fromkeys(("osascript", "pbcopy"), "macos"),
    "rg": "ripgrep",
    "gh": "github cli",
    "az": "azure cli",
    "gcloud": "google cloud (sdk|cli)",
    "aws": "awscli",
    "dot": "graphviz",
    "gs": "ghostscript",
    "psql": "postgres(ql)?",
    "mmdc": "mermaid",
    "dotnet": r"\.net",
}
_DECLARES = re.compile(
    r"\b(requir|prereq|pre-req|depend|instal|set ?up|compatib|needs?\b|needed|must have|available|optional"
    r"|command -v|which[ (]|not found)",
    re.IGNORECASE,
)
_MANIFEST = re.compile(r"(.*/)?(requirements.*\.txt|package\.json|pyproject\.toml|Brewfile|Dockerfile|install.*)", re.I)


def deductions(folder: Path) -> list[Deduction]:
    if leads_outside(folder, "SKILL.md"):
        return [_not_loaded(agent, "SKILL.md is a link that leads outside the skill.") for agent in AGENTS]
    texts = dict(_texts(folder))
    paths = list(_machine_paths(texts))
    return [*_loading(folder), *_broken_links(folder, paths), *paths, *_undeclared_programs(texts)]


def _not_loaded(agent: str, cause: str, line: int = 1) -> Deduction:
    return Deduction(kind="not_loaded", message=f"{agent} would not load it. {cause}", file="SKILL.md", line=line)


def _loading(folder: Path) -> Iterator[Deduction]:
    for agent in agents_that_cannot_load(folder):
        try:
            cause = next(fault.cause for fault in read_as_agents(folder)[agent].faults if fault.fatal)
        except (Rejected, TooLarge) as error:
            cause = error.cause
        yield _not_loaded(agent, cause.text, cause.line)


def _broken_links(folder: Path, machine_paths: list[Deduction]) -> Iterator[Deduction]:
    taken = {(each.file, each.line) for each in machine_paths}
    for page, mention, message, doubtful in find_broken_links(folder):
        if doubtful:
            continue
        # A link to someone's home folder is one fault, not two.
        if (printable(page), mention.line) not in taken or not _MACHINE_PATH.search(quote(mention.path)):
            yield Deduction(kind="broken_link", message=message, file=printable(page), line=mention.line)
    for path in files_in(folder):
        if is_used(path) and leads_outside(folder, path):
            message = "This link leads outside the skill, so it breaks once the skill is installed. Bundle the file."
            yield Deduction(kind="broken_link", message=message, file=printable(path), line=1)


def _texts(folder: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(files_in(folder), key=lambda path: path != "SKILL.md"):
        if is_used(path) and not (folder / path).is_symlink() and (text := text_of(folder / path)) is not None:
            yield printable(path), text


def _machine_paths(texts: dict[str, str]) -> Iterator[Deduction]:
    """One for each home folder in each file. Data, and pages that are not for the agent, may hold any path."""
    for file, text in texts.items():
        if file.endswith((".json", ".txt")) or file.upper().startswith(("README", "CHANGELOG")):
            continue
        owners = set()
        for number, line in enumerate(text.split("\n"), 1):
            if not file.endswith(".md") and line.lstrip().startswith(("#", "//", "*")):
                continue
            for found in _MACHINE_PATH.finditer(line):
                owner, before = found["owner"], line[max(found.start() - 60, 0) : found.start()]
                if owner not in owners and not _ANYONE.fullmatch(owner) and not _NOT_FOR_USE.search(before):
                    owners.add(owner)
                    message = f"The path {quote(found[0].rstrip('.'))} is of one machine. Use a relative one."
                    yield Deduction(kind="absolute_path", message=printable(message), file=file, line=number)


def _undeclared_programs(texts: Mapping[str, str]) -> Iterator[Deduction]:
    """One for each program, at its first use in SKILL.md or a script. `texts` are by their paths in the skill."""
    declared = "\n".join(line for file, text in texts.items() for line in _declarations(file, text))
    seen = set()
    for file, text in texts.items():
        for line, program in programs_run(file, text):
            if program not in _PROGRAMS or (package := _PROGRAMS[program] or program) in seen:
                continue
            seen.add(package)
            if not re.search(rf"(?<![a-z])({program}|{package})(?![a-z])", declared, re.IGNORECASE):
                message = f"It runs {program} and does not say that it needs it. Name it in `compatibility`."
                yield Deduction(kind="undeclared_program", message=message, file=file, line=line)


def _declarations(file: str, text: str) -> Iterator[str]:
    if _MANIFEST.fullmatch(file):
        yield text
    if file == "SKILL.md" and (frontmatter := re.match(r"---\n.*?\n---", text, re.DOTALL)):
        yield frontmatter[0]
    section, in_list = 0, False
    for _, line, fence in fenced_lines(text):
        if file.endswith(".md") and fence is None and (heading := re.match("#+(?= )", line)):
            level = len(heading[0])
            if not section or level <= section:
                section = level if level > 1 and _DECLARES.search(line) else 0
        is_item = not line.strip() or line.lstrip().startswith(("-", "*", "|"))
        declares = bool(_DECLARES.search(line))
        if section or declares or (in_list and is_item):
            yield line
        in_list = (declares and line.rstrip("* ").endswith(":")) or (in_list and is_item)
