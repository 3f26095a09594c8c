"""Which model the user means, and where its GGUF file lies. Nothing here needs the network."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.store.cache import cache_folder
from evalcore.wording import quote

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
TOOL_MODEL = "HuggingFaceTB/SmolLM3-3B"
_PINNED = {
    TOOL_MODEL: "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
    DEFAULT_MODEL: "31b70e2e869a7173562077fd711b654946d38674",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
}
# Raise this when `convert` would write a different file: it names the cached file and keys the reuse of evidence.
_CONVERSION = 1
_HUB_NAME = re.compile(
    r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w./-]+))?(:(?P<gguf>.+\.gguf))?", re.ASCII | re.IGNORECASE
)
NAMING = (
    "For the engine local, name a .gguf file or a model on huggingface.co as owner/name[@revision][:file.gguf], "
    "or name no model to use the default."
)


@dataclass(frozen=True)
class FileModel:
    file: Path
    fingerprint: str
    pinned = True
    notices = ()

    @property
    def name(self) -> str:
        return self.file.name


@dataclass(frozen=True)
class HubModel:
    name: str
    repository: str
    revision: str
    gguf: str | None
    endpoint: str | None
    cache: Path

    @property
    def fingerprint(self) -> str:
        source = f"{self.repository}@{self.revision}"
        return f"{source}:{self.gguf}" if self.gguf else f"{source}, conversion {_CONVERSION}"

    @property
    def file(self) -> Path:
        digest = hashlib.sha256(self.fingerprint.encode()).hexdigest()[:12]
        return self.cache / f"{self.repository.replace('/', '--')}-{digest}.gguf"

    @property
    def pinned(self) -> bool:
        """Whether the name alone fixes the weights. A branch or a tag can move between two downloads."""
        return re.fullmatch(r"[0-9a-f]{40}", self.revision) is not None

    @property
    def notices(self) -> tuple[str, ...]:
        if self.pinned:
            return ()
        return (f"No earlier trial is reused, since {self.name} can change. Name a commit: {self.repository}@COMMIT.",)


Model = FileModel | HubModel


def find_model(provider: str | None, model: str | None, environ: Mapping[str, str]) -> Model:
    """A name with a slash may arrive split into `provider` and `model`."""
    name = "/".join(part for part in (provider, model) if part is not None) if model else DEFAULT_MODEL
    hub = _HUB_NAME.fullmatch(name)
    if hub is None or (name.lower().endswith(".gguf") and not hub["gguf"]):
        return _file_model(name)
    return HubModel(
        name=name,
        repository=hub["repository"],
        revision=hub["revision"] or _PINNED.get(hub["repository"], "main"),
        gguf=hub["gguf"],
        endpoint=environ.get("HF_ENDPOINT"),
        cache=cache_folder(environ) / "models",
    )


def require_gguf(file: Path, name: str) -> None:
    try:
        with file.open("rb") as opened:
            magic = opened.read(4)
    except OSError as error:
        raise SkilltrialError(f"Cannot read {name}: {error.strerror}. {NAMING}") from error
    if magic != b"GGUF":
        raise SkilltrialError(f"{name} is not a GGUF file. {NAMING}")


def _file_model(name: str) -> FileModel:
    try:
        file = Path(name).expanduser().absolute()
        status = file.stat()
    except (OSError, RuntimeError, ValueError) as error:
        raise SkilltrialError(f"The model {quote(name)} is neither a file nor a hub name. {NAMING}") from error
    # A digest of gigabytes takes too long for every start. No write leaves all of these as they were.
    return FileModel(file, f"{status.st_size}-{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns}")
