"""Log records. `log_level` alone decides what is shown, however `logging` is configured."""

import logging
import os
import sys

from tensorkiln import _native
from tensorkiln._errors import InputError

_NUMBERS = {
    "error": logging.ERROR,
    "warning": logging.WARNING,
    "info": logging.INFO,
    "verbose": (logging.INFO + logging.DEBUG) // 2,
    "debug": logging.DEBUG,
}


class Log:
    """Passes on the records at or above a level."""

    def __init__(self, level: str | None) -> None:
        self.level = level or os.environ.get("TENSORKILN_LOG") or "warning"
        if self.level not in _NUMBERS:
            setting = "log_level" if level else "TENSORKILN_LOG"
            raise InputError(f"{setting} must be one of {', '.join(_NUMBERS)}; got {self.level!r}")

    def __call__(self, level: str, message: str) -> None:
        if _NUMBERS[level] >= _NUMBERS[self.level]:
            emit(level, message)


def emit(level: str, message: str | bytes) -> None:
    """Writes a record to the `tensorkiln` logger's own handlers, or else to standard error."""
    text = message.decode(errors="replace") if isinstance(message, bytes) else message
    _native.make_way_for_log()
    logger = logging.getLogger("tensorkiln")
    handlers = [each for each in logger.handlers if not isinstance(each, logging.NullHandler)]
    if not handlers:
        print(text, file=sys.stderr, flush=True)
        return
    record = logger.makeRecord(logger.name, _NUMBERS[level], "", 0, text, (), None)
    record.levelname = level.upper()
    for handler in handlers:
        if record.levelno >= handler.level:
            handler.handle(record)
