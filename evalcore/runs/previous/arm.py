"""Decides what `--against` names, and adds that version to a run as the arm `previous`."""

import os
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from evalcore.advice import Argument, Message
from evalcore.errors import SkilltrialError
from evalcore.records.previous import PreviousVersion
from evalcore.records.trial import PREVIOUS
from evalcore.runs.plan import Arm
from evalcore.runs.previous.checkout import Repository
from evalcore.runs.previous.difference import difference
from evalcore.runs.previous.regressions import ARMS, LEAD_TO_CONFIRM
from evalcore.runs.previous.versions import in_folder, in_git, in_run, tested_as_a_whole
from evalcore.runs.resume import latest_run
from evalcore.runs.setup import RunSetup
from evalcore.skill.plugin_parts import PLUGIN_VARIABLE
from evalcore.store.runs import RunFolder, Store
from evalcore.suite.model import Suite
from evalcore.wording import listing, printable, quote

_AGAINST = Argument("against")
_Found = tuple[PreviousVersion, Suite | None]


def with_previous(setup: RunSetup, copies: ExitStack) -> RunSetup:
    """The earlier version lies in a folder that `copies` removes. Do that before any agent could come across it."""
    options, suite = setup.options, setup.suite
    resumed = latest_run(setup.store, suite, setup.harness.engine.spec.name) if options.resume else None
    recorded = resumed.record.previous if resumed else None
    if options.against is None and not recorded:
        if options.fail_on_regression:
            raise SkilltrialError(
                Argument("fail_on_regression"), " needs a version to compare with. Add ", _AGAINST, ", such as HEAD."
            )
        return setup
    scratch = Path(copies.enter_context(TemporaryDirectory(prefix="skilltrial-"))).resolve()
    if resumed and recorded and options.against in (None, recorded.ref):
        # The name may lead elsewhere by now, so the run's own copy is taken.
        version = in_run(suite, resumed, PREVIOUS, scratch) if PREVIOUS in resumed.record.arms else None
        return _with_arm(setup, recorded, version)
    _check_request(setup)
    previous, version = _find(os.fspath(options.against or ""), setup, scratch)
    if version is None:
        if not options.fail_on_regression:
            raise SkilltrialError(_is_missing(suite, previous), " Name a later revision, or leave out ", _AGAINST, ".")
        return _with_arm(setup, previous.replace(state="missing"), None, _is_missing(suite, previous))
    files, diff = difference(version, suite, setup.harness.engine)
    if not files:
        return _with_arm(setup, previous.replace(state="same"), None, _is_same(previous, setup), *_about_plugin(suite))
    notes = [*_about_plugin(suite), *_lacks_plugin(version)]
    return _with_arm(setup, previous.replace(changed_files=files, diff=diff), version, *notes)


def _with_arm(setup: RunSetup, previous: PreviousVersion, version: Suite | None, *warnings: str) -> RunSetup:
    tested, *controls = setup.arms
    arms = [tested, Arm(PREVIOUS, version), *controls] if version else setup.arms
    return replace(setup, arms=arms, previous=previous, warnings=[*setup.warnings, *warnings])


def _check_request(setup: RunSetup) -> None:
    options = setup.options
    if not tested_as_a_whole(setup.suite):
        raise SkilltrialError("The suite installs no skill, so there is no earlier version. Leave out ", _AGAINST, ".")
    if setup.harness.workspace:
        raise SkilltrialError("In one --workspace, each version would find the other's work. Leave out --workspace.")
    if options.fail_on_regression and options.iterations > 1:
        raise SkilltrialError("--fail-on-regression decides on one run. Use --repeats in place of --iteration.")


def _find(ref: str, setup: RunSetup, scratch: Path) -> _Found:
    """A name with two meanings is refused, since the wrong one would be paid for and believed."""
    suite, shown = setup.suite, printable(ref)
    # git would take the one for an option, and no program can be given the other.
    if not ref.strip() or ref.startswith("-") or "\0" in ref:
        raise SkilltrialError(
            _AGAINST,
            f" is {quote(shown)}. Give a git revision such as HEAD~1, a folder such as ./old, or a run's id.",
        )
    path = Path(os.path.abspath(os.path.expanduser(ref)))
    run = _named_run(ref, path, setup.store)
    copy = None if run else in_folder(suite, path)
    repository = Repository.around(tested_as_a_whole(suite)[0].skill.folder)
    try:
        commit = repository.commit(ref) if repository and not ref.startswith(("/", ".", "~")) else None
    except SkilltrialError:
        # A run or a folder needs no git, and the error recommends just those.
        if not (run or copy):
            raise
        commit = None
    if commit and (run or copy):
        other = f"the run {run.id}. For the run, give {run.path}" if run else f"a folder. For the folder, give ./{ref}"
        raise SkilltrialError(printable(f"{ref} is both a git revision and {other}. For the revision, give {ref}~0."))
    if run:
        if not run.record.is_of(suite.root, suite.skill_name):
            raise SkilltrialError(f"{run.id} tested {run.record.skill_name}, not {suite.skill_name}. Name another run.")
        version = in_run(suite, run, "with_skill", scratch)
        if setup.harness.engine.capabilities.takes_plugins and _lost_its_plugin(version, suite):
            raise SkilltrialError(
                f"{run.id} ran on {run.record.engine.name}, so it kept only the plugin's skills. "
                "Name a git revision or a folder."
            )
        return PreviousVersion(ref=run.id, source="run"), version
    if copy:
        return PreviousVersion(ref=shown, source="folder"), copy
    if repository and commit:
        return PreviousVersion(ref=shown, source="git", commit=commit), in_git(suite, repository, commit, scratch)
    raise SkilltrialError(_why_not_found(ref, path, repository, setup))


def _named_run(ref: str, path: Path, store: Store) -> RunFolder | None:
    by_name = {each.name: each for each in store.run_paths()}
    found = by_name.get(ref) or by_name.get(f"iteration-{ref}") or (path if os.path.isfile(path / "run.json") else None)
    return RunFolder.open(found) if found else None


def _lost_its_plugin(version: Suite, suite: Suite) -> bool:
    then, now = (any(each.is_plugin for each in one.skills) for one in (version, suite))
    return now and not then


def _why_not_found(ref: str, path: Path, repository: Repository | None, setup: RunSetup) -> str:
    suite = setup.suite
    if re.fullmatch(r"iteration-\d+", ref):
        latest = listing((each.name for each in setup.store.run_paths()), 5) or "none"
        return f'There is no run "{ref}". The latest are: {latest}.'
    if os.path.isdir(path):
        what = "plugin's manifest" if tested_as_a_whole(suite)[0].is_plugin else "SKILL.md"
        return printable(f"{path} has no {what}. Name the folder of the earlier version, a git revision or a run.")
    nothing = f"{quote(printable(ref))} is no folder and no run"
    if not repository:
        return f"{nothing}, and {suite.root} is not in a git repository. Name a copy of the earlier version, or a run."
    nothing += f", and the repository {repository.top} has no such revision."
    if remote := repository.remote_branches(ref):
        return f"{nothing} Did you mean {printable(remote[0])}?"
    if repository.is_shallow:
        return (
            f"{nothing} It is a shallow clone, which lacks earlier commits and other branches. Fetch the revision, "
            "such as with git fetch --unshallow. On GitHub, give actions/checkout fetch-depth: 0."
        )
    return f"{nothing} See git log for its commits, or fetch the branch."


def _is_missing(suite: Suite, previous: PreviousVersion) -> str:
    return f"{printable(suite.skill_name)} did not exist at {previous.label}, so there is no earlier version to run."


def _is_same(previous: PreviousVersion, setup: RunSetup) -> str:
    said = f"The skill's files are the same as in {previous.label}, so only today's version runs."
    if setup.options.fail_on_regression:
        said += (
            " Once they differ, the earlier version takes as many agent runs as today's, "
            f"and each case that broke takes {len(ARMS) * LEAD_TO_CONFIRM} more."
        )
    is_head = (previous.source, previous.ref) == ("git", "HEAD")
    repository = Repository.around(tested_as_a_whole(setup.suite)[0].skill.folder) if is_head else None
    if not (repository and repository.commit("HEAD~1")):
        return said
    return Message(said, " To test your last commit, give ", Argument("against", "HEAD~1"), ".")


def _about_plugin(suite: Suite) -> list[str]:
    return [
        f"Only the skill's own files are compared, and not the rest of its plugin {each.skill.name}. To compare that "
        "too, run a suite in the plugin's folder."
        for each in suite.skills
        if each.is_plugin and not each.tested
    ]


def _lacks_plugin(version: Suite) -> list[str]:
    return [
        f"The earlier version of {each.skill.name} uses ${{{found[1]}}}, and today's does not, so neither has its "
        "plugin. Failures of the earlier version may be due to that."
        for each in version.skills
        if each.tested and not each.plugin and (found := PLUGIN_VARIABLE.search(each.skill.body))
    ]
