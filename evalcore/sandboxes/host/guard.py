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
    """Without a subreaper, as on macOS, orphans are known by the mark in their environment, or by their session.

    macOS hides the environment of its own programs, such as /bin/sh and /bin/sleep. A session holds the command's
    process group, and those that its shells have made. A session whose leader has gone, as an agent's detached shell
    leaves it, is known by working in the trial's `own_folder`.
    """
    import psutil

    this = psutil.Process()
    sessions = {os.getsid(0)}

    def survivors() -> set[psutil.Process]:
        found = set(this.children(recursive=True))
        if not mark:
            return found
        session_of = {}
        for process in psutil.process_iter(["environ"]):
            with contextlib.suppress(psutil.Error, OSError):
                # An older process is the user's own, even if it has started a marked one on the command's behalf.
                if process.create_time() >= this.create_time() and process.status() != psutil.STATUS_ZOMBIE:
                    session = session_of[process] = os.getsid(process.pid)
                    is_marked = (process.info["environ"] or {}).get(MARK) == mark
                    left_in = "" if psutil.pid_exists(session) else f"{process.cwd()}/"
                    if process in found or is_marked or (own_folder and left_in.startswith(f"{own_folder}/")):
                        sessions.add(session)
        found |= {process for process, session in session_of.items() if session in sessions}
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


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    if len(sys.argv) == 3:
        serve(socket.socket(fileno=int(sys.argv[2])))
    else:
        guard(int(sys.argv[2]), int(sys.argv[3]), [*map(os.fsencode, sys.argv[4:])], dict(os.environb))
