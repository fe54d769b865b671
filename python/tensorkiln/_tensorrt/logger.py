"""Passes TensorRT's records on to our log."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from tensorkiln._log import Log

# By TensorRT's severity.
_LEVELS = ("error", "error", "warning", "info", "verbose")


class Relay:
    """TensorRT keeps the first logger that it is given, and calls it from threads of its own.

    So one serves the whole process, at the level of the work that started last.
    """

    def __init__(self) -> None:
        self._listeners: list[tuple[Log, list[str]]] = []

    @contextlib.contextmanager
    def listening(self, level: str) -> Iterator[list[str]]:
        """Gives the errors, for the caller to report in its own message."""
        listener: tuple[Log, list[str]] = (Log(level), [])
        self._listeners.append(listener)
        try:
            yield listener[1]
        finally:
            self._listeners.remove(listener)

    def __call__(self, severity: int, message: str) -> None:
        level = _LEVELS[severity]
        listeners = list(self._listeners)
        if level == "error" and listeners:
            level = "info"
            for _, errors in listeners:
                errors.append(message)
        log = listeners[-1][0] if listeners else Log("warning")
        log(level, f"[TensorRT] {message}")


@functools.cache
def logger_for(trt: Any) -> tuple[Any, Relay]:
    """TensorRT's logger, and what stands behind it."""
    relay = Relay()

    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)

        def log(self, severity: Any, message: str) -> None:
            relay(int(severity), message)

    return Logger(), relay
