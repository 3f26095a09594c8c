"""A harness on a Ray cluster. Each worker sets itself up, and the driver plans with what one of them tells."""

import importlib.util
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evalcore.engines.custom_settings import is_secret_name
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.parsing.yaml_source import Map
from evalcore.records.packages import Packages
from evalcore.redaction import Redactor, looks_like_key, secrets_in, url_secrets
from evalcore.runs.harness import Harness, set_up
from evalcore.runs.options import RunOptions
from evalcore.runs.ray.worker import Description, WorkerSetup, stand_in_for
from evalcore.sandboxes import get_environment
from evalcore.store.blobs import Blobs
from evalcore.suite.entry_file import MOST_AT_ONCE
from evalcore.suite.model import Suite
from evalcore.trial.masking import check_files, redactor_for
from evalcore.trial.run_trial import Executor
from evalcore.wording import listing

if TYPE_CHECKING:
    from evalcore.runs.ray.driver import Cluster


KEYS_GO = "Keys never travel to a Ray worker. Export them where `ray start` is run"


@dataclass(frozen=True, kw_only=True)
class RayHarness(Harness):
    cluster: "Cluster"
    grades_in_sandbox: bool

    def executor(self, blobs: Blobs, redactor: Redactor, private: tuple[Path, ...]) -> Executor:
        from evalcore.runs.ray.driver import RayExecutor

        return RayExecutor(self.cluster, blobs)

    def prepare(self, progress: Progress) -> None:
        if self.grades_in_sandbox:
            super().prepare(progress)

    def with_packages(self, suite: Suite, packages: Packages, progress: Progress, *, dry_run: bool) -> Harness:
        """One worker chooses the versions. The others install the same before their first trial."""
        from evalcore.runs.packages import with_versions

        if not dry_run:
            progress.note("Ray's workers install the suite's packages, unless they have them already.")
        isolation = self.isolation.replace(packages=packages)
        resolve = partial(with_versions, _to_send(suite), self.environment, isolation, Progress(), dry_run=dry_run)
        isolation = self.cluster.call(resolve)
        if self.grades_in_sandbox and not dry_run:
            with_versions(suite, self.environment, isolation, progress, dry_run=False, exactly=False)
        return replace(self, isolation=isolation)

    def why_unobservable(self) -> str | None:
        return self.cluster.description.untraced


def set_up_on_cluster(suite: Suite, options: RunOptions) -> Harness:
    _check(suite, options)
    from evalcore.runs.ray.driver import Cluster

    cluster = Cluster(partial(_set_up_worker, _to_send(suite), options, check_files(suite)))
    told = cluster.description
    grades_in_sandbox = any(check.needs_sandbox for case in suite.cases for check in case.checks)
    if grades_in_sandbox:
        _require_environment_for_judges(told)
    # The driver needs no key. One that it does have is masked in the files that it sends, such as a skill's `.env`.
    keys = tuple(value for name, value in secrets_in(os.environ).items() if name.endswith("_API_KEY"))
    return RayHarness(
        engine=replace(told.engine, access=replace(told.engine.access, secrets=keys)),
        environment=told.environment,
        isolation=told.isolation,
        notices=told.notices,
        warnings=told.warnings,
        secrets=keys,
        slots=cluster.slots,
        cluster=cluster,
        grades_in_sandbox=grades_in_sandbox,
    )


def cluster_size() -> int:
    """How many trials to have under way at a time."""
    _require_ray()
    from evalcore.runs.ray.driver import slots

    return min(max(slots(), 1), MOST_AT_ONCE)


def _to_send(suite: Suite) -> Suite:
    return replace(suite, cases=tuple(replace(case, document=Map(1)) for case in suite.cases), document=Map(1))


def _set_up_worker(suite: Suite, options: RunOptions, files: Sequence[str]) -> WorkerSetup:
    """Called on a worker."""
    harness = set_up(suite, options, machine="Ray's workers")
    redactor = redactor_for(suite, harness.secrets, files)
    notices, warnings = (tuple(map(redactor.text, texts)) for texts in (harness.notices, harness.warnings))
    untraced = harness.why_unobservable() if options.observe else None
    return WorkerSetup(
        Description(harness.environment, harness.isolation, stand_in_for(harness.engine), notices, warnings, untraced),
        lambda blobs: harness.executor(blobs, redactor, suite.folders),
        partial(harness.prepare, Progress()),
    )


def _check(suite: Suite, options: RunOptions) -> None:
    if options.api_key:
        raise SkilltrialError(f"--api-key does not go with --executor ray. {KEYS_GO}.")
    if options.workspace or options.keep_workspaces:
        flag = "--workspace" if options.workspace else "--no-delete"
        raise SkilltrialError(f"{flag} needs a disk that Ray's workers do not share. Leave it out, or --executor.")
    _refuse_written_keys(suite, options.base_url, options.engine_kwargs)
    _require_ray()


def _require_ray() -> None:
    if not importlib.util.find_spec("ray"):
        raise SkilltrialError(
            "--executor ray needs the extra `ray`, on every machine. In a clone and a virtual environment: "
            "pip install --constraint constraints.txt '.[ray]'"
        )


def _refuse_written_keys(suite: Suite, base_url: str | None, engine_kwargs: Mapping[str, str]) -> None:
    engine = suite.settings.engine
    found = [
        f"{section}.{name}"
        for section, entries in (*_sections(suite), ("engine.kwargs", engine_kwargs))
        for name, value in entries.items()
        if _is_key(name, value)
    ]
    urls = [base_url, engine.model.base_url, engine.custom.http.url if engine.custom and engine.custom.http else None]
    urls += [server.endpoint for case in suite.cases for server in case.mcp_servers]
    if any("@" in url and "$" not in url and url_secrets(url) for url in urls if url):
        found.append("an endpoint's URL")
    if found:
        raise SkilltrialError(f"A key is written in {listing(list(dict.fromkeys(found)))}. {KEYS_GO}.")


def _require_environment_for_judges(told: Description) -> None:
    why = f"The suite's judges run on this machine, in the trials' environment ({told.environment})"
    try:
        here = get_environment(told.environment).probe(told.isolation.replace(image_id=None))
    except SkilltrialError as error:
        raise SkilltrialError(f"{why}, which does not work here. {error}") from error
    if told.isolation.image_id not in (None, here.image_id):
        raise SkilltrialError(f"{why}, and {told.isolation.image} is not the workers' image here. Pull the same one.")


def _sections(suite: Suite) -> Iterator[tuple[str, Mapping[str, str]]]:
    engine = suite.settings.engine
    yield "environment.env", suite.settings.environment.env
    yield "engine.kwargs", engine.kwargs
    if engine.custom:
        yield "engine.custom.env", engine.custom.env
        yield "engine.custom.http.headers", engine.custom.http.headers if engine.custom.http else {}
    for server in (server for case in suite.cases for server in case.mcp_servers):
        yield f"mcp.servers.{server.name}", {**server.env, **server.headers}


def _is_key(name: str, value: str) -> bool:
    """A variable in the value is filled in on the worker."""
    named_so = is_secret_name(name) and "$" not in value and secrets_in({"KEY": value})
    return looks_like_key(value) or bool(named_so)
