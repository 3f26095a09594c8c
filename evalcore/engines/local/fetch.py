"""Brings a hub model into the cache as one GGUF file: whole or not at all, and once among concurrent runs."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from filelock import FileLock, Timeout
from huggingface_hub import HfApi, errors, hf_hub_url
from huggingface_hub.utils.tqdm import tqdm

from evalcore.engines.local.convert import DESCRIPTION_FILES, Unsupported, convert, read_checkpoint
from evalcore.engines.local.models import NAMING, HubModel, require_gguf
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.wording import listing, suggest

_SAFETENSORS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_SPLIT_GGUF = re.compile(r"-\d{5}-of-\d{5}\.gguf$")
# The weights and the converted file lie side by side for a moment.
_ROOM_TO_CONVERT = 1.6
_TIMEOUT_SECONDS = 20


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
            f"Cannot convert {model.name}: {error}. Only models built like SmolLM2 or SmolLM3 are converted. "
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
    repository = _Repository(model, folder)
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


def _convert(model: HubModel, repository: "_Repository", folder: Path, progress: Progress) -> Path:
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


class _Repository:
    """One revision of a repository on the hub.

    It downloads into `folder`, not into the hub's own cache, where the original weights would stay behind.
    """

    def __init__(self, model: HubModel, folder: Path) -> None:
        self._model = model
        self._folder = folder
        self._api = HfApi(endpoint=model.endpoint)
        with self._explained():
            info = self._api.model_info(model.repository, revision=model.revision, timeout=_TIMEOUT_SECONDS)
        self._commit = info.sha
        self.files = sorted(sibling.rfilename for sibling in info.siblings or ())

    def size(self, names: Sequence[str]) -> int:
        urls = (
            hf_hub_url(self._model.repository, n, revision=self._commit, endpoint=self._api.endpoint) for n in names
        )
        with self._explained():
            return sum(self._api.get_hf_file_metadata(url=url, timeout=_TIMEOUT_SECONDS).size or 0 for url in urls)

    def download(self, name: str, on_bytes: Callable[[int], None] = lambda _: None) -> Path:
        with self._explained():
            file = self._api.hf_hub_download(
                self._model.repository, name, revision=self._commit, local_dir=self._folder, tqdm_class=_bar(on_bytes)
            )
        return Path(file)

    def download_weights(self, names: Sequence[str], progress: Progress, *, room_factor: float = 1) -> list[Path]:
        """Starts only if the disk has room for `room_factor` times their size."""
        total, done = self.size(names), 0
        self._require_room(int(total * room_factor))
        task = f"Downloading {self._model.name}"

        def on_bytes(more: int) -> None:
            nonlocal done
            done += more
            if done < total:
                progress.advance(task, done, total, in_bytes=True)

        progress.note(f"{task} once ({_in_words(total)}). The model is kept in {self._model.cache}.")
        on_bytes(0)
        files = [self.download(name, on_bytes) for name in names]
        progress.advance(task, total, total, in_bytes=True)
        return files

    def _require_room(self, needed: int) -> None:
        free = shutil.disk_usage(self._folder).free
        if free < needed:
            raise SkilltrialError(
                f"{self._model.name} needs {_in_words(needed)} in {self._model.cache}, and {_in_words(free)} is free. "
                "Make room, or set SKILLTRIAL_CACHE_DIR to a folder on another disk."
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The disk's errors pass through."""
        try:
            yield
        except errors.HFValidationError as error:
            raise SkilltrialError(f"{self._model.name} is not a valid hub name. {NAMING}") from error
        # The hub's client raises ValueError for a proxy of a kind that it does not know.
        except (httpx2.HTTPError, OSError, RuntimeError, ValueError, errors.XetDownloadError) as error:
            if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
                raise
            raise SkilltrialError(f"Cannot download {self._model.name}: {self._cause_and_fix(error)}") from error

    def _cause_and_fix(self, error: BaseException) -> str:
        hub = self._api.endpoint
        answered = next((e for e in (error, error.__cause__) if isinstance(e, errors.HfHubHTTPError)), None)
        if answered is None:
            return (
                f"the transfer from {hub} failed ({error}). Check the network, the proxy and HF_HUB_OFFLINE, "
                "and try again, or name a .gguf file as the model."
            )
        status = answered.response.status_code
        if status == 404:
            return f"{hub} has no such model or revision (404). {NAMING}"
        if status in (401, 403):
            # The hub also answers 401 for a name that does not exist.
            return (
                f"{hub} refused ({status}). The name is wrong, or the model is private or gated: "
                f"then accept its terms there and set HF_TOKEN. {NAMING}"
            )
        return f"{hub} answered {status}. Try again later, or name a .gguf file as the model."


def _bar(on_bytes: Callable[[int], None]) -> type[tqdm]:
    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: int = 1) -> None:
            on_bytes(n)

        # Without these two, the hub's Xet client makes a second bar, and each byte would count twice.
        def update_transfer(self, n: int = 1) -> None: ...

        def set_transfer_postfix_str(self, text: str, refresh: bool = True) -> None: ...

    return Bar


def _in_words(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
