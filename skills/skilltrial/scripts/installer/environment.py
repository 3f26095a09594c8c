"""Finds the installed commands, or installs them in an environment of their own."""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from installer import NAME, SERVER, BootstrapError
from installer.source import find_source, without_login


def ensure_installed(is_outdated: Callable[[Path], bool]) -> Path:
    """The folder that holds both commands. If they are there and not outdated, nothing is written or fetched."""
    if (folder := _installed()) and not is_outdated(folder):
        return folder
    source = find_source()
    with _one_at_a_time():
        if (folder := _installed()) and not is_outdated(folder):
            return folder
        return _install(source)


def is_older(folder: Path, checkout: Path) -> bool:
    declared = (checkout / "evalcore/version.py").read_text("utf-8")
    return _version_in(_output_of(str(folder / NAME), "--version")) < _version_in(declared)


def _version_in(text: str) -> list[int]:
    match = re.search(r"\d+(\.\d+)+", text)
    return [int(part) for part in match[0].split(".")] if match else []


def _installed() -> Path | None:
    return next((folder for folder in _command_folders() if _has_commands(folder)), None)


def _command_folders() -> Iterator[Path]:
    """In the order of the installers, so that what an upgrade installs is found before what it replaces."""
    for folder in (_uv_commands, _pipx_commands):
        if found := folder():
            yield found
    yield data_folder() / "venv/bin"
    if server := shutil.which(SERVER):
        yield Path(server).absolute().parent


def _has_commands(folder: Path) -> bool:
    # A script can outlive the Python that it was made for, so only running it proves anything.
    return (folder / SERVER).exists() and bool(_output_of(str(folder / NAME), "--version"))


def _uv_commands() -> Path | None:
    answer = _output_of("uv", "tool", "dir", "--bin", "--color=never")
    return Path(os.path.abspath(answer)) if answer else None


def _pipx_commands() -> Path | None:
    folder = Path(os.environ.get("PIPX_BIN_DIR") or Path.home() / ".local/bin")
    return folder.absolute() if shutil.which("pipx") else None


def data_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", NAME)


def _pythons() -> str:
    """Before macOS 15, google-re2 has no wheel for Python 3.15, and uv would try to compile it."""
    macos = platform.mac_ver()[0].partition(".")[0]
    return ">=3.11,<3.15" if macos and int(macos) < 15 else ">=3.11"


def _install(source: str) -> Path:
    print(f"Installing {without_login(source)}", file=sys.stderr)
    if folder := _uv_commands():
        _run(
            "uv",
            "tool",
            "install",
            "--quiet",
            "--force",
            f"--python={_pythons()}",
            f"--reinstall-package={NAME}",
            source,
        )
    elif folder := _pipx_commands():
        _run("pipx", "install", "--force", "--python", sys.executable, source)
    else:
        folder = data_folder() / "venv/bin"
        # A venv whose Python has gone cannot be repaired. One that works is kept, in case the install fails.
        if not _output_of(str(folder / "python"), "-m", "pip", "--version"):
            _run(sys.executable, "-m", "venv", "--clear", str(folder.parent))
        _run(str(folder / "python"), "-m", "pip", "install", "--quiet", "--force-reinstall", source)
    if not _has_commands(folder):
        raise BootstrapError(f"The install left no working {NAME} and {SERVER} in {folder}.")
    # uv compiles nothing, which would leave that to the server's first start, while an agent waits for it.
    _output_of(str(folder / SERVER))
    return folder


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Each open conversation starts the plugin's server, and they would all install at once."""
    data_folder().mkdir(parents=True, exist_ok=True)
    with (data_folder() / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _run(*command: str) -> None:
    # Under --serve, stdin and stdout carry the protocol.
    if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr):
        raise BootstrapError(
            f"`{without_login(' '.join(command))}` failed, for the reason above. "
            "Do not retry with sudo or by the package's name."
        )


def _output_of(*command: str) -> str:
    """Empty if the program is missing or fails."""
    try:
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
