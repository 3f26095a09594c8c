"""Brings a hub model into the cache as one GGUF file: whole or not at all, and once among concurrent runs."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from evalcore.engines.local.checkpoint import DESCRIPTION_FILES, Unsupported, read_checkpoint
from evalcore.engines.local.convert import convert
from evalcore.engines.local.hub import Repository
from evalcore.engines.local.models import HubModel, require_gguf
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.wording import listing, suggest

_SAFETENSORS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_SPLIT_GGUF = re.compile(r"-\d{5}-of-\d{5}\.gguf$")
# The weights and the converted file lie side by side for a moment.
_ROOM_TO_CONVERT = 1.6


def fetch(model: HubModel, progress: Progress) -> None:
    try:
        model.cache.mkdir(parents=True, exist_ok=True)
        with _locked(model, progress), _scratch(model.file.with_suffix(".partial")) as folder:
            if not model.file.is_file():
                _publish(_build(model, folder, progress), model.file)
    except OSError as error:
        raise SkilltrialError(
            f"Cannot store {model.name} in {model.cache}: {error.strerror or error}. "
            "Make room or grant access there, or set SKILLTRIAL_CACHE_DIR to another folder."
        ) from error
    except Unsupported as error:
        raise SkilltrialError(
            f"Cannot convert {model.name}: {error}. Only models built like SmolLM2 are converted. "
            "Name a repository that has this model as a GGUF file, or a .gguf file on this machine."
        ) from error


@contextmanager
def _locked(model: HubModel, progress: Progress) -> Iterator[None]:
    lock = FileLock(model.file.with_suffix(".lock"))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        progress.note(f"Waiting for another run that is fetching {model.name}.")
        held = lock.acquire()
    with held:
        yield


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """The name is fixed, so that what a killed run left behind is cleared by the next."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _publish(file: Path, destination: Path) -> None:
    with file.open("rb") as opened:
        os.fsync(opened.fileno())
    file.replace(destination)


def _build(model: HubModel, folder: Path, progress: Progress) -> Path:
    repository = Repository(model, folder)
    if name := _choose_gguf(model, [name for name in repository.files if name.lower().endswith(".gguf")]):
        [file] = repository.download_weights([name], progress)
        require_gguf(file, f"{name} in {model.repository}")
        return file
    return _convert(model, repository, folder, progress)


def _choose_gguf(model: HubModel, names: list[str]) -> str | None:
    if model.gguf and model.gguf not in names:
        fix = suggest(model.gguf, names) if names else "It has no GGUF file at all: leave out the file's name."
        raise SkilltrialError(f"{model.repository} has no file {model.gguf}. {fix}")
    if not model.gguf and len(names) > 1:
        raise SkilltrialError(
            f"{model.repository} has several GGUF files: {listing(names, 20)}. Name one, as in {model.name}:{names[0]}"
        )
    name = model.gguf or next(iter(names), None)
    if name and _SPLIT_GGUF.search(name):
        raise SkilltrialError(
            f"{name} is one part of a split model. Download all parts yourself and give the path of the first."
        )
    return name


def _convert(model: HubModel, repository: Repository, folder: Path, progress: Progress) -> Path:
    shards = [name for name in repository.files if _SAFETENSORS.fullmatch(name)]
    if not shards:
        raise Unsupported("it has neither a GGUF file nor model.safetensors")
    for name in DESCRIPTION_FILES:
        if name in repository.files:
            repository.download(name)
    checkpoint = read_checkpoint(folder)
    weights = repository.download_weights(shards, progress, room_factor=_ROOM_TO_CONVERT)
    file = folder / "converted.gguf"
    convert(checkpoint, weights, file, lambda done, total: progress.advance("Converting", done, total, in_bytes=True))
    return file
