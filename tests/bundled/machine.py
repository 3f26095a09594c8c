"""A user's machine before skilltrial: an empty HOME, the agents, and only the installers that a test asks for."""

import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support import AGENT_BIN, MORE_AGENT_BIN, REAL_HOME, REPOSITORY
from tests.support.suites import cli

SKILL_FOLDERS = {"claude-code": ".claude/skills", "codex": ".agents/skills"}
_PROXIES = [
    spelling for name in ("http", "https", "all", "no") for spelling in (f"{name}_proxy", f"{name.upper()}_PROXY")
]
# Read on import, before a fixture points them at the scripted model.
_OWN_PROXIES = {name: os.environ[name] for name in _PROXIES if name in os.environ}
_INSTALLER_SETTINGS = {
    "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", f"{REAL_HOME}/.cache"),
    "XDG_CONFIG_HOME": os.environ.get("XDG_CONFIG_HOME", f"{REAL_HOME}/.config"),
    "UV_CONSTRAINT": str(REPOSITORY / "constraints.txt"),
}


class Machine:
    def __init__(self, home, programs):
        self.home, self.programs = home, programs
        self._path = os.environ["PATH"]
        (programs / "python3").symlink_to(Path(sys.executable).resolve())
        for name in ("node", "npx", "git", "sh", "bash", "sed", "basename", "uname", "make", "id"):
            (programs / name).symlink_to(shutil.which(name))
        self.path = f"{programs}:{AGENT_BIN}"

    def add_installer(self, name):
        """The real one, with the developer's own cache and way to the package index."""
        settings = [f"{key}={value}" for key, value in {**_OWN_PROXIES, **_INSTALLER_SETTINGS}.items()]
        command = shlex.join([shutil.which("env", path=self._path), *settings, shutil.which(name, path=self._path)])
        (self.programs / name).write_text(f'#!/bin/sh\nunset {" ".join(_PROXIES)}\nexec {command} "$@"\n')
        (self.programs / name).chmod(0o755)

    def add_opencode(self):
        """Kept from the network, where it would fetch plugins, models and updates."""
        switches = [f"OPENCODE_DISABLE_{name}=1" for name in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS")]
        command = [shutil.which("env", path=self._path), "npm_config_offline=true", *switches]
        command.append(str(MORE_AGENT_BIN / "opencode"))
        (self.programs / "opencode").write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (self.programs / "opencode").chmod(0o755)

    def add_skill(self, source, agent, project=None):
        """Gives the installed skill's folder. A local source keeps the installer off the network."""
        npx = ["npx", "--offline", "--prefix", str(AGENT_BIN.parents[1]), "skills", "add"]
        ran = cli(source, "-a", agent, "-y", *([] if project else ["-g"]), command=npx, cwd=project)
        assert ran.code == 0, ran.out + ran.err
        return (project or self.home) / SKILL_FOLDERS[agent] / "skilltrial"

    def copy_skill(self):
        return shutil.copytree(REPOSITORY / "skills/skilltrial", self.home / ".agents/skills/skilltrial")

    def files(self):
        """Enough of each file to notice that it was written."""
        return {path: path.stat().st_mtime_ns for path in self.home.rglob("*") if path.is_file()}


def bootstrap(skill, *arguments, **env):
    return cli(skill / "scripts/bootstrap.py", *arguments, command=["python3"], env=env)


def publish(folder):
    """Commits the work tree, as a clone would have it, to a new repository."""
    ignored = shutil.ignore_patterns(
        ".git", ".venv*", ".tools", ".*_cache", ".hypothesis", "__pycache__", "*-workspace"
    )
    shutil.copytree(REPOSITORY, folder, ignore=ignored, dirs_exist_ok=True)
    commit = "git -c user.name=T -c user.email=t@example.com -c commit.gpgsign=false commit -qm All"
    subprocess.run(f"git init -q && git add -A && {commit}", shell=True, cwd=folder, check=True)
    return folder


def small_wheel(folder, version="0.1.0"):
    """The project's name and commands without its dependencies, which pip takes a minute to install."""
    wheel, info = folder / f"skilltrial-{version}-py3-none-any.whl", f"skilltrial-{version}.dist-info"
    files = {
        "small.py": f"def main():\n    print('skilltrial {version}')\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: skilltrial\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\nskilltrial = small:main\nskilltrial-mcp = small:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return wheel
