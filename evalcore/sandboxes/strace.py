"""How strace is started."""

import shutil
import subprocess
import sys
from functools import cache

from evalcore.text import decode

_CALLS = (
    "execve execveat clone clone3 fork vfork chdir fchdir connect sendto sendmsg sendmmsg io_uring_setup "
    "open openat openat2 creat truncate mkdir mkdirat mknod mknodat rmdir unlink unlinkat rename renameat renameat2 "
    "link linkat symlink symlinkat chmod fchmod fchmodat chown lchown fchownat"
)
STRACE_OPTIONS = (
    *("-f", "--seccomp-bpf", "-q", "-y", "-s", "512", "-e", "signal=KILL,TERM,PIPE"),
    # What a program does through io_uring cannot be seen. Without it, as in Docker, it makes ordinary calls.
    *("-e", "inject=io_uring_setup:error=ENOSYS"),
    # Inside a sandbox, fork returns another number than the one that starts the child's lines.
    "--pidns-translation",
    # A question mark lets a call be missing, as the older ones are on ARM.
    *("-e", "trace=" + ",".join(f"?{call}" for call in _CALLS.split())),
)


def why_untraceable() -> str | None:
    """Why strace cannot follow a command on this machine, with the fix. None if it can."""
    if sys.platform != "linux":
        return "strace runs only on Linux. Set environment.type to docker."
    strace = shutil.which("strace")
    return _try(strace) if strace else "strace is not installed. Install it, as with `apt install strace`."


@cache
def _try(strace: str) -> str | None:
    command = [strace, *STRACE_OPTIONS, "-o", "/dev/null", "/bin/sh", "-c", ":"]
    tried = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if tried.returncode == 0:
        return None
    said = decode(tried.stderr).strip().partition("\n")[0]
    return f"strace does not work here ({said}). It must be version 5.9 or later, and be allowed to use ptrace."
