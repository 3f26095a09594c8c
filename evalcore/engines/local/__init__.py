"""The engine `local`: a small model on the CPU, for a machine with no agent and no account."""

import hashlib
import os
import sys
from collections import deque
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from evalcore.engines.local.events import Answer, Choice, Delta, Event, Failure, Job, Loading, Ready
from evalcore.engines.local.models import FileModel, Model, find_model, require_gguf
from evalcore.engines.local.settings import Settings, read_settings
from evalcore.engines.protocol import Access, Activity, Capabilities, Engine, EngineRequest, EventReader, Reply, Turn
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.broken import Broken
from evalcore.records.command import Command, Stream
from evalcore.records.evidence import ToolCall, TranscriptEntry, Usage
from evalcore.records.trial import EngineSpec
from evalcore.wording import count, shorten

SKILL_FOLDER = ".agents/skills"
_EXTRA = ("xllamacpp", "gguf", "huggingface_hub", "numpy", "filelock")
# These files decide what the model is asked and how it samples.
_BEHAVIOUR = ("agent.py", "inference.py", "prompts.py")
_NO_PREDICTION = (
    "These results come from a small local model without tools. "
    "They predict nothing about Claude Code, Codex or other agents."
)


def connect(request: EngineRequest, environ: Mapping[str, str]) -> Engine:
    _require_extra()
    settings, notices = read_settings(request.kwargs)
    if request.base_url:
        notices.append("The engine local ignores base_url: its model runs on this machine.")
    model = find_model(request.provider, request.model, environ)
    return LocalEngine(model, settings, notices, request.model_source)


class LocalEngine:
    capabilities = Capabilities(
        skill_folders=(SKILL_FOLDER,), has_tools=False, reports_cost=False, most_at_once=1, has_provider=False
    )
    program = None

    def __init__(self, model: Model, settings: Settings, notices: list[str], model_source: str | None = None) -> None:
        self._model = model
        self._settings = settings
        sampling = {name: str(value) for name, value in settings.model_dump(exclude={"threads"}).items()}
        self.spec = EngineSpec(
            name="local",
            version=metadata.version("xllamacpp"),
            model=model.name,
            settings={"weights": model.fingerprint, "agent": _behaviour_digest(), **sampling},
        )
        self.access = Access(
            source="this machine's CPU",
            notices=(_NO_PREDICTION, *model.notices, *notices),
            reusable=model.pinned,
            model_source=model_source,
        )

    def prepare(self, progress: Progress) -> None:
        if isinstance(self._model, FileModel):
            require_gguf(self._model.file, str(self._model.file))
        elif not self._model.file.is_file():
            # Imported late: it brings in numpy and the hub's client.
            from evalcore.engines.local.fetch import fetch

            fetch(self._model, progress)

    def command(self, turn: Turn) -> Command:
        job = Job(
            model=self._model.file,
            settings=self._settings,
            prompt=turn.prompt,
            skill_folder=SKILL_FOLDER,
            skill_targets=tuple(skill.target for skill in turn.skills),
        )
        # -P keeps the workspace off the import path. The path is handed over because a per-user
        # installation cannot be found from the trial's own HOME.
        import_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        return Command(
            argv=(sys.executable, "-P", "-m", "evalcore.engines.local.agent"),
            stdin=job.model_dump_json(),
            # Threads that spin while they wait slow a busy machine down many times over.
            env={"PYTHONPATH": import_path, "OMP_WAIT_POLICY": "PASSIVE"},
            unset_prefixes=("LLAMA_",),
        )

    def reader(self, turn: Turn) -> EventReader:
        return LocalReader(turn, self._model.name, self._model.file)


class LocalReader:
    """Turns the events of the agent's process into a reply."""

    # The process ends by itself as soon as anything goes wrong.
    fatal: Broken | None = None

    def __init__(self, turn: Turn, model: str, file: Path) -> None:
        self._turn = turn
        self._model = model
        self._file = file
        self._events: TypeAdapter[Event] = TypeAdapter(Event)
        self._loading = False
        self._ready: Ready | None = None
        self._choice: Choice | None = None
        self._answer: Answer | None = None
        self._failure: Broken | None = None
        self._text = ""
        self._complaints: deque[str] = deque(maxlen=4)

    @property
    def activity(self) -> Activity:
        return "busy" if self._ready else "starting"

    def feed(self, stream: Stream, line: str) -> bool:
        if stream == "stderr":
            self._complaints.append(shorten(line.strip(), 300))
            return True
        try:
            event = self._events.validate_json(line)
        except ValidationError:
            return True
        self._take(event)
        return not isinstance(event, Delta)

    def finish(self, exit_code: int | None) -> Reply:
        ready = self._ready
        return Reply(
            transcript=self._transcript(),
            final_message=self._text,
            usage=self._usage(),
            model=self._model,
            offered={skill.name: skill.name in ready.skills for skill in self._turn.skills} if ready else {},
            broken=self._failure or self._crash(exit_code),
        )

    def _take(self, event: Event) -> None:
        match event:
            case Loading():
                self._loading = True
            case Ready():
                self._ready = event
            case Choice():
                self._choice = event
            case Delta():
                self._text += event.text
            case Answer():
                self._answer, self._text = event, event.text
            case Failure():
                self._failure = event.broken

    def _transcript(self) -> tuple[TranscriptEntry, ...]:
        entries = [TranscriptEntry(role="user", content=self._turn.prompt)]
        if self._choice and (skill := self._choice.skill):
            call = ToolCall(name="choose_skill", arguments={"skill": skill})
            entries.append(TranscriptEntry(role="tool_call", tool_call=call, loads_skill=skill))
        if self._text or self._answer:
            entries.append(TranscriptEntry(role="assistant", content=self._text))
        if self._answer and self._answer.cut:
            limit = count(self._answer.tokens.output, "token")
            entries.append(
                TranscriptEntry(role="error", content=f"The answer was cut at {limit} (engine.kwargs.max_tokens).")
            )
        return tuple(entries)

    def _usage(self) -> Usage:
        if not self._answer:
            return Usage()
        calls = [event.tokens for event in (self._choice, self._answer) if event]
        return Usage(
            input_tokens=sum(call.input for call in calls),
            output_tokens=sum(call.output for call in calls),
            cached_input_tokens=sum(call.cached for call in calls),
        )

    def _crash(self, exit_code: int | None) -> Broken | None:
        if exit_code is None or (exit_code == 0 and self._answer):
            return None
        said = " ".join(self._complaints) or "no message"
        if self._loading and not self._ready:
            return Broken(
                cause="model",
                message=f"llama.cpp could not load {self._file} (exit code {exit_code}: {said}). "
                "Check that it is a complete GGUF file of a chat model and that it fits in memory. "
                "A downloaded model is fetched again once you delete it.",
            )
        return Broken(
            cause="engine",
            message=f"The local model's process failed (exit code {exit_code}: {said}). "
            "If memory ran out, lower engine.kwargs.context_size.",
        )


def _require_extra() -> None:
    try:
        for package in _EXTRA:
            metadata.distribution(package)
    except metadata.PackageNotFoundError as error:
        raise SkilltrialError(
            f'The engine local needs the extra "local", and {error.name} is not installed. '
            "In a clone of skilltrial, run: uv tool install --reinstall '.[local]'"
        ) from error


def _behaviour_digest() -> str:
    sources = (resources.files(__name__).joinpath(name).read_bytes() for name in _BEHAVIOUR)
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]
