"""A rig on a Ray cluster. Each worker sets the run up for itself, and the driver plans with what one of them tells."""

import importlib.util
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.parsing.yaml_source import Map
from evalcore.redaction import secrets_in
from evalcore.runs.harness import Harness, set_up
from evalcore.runs.options import RunOptions
from evalcore.runs.ray import refusals
from evalcore.runs.ray.description import Description, stand_in_for
from evalcore.runs.ray.worker import Station
from evalcore.suite.entry_file import MOST_AT_ONCE
from evalcore.suite.model import Suite
from evalcore.trial.grade import Grader
from evalcore.trial.masking import check_files, redactor_for
from evalcore.trial.run_trial import Executor

if TYPE_CHECKING:
    from evalcore.runs.ray.driver import Order


@dataclass(frozen=True)
class RayHarness(Harness):
    order: "Order"
    grades_in_sandbox: bool

    def executor(self, suite: Suite, grader: Grader) -> Executor:
        from evalcore.runs.ray.driver import RayExecutor

        return RayExecutor(self.engine, grader.blobs, grader.redactor, order=self.order)

    def prepare(self, progress: Progress) -> None:
        if self.grades_in_sandbox:
            super().prepare(progress)

    def untraced(self) -> str | None:
        return self.order.description.untraced


def set_up_on_cluster(suite: Suite, options: RunOptions) -> Harness:
    _check(suite, options)
    from evalcore.runs.ray.driver import Order

    cases = tuple(replace(case, document=Map(1)) for case in suite.cases)
    sent = replace(suite, cases=cases, document=Map(1))
    order = Order(partial(_station, sent, replace(options, executor="local"), check_files(suite)))
    told, grades_in_sandbox = order.description, refusals.grades_in_sandbox(suite)
    if grades_in_sandbox:
        refusals.require_place_for_judges(told.design)
    # The driver needs no key. One that it does have is masked in the files that it sends, such as a skill's `.env`.
    keys = tuple(value for name, value in secrets_in(os.environ).items() if name.endswith("_API_KEY"))
    engine = replace(told.engine, access=replace(told.engine.access, secrets=keys))
    notices = tuple(notice.replace("this machine", "Ray's workers") for notice in told.notices)
    return RayHarness(told.design, engine, notices, told.warnings, {}, keys, order, grades_in_sandbox)


def cluster_size() -> int:
    """How many trials to have under way at a time."""
    _require_ray()
    from evalcore.runs.ray.connection import slots

    return min(max(slots(), 1), MOST_AT_ONCE)


def _station(suite: Suite, options: RunOptions, files: Sequence[str]) -> Station:
    """Called on a worker."""
    harness = set_up(suite, options)
    redactor = redactor_for(suite, harness.secrets, files)
    notices, warnings = (tuple(map(redactor.text, texts)) for texts in (harness.notices, harness.warnings))
    untraced = harness.untraced() if options.observe else None
    return Station(
        Description(harness.design, stand_in_for(harness.engine), notices, warnings, untraced),
        lambda blobs: Executor(harness.engine, blobs, redactor, suite.folders, harness.environ),
        partial(harness.prepare, Progress()),
    )


def _check(suite: Suite, options: RunOptions) -> None:
    if options.api_key:
        raise SkilltrialError(f"--api-key does not go with --executor ray. {refusals.KEYS_GO}.")
    if options.workspace or options.keep_workspaces:
        flag = "--workspace" if options.workspace else "--no-delete"
        raise SkilltrialError(f"{flag} needs a disk that Ray's workers do not share. Leave it out, or --executor.")
    refusals.refuse_written_keys(suite, options.base_url, options.engine_kwargs)
    _require_ray()


def _require_ray() -> None:
    if not importlib.util.find_spec("ray"):
        raise SkilltrialError(
            "--executor ray needs the extra `ray`, on every machine. In a clone and a virtual environment: "
            "pip install --constraint constraints.txt '.[ray]'"
        )
