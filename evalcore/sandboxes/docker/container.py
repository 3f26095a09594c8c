"""The connection to the Docker engine, and the containers that we start there."""

import itertools
import os
import secrets
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any

import anyio
import docker
import psutil
from anyio import to_thread
from docker import APIClient
from docker.errors import APIError, DockerException
from docker.types import LogConfig, Mount
from docker.utils.socket import STDOUT, SocketError, frames_iter

from evalcore.errors import MissingFromEnvironment, SkilltrialError
from evalcore.records.command import Stream
from evalcore.records.trial import Isolation
from evalcore.text import decode

OWNER_LABEL = "skilltrial.owner"
_ANSWER_SECONDS = 10
_WORK_SECONDS = 600

AGENT_USER = 1000
# Runs the relay and reads the traces, so that commands cannot kill or inspect either.
HELPER_USER = 64999
HOME = PurePosixPath("/home/agent")
OURS = PurePosixPath("/.skilltrial")
# -p makes bash ignore BASH_ENV, SHELLOPTS and exported functions, which are meant for the command.
_BASH_OPTIONS = ("--norc", "-p", "-c")


def connect() -> APIClient:
    try:
        api = docker.from_env(timeout=_ANSWER_SECONDS).api
    except (DockerException, OSError) as error:
        where = f" at {host}" if (host := os.environ.get("DOCKER_HOST")) else ""
        if "Permission denied" in str(error):
            raise SkilltrialError(
                f"You may not use the Docker engine{where}. Join the group `docker`, or use rootless Docker."
            ) from error
        reason = "" if "Connection aborted" in str(error) else f" ({error})"
        raise MissingFromEnvironment(
            f"No Docker engine answers{where}{reason}. Start Docker, or set DOCKER_HOST to a running engine.",
            "DOCKER_HOST",
        ) from error
    api.timeout = _WORK_SECONDS
    return api


@contextmanager
def explained() -> Iterator[None]:
    """Turns the SDK's failures into ones for the user."""
    try:
        yield
    except (DockerException, OSError) as error:
        # The SDK's broken connections are OSErrors too, but have no number.
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise
        said = error.explanation if isinstance(error, APIError) else error
        raise SkilltrialError(f"Docker failed: {said}. Check that the engine is running and has disk space.") from error


@contextmanager
def connected() -> Iterator[APIClient]:
    with closing(connect()) as api, explained():
        yield api


def owner() -> str:
    return f"{os.getpid()}@{_machine()}"


def remove_abandoned(api: APIClient) -> None:
    """Most end by themselves. This is for one that was made but never started, or was paused."""
    for container in api.containers(all=True, filters={"label": OWNER_LABEL}):
        pid, _, machine = container["Labels"][OWNER_LABEL].partition("@")
        if machine == _machine() and pid.isdecimal() and not psutil.pid_exists(int(pid)):
            with suppress(APIError):
                api.remove_container(container["Id"], force=True, v=True)


def _machine() -> str:
    """Where a process id has its meaning. Several machines or containers can share an engine."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()}/{os.stat(namespace).st_ino if os.path.exists(namespace) else ''}"


@cache
def script(name: str) -> str:
    return (Path(__file__).with_name("inside") / name).read_text()


class Channel:
    """The input and outputs of one process in a container."""

    def __init__(self, hijacked: Any) -> None:
        self._hijacked = hijacked
        # The SDK wraps a plain socket in a reader that cannot write.
        self._socket: socket.socket = getattr(hijacked, "_sock", hijacked)
        self._socket.settimeout(None)
        self._lock = threading.Lock()
        self._users, self._closed = 0, False
        self._chunks = self._read()
        # A channel waits for as long as its process lives, so it must not use up the threads that others share.
        self._threads = anyio.CapacityLimiter(2)

    def __iter__(self) -> Iterator[tuple[Stream, bytes]]:
        return self._chunks

    def unread(self, data: bytes) -> None:
        self._chunks = itertools.chain([("stdout", data)], self._chunks)

    def write(self, data: bytes) -> None:
        with self._in_use():
            self._socket.sendall(data)

    async def receive(self) -> tuple[Stream, bytes] | None:
        """None at the end. After a cancelled call, the channel can only be closed."""
        return await to_thread.run_sync(lambda: next(self._chunks, None), abandon_on_cancel=True, limiter=self._threads)

    async def send(self, data: bytes) -> None:
        await to_thread.run_sync(self.write, data, abandon_on_cancel=True, limiter=self._threads)

    def close(self) -> None:
        """The process finds its input at an end, and a thread that is waiting here wakes."""
        with self._in_use(), suppress(OSError):
            self._closed = True
            self._socket.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """The last thread to leave closes the socket. One that woke to find its number reused would wait for ever."""
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._closed and not self._users:
                    with suppress(AttributeError):
                        self._hijacked._response.close()
                    self._socket.close()

    def _read(self) -> Iterator[tuple[Stream, bytes]]:
        frames = frames_iter(self._socket, tty=False)  # type: ignore[no-untyped-call]
        with suppress(OSError, ValueError, SocketError):
            while True:
                with self._in_use():
                    stream, data = next(frames, (STDOUT, b""))
                if not data:
                    return
                yield "stdout" if stream == STDOUT else "stderr", data


class Container:
    """One confined container, which lives as long as this process holds its input open. All its methods block.

    `programs` has the paths of those that we use, where the image has them. `users` is its /etc/passwd.
    """

    def __init__(self, api: APIClient, image: str, isolation: Isolation) -> None:
        self._api, self._image, self._isolation = api, image, isolation
        self._id = ""
        self._keeper: Channel | None = None
        self.programs: dict[str, str] = {}
        self.users = ""
        self.env: dict[str, str] = {}

    def start(self) -> None:
        self._id = self._create()
        self._keeper = Channel(self._api.attach_socket(self._id, {"stdin": 1, "stdout": 1, "stream": 1}))
        settings = self._api.inspect_container(self._id)["Config"]["Env"] or []
        self.env = dict(setting.partition("=")[::2] for setting in settings)
        try:
            self._api.start(self._id)
        except APIError as error:
            if '"bash"' not in str(error.explanation).replace("\\", ""):
                raise
            raise SkilltrialError(
                f"The image {self._isolation.image} has no bash, which agents need to run commands. "
                "Install bash in it, or name another in environment.image."
            ) from error
        programs, _, self.users = self._ask("describe").partition("users=")
        self.programs = {name: path for name, _, path in (line.partition("=") for line in programs.split("\n")) if path}
        if not self.programs:
            raise SkilltrialError(
                f"A container of {self._isolation.image} ended at once. Check that the image is for this engine's "
                "architecture, and that the limit on memory lets bash start."
            )

    def stop_processes(self) -> None:
        """Ends all that runs as the agent's user."""
        with suppress(OSError):
            self._ask("stop")

    def remove(self) -> None:
        if self._id:
            # If this fails, closing the input below makes the container remove itself.
            with suppress(DockerException, OSError):
                self._api.remove_container(self._id, force=True, v=True)
        self.hang_up()

    def hang_up(self) -> None:
        if self._keeper:
            self._keeper.close()

    def put(self, archive: IO[bytes]) -> None:
        self._api.put_archive(self._id, "/", archive)

    def bash(
        self,
        code: str,
        *arguments: str,
        user: int = AGENT_USER,
        env: Sequence[str] = (),
        folder: str = "/",
        mark: str = "",
    ) -> Channel:
        """Start a script, which finds `mark` in $mark. An entry of `env` without `=` unsets that variable."""
        # The script waits for a line, because the SDK loses output that arrives with the reply's headers.
        argv = [self.programs["bash"], *_BASH_OPTIONS, f"read -r mark || exit\n{code}", "bash", *arguments]
        made = self._api.exec_create(
            self._id, argv, stdin=True, user=f"{user}:{user}", environment=list(env), workdir=folder
        )
        channel = Channel(self._api.exec_start(made["Id"], socket=True))
        with suppress(OSError):
            channel.write(f"{mark}\n".encode())
        return channel

    def output(self, code: str, *arguments: str, env: Mapping[str, str] | None = None) -> tuple[bool, str]:
        """Whether a short script succeeded, and all that it wrote."""
        mark = secrets.token_hex(8)
        settings = [f"{name}={value}" for name, value in (env or {}).items()]
        with closing(
            self.bash(f'({code}) < /dev/null 2>&1 && echo "$mark"', *arguments, env=settings, mark=mark)
        ) as run:
            said, succeeded, _ = decode(b"".join(data for _, data in run)).partition(mark)
        return bool(succeeded), said.strip()

    def _create(self) -> str:
        isolation = self._isolation
        limits = self._api.create_host_config(
            auto_remove=True,
            init=False,
            network_mode=None if isolation.network else "none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit=f"{isolation.memory_mb}m",
            memswap_limit=f"{isolation.memory_mb}m",
            pids_limit=isolation.max_processes,
            log_config=LogConfig(type="none"),
            # A command cannot swap a mount point for a link.
            mounts=[Mount(folder, None, no_copy=True) for folder in (isolation.workspace_mount, str(HOME))],
        )
        made = self._api.create_container(
            self._image,
            entrypoint=["bash", *_BASH_OPTIONS, script("keeper.sh")],
            user=f"{AGENT_USER}:{AGENT_USER}",
            working_dir="/",
            stdin_open=True,
            labels={OWNER_LABEL: owner()},
            healthcheck={"test": ["NONE"]},
            host_config=limits,
            use_config_proxy=isolation.network,
        )
        return str(made["Id"])

    def _ask(self, request: str) -> str:
        answer = b""
        if self._keeper:
            self._keeper.write(f"{request}\n".encode())
            for _, data in self._keeper:
                answer += data
                if answer.endswith(b"\0"):
                    break
        return decode(answer.rstrip(b"\0"))


@contextmanager
def temporary_container(api: APIClient, image: str, isolation: Isolation) -> Iterator[Container]:
    container = Container(api, image, isolation)
    try:
        container.start()
        yield container
    finally:
        container.remove()
