"""Real git repositories for tests."""

import subprocess


def git(folder, *arguments):
    argv = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()
