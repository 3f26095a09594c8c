"""`environment.type: docker`: a container for each sandbox, which shares no file or socket with this machine."""

from evalcore.events import Progress
from evalcore.records.command import Program
from evalcore.records.trial import Isolation
from evalcore.sandboxes.docker.agents import find_agent, image_with
from evalcore.sandboxes.docker.container import connected, remove_abandoned
from evalcore.sandboxes.docker.images import BUILD_COMMAND, DEFAULT_IMAGE, default_image_present, image_of, probe
from evalcore.sandboxes.docker.sandbox import open_sandbox
from evalcore.sandboxes.folders import reap_folders

__all__ = ["BUILD_COMMAND", "DEFAULT_IMAGE", "default_image_present", "find_agent", "open_sandbox", "prepare", "probe"]


def prepare(isolation: Isolation, agent: Program | None, progress: Progress) -> None:
    reap_folders()
    with connected() as api:
        remove_abandoned(api)
        image_with(api, image_of(isolation), isolation, agent, progress)
