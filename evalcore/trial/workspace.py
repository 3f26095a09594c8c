"""Builds a trial's workspace, and records how the agent left it.

With `--workspace` it is a folder of the user's own. A skill may then take only a free place, and only for the trial.
"""

import os
import shlex
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from anyio import from_thread, to_thread

from evalcore.advice import Argument
from evalcore.errors import SkilltrialError
from evalcore.records.command import Command
from evalcore.records.evidence import WorkspaceRecord
from evalcore.records.tree import FOLDER, Tree, changes_between, folders_above
from evalcore.records.trial import GitSpec, SetupScript, SkillSpec, TrialSpec
from evalcore.redaction import Redactor
from evalcore.sandboxes.pipes import Output
from evalcore.sandboxes.protocol import CannotStart, Sandbox
from evalcore.store.blobs import Blobs
from evalcore.store.snapshot import Snapshots, remove, restore
from evalcore.wording import quote, shorten

LEAST_FREE_BYTES = 2**20
_SETUP_FOLDER = ".setup"
# The trial's HOME has no git identity, and an agent must be able to commit.
_GIT_CONFIG = """\
[user]
name = Developer
email = developer@example.com
[init]
defaultBranch = main
[core]
excludesFile = "{excludes}"
"""


class SetupFailed(Exception):
    """The workspace could not be built. The message is stored as the reason why the trial broke."""


class Workspace:
    def __init__(self, sandbox: Sandbox, spec: TrialSpec, blobs: Blobs, redactor: Redactor) -> None:
        self._sandbox, self._spec, self._blobs, self._redactor = sandbox, spec, blobs, redactor
        self._snapshots = Snapshots(sandbox.files, blobs, redactor, from_thread.check_cancelled)
        self._installed = [skill for skill in spec.skills if skill.tree]
        self.start: Tree = {}

    async def build(self) -> None:
        """In skill-up's order, except that skills come last, so that the recorded start is free of them."""
        task = self._spec.task
        configure_git(self._sandbox, self._spec.skills)
        for step in task.setup_steps:
            await self._shell(step, f"The set-up step {quote(step, 80)}", SKILL_UP_VARIANT=self._spec.variant)
        if task.setup_script:
            await self._run_script(task.setup_script)
        await self._add(task.fixture)
        if commands := _git_commands(task.git):
            await self._shell(" && ".join(commands), "context.git")
        await self._add(task.files)
        if task.git.diff:
            patch = self._sandbox.write_home("context.diff", self._blobs.get(task.git.diff))
            await self._shell(f"git apply {(path := shlex.quote(str(patch)))} && rm {path}", "context.git.apply_diff")
        await self._sandbox.pull()
        await to_thread.run_sync(self._record_start_and_install)

    async def record(self) -> WorkspaceRecord:
        await self._sandbox.pull()
        return await to_thread.run_sync(self._record)

    def _record_start_and_install(self) -> None:
        self.start = self._snapshots.take()
        install_skills(self._sandbox, self._installed, self._blobs)

    def _record(self) -> WorkspaceRecord:
        targets = [skill.target for skill in _in_workspace(self._installed)]
        end = self._snapshots.take(skip=targets)
        # Folders that exist only to hold a skill would tell a judge the arm.
        for folder in sorted({above for target in targets for above in folders_above(target)}, reverse=True):
            if folder not in self.start and not any(path.startswith(f"{folder}/") for path in end):
                end.pop(folder, None)
        end |= {path: node for path, node in self.start.items() if _is_within(path, targets)}
        return WorkspaceRecord(
            sandbox=self._sandbox.name,
            path=str(self._sandbox.workspace),
            start=self._blobs.put_tree(self.start),
            changes=self._blobs.put_tree(changes_between(self.start, end)),
            complete=self._snapshots.complete,
        )

    async def _add(self, digest: str | None) -> None:
        if digest:
            tree = self._blobs.get_tree(digest)
            await self._sandbox.pull()
            if self._spec.workspace:
                _check_files_replace_no_folder(self._sandbox.files, tree)
            await to_thread.run_sync(restore, tree, self._sandbox.files, self._blobs, from_thread.check_cancelled)

    async def _run_script(self, script: SetupScript) -> None:
        """Its files lie in HOME only while it runs, since they may tell the agent what was planted."""
        for path, node in self._blobs.get_tree(script.tree).items():
            if node.kind == "file" and node.content:
                content, executable = self._blobs.get(node.content), bool(node.mode & stat.S_IXUSR)
                self._sandbox.write_home(f"{_SETUP_FOLDER}/{path}", content, executable=executable)
        folder = self._sandbox.home / _SETUP_FOLDER
        command = f"bash {shlex.quote(str(folder / script.path))} && rm -rf {shlex.quote(str(folder))}"
        await self._shell(command, f"The set-up script {script.path}", SKILL_UP_VARIANT=self._spec.variant)

    async def _shell(self, script: str, what: str, **env: str) -> None:
        output = Output(self._redactor)
        try:
            exit_code = await self._sandbox.run(Command(("bash", "-c", script), env=env), output.add)
        except CannotStart as error:
            raise SetupFailed(f"{what} could not start ({error}). Install bash.") from error
        if exit_code:
            said = shorten((output.text("stderr") or output.text("stdout")).strip(), 600)
            raise SetupFailed(
                f"{what} ended with status {exit_code}. Fix it in the suite. It said: {said or 'nothing'}"
            )


def install_skills(sandbox: Sandbox, skills: Iterable[SkillSpec], blobs: Blobs) -> None:
    for skill in skills:
        if skill.tree and skill.plugin:
            for path, node in blobs.get_tree(skill.tree).items():
                from_thread.check_cancelled()
                if node.content:
                    content, executable = blobs.get(node.content), bool(node.mode & stat.S_IXUSR)
                    sandbox.write_home(f"{skill.target}/{path}", content, executable=executable)
        elif skill.tree:
            files = {f"{skill.target}/{path}": node for path, node in blobs.get_tree(skill.tree).items()}
            # A set-up step may have left a link on the way, which `restore` replaces and does not follow.
            restore({skill.target: FOLDER}, sandbox.files, blobs)
            remove(sandbox.files / skill.target)
            restore(files, sandbox.files, blobs, from_thread.check_cancelled)


def _in_workspace(skills: Iterable[SkillSpec]) -> list[SkillSpec]:
    """A plugin and its skills lie in HOME."""
    return [skill for skill in skills if not skill.plugin]


def configure_git(sandbox: Sandbox, skills: Iterable[SkillSpec]) -> None:
    """Git overlooks the installed skills, so that `git status` and `git add -A` do the same in every arm."""
    patterns = "".join(f"/{skill.target}/\n" for skill in _in_workspace(skills))
    excludes = sandbox.write_home(".gitignore", patterns.encode())
    sandbox.write_home(".gitconfig", _GIT_CONFIG.format(excludes=excludes).encode())


def _git_commands(git: GitSpec) -> list[str]:
    commands = ["git init --quiet"] if git.init else []
    for name, url in git.remotes.items():
        remote = shlex.join(["--", name, url])
        commands.append(f"{{ git remote set-url {remote} 2>/dev/null || git remote add {remote}; }}")
    if git.checkout:
        branch = shlex.quote(git.checkout)
        has_commits = "git rev-parse --quiet --verify HEAD >/dev/null"
        commands.append(f"if {has_commits}; then git switch --quiet {branch}; else git switch --quiet -c {branch}; fi")
    return commands


def _is_within(path: str, folders: Sequence[str]) -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


def check_skills_replace_nothing(spec: TrialSpec) -> None:
    folder = Path(spec.workspace or "")
    for skill in _in_workspace(spec.skills):
        taken = _not_folders(folder, folders_above(skill.target))
        if taken or os.path.lexists(folder / skill.target):
            raise SkilltrialError(
                f"Installing the skill would replace {folder / (taken[0] if taken else skill.target)}. "
                "Move that away, or give another ",
                Argument("workspace"),
                ".",
            )


def _check_files_replace_no_folder(folder: Path, tree: Tree) -> None:
    """A case's file may replace a file. It may not cost the user a whole folder, or a link to one."""
    files = [path for path, node in tree.items() if node.kind != "folder"]
    folders = {above for path in tree for above in folders_above(path)} | (tree.keys() - set(files))
    if taken := [*_not_folders(folder, sorted(folders)), *(path for path in files if (folder / path).is_dir())]:
        raise SetupFailed(
            f"A case's files would replace {folder / taken[0]} with something of another kind. "
            "Move that away, or give another --workspace."
        )


@contextmanager
def removing_skills_afterwards(spec: TrialSpec) -> Iterator[None]:
    """Takes the skills out of the user's folder however the trial ends, with the folders that were made for them."""
    if not spec.workspace:
        yield
        return
    check_skills_replace_nothing(spec)
    folder, targets = Path(spec.workspace), [skill.target for skill in _in_workspace(spec.skills)]
    made = {above for target in targets for above in folders_above(target) if not (folder / above).exists()}
    try:
        yield
    finally:
        # A link that the agent has put on the way leads to files that were never ours.
        for target in targets:
            if not _not_folders(folder, folders_above(target)):
                remove(folder / target)
        for path in sorted(made, reverse=True):
            if not _not_folders(folder, folders_above(path)):
                with suppress(OSError):
                    (folder / path).rmdir()


def _not_folders(folder: Path, paths: Iterable[str]) -> list[str]:
    present = [path for path in paths if os.path.lexists(folder / path)]
    return [path for path in present if (folder / path).is_symlink() or not (folder / path).is_dir()]


def require_disk_space(*folders: Path) -> None:
    """Raises on a full disk, where an agent or a script fails through no fault of the skill."""
    for folder in folders:
        # An agent may have deleted its own workspace.
        there = next(each for each in (folder, *folder.parents) if each.exists())
        disk = os.statvfs(there)
        # Some file systems have no count of their blocks or files, and give zero.
        if (disk.f_blocks and disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES) or (disk.f_files and not disk.f_favail):
            raise SkilltrialError(f"No space is left on the disk of {there}. Make room there.")
