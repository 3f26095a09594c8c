"""Starts bubblewrap and talks to its first process, or says what to do when it does not start."""

import fcntl
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL

import anyio
from anyio.abc import Process, TaskGroup

from evalcore.errors import SkilltrialError
from evalcore.records.command import Stream
from evalcore.sandboxes.bubblewrap.init import CHECKPOINT
from evalcore.sandboxes.bubblewrap.view import TMP, USER_ID, WORKSPACE, mounts, own_python
from evalcore.sandboxes.pipes import LinePipe
from evalcore.sandboxes.protocol import SandboxSetup
from evalcore.sandboxes.strace import STRACE_OPTIONS
from evalcore.text import decode
from evalcore.wording import quote

_INIT = "/run/init.py"
_OR_ELSE = "use `environment.type: docker`, or `none` to run without isolation"
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

_START_SECONDS = 30
_STOP_SECONDS = 10


def command_line(root: Path, setup: SandboxSetup) -> list[str]:
    """It lacks only the last argument of init.py, the control socket."""
    bwrap = _find_bwrap()
    size = ["--size", str(setup.isolation.memory_mb * 2**20 // 4)] if _has_option(bwrap, "--size") else []
    return [
        *(bwrap, "--unshare-all", "--unshare-user", *(["--share-net"] if setup.isolation.network else [])),
        *("--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"),
        *("--uid", USER_ID, "--gid", USER_ID, "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"),
        *(*size, "--tmpfs", "/dev/shm", *size, "--tmpfs", str(TMP), "--dir", "/var", "--symlink", str(TMP), "/var/tmp"),
        *mounts(root, setup),
        *("--ro-bind", str(Path(__file__).with_name("init.py")), _INIT),
        *(_against_root(bwrap) if os.geteuid() == 0 else ()),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(WORKSPACE)),
        *(str(own_python().program), "-I", "-S", _INIT, str(_process_limit(setup))),
    ]


def start_error(said: str) -> SkilltrialError:
    """`said` is what bubblewrap wrote as it failed."""
    if not re.search(r"namespace|[ug]id map|RTM_NEW|mount proc|Operation not permitted|Permission denied", said):
        fix = "Check that `bwrap --unshare-all --ro-bind / / true` works"
    elif _apparmor_restricts():
        profile = f"profile bwrap {os.path.realpath(_find_bwrap())} flags=(unconfined) {{ userns, }}"
        fix = (
            "AppArmor keeps it from making namespaces, as on Ubuntu since 23.10. Allow that with "
            f"`echo 'abi <abi/4.0>, {profile}' | sudo tee /etc/apparmor.d/bwrap && "
            "sudo apparmor_parser -r /etc/apparmor.d/bwrap`"
        )
    else:
        fix = (
            "It needs user namespaces, which most containers forbid. On a host, have an administrator set the sysctl "
            "user.max_user_namespaces above 0 and, where it exists, kernel.unprivileged_userns_clone to 1"
        )
    return SkilltrialError(f"bubblewrap could not start a sandbox: {quote(said, 300)}. {fix}. Otherwise {_OR_ELSE}.")


def _against_root(bwrap: str) -> list[str]:
    """Commands that root launched own the kernel's settings: in /proc, and in what a new namespace could mount."""
    return ["--remount-ro", "/proc", *(["--disable-userns"] if _has_option(bwrap, "--disable-userns") else [])]


def _find_bwrap() -> str:
    if sys.platform != "linux":
        raise SkilltrialError(f"`environment.type: sandbox` needs Linux. On this system, {_OR_ELSE}.")
    found = shutil.which("bwrap")
    if not found:
        raise SkilltrialError(
            "`environment.type: sandbox` needs bubblewrap, and `bwrap` is not on PATH. Install it with "
            f"`sudo apt install bubblewrap` or `sudo dnf install bubblewrap`. Otherwise {_OR_ELSE}."
        )
    return os.path.abspath(found)


def _apparmor_restricts() -> bool:
    with suppress(OSError):
        return _APPARMOR_SWITCH.read_text().strip() == "1"
    return False


def _has_option(bwrap: str, option: str) -> bool:
    return option.encode() in _help_of(bwrap)


@cache
def _help_of(bwrap: str) -> bytes:
    return subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout


def _process_limit(setup: SandboxSetup) -> int:
    """0 for none. Before Linux 5.14, the limit counted the user's processes outside the sandbox too."""
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return setup.isolation.max_processes if kernel >= (5, 14) else 0


class NotStarted(Exception):
    """Holds what bubblewrap or strace said."""


class Bubblewrap:
    """A running bubblewrap, perhaps under strace, and the requests to its first process (init.py)."""

    def __init__(self, on_trace: Callable[[str], None] | None) -> None:
        self._on_trace = on_trace
        self._control, self._inner_end = _socket_pair()
        self._process: Process | None = None
        self._lifeline: tuple[socket.socket, ...] = ()
        self._trace: LinePipe | None = None
        self._init_pid: str | None = None
        self._own_pids: set[str] = set()
        self._checkpoint = anyio.Event()

    async def start(self, argv: Sequence[str], strace: str | None, readers: TaskGroup) -> None:
        with tempfile.TemporaryFile() as errors:
            with ExitStack() as handed_over, anyio.CancelScope(shield=True):
                passed = [handed_over.enter_context(self._inner_end).fileno()]
                argv = [*argv, str(passed[0])]
                if strace:
                    self._trace = LinePipe("stdout", self._pass_on_trace)
                    handed_over.callback(os.close, self._trace.write_end)
                    readers.start_soon(_follow_to_its_end, self._trace)
                    self._lifeline = _socket_pair()
                    passed += [self._trace.write_end, self._lifeline[0].fileno()]
                    argv = [strace, *STRACE_OPTIONS, "-o", f"/proc/self/fd/{self._trace.write_end}", *argv]
                # In a session of its own, so that Ctrl-C reaches skilltrial alone.
                self._process = await anyio.open_process(
                    argv, stdin=DEVNULL, stdout=DEVNULL, stderr=errors, env={}, pass_fds=passed, start_new_session=True
                )
            if self._lifeline and self._process:
                # A strace that cannot work may be gone already.
                with suppress(ProcessLookupError):
                    _kill_on_hang_up(self._lifeline[0], self._process.pid)
            with anyio.move_on_after(_START_SECONDS):
                if (await _receive(self._control))[0] == "ready":
                    await self._trace_has_caught_up()
                    return
            errors.seek(0)
            raise NotStarted(decode(errors.read()).strip() or "no answer")

    def send(self, word: str, *descriptors: int) -> socket.socket:
        """Make a request, and return the socket for `answer`."""
        ours, theirs = _socket_pair()
        # If the sandbox is gone, the answer is empty.
        with theirs, suppress(OSError):
            socket.send_fds(self._control, [word.encode()], [theirs.fileno(), *descriptors])
        return ours

    async def answer(self, request: socket.socket) -> tuple[str, list[int]]:
        with request:
            return await _receive(request)

    async def stop_commands(self) -> None:
        if self._trace and self._init_pid:
            # While it is traced, the first process can be suspended from inside.
            with suppress(OSError):
                os.kill(int(self._init_pid), signal.SIGCONT)
        with anyio.move_on_after(_STOP_SECONDS):
            if (await self.answer(self.send("stop")))[0] == "done":
                await self._trace_has_caught_up()
                return
        await self.close()

    async def close(self) -> None:
        """The first process exits when the control socket closes, and the kernel then kills the others."""
        self._control.close()
        process, trace, self._process, self._trace = self._process, self._trace, None, None
        if process:
            with anyio.move_on_after(_STOP_SECONDS, shield=True):
                await process.aclose()
        if trace:
            trace.close()
        for end in self._lifeline:
            end.close()

    async def _trace_has_caught_up(self) -> None:
        if self._trace:
            await self._checkpoint.wait()
            self._checkpoint = anyio.Event()

    def _pass_on_trace(self, _: Stream, line: str) -> None:
        """What bubblewrap and the first process do is no part of the trial."""
        pid = line.partition(" ")[0]
        if self._init_pid is None or pid in self._own_pids:
            self._own_pids.add(pid)
            if f'"{CHECKPOINT}"' in line:
                self._init_pid = pid
                self._checkpoint.set()
        elif self._on_trace:
            self._on_trace(line)


async def _follow_to_its_end(trace: LinePipe) -> None:
    """Stopping waits for the trace, also after Ctrl-C."""
    with anyio.CancelScope(shield=True):
        await trace.follow()


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _kill_on_hang_up(watched: socket.socket, pid: int) -> None:
    """Have the kernel kill strace if skilltrial dies. It is then strace, not skilltrial, that bubblewrap dies with."""
    if sys.platform == "linux":
        fcntl.fcntl(watched, fcntl.F_SETOWN, pid)
        fcntl.fcntl(watched, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(watched, fcntl.F_SETFL, os.O_ASYNC)


async def _receive(source: socket.socket) -> tuple[str, list[int]]:
    await anyio.wait_readable(source)
    with suppress(ConnectionError):
        message, descriptors, _, _ = socket.recv_fds(source, 1024, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return decode(message), descriptors
    return "", []
