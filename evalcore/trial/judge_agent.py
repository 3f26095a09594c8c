"""Starts a model judge in a rebuilt workspace, and gets its verdicts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import anyio
from anyio import from_thread, to_thread

from evalcore.checks import exchange
from evalcore.checks.context import Question
from evalcore.checks.material import Quarantined, blinded, pieces_of, quarantine
from evalcore.checks.verdict import CannotJudge
from evalcore.engines.protocol import Brief
from evalcore.records.broken import Broken
from evalcore.records.evidence import Usage
from evalcore.records.tree import Node, Tree, changes_between
from evalcore.records.trial import DEFAULT_MAX_TURNS, SkillSpec, TrialSpec
from evalcore.sandboxes.protocol import Sandbox, SandboxSetup
from evalcore.store.evidence import StoredEvidence
from evalcore.store.snapshot import Snapshots, restore
from evalcore.store.verdicts import ModelVerdict
from evalcore.text import read_text
from evalcore.trial.command_mocks import mocking
from evalcore.trial.grade import JudgeAgent
from evalcore.trial.sandbox import open_equipped
from evalcore.trial.session import AgentResult, Session, open_session
from evalcore.trial.workspace import configure_git, install_skills
from evalcore.wording import quote, shorten


class JudgeOutage(CannotJudge):
    """The judge's provider failed with `outage`, so asking again may help."""

    def __init__(self, fault: Broken, files: dict[str, str], outage: Broken) -> None:
        super().__init__(fault, files)
        self.outage = outage


@dataclass
class JudgeCall:
    """One question put to one judge. What each start of it used is added to `usage`."""

    agent: JudgeAgent
    question: Question
    evidence: StoredEvidence
    spec: TrialSpec
    usage: list[Usage]
    on_back_off: Callable[[float], None]
    _files: dict[str, str] = field(default_factory=dict)

    async def run(self) -> list[ModelVerdict]:
        """Raises CannotJudge."""
        engine, spec, blobs = self.agent.engine, self.spec, self.evidence.blobs
        await to_thread.run_sync(self.agent.prepare)
        has_tools, record = engine.capabilities.has_tools, self.evidence.record.workspace
        private = (*self.agent.private, blobs.folder.parent)
        setup = SandboxSetup(
            spec.task.env, record.sandbox if record else None, spec.isolation, engine.program, private=private
        )
        workspace = quarantine(self.evidence.files, engine.spec.name, engine.capabilities.skill_folders)
        async with open_equipped(spec.environment, setup, for_judge=True) as sandbox, mocking(spec, sandbox, blobs):
            # A judge without tools gets all of its material in the prompt.
            prompt = await to_thread.run_sync(self._set_up, sandbox, workspace if has_tools else None)
            snapshots = Snapshots(sandbox.files, blobs, self.agent.redactor, from_thread.check_cancelled)
            before = await to_thread.run_sync(snapshots.take)
            async with open_session(
                engine, sandbox, self.agent.redactor, network=spec.isolation.network, on_back_off=self.on_back_off
            ) as session:
                answers, ended = await self._converse(session, sandbox, prompt)
            await sandbox.pull()
            changes = changes_between(before, await to_thread.run_sync(snapshots.take))
        own = {path: node for path, node in changes.items() if workspace.suffix not in path and ".skill-up" not in path}
        clean, fault = self.agent.redactor.json, self._fault(ended)
        judged_by = " ".join(filter(None, (engine.spec.name, ended.reply.model or engine.spec.model)))
        return [
            ModelVerdict(
                passed=answer.passed,
                found=clean(answer.found),
                judged_by=clean(judged_by),
                changes=blobs.put_tree(own),
                files=self._files,
                recovery=fault and fault.message,
            )
            for answer in answers
        ]

    @property
    def _in_file(self) -> bool:
        return self.question.judge.output == "file"

    @property
    def _seconds(self) -> int | None:
        return self.question.judge.timeout_seconds or self.spec.timeout_seconds

    @property
    def _skills(self) -> tuple[SkillSpec, ...]:
        folders = self.agent.engine.capabilities.skill_folders
        return tuple(
            SkillSpec(
                name=skill.name, target=skill.target or f"{folders[0]}/{skill.name}", tree=skill.tree, tested=False
            )
            for skill in self.question.judge.skills
        )

    def _set_up(self, sandbox: Sandbox, workspace: Quarantined | None) -> str:
        """Returns the prompt."""
        question, evidence, blobs = self.question, self.evidence, self.evidence.blobs
        transcript = blinded(evidence.transcript, self.spec, blobs, keep_loading=question.sees_loading)
        task = self.agent.redactor.text(self.spec.task.prompt)
        pieces = pieces_of(question.judge.material, evidence, task, transcript, reads_files=bool(workspace))
        given = {f"context/{piece.file}": blobs.put(piece.content) for piece in pieces if piece.file}
        self._files |= given
        tree: Tree = {f"{exchange.FOLDER}/{path}": Node("file", 0o644, digest) for path, digest in given.items()}
        if self._in_file:
            tree[exchange.ANSWER_FILE] = Node("file", 0o644, blobs.put(exchange.blank_answers(len(question.criteria))))
        restore((workspace.tree if workspace else {}) | tree, sandbox.files, blobs, from_thread.check_cancelled)
        install_skills(sandbox, self._skills, blobs)
        configure_git(sandbox, [*self._skills, SkillSpec(name="", target=".skill-up", tree=None, tested=False)])
        criteria, skills = list(question.criteria.values()), [skill.name for skill in self._skills]
        return exchange.prompt_for(criteria, pieces, workspace, skills, in_file=self._in_file)

    async def _converse(
        self, session: Session, sandbox: Sandbox, prompt: str
    ) -> tuple[Sequence[exchange.Answer], AgentResult]:
        deadline = anyio.current_time() + (self._seconds or math.inf)
        resumes = session.engine.capabilities.resumes
        brief = Brief("judge", "", DEFAULT_MAX_TURNS, self._seconds)
        turn = replace(session.blank_turn, prompt=prompt, skills=self._skills, keep_session=resumes, brief=brief)
        for folder in ("run", "run/correction"):
            ended = await session.take(turn, deadline)
            self.usage.append(ended.reply.usage)
            self._log(folder, turn.prompt, ended)
            said = await self._answer_in(sandbox) if self._in_file else ended.reply.final_message
            try:
                return exchange.read_answers(said, len(self.question.criteria)), ended
            except exchange.Malformed as error:
                problem = error
            if fault := self._fault(ended):
                # A judge that has used up its time is not given that time again.
                if ended.broken and ended.broken.is_outage and anyio.current_time() < deadline:
                    raise JudgeOutage(fault, self._files, ended.broken)
                raise CannotJudge(fault, self._files)
            again = exchange.correction(problem, in_file=self._in_file)
            if resumes and ended.reply.session:
                turn = replace(turn, prompt=again, session=ended.reply.session, used_before=ended.reply.usage)
            else:
                turn = replace(turn, prompt=f"{prompt}\n\nYou answered:\n{shorten(said, 8000)}\n\n{again}")
        message = (
            f"The model judge's answer was still malformed after one correction ({problem}): {quote(said)}. "
            "Regrade to ask again, or give the judge a stronger model."
        )
        raise CannotJudge(Broken(cause="judge", message=self.agent.redactor.json(message)), self._files)

    async def _answer_in(self, sandbox: Sandbox) -> str:
        await sandbox.pull()
        file = sandbox.files.resolve() / exchange.ANSWER_FILE
        # A link could lead out of the sandbox.
        is_own = file.is_file() and file.resolve() == file
        return read_text(file) if is_own else ""

    def _log(self, folder: str, prompt: str, ended: AgentResult) -> None:
        texts = {"prompt.txt": prompt, "response.md": ended.reply.final_message}
        texts |= {f"{stream}.txt": "\n".join(lines) for stream, lines in ended.lines.items()}
        for name, text in texts.items():
            if text:
                self._files[f"{folder}/{name}"] = self.evidence.blobs.put(self.agent.redactor.json(text).encode())

    def _fault(self, ended: AgentResult) -> Broken | None:
        """A refused key keeps its cause, so that the run stops before more trials are paid for and not graded."""
        if broken := ended.broken:
            lasts = broken.cause in ("refusal", "context_overflow", "rejected")
            fix = "give the judge another model or less material, then regrade" if lasts else "a regrade is enough"
            message = f"The model judge broke. {broken.message} The agent's work is kept, so {fix}."
            return Broken(cause=broken.cause if broken.fatal else "judge", message=self.agent.redactor.json(message))
        if ended.timed_out:
            message = f"The model judge did not end within {self._seconds} s. Raise its timeout_seconds, then regrade."
            return Broken(cause="judge", message=message)
        return None
