"""Processes that serve all the trials of a command, such as the embedded model, and that end with the command."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_stops: list[Callable[[], None]] = []
_commands: list[object] = []


def stop_with_command(stop: Callable[[], None]) -> None:
    with _lock:
        _stops.append(stop)


@contextmanager
def using_services() -> Iterator[None]:
    """A program may run commands in several threads. They share the services, so the last to end stops them."""
    command = object()
    with _lock:
        _commands.append(command)
    try:
        yield
    finally:
        with _lock:
            _commands.remove(command)
            while _stops and not _commands:
                _stops.pop()()
