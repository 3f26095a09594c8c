"""Packages and programs that the task needed, and that the trial lacked."""

import posixpath
import re
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

from evalcore.obstacles.trial_view import Step, TrialView
from evalcore.records.obstacle import Obstacle
from evalcore.records.packages import Packages
from evalcore.text import decode

_Kind = Literal["pip", "npm", "program"]
_PROGRAM = r"([A-Za-z][\w.+-]{0,60})"
_ERRORS: dict[_Kind, tuple[str, ...]] = {
    "pip": (
        # With a dot in the name, the package is there and the import is wrong.
        r"(?:ModuleNotFoundError|ImportError): No module named '(\w{1,60})'",
        r"python[\d.]*: No module named (\w{1,60})$",
        r"ImportError: Missing optional dependency '([\w-]{1,60})'",
    ),
    "npm": (r"Error(?: \[\w+\])?: Cannot find (?:module|package) '((?:@[\w.-]{1,60}/)?\w[\w.-]{0,60})[/']",),
    "program": (
        rf"zsh(?::\d+)?: command not found: {_PROGRAM}$",
        rf"(?:^|: ){_PROGRAM}: command not found$",
        rf"sh: (?:line )?\d+: {_PROGRAM}: not found$",
        rf"\benv: ['\u2018]?{_PROGRAM}['\u2019]?: No such file or directory$",
        rf"Error: spawn(?:Sync)? {_PROGRAM} ENOENT$",
        rf"raise child_exception_type.*\nFileNotFoundError: .* directory: '{_PROGRAM}'$",
    ),
}
_LOOKED_FOR = re.compile(rf"""(?:^|-l?c ["'])(?:which|command -v) {_PROGRAM}["']?$""")
_INSTALLED = re.compile(r"(?m)^(Successfully installed|Installed \d+ package|added \d+ package|Setting up )")
_GAVE_UP = re.compile(r"(?i)\b(cannot|can.t|could not|couldn.t|unable|(not|isn.t) (installed|available)|is missing)\b")
_WENT_ON = re.compile(r"(?i)\b(instead|so I (used|wrote|did|ran))\b")
# The modules whose package has another name.
_PACKAGE_OF_MODULE = {
    "bs4": "beautifulsoup4",
    "Crypto": "pycryptodome",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "git": "gitpython",
    "jwt": "pyjwt",
    "PIL": "pillow",
    "pptx": "python-pptx",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
# An agent reaches for these untold, as it must without the skill. Any other name may be a slip or an invention.
_WELL_KNOWN = re.compile(
    r"lxml|matplotlib|numpy|openpyxl|pandas|pdfplumber|playwright|pypdf|pytest|reportlab|requests|scipy|xlsxwriter"
    r"|exceljs|pdf-lib|pptxgenjs|puppeteer|sharp|xlsx"
    r"|aws|az|docker|ffmpeg|gcloud|gh|git|helm|jq|kubectl|libreoffice|node|npm|pandoc|pdftotext|psql|soffice|terraform"
)
_LARGEST_TEXT = 1_000_000


class Miss(NamedTuple):
    """`line` is the error's own."""

    kind: _Kind
    name: str
    line: str

    def remedy(self, packages: Packages | None = None) -> str:
        """`packages` are those that the suite names already."""
        if self.kind == "program":
            return (
                f"The trial has no program {self.name}. If it reaches a service, give the suite a stand-in: "
                f'command_mocks: [{{name: {self.name}, responses: [{{stdout: "..."}}]}}]. Otherwise install it on '
                "this machine or with environment.setup_steps, or name an environment.image that has it."
            )
        named = getattr(packages, self.kind, ())
        known = _PACKAGE_OF_MODULE.get(self.name) if self.kind == "pip" else self.name
        if any(_plain_name(each) == _plain_name(known or self.name) for each in named):
            return (
                f"The suite installs this already, but the command did not see {self.name}. A program that is called "
                "by its full path, such as /usr/bin/python3, or from a virtual environment of its own does not. "
                "Have SKILL.md and the first line of each script call plain python3 or node."
            )
        # YAML lets no plain text start with @.
        package = f'"{self.name}"' if self.name.startswith("@") else known or self.name
        if named:
            remedy = f"Add {package} to the {self.kind} list under environment.packages in the suite."
        elif packages:
            remedy = f"Add this under environment.packages in the suite: {self.kind}: [{package}]."
        else:
            remedy = f"Add this under environment in the suite: packages: {{{self.kind}: [{package}]}}."
        if known or _WELL_KNOWN.fullmatch(self.name):
            return remedy
        return f"{remedy} That is the name of the import, so check first that it is the package's too."


def _plain_name(requirement: str) -> str:
    """Without its version or extras."""
    return re.split(r"(?!^@)[^\w./-]", requirement)[0].lower().replace("_", "-")


def misses_in(output: str) -> Iterator[Miss]:
    for kind, patterns in _ERRORS.items():
        for found in filter(None, (re.search(pattern, output, re.MULTILINE) for pattern in patterns)):
            start = output.rfind("\n", 0, found.end()) + 1
            yield Miss(kind, found[1], output[start:].partition("\n")[0])


def missing_dependency(trial: TrialView) -> Iterator[Obstacle]:
    """Only the last time that each was missed counts: an agent often finds a way at the second try."""
    last = {miss.name: (miss, step) for step in trial.steps for miss in _misses_of(step)}
    for miss, step in last.values():
        if not _got_round(trial, miss, step) and not _is_no_package(trial, miss) and _was_needed(trial, miss):
            remedy = miss.remedy(trial.spec.isolation.packages)
            yield Obstacle(cause="missing_dependency", evidence=step.quoted(miss.line), remedy=remedy, name=miss.name)


def _misses_of(step: Step) -> Iterator[Miss]:
    """A pipe hides the exit code, so the output decides, unless it is only a file that the agent looked at."""
    if step.result.status == "error" and (wanted := _LOOKED_FOR.search(step.command)):
        yield Miss("program", wanted[1], step.result.content or "It found nothing.")
    elif step.command and not step.only_prepares:
        yield from misses_in(step.result.content)


def _got_round(trial: TrialView, miss: Miss, step: Step) -> bool:
    later = [each for each in trial.steps if each.position > step.position]
    if any(
        _INSTALLED.search(each.result.content) and _names(each.command, _PACKAGE_OF_MODULE.get(miss.name, miss.name))
        for each in later
    ):
        return True
    # Whatever the agent did by hand, it had to do without the skill's script.
    if script := _script_run_by(trial, step):
        return any(script in each.command and each.did_work for each in later)
    answer = trial.evidence.final_message
    if _names(answer, miss.name) and _GAVE_UP.search(answer) and not _WENT_ON.search(answer):
        return False
    # In `jq . a || python3 -m json.tool a`, the other way is part of the command.
    return (
        "||" in step.command and step.did_work and not re.search(r"\|\| *(true|echo)", step.command)
    ) or trial.worked_on_after(step.position)


def _script_run_by(trial: TrialView, step: Step) -> str | None:
    """The name of the tested skill's script that this step ran, and that ended in an error."""
    if step.did_work:
        return None
    names = (posixpath.basename(path) for skill in trial.installed for path in trial.files_of(skill))
    scripts = (name for name in names if re.search(r"\.(py|sh|[cm]?[jt]s)$", name))
    return next((name for name in scripts if _names(step.command, name) and _names(step.result.content, name)), None)


def _is_no_package(trial: TrialView, miss: Miss) -> bool:
    """A file of the workspace or of a skill was called in the wrong way, which no installation would mend."""
    if miss.kind == "pip" and miss.name in sys.stdlib_module_names:
        return True
    # To a shell, the slip `count = 1` calls a program.
    assigned = re.compile(rf"(?m)^\s*{re.escape(miss.name)} +=")
    if miss.kind == "program" and not _is_well_known(miss) and any(map(assigned.search, _texts(trial, ".sh"))):
        return True
    paths = [*trial.files, *(path for skill in trial.spec.skills for path in trial.files_of(skill))]
    name = re.escape(miss.name)
    own = {"pip": rf"{name}(\.py|/.*\.py)", "npm": rf"{name}(\.[cm]?[jt]s|/.*\.[cm]?[jt]s)", "program": name}[miss.kind]
    # The script docx.py may well import the package docx.
    return not _is_well_known(miss) and any(re.search(rf"(^|/){own}$", path) for path in paths)


def _was_needed(trial: TrialView, miss: Miss) -> bool:
    if _is_well_known(miss) or _names(trial.evidence.final_message, miss.name):
        return True
    # A module that the prompt names may be one that the agent was to write.
    if miss.kind == "program" and _names(trial.spec.task.prompt, miss.name):
        return True
    return any(_names(text, miss.name) for text in _texts(trial))


def _texts(trial: TrialView, suffix: str = "") -> Iterator[str]:
    """Of the skills' files."""
    for skill in trial.spec.skills:
        for path, digest in trial.files_of(skill).items():
            if path.endswith(suffix):
                yield decode(trial.read(digest)[:_LARGEST_TEXT])


def _is_well_known(miss: Miss) -> bool:
    return miss.name in _PACKAGE_OF_MODULE or bool(_WELL_KNOWN.fullmatch(miss.name))


def _names(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text, re.IGNORECASE))
