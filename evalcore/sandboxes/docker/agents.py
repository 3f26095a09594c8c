"""Gets an agent's CLI into an image: the image's own, or else one added in a derived image that is kept."""

import hashlib
import io
import json
import os
import platform
import re
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from docker import APIClient
from filelock import FileLock

from evalcore.advice import Message
from evalcore.errors import MissingFromEnvironment, SkilltrialError
from evalcore.events import Progress
from evalcore.records.command import Program
from evalcore.records.trial import Isolation
from evalcore.sandboxes.docker.container import AGENT_USER, connected, temporary_container
from evalcore.sandboxes.docker.images import BUILD_COMMAND, image_of
from evalcore.wording import quote

_PREFIX = "/opt/skilltrial"
ADDED_PROGRAMS = f"{_PREFIX}/bin"
_REPOSITORY = "skilltrial-with-agent"

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def find_agent(isolation: Isolation, name: str, package: str, on_host: Callable[[], Program]) -> Program:
    with connected() as api, temporary_container(api, image_of(isolation), isolation) as container:
        present, _ = container.output('type -P -- "$1"', name)
        works, said = container.output('"$1" --version', name, env={"HOME": "/tmp"}) if present else (False, "")
    if works and (version := re.search(r"^.*?(\d+\.\d+\.\d+\S*)", said, re.MULTILINE)):
        return Program(name, package, name, version[1])
    if present:
        raise SkilltrialError(
            f"`{name} --version` failed in the image {isolation.image}: {quote(said)}. "
            "Reinstall it there, so that users other than root can run it."
        )
    try:
        return on_host()
    except MissingFromEnvironment as error:
        raise MissingFromEnvironment(
            Message(f"The image {isolation.image} has no `{name}`. ", error.message), *error.variables
        ) from error


def is_added(agent: Program | None) -> bool:
    return agent is not None and agent.path != agent.name


def path_inside(agent: Program) -> str:
    return f"{ADDED_PROGRAMS}/{agent.name}" if is_added(agent) else agent.name


def image_with(
    api: APIClient, base: str, isolation: Isolation, agent: Program | None, progress: Progress | None = None
) -> str:
    """The name of an image that is `base` and has the agent. It is built if need be."""
    if not agent or not is_added(agent):
        return base
    facts = api.inspect_image(base)  # type: ignore[no-untyped-call]
    key = hashlib.sha256(json.dumps([facts["Id"], agent.name, agent.package, agent.version]).encode()).hexdigest()[:16]
    label = re.sub(r"[^A-Za-z0-9_.]", "-", f"{agent.name}-{agent.version}")[:100]
    tag = f"{_REPOSITORY}:{label}-{key}"
    if api.images(tag):
        return tag
    with FileLock(Path(tempfile.gettempdir(), f"skilltrial-{os.getuid()}-{key}.lock")):
        if api.images(tag):
            return tag
        (progress or Progress()).note(f"Adding {agent.name} {agent.version} to {isolation.image}. This is done once.")
        with temporary_container(api, facts["Id"], isolation) as container:
            programs = container.programs
        failures = []
        if sys.platform == "linux" and _suits(Path(agent.path), facts["Architecture"]):
            node = None if "node" in programs else shutil.which("node")
            if not (said := _build(api, tag, _steps(facts["Id"], agent, "ADD agent.tar /"), (agent, node))):
                return tag
            failures.append(f"This machine's copy does not start there: {quote(said, 400)}.")
        if "npm" in programs:
            install = ["npm", "install", "--global", "--prefix", _PREFIX, f"{agent.package}@{agent.version}"]
            if not (said := _build(api, tag, _steps(facts["Id"], agent, f"RUN {json.dumps(install)}"))):
                return tag
            failures.append(f"Installing it with npm failed: {quote(said, 400)}.")
    raise SkilltrialError(
        f"{agent.name} cannot be added to the image {isolation.image}. {' '.join(failures) or 'It has no npm.'} "
        f"Install {agent.package} in the image, or leave out environment.image after `{BUILD_COMMAND}`."
    )


def _steps(base: str, agent: Program, add: str) -> str:
    check = ["bash", "-c", f'HOME=$(mktemp -d) && PATH=$PATH:{ADDED_PROGRAMS} "$0" --version && rm -rf "$HOME"']
    return f"FROM {base}\nUSER 0\n{add}\nUSER {AGENT_USER}\nRUN {json.dumps([*check, path_inside(agent)])}\n"


def _build(api: APIClient, tag: str, steps: str, copied: tuple[Program, str | None] | None = None) -> str | None:
    """The last that a failed build said, or None. The tag appears only on success."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as context:
        with tarfile.open(fileobj=context, mode="w") as archive:
            entry = tarfile.TarInfo("Dockerfile")
            entry.size = len(steps.encode())
            archive.addfile(entry, io.BytesIO(steps.encode()))
            if copied:
                with tarfile.open(files := Path(folder, "agent.tar"), "w") as inner:
                    _add_program(inner, _PREFIX, *copied)
                archive.add(files, files.name)
        context.seek(0)
        events: Iterator[dict[str, str]] = api.build(
            fileobj=context,
            custom_context=True,
            tag=tag,
            forcerm=True,
            rm=True,
            decode=True,
            network_mode="none" if copied else None,
            use_config_proxy=not copied,
        )
        said = ""
        for event in events:
            if "error" in event:
                return re.sub(r"\x1b\[\d+m", "", said).strip() or event["error"]
            text = event.get("stream", "")
            said = "" if text.startswith((" --->", "Step ")) else said + text * (not text.startswith("Removing "))
    return None


def _suits(program: Path, architecture: str) -> bool:
    """Whether a program on this Linux machine is for an image of that architecture, by Docker's name for it."""
    return program.is_file() and _ARCHITECTURES.get(platform.machine(), platform.machine()) == architecture


def _add_program(archive: tarfile.TarFile, prefix: str, agent: Program, node: str | None) -> None:
    """Makes it `prefix`/bin/NAME. `node` is put beside it, if the program is a script for that."""
    program = Path(agent.path).resolve()
    with program.open("rb") as file:
        first_line = file.readline(200)
    if not (first_line.startswith(b"#!") and b"node" in first_line):
        archive.add(program, f"{prefix}/bin/{agent.name}", filter=_public)
        return
    if node:
        archive.add(Path(node).resolve(), f"{prefix}/bin/node", filter=_public)
    package = next((folder for folder in program.parents if _is_package(folder)), None)
    places = _with_dependencies(package) if package else {program}
    # They keep their paths below the prefix, so node finds one from another as it does here.
    for place in sorted(places):
        if places.isdisjoint(place.parents):
            archive.add(place, f"{prefix}/files{place}", filter=_public)
    link = tarfile.TarInfo(f"{prefix}/bin/{agent.name}".lstrip("/"))
    link.type, link.linkname = tarfile.SYMTYPE, f"{prefix}/files{program}"
    archive.addfile(link)


def _is_package(folder: Path) -> bool:
    """Only an installed one: a package.json in the user's home or project must not bring all of that along."""
    return "node_modules" in (folder.parent.name, folder.parent.parent.name) and (folder / "package.json").is_file()


def _with_dependencies(package: Path) -> set[Path]:
    """Their folders, and the links by which pnpm leads to them."""
    found, waiting = {package}, [package]
    for folder in waiting:
        manifest = json.loads((folder / "package.json").read_bytes())
        for group in ("dependencies", "optionalDependencies", "peerDependencies"):
            for name in manifest.get(group, ()):
                places = (above / "node_modules" / name for above in (folder, *folder.parents))
                if place := next((each for each in places if (each / "package.json").is_file()), None):
                    if place.resolve() not in found:
                        waiting.append(place.resolve())
                    found |= {place, place.resolve()}
    return found


def _public(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry
