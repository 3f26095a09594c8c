"""skilltrial's library. The names here are its public API; each is imported when first used, to start quickly."""

import importlib
from typing import TYPE_CHECKING, Any

from evalcore.version import VERSION

if TYPE_CHECKING:
    from evalcore.commands.apply_patch import apply_patch as apply_patch
    from evalcore.commands.clean import clean as clean
    from evalcore.commands.compare import compare as compare
    from evalcore.commands.doctor import doctor as doctor
    from evalcore.commands.history import history as history
    from evalcore.commands.import_suite import import_suite as import_suite
    from evalcore.commands.init import init as init
    from evalcore.commands.propose_case import propose_case as propose_case
    from evalcore.commands.read_failures import read_failures as read_failures
    from evalcore.commands.read_trial import read_trial as read_trial
    from evalcore.commands.regrade import regrade as regrade
    from evalcore.commands.report import report as report
    from evalcore.commands.review import publish as publish
    from evalcore.commands.review import review_skill as review_skill
    from evalcore.commands.review import review_skills as review_skills
    from evalcore.commands.run import run as run
    from evalcore.commands.scan import scan_skill as scan_skill
    from evalcore.commands.site import build_site as build_site
    from evalcore.commands.validate import list_cases as list_cases
    from evalcore.commands.validate import validate as validate
    from evalcore.errors import SkilltrialError as SkilltrialError
    from evalcore.events import Progress as Progress
    from evalcore.patch.undo import undo_patch as undo_patch
    from evalcore.records.patch import Edit as Edit
    from evalcore.records.patch import PatchRequest as PatchRequest
    from evalcore.records.patch import PatchResult as PatchResult
    from evalcore.records.review import ReviewRequest as ReviewRequest
    from evalcore.records.review import ReviewResult as ReviewResult
    from evalcore.records.summary import Batch as Batch
    from evalcore.records.summary import Summary as Summary
    from evalcore.runs.options import RunOptions as RunOptions

__version__ = VERSION

_HOMES = {
    "Batch": "records.batch",
    "Edit": "records.patch",
    "PatchRequest": "records.patch",
    "PatchResult": "records.patch",
    "Progress": "events",
    "ReviewRequest": "records.review",
    "ReviewResult": "records.review",
    "RunOptions": "runs.options",
    "SkilltrialError": "errors",
    "Summary": "records.summary",
    "apply_patch": "commands.apply_patch",
    "build_site": "commands.site",
    "clean": "commands.clean",
    "compare": "commands.compare",
    "doctor": "commands.doctor",
    "history": "commands.history",
    "import_suite": "commands.import_suite",
    "init": "commands.init",
    "list_cases": "commands.validate",
    "propose_case": "commands.propose_case",
    "publish": "commands.review",
    "read_failures": "commands.read_failures",
    "read_trial": "commands.read_trial",
    "regrade": "commands.regrade",
    "report": "commands.report",
    "review_skill": "commands.review",
    "review_skills": "commands.review",
    "run": "commands.run",
    "scan_skill": "commands.scan",
    "undo_patch": "patch.undo",
    "validate": "commands.validate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
