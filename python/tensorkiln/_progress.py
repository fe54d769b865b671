"""A line on the terminal that shows how far a long build is."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

from tensorkiln import _native
from tensorkiln._log import Log

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def shows_progress(build: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """The log level "error", from `log_level` or the environment, silences the line too."""

    @functools.wraps(build)
    def watched(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        terminal = _terminal()
        if terminal is None or Log(cast("str | None", kwargs.get("log_level"))).level == "error":
            return build(*args, **kwargs)
        work = functools.partial(build, *args, **kwargs)
        return cast(_Result, _native.call_with_progress(terminal, work))

    return watched


def _terminal() -> int | None:
    try:
        return sys.stderr.fileno() if sys.stderr.isatty() else None
    except (AttributeError, OSError, ValueError):  # It may be None, closed, or no real file.
        return None
