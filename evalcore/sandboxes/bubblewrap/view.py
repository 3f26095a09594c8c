"""What a sandbox's commands see of this machine: its files and its environment variables.

Of a program, they see the files that it needs, wherever it was installed, and as few others as can be.
"""

import fnmatch
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath

from evalcore.records.command import Program
from evalcore.sandboxes.protocol import SHARED, SandboxSetup
from evalcore.version_managers import behind_shim

# Not /workspace or /home/agent: the agent's program keeps its own path inside, and may be installed under those.
WORKSPACE = PurePosixPath("/trial/workspace")
HOME = PurePosixPath("/trial/home")
TMP = PurePosixPath("/tmp")
USER_ID = "1000"

_TOOLS = Path("/run/bin")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_NOT_SYSTEM = ("/usr/src", "/usr/local/src", "/usr/local/etc")
# Named one by one, because /etc also holds keys and tokens, and root can read them all.
_SETTINGS = """
    alternatives ld.so.cache ld-musl-* localtime timezone os-release debian_version mime.types magic protocols services
    terminfo fonts chromium.d ImageMagick-* java-* python3* perl R texmf crypto-policies
    ssl/certs ssl/cert.pem ssl/ca-bundle.pem ssl/openssl.cnf ca-certificates/extracted
    pki/ca-trust pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf
"""
_NETWORK_SETTINGS = ("/etc/resolv.conf", "/etc/hosts")
_OWN_SETTINGS = {
    "passwd": f"agent:x:{USER_ID}:{USER_ID}::{HOME}:/bin/bash\n",
    "group": f"agent:x:{USER_ID}:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns myhostname\n",
    # Agents start login shells, and some systems' bash has no other way to the tools.
    "profile": f'case ":$PATH:" in *:{_TOOLS}:*) ;; *) PATH="$PATH:{_TOOLS}" ;; esac\n',
}
_INHERITED = re.compile(r"LANG|LANGUAGE|LC_[A-Z]+|TZ|TERM")
_PROXY = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)

_LONGEST_WRAPPER = 8192


@dataclass(frozen=True)
class Installation:
    """`needs` are files and folders under the paths by which the program looks for them, which may be links."""

    program: Path
    needs: tuple[Path, ...]


def variables(setup: SandboxSetup) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        # A proxy's address can hold a password.
        if _INHERITED.fullmatch(name) or (setup.isolation.network and _PROXY.fullmatch(name) and "@" not in value)
    }
    places = {"HOME": str(HOME), "TMPDIR": str(TMP), "PWD": str(WORKSPACE), "PATH": f"{_TOOLS}:{_SYSTEM_PATH}"}
    return {"LANG": "C.UTF-8", "USER": "agent", "LOGNAME": "agent", "SHELL": "/bin/bash", **inherited, **places}


def mounts(root: Path, setup: SandboxSetup) -> list[str]:
    """bubblewrap's options for all but /proc, /dev and /tmp. They use files that this makes under `root`."""
    private = tuple(folder for folder in _private_folders(setup.private) if folder.is_dir())
    return [
        *_system(private, setup.agent, os.environ.get("PATH", "")),
        *_settings(root / "etc", setup.isolation.network),
        *(word for place in (WORKSPACE, HOME) for word in ("--bind", str(root / place.name), str(place))),
        *(word for name, folder in setup.shared.items() for word in ("--ro-bind", str(folder), str(SHARED / name))),
    ]


@lru_cache(maxsize=16)
def _system(private: tuple[Path, ...], agent: Program | None, search_path: str) -> list[str]:
    """The same for all trials of a run, and slow to work out."""
    view = _View()
    for folder in map(Path, _SYSTEM):
        view.show(folder)
    for folder in private:
        view.hide(folder)
    view.show_installation(own_python())
    for name, tool in _tools(search_path).items():
        view.show_installation(tool, _TOOLS / name)
    if agent:
        command = Path(agent.path)
        view.show_installation(installation(command, agent.version), command)
    return view.finish()


def _tools(search_path: str) -> dict[str, Installation]:
    tools = dict(users_node(search_path))
    system_python = shutil.which("python3", path=_SYSTEM_PATH)
    python = installation(Path(system_python)) if system_python else own_python()
    # The system's may be a link into some other installation, of which the program alone is no use.
    if not any(python.program.is_relative_to(folder) for folder in _SYSTEM):
        python = own_python()
    return tools | {"python3": python, "python": python}


def _private_folders(named: Iterable[Path]) -> Iterable[Path]:
    here = Path.cwd()
    repositories = [folder for folder in here.parents if os.path.exists(folder / ".git")]
    for folder in (
        *map(Path, _NOT_SYSTEM),
        Path.home(),
        Path(tempfile.gettempdir()),
        *repositories[::-1],
        here,
        *named,
    ):
        real = folder.resolve()
        # Someone who starts skilltrial in /usr/bin still needs what is there.
        if not re.fullmatch(r"(/usr(/local)?)?(/(s?bin|lib\w*|share|include))?", str(real)):
            yield real


def _settings(own: Path, network: bool) -> list[str]:
    own.mkdir(exist_ok=True)
    for name, text in _OWN_SETTINGS.items():
        (own / name).write_text(text)
    files = {f"/etc/{name}": str(own / name) for name in _OWN_SETTINGS}
    present = os.listdir("/etc")
    names = (name for each in _SETTINGS.split() for name in (fnmatch.filter(present, each) if "*" in each else [each]))
    shown = [f"/etc/{name}" for name in names]
    files |= {path: path for path in [*shown, *(_NETWORK_SETTINGS if network else ())] if os.path.exists(path)}
    return [word for place, source in files.items() for word in ("--ro-bind", source, place)]


class _View:
    """Read-only mounts, each at the path that it has outside."""

    def __init__(self) -> None:
        self.options: list[str] = []
        self._shown: dict[Path, bool] = {}
        self._links: dict[Path, Path] = {}

    def show_installation(self, installed: Installation, command: Path | None = None) -> None:
        for path in installed.needs:
            self.show(path)
        if command:
            self._links[command] = installed.program

    def show(self, path: Path) -> None:
        real = path.resolve()
        if real.exists() and not self._is_shown(real):
            self._shown[real] = True
            self.options += ["--ro-bind", str(real), str(real)]
        if real != path:
            self._links[path] = real

    def hide(self, folder: Path) -> None:
        if self._is_shown(folder):
            self._shown[folder] = False
            self.options += ["--tmpfs", str(folder)]

    def finish(self) -> list[str]:
        for link, target in self._links.items():
            if not self._is_shown(place := self._end_of_shown_links(link)):
                self._shown[place] = True
                self.options += ["--symlink", str(target), str(place)]
        hidden = [str(folder) for folder, shown in self._shown.items() if not shown]
        return [*self.options, *(word for folder in hidden for word in ("--remount-ro", folder))]

    def _is_shown(self, path: Path) -> bool:
        return next((self._shown[above] for above in (path, *path.parents) if above in self._shown), False)

    def _end_of_shown_links(self, path: Path) -> Path:
        """Where `path` leads inside, as when /usr/local/bin/claude is a link to a link in the user's HOME."""
        for above in (*path.parents[::-1], path):
            if self._is_shown(above) and above.is_symlink():
                onward = os.path.normpath(above.parent / above.readlink() / path.relative_to(above))
                return self._end_of_shown_links(Path(onward))
        return path


@cache
def own_python() -> Installation:
    """The interpreter that runs skilltrial, without its virtual environment."""
    program = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    libraries = [folder for name in ("lib", "lib64") if (folder := Path(sys.base_prefix, name)).is_dir()]
    return Installation(program, (*_package_store(program), *libraries, program))


@cache
def users_node(search_path: str) -> dict[str, Installation]:
    """The node that the user's shell would start, and the npm and npx that came with it."""
    found = shutil.which("node", path=search_path)
    if not found:
        return {}
    node = behind_shim(Path(found)).resolve()
    # Some builds, such as conda's, keep their shared libraries next to them.
    libraries = [folder for folder in [node.parent.parent / "lib"] if any(folder.glob("libnode.so*"))]
    companions = {name: installation(path) for name in ("npm", "npx") if (path := node.with_name(name)).exists()}
    return {"node": Installation(node, (*_package_store(node), *libraries, node)), **companions}


@cache
def installation(command: Path, version: str = "") -> Installation:
    program = _behind_wrapper(behind_shim(command).resolve())
    package = next((folder for folder in program.parents if _is_package(folder)), None)
    if package:
        needs = _package_folders(package)
    else:
        # A native installer gives each release a file, or a folder with the tools that it bundles.
        needs = [folder for folder in program.parents[:2] if version and version in folder.name]
    return Installation(program, (*_package_store(program), *needs, program))


def _behind_wrapper(program: Path) -> Path:
    """pnpm and Claude Code's local installer write a shell script that starts a file of the package."""
    with suppress(OSError), program.open("rb") as file:
        script = os.fsdecode(file.read(_LONGEST_WRAPPER))
        if re.match(r"#!.*\b(ba)?sh\b", script):
            for path in re.findall(r'"([^"\n]*/node_modules/[^"\n]*)"\s+"\$@"', script):
                target = Path(path.replace("$basedir", str(program.parent)))
                if target.is_file():
                    return target.resolve()
    return program


def _is_package(folder: Path) -> bool:
    above = folder.parent.parent if folder.parent.name.startswith("@") else folder.parent
    return above.name == "node_modules" and (folder / "package.json").is_file()


@cache
def _package_folders(package: Path) -> list[Path]:
    """The package and its dependencies, without those that lie in another."""
    folders = dict.fromkeys(_with_dependencies(package, set()))
    return [each for each in folders if folders.keys().isdisjoint(each.parents) or each.resolve() != each]


def _with_dependencies(package: Path, seen: set[Path]) -> Iterator[Path]:
    """Not all of node_modules: the skill under test may be installed there too."""
    yield package
    real = package.resolve()
    if real in seen:
        return
    seen.add(real)
    with suppress(OSError, ValueError):
        manifest = json.loads((real / "package.json").read_bytes())
        names = [*manifest.get("dependencies", ()), *manifest.get("optionalDependencies", ())]
        # What is bundled lies in the package, with all that it needs. npm bundles enough to delay every run.
        bundled = listed if isinstance(listed := manifest.get("bundleDependencies"), list) else []
        for name in (name for name in names if name not in bundled):
            places = (folder / "node_modules" / name for folder in (real, *real.parents))
            if found := next((place for place in places if place.is_dir()), None):
                yield from _with_dependencies(found, seen)


def _package_store(program: Path) -> list[Path]:
    """Programs from Nix and Homebrew load libraries from all over their store."""
    if program.is_relative_to("/nix/store"):
        return [Path("/nix/store")]
    cellars = (folder for folder in program.parents if folder.name == "Cellar")
    return [cellar.with_name(name) for cellar in cellars for name in ("Cellar", "opt", "lib")]
