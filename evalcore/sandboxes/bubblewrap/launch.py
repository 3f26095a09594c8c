"""bubblewrap's command line, and what to do when it does not start."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.sandboxes.bubblewrap.programs import own_python
from evalcore.sandboxes.bubblewrap.view import TMP, USER_ID, WORKSPACE, mounts
from evalcore.sandboxes.protocol import SandboxSetup
from evalcore.wording import quote

_INIT = "/run/init.py"
_OR_ELSE = "use `environment.type: docker`, or `none` to run without isolation"
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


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


def refusal(said: str) -> SkilltrialError:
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


@cache
def _has_option(bwrap: str, option: str) -> bool:
    return option.encode() in subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout


def _process_limit(setup: SandboxSetup) -> int:
    """0 for none. Before Linux 5.14, the limit counted the user's processes outside the sandbox too."""
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return setup.isolation.max_processes if kernel >= (5, 14) else 0
