"""Finds out whether an image can hold trials."""

import shlex
from pathlib import Path, PurePosixPath

from docker import APIClient
from docker.errors import NotFound

from evalcore.errors import SkilltrialError
from evalcore.records.trial import Isolation
from evalcore.sandboxes.docker.container import HOME, OURS, Container, connected, temporary_container
from evalcore.sandboxes.strace import STRACE_OPTIONS
from evalcore.wording import quote

DEFAULT_IMAGE = "skilltrial-agents"
BUILD_COMMAND = shlex.join(["docker", "build", "-t", DEFAULT_IMAGE, str(Path(__file__).with_name("image"))])
_TRY_FILE_TOOLS = "find / -maxdepth 0 -type d,f -printf '' && tar --hard-dereference --null -cf /dev/null -T /dev/null"
_RESERVED = (HOME, OURS, "/tmp", "/opt/skilltrial", "/etc", "/usr/bin", "/usr/lib", "/bin", "/lib", "/proc", "/dev")
_usable: set[Isolation] = set()


def image_of(isolation: Isolation) -> str:
    return isolation.image_id or isolation.image or DEFAULT_IMAGE


def default_image_present() -> bool:
    """False also where no engine answers."""
    try:
        with connected() as api:
            return bool(api.images(DEFAULT_IMAGE))
    except SkilltrialError:
        return False


def probe(isolation: Isolation) -> Isolation:
    _check_mount(isolation.workspace_mount)
    name = isolation.image or DEFAULT_IMAGE
    with connected() as api:
        pinned = isolation.replace(image=name, image_id=_image_id(api, name))
        if pinned not in _usable:
            with temporary_container(api, image_of(pinned), pinned) as container:
                _check_programs(container, pinned)
            _usable.add(pinned)
    return pinned


def why_untraceable(container: Container, isolation: Isolation) -> str | None:
    if "strace" not in container.programs:
        return f"The image {isolation.image} has no strace. Install it there, as with `apt-get install strace`."
    works, said = container.output('strace "$@" -o /dev/null "$BASH" -c :', *STRACE_OPTIONS)
    if works:
        return None
    return f"strace does not work in the image ({quote(said)}). It must be version 5.9 or later, and not be emulated."


def _image_id(api: APIClient, name: str) -> str:
    try:
        return str(api.inspect_image(name)["Id"])  # type: ignore[no-untyped-call]
    except NotFound as error:
        if name == DEFAULT_IMAGE:
            fix = f"Build it with `{BUILD_COMMAND}`, or name another in environment.image."
        else:
            fix = f"Fetch it with `docker pull {shlex.quote(name)}`, build it, or fix environment.image."
        raise SkilltrialError(f"The Docker engine does not have the image {name}. {fix}") from error


def _check_mount(mount: str) -> None:
    path = PurePosixPath(mount)
    covers = any(PurePosixPath(folder).is_relative_to(path) for folder in _RESERVED)
    if covers or not path.is_absolute() or ".." in path.parts or path.is_relative_to(HOME):
        raise SkilltrialError(
            f"environment.workspace_mount cannot be {quote(mount)}. "
            f"Give an absolute path outside {HOME} that hides none of the system, such as /workspace."
        )


def _check_programs(container: Container, isolation: Isolation) -> None:
    if not container.output(_TRY_FILE_TOOLS)[0]:
        raise SkilltrialError(
            f"The image {isolation.image} lacks GNU find or GNU tar, which copy the workspace out. "
            "Install the packages findutils and tar in it."
        )
    if isolation.entrypoint and not container.output('type -P -- "$1"', isolation.entrypoint[0])[0]:
        raise SkilltrialError(
            f"The image {isolation.image} has no program {isolation.entrypoint[0]}. Fix environment.entrypoint."
        )
