"""The one event loop of a command, which also hears the signals that stop it."""

import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar

import anyio

from evalcore.runs.limits import Limits
from evalcore.services import using_services
from evalcore.trial.clock import run_awake

Answer = TypeVar("Answer")


def run_on_loop(tasks: Sequence[Callable[[], Awaitable[Answer]]], limits: Limits, at_once: int = 1) -> list[Answer]:
    """Blocks until all tasks have ended, and gives their answers in order.

    No task is ever cancelled. A signal, or an error in one of them, interrupts the runs under `limits`, so that each
    can store what it has.
    """
    try:
        with using_services():
            return run_awake(_run_all, tasks, limits, at_once)
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__


async def _run_all(tasks: Sequence[Callable[[], Awaitable[Answer]]], limits: Limits, at_once: int) -> list[Answer]:
    answers: dict[int, Answer] = {}
    errors: list[Exception] = []
    waiting = enumerate(tasks)

    async def work() -> None:
        for index, task in waiting:
            try:
                answers[index] = await task()
            except Exception as error:
                errors.append(error)
                limits.interrupt()

    with ExitStack() as stack:
        async with anyio.create_task_group() as listening:
            # Signals reach only the main thread.
            if threading.current_thread() is threading.main_thread():
                signals = stack.enter_context(anyio.open_signal_receiver(*_stop_signals()))
                listening.start_soon(_interrupt_on, signals, limits)
            async with anyio.create_task_group() as workers:
                for _ in range(at_once):
                    workers.start_soon(work)
            listening.cancel_scope.cancel()
    if errors:
        raise errors[0]
    return [answers[index] for index in range(len(tasks))]


async def _interrupt_on(signals: AsyncIterator[signal.Signals], limits: Limits) -> None:
    async for _ in signals:
        limits.interrupt()


def _stop_signals() -> list[signal.Signals]:
    # Under nohup a hang-up is ignored, and must stay so.
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]
