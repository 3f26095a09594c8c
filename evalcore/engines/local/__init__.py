"""The engine `local`: a small model on the CPU, for a machine with no agent and no account."""

import hashlib
import os
import sys
from collections.abc import Mapping
from importlib import metadata, resources

from evalcore.engines.local.events import Job
from evalcore.engines.local.models import Model, find_model
from evalcore.engines.local.reader import LocalReader
from evalcore.engines.local.settings import Settings, read_settings
from evalcore.engines.protocol import Access, Capabilities, Engine, EngineRequest, Turn
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.records.command import Command
from evalcore.records.trial import EngineSpec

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
    return LocalEngine(find_model(request.provider, request.model, environ), settings, notices)


class LocalEngine:
    capabilities = Capabilities(
        skill_folders=(SKILL_FOLDER,), has_tools=False, reports_cost=False, most_at_once=1, has_provider=False
    )
    program = None

    def __init__(self, model: Model, settings: Settings, notices: list[str]) -> None:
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
            source="this machine's CPU", notices=(_NO_PREDICTION, *model.notices, *notices), reusable=model.pinned
        )

    def prepare(self, progress: Progress) -> None:
        self._model.prepare(progress)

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

    def reader(self, turn: Turn) -> LocalReader:
        return LocalReader(turn, self._model.name, self._model.file)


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
