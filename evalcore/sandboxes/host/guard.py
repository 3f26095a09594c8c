"""Runs a command and then ends everything the command started.

    guard.py PSUTIL_FOLDER REQUESTS_FD
    guard.py PSUTIL_FOLDER CONTROL_FD LIFELINE_FD PROGRAM [ARGUMENT ...]

The first form forks a guard for each request, which is many times cheaper than starting Python. A request is one byte
with descriptors: control, lifeline, a file with the marshalled (tracer, argv, cwd, env), stdin, stdout and stderr.
The second form is a guard by itself, for a tracer to start.

A guard reports `exit CODE` or `error TEXT` on the control socket, and cleans up when the other end closes. That also
happens when skilltrial is killed. The lifeline is a pipe that gives its process id, and closes when it has gone.
"""

import _thread
import contextlib
import ctypes
import marshal
import os
import signal
import socket
import sys
import time

TYPE_CHECKING = False  # Importing `typing` would slow the start of every guard.
if TYPE_CHECKING:
    import psutil

MARK = "SKILLTRIAL_GUARD"
_FOLDER_MARK = ".skilltrial"  # As in folders.py, which this script cannot import.
_PR_SET_CHILD_SUBREAPER = 36
# Long enough for an agent to finish writing a refreshed login, short enough for Ctrl-C.
_GRACE_SECONDS = 1.0


def serve(requests: socket.socket) -> None:
    while descriptors := socket.recv_fds(requests, 1, 6)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                _take_request(*descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _take_request(control: int, lifeline: int, request: int, *streams: int) -> None:
    os.setsid()
    os.write(lifeline, str(os.getpid()).encode())
    with open(request, "rb") as file:
        tracer, argv, cwd, env = marshal.load(file)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    try:
        os.chdir(cwd)
        if tracer:
            # A tracer between the guard and the command would not report the exit until the last daemon had gone.
            os.execve(tracer[0], [*tracer, *sys.orig_argv[:-1], str(control), str(lifeline), *argv], env)
        # The program is looked for on the guard's own PATH.
        os.environb[b"PATH"] = env.get(b"PATH", os.defpath.encode())
    except (OSError, ValueError) as error:
        _refuse(control, error)
    else:
        guard(control, lifeline, argv, env)


def guard(control: int, lifeline: int, argv: list[bytes], env: dict[bytes, bytes]) -> None:
    os.set_inheritable(control, False)
    os.set_inheritable(lifeline, False)
    adopts_orphans = sys.platform == "linux" and become_subreaper()
    mark = os.urandom(8).hex()
    # A folder of the user's, given as the workspace, has no mark above it.
    own_folder = os.path.realpath("..") if not adopts_orphans and os.path.exists(f"../{_FOLDER_MARK}") else None
    env = {**env, MARK.encode(): mark.encode()}
    try:
        child = os.posix_spawnp(argv[0], argv, env, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except (OSError, ValueError) as error:
        _refuse(control, error)
        return
    # The pipes must close when the command's own processes end.
    os.closerange(0, 3)
    childless = _thread.allocate_lock()
    childless.acquire()
    _thread.start_new_thread(_reap, (child, control, childless))
    try:
        os.read(control, 1)
    finally:
        if not (adopts_orphans and childless.acquire(timeout=0.01)):
            _end_survivors(None if adopts_orphans else mark, own_folder)


def _refuse(control: int, error: Exception) -> None:
    os.write(control, f"error {getattr(error, 'strerror', error)}\n".encode())


def become_subreaper() -> bool:
    """Have daemons handed to this process, not to init, when their parents end."""
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def _reap(child: int, control: int, childless: _thread.LockType) -> None:
    while True:
        try:
            pid, status = os.wait()
            if pid == child:
                os.write(control, f"exit {os.waitstatus_to_exitcode(status)}\n".encode())
        except ChildProcessError:
            childless.release()
            return
        except OSError:
            continue  # Nobody is listening any more.


def _end_survivors(mark: str | None, own_folder: str | None) -> None:
    import psutil

    sessions = {os.getsid(0)}

    def survivors() -> set[psutil.Process]:
        found = set(psutil.Process().children(recursive=True))
        if mark:
            found |= _orphans(found, mark, own_folder, sessions)
        return {process for process in found if process.pid not in (os.getpid(), os.getppid())}

    asked: set[psutil.Process] = set()
    started = time.monotonic()
    # The bound is for a process that cannot be signalled, such as one under sudo.
    while (alive := survivors()) and (waited := time.monotonic() - started) < _GRACE_SECONDS + 2:
        for process in alive:
            with contextlib.suppress(psutil.Error):
                if waited > _GRACE_SECONDS:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked |= alive
        time.sleep(0.02)


def _orphans(
    descendants: "set[psutil.Process]", mark: str, own_folder: str | None, sessions: set[int]
) -> "set[psutil.Process]":
    """Without a subreaper, as on macOS, orphans are known by the mark in their environment, or by their session.

    macOS hides the environment of its own programs, such as /bin/sh and /bin/sleep. A session holds the command's
    process group, and those that its shells have made. Those found are added to `sessions`, since the process that
    showed one to be the command's may be the first to end. What an agent's detached shell leaves behind, in a session
    whose leader has gone, is known by working in the trial's `own_folder`.
    """
    import psutil

    started = psutil.Process().create_time()
    # A session that is older than the command is the user's own, even if it has lost its leader, as after `nohup`,
    # or has started a marked process on the command's behalf.
    users_sessions = set()
    session_of = {}
    for process in psutil.process_iter(["environ"]):
        with contextlib.suppress(psutil.Error, OSError):
            if process.create_time() < started:
                users_sessions.add(os.getsid(process.pid))
            elif process.status() != psutil.STATUS_ZOMBIE:
                session_of[process] = os.getsid(process.pid)
    found = set()
    for process, session in session_of.items():
        with contextlib.suppress(psutil.Error, OSError):
            is_detached = session not in users_sessions and not psutil.pid_exists(session)
            if process in descendants or (process.info["environ"] or {}).get(MARK) == mark:
                sessions |= {session} - users_sessions
                found |= {process, *process.children(recursive=True)}
            elif own_folder and is_detached and f"{process.cwd()}/".startswith(f"{own_folder}/"):
                # A working folder is too weak a sign to end the rest of the session by.
                found |= {process, *process.children(recursive=True)}
    return found | {process for process, session in session_of.items() if session in sessions}


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    if len(sys.argv) == 3:
        serve(socket.socket(fileno=int(sys.argv[2])))
    else:
        guard(int(sys.argv[2]), int(sys.argv[3]), [*map(os.fsencode, sys.argv[4:])], dict(os.environb))
