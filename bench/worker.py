"""Runs functions in a second process. A kernel that faults or hangs ruins the process that launched it."""

import multiprocessing
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar, cast

from workload import NoResultError

T = TypeVar("T")


class Worker:
    """One process serves every call, and is replaced only after a failure other than NoResultError."""

    def __init__(self, timeout: float, restarts: int) -> None:
        self._timeout, self._restarts = timeout, restarts
        self._start()

    def call(self, function: Callable[..., T], *arguments: object, patience: float = 1) -> T:
        """The function's result, within `patience` timeouts. Every failure is raised as NoResultError."""
        timeout = self._timeout * patience
        if self._connection.closed:
            if self._restarts <= 0:
                raise NoResultError("not run, since too many workloads crashed or hung")
            self._restarts -= 1
            self._start()
        try:
            self._connection.send((function, arguments))
            answered = self._connection.poll(timeout)
            outcome = self._connection.recv() if answered else TimeoutError(f"hung for {timeout:g} s")
        except (EOFError, OSError):
            outcome = ChildProcessError("the process died")
        if not isinstance(outcome, Exception):
            return cast("T", outcome)
        if not isinstance(outcome, NoResultError):
            self.close()
        raise NoResultError(str(outcome))

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()


def _serve(connection: Connection) -> None:
    while True:
        function, arguments = connection.recv()
        try:
            connection.send(function(*arguments))
        except NoResultError as error:
            connection.send(error)
        except Exception:
            connection.send(RuntimeError(traceback.format_exc(limit=-3).strip()))
