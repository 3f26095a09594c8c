"""skilltrial's library. The names here are its public API; each is imported when first used, to start quickly."""

import importlib
from typing import TYPE_CHECKING, Any

from evalcore.version import VERSION

if TYPE_CHECKING:
    from evalcore.commands.ablate import ablate_skill as ablate_skill
    from evalcore.commands.apply_patch import apply_patch as apply_patch
    from evalcore.commands.clean import clean as clean
    from evalcore.commands.compare import compare as compare
    from evalcore.commands.doctor import DoctorItem as DoctorItem
    from evalcore.commands.doctor import DoctorResult as DoctorResult
    from evalcore.commands.doctor import ProbeReport as ProbeReport
    from evalcore.commands.doctor import doctor as doctor
    from evalcore.commands.history import HistoryEvent as HistoryEvent
    from evalcore.commands.history import HistoryPage as HistoryPage
    from evalcore.commands.history import history as history
    from evalcore.commands.import_suite import ImportResult as ImportResult
    from evalcore.commands.import_suite import import_suite as import_suite
    from evalcore.commands.init import InitResult as InitResult
    from evalcore.commands.init import init as init
    from evalcore.commands.library import check_library as check_library
    from evalcore.commands.propose_case import propose_case as propose_case
    from evalcore.commands.read_failures import read_failures as read_failures
    from evalcore.commands.read_trial import read_trial as read_trial
    from evalcore.commands.regrade import regrade as regrade
    from evalcore.commands.report import report as report
    from evalcore.commands.review import publish as publish
    from evalcore.commands.review import review_skill as review_skill
    from evalcore.commands.review import review_skills as review_skills
    from evalcore.commands.run import run as run
    from evalcore.commands.scan import ScannedSkill as ScannedSkill
    from evalcore.commands.scan import ScanPage as ScanPage
    from evalcore.commands.scan import scan_skill as scan_skill
    from evalcore.commands.site import build_site as build_site
    from evalcore.commands.undo_patch import UndoResult as UndoResult
    from evalcore.commands.undo_patch import undo_patch as undo_patch
    from evalcore.commands.usage import read_usage as read_usage
    from evalcore.commands.validate import CaseList as CaseList
    from evalcore.commands.validate import ListedCase as ListedCase
    from evalcore.commands.validate import ValidatedSkill as ValidatedSkill
    from evalcore.commands.validate import Validation as Validation
    from evalcore.commands.validate import list_cases as list_cases
    from evalcore.commands.validate import validate as validate
    from evalcore.diagnose.failures import Failure as Failure
    from evalcore.diagnose.failures import FailurePage as FailurePage
    from evalcore.diagnose.failures import OtherFailedCheck as OtherFailedCheck
    from evalcore.diagnose.proposal import Proposal as Proposal
    from evalcore.diagnose.proposal import ProposedCase as ProposedCase
    from evalcore.diagnose.skill_size import FileSize as FileSize
    from evalcore.diagnose.skill_size import SectionSize as SectionSize
    from evalcore.diagnose.skill_size import SkillSize as SkillSize
    from evalcore.diagnose.trial_page import FailedCheck as FailedCheck
    from evalcore.diagnose.trial_page import TrialPage as TrialPage
    from evalcore.errors import SkilltrialError as SkilltrialError
    from evalcore.events import Progress as Progress
    from evalcore.probe.traits import AgentTraits as AgentTraits
    from evalcore.records.ablation import AblatedSection as AblatedSection
    from evalcore.records.ablation import AblationResult as AblationResult
    from evalcore.records.batch import Batch as Batch
    from evalcore.records.batch import Flaky as Flaky
    from evalcore.records.batch import ModelComparison as ModelComparison
    from evalcore.records.batch import ModelDifference as ModelDifference
    from evalcore.records.finding import Finding as Finding
    from evalcore.records.library import AgentList as AgentList
    from evalcore.records.library import Clash as Clash
    from evalcore.records.library import ConfusionRow as ConfusionRow
    from evalcore.records.library import Duplicate as Duplicate
    from evalcore.records.library import LibraryResult as LibraryResult
    from evalcore.records.library import LibrarySkill as LibrarySkill
    from evalcore.records.library import Overlap as Overlap
    from evalcore.records.patch import Edit as Edit
    from evalcore.records.patch import Flip as Flip
    from evalcore.records.patch import PatchRequest as PatchRequest
    from evalcore.records.patch import PatchResult as PatchResult
    from evalcore.records.patch import SizeChange as SizeChange
    from evalcore.records.patch import Tally as Tally
    from evalcore.records.patch import TriedCase as TriedCase
    from evalcore.records.previous import Fall as Fall
    from evalcore.records.previous import PreviousVersion as PreviousVersion
    from evalcore.records.previous import RegressionCheck as RegressionCheck
    from evalcore.records.review import Deduction as Deduction
    from evalcore.records.review import Dimensions as Dimensions
    from evalcore.records.review import ReviewBatch as ReviewBatch
    from evalcore.records.review import ReviewRequest as ReviewRequest
    from evalcore.records.review import ReviewResult as ReviewResult
    from evalcore.records.review import TierRow as TierRow
    from evalcore.records.safety import SafetyFinding as SafetyFinding
    from evalcore.records.safety import Uninspected as Uninspected
    from evalcore.records.summary import AgentRuns as AgentRuns
    from evalcore.records.summary import ArmCounts as ArmCounts
    from evalcore.records.summary import ArmSummary as ArmSummary
    from evalcore.records.summary import CaseCounts as CaseCounts
    from evalcore.records.summary import ErrorGroup as ErrorGroup
    from evalcore.records.summary import Estimate as Estimate
    from evalcore.records.summary import Holdout as Holdout
    from evalcore.records.summary import Lift as Lift
    from evalcore.records.summary import ModelUse as ModelUse
    from evalcore.records.summary import Rate as Rate
    from evalcore.records.summary import SettlingRun as SettlingRun
    from evalcore.records.summary import Spent as Spent
    from evalcore.records.summary import Summary as Summary
    from evalcore.records.summary import Triggering as Triggering
    from evalcore.records.usage import LoadedCounts as LoadedCounts
    from evalcore.records.usage import OfferedCounts as OfferedCounts
    from evalcore.records.usage import SkippedCounts as SkippedCounts
    from evalcore.records.usage import UsagePage as UsagePage
    from evalcore.records.usage import UsagePrompt as UsagePrompt
    from evalcore.reports.compare import CaseCell as CaseCell
    from evalcore.reports.compare import CaseRow as CaseRow
    from evalcore.reports.compare import ComparedRun as ComparedRun
    from evalcore.reports.compare import Comparison as Comparison
    from evalcore.reports.compare import ComparisonGate as ComparisonGate
    from evalcore.reports.compare import Contrast as Contrast
    from evalcore.review.site.output import ListedReview as ListedReview
    from evalcore.review.site.output import SiteProblem as SiteProblem
    from evalcore.review.site.output import SiteResult as SiteResult
    from evalcore.runs.options import RunOptions as RunOptions
    from evalcore.store.clean import CleanResult as CleanResult
    from evalcore.store.clean import RemovedFiles as RemovedFiles

__version__ = VERSION

_NAMES_BY_MODULE = {
    "commands.ablate": ("ablate_skill",),
    "commands.apply_patch": ("apply_patch",),
    "commands.clean": ("clean",),
    "commands.compare": ("compare",),
    "commands.doctor": ("DoctorItem", "DoctorResult", "ProbeReport", "doctor"),
    "commands.history": ("HistoryEvent", "HistoryPage", "history"),
    "commands.import_suite": ("ImportResult", "import_suite"),
    "commands.init": ("InitResult", "init"),
    "commands.library": ("check_library",),
    "commands.propose_case": ("propose_case",),
    "commands.read_failures": ("read_failures",),
    "commands.read_trial": ("read_trial",),
    "commands.regrade": ("regrade",),
    "commands.report": ("report",),
    "commands.review": ("publish", "review_skill", "review_skills"),
    "commands.run": ("run",),
    "commands.scan": ("ScannedSkill", "ScanPage", "scan_skill"),
    "commands.site": ("build_site",),
    "commands.undo_patch": ("UndoResult", "undo_patch"),
    "commands.usage": ("read_usage",),
    "commands.validate": ("CaseList", "ListedCase", "ValidatedSkill", "Validation", "list_cases", "validate"),
    "diagnose.failures": ("Failure", "FailurePage", "OtherFailedCheck"),
    "diagnose.proposal": ("Proposal", "ProposedCase"),
    "diagnose.skill_size": ("FileSize", "SectionSize", "SkillSize"),
    "diagnose.trial_page": ("FailedCheck", "TrialPage"),
    "errors": ("SkilltrialError",),
    "events": ("Progress",),
    "probe.traits": ("AgentTraits",),
    "records.ablation": ("AblatedSection", "AblationResult"),
    "records.batch": ("Batch", "Flaky", "ModelComparison", "ModelDifference"),
    "records.finding": ("Finding",),
    "records.library": ("AgentList", "Clash", "ConfusionRow", "Duplicate", "LibraryResult", "LibrarySkill", "Overlap"),
    "records.patch": ("Edit", "Flip", "PatchRequest", "PatchResult", "SizeChange", "Tally", "TriedCase"),
    "records.previous": ("Fall", "PreviousVersion", "RegressionCheck"),
    "records.review": ("Deduction", "Dimensions", "ReviewBatch", "ReviewRequest", "ReviewResult", "TierRow"),
    "records.safety": ("SafetyFinding", "Uninspected"),
    "records.summary": (
        "AgentRuns",
        "ArmCounts",
        "ArmSummary",
        "CaseCounts",
        "ErrorGroup",
        "Estimate",
        "Holdout",
        "Lift",
        "ModelUse",
        "Rate",
        "SettlingRun",
        "Spent",
        "Summary",
        "Triggering",
    ),
    "records.usage": ("LoadedCounts", "OfferedCounts", "SkippedCounts", "UsagePage", "UsagePrompt"),
    "reports.compare": ("CaseCell", "CaseRow", "ComparedRun", "Comparison", "ComparisonGate", "Contrast"),
    "review.site.output": ("ListedReview", "SiteProblem", "SiteResult"),
    "runs.options": ("RunOptions",),
    "store.clean": ("CleanResult", "RemovedFiles"),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]
