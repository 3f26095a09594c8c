"""Starts and stops the model's process. All who name the same file with the same resources share one."""

import json
import os
import secrets
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from evalcore.errors import SkilltrialError
from evalcore.services import stop_with_command
from evalcore.wording import shorten

_DYING_SECONDS = 2


class ModelServer:
    def __init__(self, file: Path, context_size: int, threads: int) -> None:
        self.key = secrets.token_urlsafe()
        self._file = file
        self._options = {"file": str(file), "context_size": context_size, "threads": threads, "key": self.key}
        self._starting = threading.Lock()
        self._process: _Process | None = None

    def start(self) -> str:
        """Loads the model unless it is loaded, and gives its address. Raises SkilltrialError."""
        with self._starting:
            if not (self._process and self._process.is_serving):
                self._process = _Process()
                stop_with_command(self._process.stop)
                self._process.load(self._options)
            if not self._process.address:
                raise SkilltrialError(
                    f"llama.cpp could not load {self._file} ({self.stop()}). "
                    "Check that it is a complete GGUF file of a chat model and that it fits in memory. "
                    "A downloaded model is fetched again once you delete it."
                )
            return self._process.address

    def has_ended(self) -> bool:
        """Waits a moment, since a dying process closes its connections before it is gone."""
        return not self._process or self._process.ends_within(_DYING_SECONDS)

    def stop(self) -> str:
        """Says how the process ended."""
        if not self._process:
            return "it was not started"
        self._process.stop()
        return self._process.last_words


@cache
def server_for(file: Path, context_size: int, threads: int) -> ModelServer:
    return ModelServer(file, context_size, threads)


class _Process:
    def __init__(self) -> None:
        self.address = ""
        self._complaints: deque[str] = deque(maxlen=4)
        environ = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
        self._popen = subprocess.Popen(
            # -P keeps the script's folder off the import path.
            (sys.executable, "-P", Path(__file__).with_name("llama.py")),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # Threads that spin while they wait slow a busy machine down many times over.
            env={"OMP_WAIT_POLICY": "PASSIVE", **environ},
            # Ctrl-C is for skilltrial, which decides what becomes of the trial that is under way.
            start_new_session=True,
            encoding="utf-8",
            errors="replace",
        )
        self._listener = threading.Thread(target=self._listen, args=(self._popen.stderr,), daemon=True)
        self._listener.start()

    @property
    def is_serving(self) -> bool:
        return bool(self.address) and self._popen.poll() is None

    @property
    def last_words(self) -> str:
        return f"exit code {self._popen.returncode}: {' '.join(self._complaints) or 'no message'}"

    def ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(seconds)
        return self._popen.returncode is not None

    def load(self, options: dict[str, object]) -> None:
        assert self._popen.stdin and self._popen.stdout
        try:
            with suppress(BrokenPipeError):
                print(json.dumps(options), file=self._popen.stdin, flush=True)
            self.address = self._popen.stdout.readline().strip()
        except KeyboardInterrupt:
            self.stop()
            raise

    def stop(self) -> None:
        # Leaving the block closes the pipes and waits for the process.
        with suppress(BrokenPipeError), self._popen:
            self._popen.kill()
            self._listener.join()

    def _listen(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._complaints.append(shorten(line.strip(), 300))
