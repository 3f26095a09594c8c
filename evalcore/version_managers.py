"""Keeps programs working that come from mise, asdf, pyenv and the like, although a trial has another HOME."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

# The variable that leads a manager to its installations or its settings, and where those are by default.
_IN_HOME = {
    "ASDF_CONFIG_FILE": ".asdfrc",
    "ASDF_DATA_DIR": ".asdf",
    "GOENV_ROOT": ".goenv",
    "JENV_ROOT": ".jenv",
    "NODENV_ROOT": ".nodenv",
    "NVM_DIR": ".nvm",
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "RUSTUP_HOME": ".rustup",
    "VOLTA_HOME": ".volta",
}
_IN_XDG_FOLDER = {
    "MISE_CONFIG_DIR": ("XDG_CONFIG_HOME", ".config", "mise"),
    "MISE_DATA_DIR": ("XDG_DATA_HOME", ".local/share", "mise"),
    "UV_PYTHON_INSTALL_DIR": ("XDG_DATA_HOME", ".local/share", "uv/python"),
}
# No variable leads to these. A manager looks for them in the working folder and above it, or in HOME.
_VERSION_FILES = (".tool-versions", ".python-version", ".ruby-version", ".node-version")
_ANSWER_SECONDS = 15

VARIABLES = (*_IN_HOME, *_IN_XDG_FOLDER, "MISE_NO_ENV", "MISE_TRUSTED_CONFIG_PATHS")


def manager_variables(trial_folders: Iterable[Path]) -> dict[str, str]:
    """What a trial on the host needs in its environment, for the managers that the user has."""
    home = Path.home()
    defaults = {name: home / path for name, path in _IN_HOME.items()}
    for name, (variable, default, path) in _IN_XDG_FOLDER.items():
        defaults[name] = Path(os.environ.get(variable) or home / default, path)
    found = {name: path for name in defaults if os.path.exists(path := os.environ.get(name) or str(defaults[name]))}
    if "MISE_DATA_DIR" in found:
        # Every shim fails in a folder whose mise.toml is not trusted.
        trusted = [*map(str, trial_folders), os.environ.get("MISE_TRUSTED_CONFIG_PATHS")]
        found["MISE_TRUSTED_CONFIG_PATHS"] = os.pathsep.join(filter(None, trusted))
        # A shim would add the user's [env], and so bring back keys that the agent or its commands must not get.
        found["MISE_NO_ENV"] = "1"
    return found


def copy_version_files(*folders: Path) -> None:
    """Make the choice of versions in the user's HOME hold in these folders too."""
    for name in _VERSION_FILES:
        if os.path.isfile(file := Path.home() / name):
            for folder in folders:
                with suppress(OSError):
                    shutil.copyfile(file, folder / name)


def behind_shim(command: Path, environ: Mapping[str, str] = os.environ) -> Path:
    """The program that a manager's shim would start from the current folder. Any other command is returned as it is."""
    real = command.resolve()
    if real.name in ("volta-shim", "mise"):
        manager = str(real.with_name(real.name.removesuffix("-shim")))
    elif command.parent.name == "shims":
        name = command.parent.parent.name.lstrip(".")
        manager = shutil.which(name, path=environ.get("PATH")) or str(command.parent.parent / "bin" / name)
    else:
        return command
    with suppress(OSError, subprocess.SubprocessError):
        answer = subprocess.check_output(
            [manager, "which", command.name],
            env=environ,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_ANSWER_SECONDS,
        )
        if os.path.isfile(program := os.fsdecode(answer.strip())):
            return Path(program)
    if real.name == "mise":
        # Where no version is chosen, mise's shim starts the next program of that name.
        others = (shutil.which(command.name, path=folder) for folder in os.get_exec_path(environ))
        return next((Path(other).absolute() for other in others if other and Path(other).resolve() != real), command)
    return command
